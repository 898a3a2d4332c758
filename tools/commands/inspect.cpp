// infer inspect: what a model is made of, and whether it runs here.
#include <nlohmann/json.hpp>

#include <map>
#include <set>

#include "arch/family.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "library/facts.h"
#include "library/opening.h"
#include "text/tokenizer/keys.h"
#include "tools/commands/commands.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

std::string encoding_name(const Tensor& tensor) {
  if (!tensor.parts) return std::string(info(tensor.encoding).name);
  std::set<std::string_view> names;
  for (const Tensor::Part& part : *tensor.parts) names.insert(info(part.weights.encoding).name);
  return join(names, "+");
}

Json describe_encodings(const Checkpoint& checkpoint) {
  std::map<std::string, std::pair<size_t, uint64_t>> totals;
  for (const Tensor& tensor : checkpoint.tensors) {
    auto& [count, bytes] = totals[encoding_name(tensor)];
    ++count;
    bytes += tensor.packed_bytes();
  }
  Json encodings = Json::object();
  for (const auto& [name, total] : totals) encodings[name] = {{"tensors", total.first}, {"bytes", total.second}};
  return encodings;
}

Json describe_memory(const MemoryNeeds& needs, uint64_t all_weights, size_t context) {
  const MemoryFit fit = fit_memory(needs, available_memory(), context);
  Json memory = {{"weight_bytes", needs.weights},
                 {"bytes_on_disk", all_weights - needs.weights},
                 {"working_bytes", needs.working},
                 {"cache_bytes_per_token", needs.cache_per_token},
                 {"cache_bytes_per_sequence", needs.cache_per_sequence},
                 {"expert_bytes", needs.experts},
                 {"fits", fit.fits()}};
  if (!fit.fits()) memory["shortage"] = "it " + fit.describe();
  return memory;
}

Json describe_use(const Survey& found) {
  Json facts = {{"use", found.use}};
  if (found.dimensions != 0) facts["dimensions"] = found.dimensions;
  if (found.max_text_tokens != 0) facts["max_text_tokens"] = found.max_text_tokens;
  if (found.tower) {
    facts["vision"] = {{"file", found.tower->files.empty() ? "" : found.tower->files.front()},
                       {"bytes", found.tower->tensor_bytes()}};
  } else if (!found.tower_fault.empty()) {
    facts["cannot_see"] = found.tower_fault;
  }
  return facts;
}

Json describe(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata;
  const std::string family = metadata.text("general.architecture").value_or("");
  const auto size = [&](const char* key) {
    const std::optional<int64_t> value = metadata.integer(str("{}.{}", family, key));
    return value ? Json(*value) : Json();
  };
  const uint64_t parameters = checkpoint.parameters();
  Json facts = {{"format", checkpoint.format},
                {"architecture", family},
                {"name", metadata.text("general.name").value_or("")},
                {"parameters", parameters},
                {"bytes", checkpoint.tensor_bytes()},
                {"bits_per_weight", parameters == 0 ? 0 : 8.0 * checkpoint.tensor_bytes() / parameters},
                {"context_length", size("context_length")},
                {"layers", size("block_count")},
                {"width", size("embedding_length")},
                {"vocabulary", metadata.texts(tokenizing::key::kTokens).size()},
                {"chat_template", metadata.contains(tokenizing::key::kChatTemplate)},
                {"encodings", describe_encodings(checkpoint)}};
  if (!checkpoint.packing.empty()) {
    const bool is_permuted =
        std::ranges::any_of(checkpoint.tensors, [](const Tensor& each) { return each.parts != nullptr; });
    facts["packing"] = checkpoint.packing + (is_permuted ? ", with permuted columns" : "");
  }
  std::map<std::string, uint64_t> left_out = checkpoint.left_out;
  try {
    const Survey found = survey(checkpoint);
    facts.update(describe_use(found));
    if (found.tower) left_out.erase(std::string(kVisionTower));
    facts["memory"] = describe_memory(found.memory, checkpoint.tensor_bytes(),
                                      metadata.integer(family + ".context_length").value_or(0));
  } catch (const Error& error) {
    facts["cannot_run"] = error.what();
  }
  if (!left_out.empty()) facts["left_out"] = left_out;
  return facts;
}

void print_facts(const Json& facts) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += str("{:15}{}\n", label, printable(value));
  };
  for (const char* key : {"name", "format", "packing", "architecture", "use"}) {
    if (facts.contains(key)) line(key, facts[key].get<std::string>());
  }
  for (const char* key : {"parameters", "layers", "width", "vocabulary", "dimensions"}) {
    if (!member(facts, key).is_null()) line(key, dump_json(facts[key]));
  }
  if (!facts["context_length"].is_null()) line("context", dump_json(facts["context_length"]) + " tokens");
  if (facts.contains("max_text_tokens")) line("longest text", dump_json(facts["max_text_tokens"]) + " tokens");
  line("chat template", facts["chat_template"] ? "yes" : "no");
  line("weights", str("{}, {:.2f} bits each", human_bytes(facts["bytes"]), facts["bits_per_weight"].get<double>()));
  for (const auto& [name, total] : facts["encodings"].items()) {
    line("  " + name, str("{} in {}", human_bytes(total["bytes"]), count_of(total["tensors"].get<size_t>(), "tensor")));
  }
  if (facts.contains("vision"))
    line("vision tower",
         str("{} in {}", human_bytes(facts["vision"]["bytes"]), facts["vision"]["file"].get<std::string>()));
  if (facts.contains("cannot_see")) line("cannot see", facts["cannot_see"].get<std::string>());
  if (facts.contains("left_out")) {
    for (const auto& [part, bytes] : facts["left_out"].items())
      line("left out", str("{}, {}", part, human_bytes(bytes)));
  }
  if (facts.contains("memory")) {
    const Json& memory = facts["memory"];
    line("memory needed",
         str("{}, and {} for each 1,000 tokens of context",
             human_bytes(memory["weight_bytes"].get<uint64_t>() + memory["working_bytes"].get<uint64_t>() +
                         memory["cache_bytes_per_sequence"].get<uint64_t>()),
             human_bytes(1000 * memory["cache_bytes_per_token"].get<uint64_t>())));
    if (memory["bytes_on_disk"] != 0)
      line("stays on disk", str("{} of n-gram embeddings", human_bytes(memory["bytes_on_disk"])));
    if (memory.contains("shortage")) line("this machine", memory["shortage"].get<std::string>());
  } else {
    line("cannot run", facts["cannot_run"].get<std::string>());
  }
  print(text);
}

}  // namespace

void inspect_command(Flags& flags) {
  std::string name;
  bool tensors = false;
  bool json = false;
  flags.add("MODEL", name, kModelHelp);
  flags.add("--tensors", tensors, "List each tensor too");
  flags.add("--json", json, "Print one JSON object");
  if (!flags.parse("infer inspect model.gguf --tensors")) return;

  const Checkpoint checkpoint = open_checkpoint(fetch_model(name));
  Json facts = describe(checkpoint);
  if (!json) print_facts(facts);
  for (const Tensor& tensor : tensors ? std::span(checkpoint.tensors) : std::span<const Tensor>()) {
    const std::string encoding = encoding_name(tensor);
    facts["tensors"].push_back(
        {{"name", tensor.name}, {"shape", tensor.shape}, {"encoding", encoding}, {"bytes", tensor.packed_bytes()}});
    if (json) continue;
    print(str("{:36} {:>16}  {:8}{:>8}\n", printable(tensor.name), join(tensor.shape, " x "), encoding,
              human_bytes(tensor.packed_bytes())));
  }
  if (json) print_json(facts);
}

}  // namespace infer::cli
