#include "text/tokenizer_import.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/whole_number.h"
#include "formats/metadata.h"
#include "text/tokenizer/description_keys.h"
#include "text/tokenizer/vocabulary.h"

namespace infer {

using namespace tokenizing;

namespace {

namespace fs = std::filesystem;
using Entry = Description::Entry;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Runs `read`, and says in any error what was being read.
template <class Read>
auto reading(const std::string& what, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    throw Error("{}: {}", what, error.what());
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw Error("{} is malformed: {}", what, printable(reason.substr(reason.find("] ") + 2)));
  }
}

/// The files beside the tokenizer's own. An absent one is null.
struct Settings {
  explicit Settings(const fs::path& folder)
      : tokenizer(read(folder / "tokenizer_config.json")),
        special_tokens(read(folder / "special_tokens_map.json")),
        added_tokens(read(folder / "added_tokens.json")),
        generation(read(folder / "generation_config.json")),
        model(read(folder / "config.json")),
        exported(read(folder / "genai_config.json")),
        processor(read(folder / "chat_template.json")) {}

  static Json read(const fs::path& path) { return is_file(path) ? read_json(path.string()) : Json(); }

  /// What "bos_token" and its like are set to.
  const Json& special(std::string_view name) const {
    return member(member(tokenizer, name).is_null() ? special_tokens : tokenizer, name);
  }

  /// The ids under "eos_token_id" or its like, from every file that has some.
  std::vector<int64_t> ids(std::string_view name) const {
    std::vector<int64_t> found;
    for (const Json* file : {&generation, &model, &member(model, "text_config"), &member(exported, "model")}) {
      for (const Json& id : member(*file, name))  // a number iterates as itself
        found.push_back(whole_number<int64_t>(id));
    }
    return found;
  }

  Json tokenizer, special_tokens, added_tokens, generation, model, exported, processor;
};

Description describe(const fs::path& folder) {
  if (const std::string path = (folder / "tokenizer.json").string(); is_file(path)) {
    const Json file = read_json(path);
    return reading(path, [&] { return describe_tokenizer_json(file); });
  }
  if (const std::string path = (folder / "tokenizer.model").string(); is_file(path)) {
    return reading(path, [&] { return describe_sentencepiece_model(path); });
  }
  throw Error("{} has neither tokenizer.json nor tokenizer.model; download one with the model", folder.string());
}

void add_configured_tokens(const Settings& settings, Description& description) {
  const Json& configured = member(settings.tokenizer, "added_tokens_decoder");
  for (const auto& [number, token] : configured.items()) {
    int64_t id = -1;
    std::from_chars(number.data(), number.data() + number.size(), id);
    description.added.push_back(describe_added_token(id, token));
  }
  if (!description.added.empty()) return;
  for (const auto& [spelling, id] : settings.added_tokens.items()) {
    description.added.push_back(describe_added_token(whole_number<int64_t>(id), {{"content", spelling}}));
  }
}

/// For Llama models, transformers takes the prefix space from these settings, whatever the tokenizer's file says.
void apply_legacy_setting(const Settings& settings, Description& description) {
  const Json& kind = member(settings.tokenizer, "tokenizer_class");
  const Json& family = member(settings.model, "model_type");
  if (description.alphabet != Alphabet::sentencepiece || (kind != "LlamaTokenizer" && kind != "LlamaTokenizerFast") ||
      (!family.is_null() && family != "llama")) {
    return;
  }
  description.adds_space = member(settings.tokenizer, "add_prefix_space") != false;
  const char* scheme = member(settings.tokenizer, "legacy") == true ? "always" : "first";
  description.prepend_scheme = description.adds_space ? scheme : "";
}

/// The same goes for BERT's case and accents.
void apply_case_settings(const Settings& settings, Description& description) {
  const Json& kind = member(settings.tokenizer, "tokenizer_class");
  if (kind != "BertTokenizer" && kind != "BertTokenizerFast" &&
      !(kind.is_null() && member(settings.model, "model_type") == "bert"))
    return;
  if (const Json& given = member(settings.tokenizer, "do_lower_case"); given.is_boolean())
    description.lowercases = given;
  if (const Json& given = member(settings.tokenizer, "strip_accents"); given.is_boolean())
    description.strips_accents = given.get<bool>();
}

/// A setting spells a token as a string, or as an object with "content".
std::optional<std::string> spelling_in(const Json& setting) {
  const Json& spelling = setting.is_object() ? member(setting, "content") : setting;
  if (!spelling.is_string()) return std::nullopt;
  return spelling.get<std::string>();
}

void mark_special_tokens(const Settings& settings, std::vector<Entry>& tokens) {
  std::set<std::string> spellings;
  const auto mark = [&](const Json& setting) {
    if (const std::optional<std::string> spelling = spelling_in(setting)) spellings.insert(*spelling);
  };
  for (const char* name : {"bos_token", "eos_token", "unk_token"}) mark(settings.special(name));
  for (const char* name : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& setting : settings.special(name)) mark(setting);
  }
  for (Entry& token : tokens) {
    if (spellings.erase(token.spelling) > 0 && token.type != TokenType::unknown) token.type = TokenType::control;
  }
}

/// Every token that is named for a role, the tokenizer's own choice first. Other files' ids may be stale defaults.
std::vector<int32_t> tokens_for(const std::string& role, std::optional<int64_t> framing, const Settings& settings,
                                std::vector<Entry>& tokens) {
  std::vector<int64_t> ids = settings.ids(role + "_token_id");
  if (const std::optional<std::string> spelling = spelling_in(settings.special(role + "_token"))) {
    const auto token = std::ranges::find(tokens, *spelling, &Entry::spelling);
    if (token != tokens.end()) ids.insert(ids.begin(), token->id);
  }
  if (framing) {
    if (static_cast<size_t>(*framing) >= tokens.size()) throw Error("there is no token {} to add to a text", *framing);
    ids.insert(ids.begin(), *framing);
  }
  std::vector<int32_t> valid;
  std::set<int64_t> seen;
  for (const int64_t id : ids) {
    if (id >= std::ssize(tokens)) {
      log::debug("{}_token_id {} is outside the vocabulary, and is ignored", role, id);
    } else if (id >= 0 && seen.insert(id).second) {
      valid.push_back(static_cast<int32_t>(id));
    }
  }
  return valid;
}

void write_roles(const Settings& settings, const std::optional<Description::Frame>& frame, std::vector<Entry>& tokens,
                 Metadata& metadata) {
  const auto write_first = [&](const char* name, const std::vector<int32_t>& ids) {
    if (!ids.empty()) metadata.set(name, static_cast<uint32_t>(ids[0]));
  };
  const auto [before, after] = frame.value_or(Description::Frame());
  const std::vector<int32_t> ends = tokens_for("eos", after, settings, tokens);
  write_first(key::kBos, tokens_for("bos", before, settings, tokens));
  write_first(key::kEos, ends);
  write_first(key::kUnknown, tokens_for("unk", {}, settings, tokens));
  write_first(key::kPadding, tokens_for("pad", {}, settings, tokens));
  metadata.set(key::kAddBos, frame ? before.has_value() : member(settings.tokenizer, "add_bos_token") == true);
  metadata.set(key::kAddEos, frame ? after.has_value() : member(settings.tokenizer, "add_eos_token") == true);
  if (ends.size() < 2) return;

  metadata.set(key::kEndTokens, ends);
  // Other readers stop at two more tokens by key, and at the well-known ones by spelling.
  for (const int32_t id : std::span(ends).subspan(1)) {
    const char* spare = metadata.contains(key::kEndOfTurn) ? key::kEndOfMessage : key::kEndOfTurn;
    if (!is_end_spelling(tokens[id].spelling) && !metadata.contains(spare)) write_first(spare, {id});
  }
}

void write_suppressed(const Settings& settings, Metadata& metadata) {
  std::vector<int32_t> ids;
  for (const Json& id : member(settings.generation, "suppress_tokens"))
    ids.push_back(static_cast<int32_t>(std::clamp(id.get<double>(), -1.0, 1e9)));
  if (!ids.empty()) metadata.set(key::kSuppressed, ids);
}

/// By name. Template files replace whatever the JSON files hold.
std::map<std::string, std::string> read_chat_templates(const fs::path& folder, const Settings& settings) {
  std::map<std::string, std::string> templates;
  if (const fs::path path = folder / "chat_template.jinja"; is_file(path))
    templates["default"] = read_text_file(path.string());
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(folder / "additional_chat_templates", absent)) {
    if (path.extension() == ".jinja") templates[path.stem().string()] = read_text_file(path.string());
  }
  if (!templates.empty()) return templates;

  const bool is_configured = !member(settings.tokenizer, "chat_template").is_null();
  const Json& setting = member(is_configured ? settings.tokenizer : settings.processor, "chat_template");
  if (setting.is_string()) return {{"default", setting.get<std::string>()}};
  for (const Json& named : setting) templates[named.at("name").get<std::string>()] = named.at("template");
  return templates;
}

void write_chat_templates(const std::map<std::string, std::string>& templates, Metadata& metadata) {
  std::vector<std::string> names;
  for (const auto& [name, text] : templates) {
    if (name == "default") {
      metadata.set(key::kChatTemplate, text);
      continue;
    }
    std::string& suffix = names.emplace_back(name);
    std::ranges::replace_if(
        suffix, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    metadata.set(str("{}.{}", key::kChatTemplate, suffix), text);
  }
  if (!names.empty()) metadata.set(key::kChatTemplateNames, std::move(names));
}

}  // namespace

void import_tokenizer(const std::string& folder, size_t vocabulary_size, Metadata& metadata) {
  Description description = describe(folder);
  const Settings settings(folder);
  reading("the tokenizer in " + folder, [&] {
    add_configured_tokens(settings, description);
    apply_legacy_setting(settings, description);
    apply_case_settings(settings, description);
    std::vector<Entry> tokens = take_tokens(description, vocabulary_size);
    mark_special_tokens(settings, tokens);
    write_roles(settings, description.frame, tokens, metadata);
    write_suppressed(settings, metadata);
    write_tokens_and_rules(std::move(tokens), std::move(description), metadata);
    write_chat_templates(read_chat_templates(folder, settings), metadata);
  });
}

}  // namespace infer
