#include "tools/flags/generator.h"

#include <nlohmann/json.hpp>

#include "api/settings.h"
#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "chat/chat_template.h"
#include "chat/planner.h"
#include "library/entry.h"
#include "library/facts.h"
#include "library/mtp_file.h"
#include "tools/flags/disk_cache_flag.h"
#include "tools/flags/expert_flags.h"
#include "tools/flags/machine_flags.h"

namespace infer::cli {

std::optional<std::string> Generator::system() const {
  return request.messages.empty() ? std::nullopt : std::optional(request.messages[0].text());
}

void Generator::check() const {
  if (uses_template) chat.template_reads("messages");
  ChatRequest bare = request;
  bare.messages.clear();
  bare.prompt.emplace();
  chat.prepare(bare);
}

bool Generator::can_switch_thinking() const {
  const auto prompt = [&](bool thinks) {
    return chat.prepare({.messages = {{Role::user, {Text{"Hello"}}}}, .thinks = thinks}).prompt();
  };
  return chat.template_reads(kThinkingSwitch) || prompt(true) != prompt(false);
}

std::vector<api::NamedAdapter> named_adapters(const ModelSource& source) {
  std::vector<api::NamedAdapter> named;
  named.reserve(source.adapters.size());
  for (const Adapter& adapter : source.adapters) named.push_back({adapter, short_name(adapter.name)});
  return named;
}

GenerationFlags::GenerationFlags(Flags& flags, const Defaults& defaults)
    : max_tokens_(defaults.max_tokens),
      chat_(add_length_flags(flags, defaults.model_help)),
      sampling_(flags),
      constraint_(flags) {
  add_machine_flags(flags, options_, residence_);
  options_.fills_cache = defaults.keeps_prompts;
  add_disk_cache_flag(flags, options_, defaults.keeps_prompts);
  flags.group("Speculation");
  flags.add_choice("--speculate auto|on|off", speculate_,
                   "Check several draft tokens in one step; auto does so where it cannot change the answer");
  flags.add("--model-draft,-md MODEL", draft_.name,
            "A small model with the same vocabulary, or the model's MTP head, to draft with");
  flags.group("Options");
}

Flags& GenerationFlags::add_length_flags(Flags& flags, const char* model_help) {
  flags.add(kModelFlag, model_names_, str("{}{}", kModelHelp, model_help));
  model_.add_adapter_flag(flags, "A LoRA adapter: a PEFT folder, a GGUF file or org/repo. Repeatable");
  model_.add_mmproj_flags(flags);
  flags.group("Length");
  flags.add("-n,--n-predict,--predict,--max-tokens N", max_tokens_,
            str("Tokens in an answer; -1 is until the model stops ({})", max_tokens_));
  flags.add("-c,--ctx-size N", options_.context_size,
            "Tokens of prompt and answer. Default: the model's trained context");
  flags.add("-r,--stop,--reverse-prompt TEXT", request_.stop, "End the answer before this text. Repeatable");
  flags.add("--image-max-tokens N", max_image_tokens_,
            "Shrink an image to at most so many. Default: as the model's processor does");
  flags.add("--ignore-eos", request_.ignore_eos, "Go on after an end token");
  return flags;
}

void GenerationFlags::add_raw_flag(Flags& flags) {
  flags.add("--raw", raw_, "Continue the text as it is, without the chat template");
  flags.add("--no-conversation,-no-cnv", no_conversation_, "As --raw -e, which is what it means in llama.cpp");
}

void GenerationFlags::check_flags() {
  if (max_tokens_ < -1) throw UsageError("-n takes a number from 0, or -1 for no limit");
  if (is_raw() && chat_.used()) throw UsageError("--raw uses no chat template, so the chat flags would do nothing");
  if (options_.cache_size != 0 || !options_.disk_cache.empty()) options_.fills_cache = true;
  options_.speculate = speculate_ != "off";
  options_.speculate_on_gpu = speculate_ == "on";
  if (!options_.speculate && !draft_.name.empty()) throw UsageError("a draft model does nothing with --speculate off");
  if (max_tokens_ >= 0) request_.max_tokens = max_tokens_;
  chat_options_ = chat_.options();
  chat_options_.max_image_tokens = std::max(max_image_tokens_, 0);
  request_.format = constraint_.format();
  request_.reasoning_budget = chat_.budget();
}

void GenerationFlags::prepare() {
  check_flags();
  if (!model_names_.empty()) model_.name = model_names_.back();
  model_.fetch();
  if (!draft_.name.empty()) draft_.fetch();
}

std::vector<ModelSource> GenerationFlags::prepare_several() {
  if (model_names_.size() == 1) {
    prepare();
    return {model_};
  }
  check_flags();
  if (!model_.adapters.empty() || !draft_.name.empty() || model_.mmproj)
    throw UsageError("an adapter, an mmproj file or a draft model belongs to one model; give exactly one -m");
  std::vector<ModelSource> sources(model_names_.size(), model_);
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i].name = model_names_[i];
    sources[i].fetch();
  }
  return sources;
}

void GenerationFlags::refuse_as_output(const std::string& output) const {
  model_.refuse_as_output(output);
  if (!draft_.name.empty()) draft_.refuse_as_output(output);
  refuse_same_file(constraint_.file().value_or(""), output);
  refuse_same_file(chat_.system_file().value_or(""), output);
  refuse_same_file(chat_.template_file().value_or(""), output);
}

void GenerationFlags::warn_of_unused_flags(const Generator& generator) const {
  if (chat_.sets_effort() && !generator.chat.template_reads(kEffortVariable))
    log::warning("the chat template has no levels of thinking, so --reasoning-effort does nothing");
  if (chat_.sets_reasoning() && !generator.can_switch_thinking())
    log::warning("the chat template has no switch for thinking, so --reasoning does nothing");
}

Generator GenerationFlags::open(const PromptFlags& prompt) const {
  Generator generator = open(prompt.encoding());
  for (ChatMessage& system : generator.request.messages) system.parts = {Text{prompt.escaped(system.text())}};
  for (std::string& stop : generator.request.stop) stop = prompt.escaped(stop);
  return generator;
}

Generator GenerationFlags::open(const std::string& encoding) const {
  return open(model_, model_.open_to_run(), draft_, encoding, options_);
}

Generator GenerationFlags::open_other(const std::string& model, const std::string& encoding) const {
  const ModelSource source = ModelSource(model).fetch();
  return open(source, source.open_to_run(), ModelSource(), encoding, options_);
}

Generator GenerationFlags::open(const ModelSource& source, const Model& opened, const Runtime& runtime,
                                const std::function<void(const Model&)>& make_room) const {
  EngineOptions options = options_;
  options.runtime = runtime;
  return open(source, opened, draft_, "", std::move(options), make_room);
}

EngineOptions GenerationFlags::embedder_options(const Model& model, const Runtime& runtime) const {
  EngineOptions options = options_;
  options.runtime = runtime;
  options.context_size = std::min(options.context_size, max_text_tokens(model));
  return options;
}

Generator GenerationFlags::open(const ModelSource& source, const Model& opened, const ModelSource& draft,
                                const std::string& encoding, EngineOptions options,
                                const std::function<void(const Model&)>& make_room) const {
  ChatRequest request = request_;
  if (const std::optional<std::string> system = chat_.system(encoding))
    request.messages = {{Role::system, {Text{*system}}}};
  // The switch goes with each request, so that a chat can take it back.
  Json variables = parse_json(chat_options_.variables, "the template variables");
  if (member(variables, kThinkingSwitch).is_boolean()) {
    request.thinks = variables[kThinkingSwitch].get<bool>();
    variables.erase(kThinkingSwitch);
  }

  const bool has_mtp_file = !draft.name.empty() && is_mtp_head(draft.path);
  const Model mapped = has_mtp_file ? with_mtp_head(opened, draft.path) : opened;
  if (make_room) {
    // A template that is broken should show before another model has been unloaded for this one.
    if (mapped.has_chat_template()) chat::Planner(mapped, chat_options_).renderer(false);
    make_room(mapped);
  }
  const Model model = made_resident(mapped, residence_, options_);
  const ModelEntry& entry = entry_of(model);
  if (!draft.name.empty() && !has_mtp_file) {
    ModelSource blind(draft.path);
    blind.mmproj = "";
    options.draft_model = made_resident(blind.fetch().open_to_run(), residence_, options_);
  }
  const bool uses_template = !is_raw() && (takes_messages(model) || chat_.used());
  const bool will_fail = uses_template && !model.has_chat_template();  // with an error that says the same
  if (!is_raw() && chat_options_.chat_template.empty() && !will_fail && model.generates_text())
    announce(entry.template_choice);
  request.sampling = sampling_.over(model.recommended_sampling());
  if (request.stop.empty()) api::set_by_name(request, "stop", parse_json(entry.preset.parameters, source.name)["stop"]);

  Generator generator{
      source.name,
      model,
      Chat(model, options, {chat_options_.chat_template, dump_json(variables), chat_options_.max_image_tokens}),
      std::move(request),
      uses_template,
      named_adapters(source),
      encoding};
  warn_of_unused_flags(generator);
  options = generator.chat.options();
  log::debug("{}: {} on {}, context {}, cache up to {}", source.path, count_of(options.threads, "thread"),
             backend_name(options), options.context_size, human_bytes(options.cache_size));
  log_expert_layers(options, layer_count(model));
  return generator;
}

}  // namespace infer::cli
