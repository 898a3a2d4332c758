#include "tools/flags/generator.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "engine/generation.h"
#include "engine/loading.h"
#include "engine/settings.h"
#include "text/thinking.h"
#include "tools/flags/expert_flags.h"
#include "tools/flags/machine_flags.h"

namespace infer::cli {

ChatRenderer& Generator::chat() { return renderer ? *renderer : renderer.emplace(model, chat_options); }

std::vector<Token> Generator::chat_prompt(Json messages) { return chat_prompt(std::move(messages), Json::object()); }

std::vector<Token> Generator::chat_prompt(Json messages, Json variables) {
  constexpr size_t kMostVariables = 256;
  if (variables.size() > kMostVariables) throw UsageError("chat_template_kwargs has over {} keys", kMostVariables);
  if (system && (messages.empty() || messages[0]["role"] != "system")) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", *system}});
  }
  variables["messages"] = std::move(messages);
  const bool closes = closes_thinking && variables.value(kThinkingSwitch, Json()) != true;
  std::vector<Token> prompt = chat().prompt(std::move(variables));
  if (closes) {
    const std::string closing = str("{}{}", kThinkingClosing, kAfterThinking);
    for (const Token token : internals(model)->tokenizer.encode(closing, {.add_special = false}))
      prompt.push_back(token);
  }
  return prompt;
}

GenerationFlags::GenerationFlags(Flags& flags, int max_tokens)
    : max_tokens_(max_tokens), chat_(add_length_flags(flags)), sampling_(flags), constraint_(flags) {
  add_machine_flags(flags, options_, residence_);
  flags.group("Speculation (on a CPU it never changes the answer)");
  flags.add_choice("--speculate auto|on|off", speculate_,
                   "Check several draft tokens in one step; auto does so on a CPU");
  flags.add("--model-draft,-md MODEL", draft_.name, "A small model with the same vocabulary, to draft with");
  flags.group("Options");
}

Flags& GenerationFlags::add_length_flags(Flags& flags) {
  add_model_flag(flags, model_.name);
  model_.add_adapter_flag(flags, "A LoRA adapter: a PEFT folder, a GGUF file or org/repo. Repeatable");
  flags.group("Length");
  flags.add("-n,--n-predict,--predict,--max-tokens N", max_tokens_,
            str("Tokens in an answer; -1 is until the model stops ({})", max_tokens_));
  flags.add("-c,--ctx-size N", options_.context_size,
            "Tokens of prompt and answer. Default: the model's trained context");
  flags.add("-r,--stop,--reverse-prompt TEXT", request_.stop, "End the answer before this text. Repeatable");
  flags.add("--ignore-eos", request_.ignore_eos, "Go on after an end token");
  return flags;
}

void GenerationFlags::add_raw_flag(Flags& flags) {
  flags.add("--raw", raw_, "Continue the text as it is, without the chat template");
  flags.add("--no-conversation,-no-cnv", no_conversation_, "As --raw -e, which is what it means in llama.cpp");
}

void GenerationFlags::prepare() {
  if (max_tokens_ < -1) throw UsageError("-n takes a number from 0, or -1 for no limit");
  if (is_raw() && chat_.used()) throw UsageError("--raw uses no chat template, so the chat flags would do nothing");
  options_.speculate = speculate_ != "off";
  options_.speculate_on_gpu = speculate_ == "on";
  if (!options_.speculate && !draft_.name.empty()) throw UsageError("a draft model does nothing with --speculate off");
  if (max_tokens_ >= 0) request_.max_tokens = max_tokens_;
  chat_options_ = chat_.options();
  rules_ = constraint_.rules();
  model_.fetch();
  if (!draft_.name.empty()) draft_.fetch();
}

void GenerationFlags::refuse_as_output(const std::string& output) const {
  model_.refuse_as_output(output);
  if (!draft_.name.empty()) draft_.refuse_as_output(output);
  refuse_same_file(constraint_.file().value_or(""), output);
  refuse_same_file(chat_.system_file().value_or(""), output);
  refuse_same_file(chat_.template_file().value_or(""), output);
}

void GenerationFlags::apply_reasoning_flags(Generator& generator) const {
  if (chat_.sets_effort() && !generator.chat().reads(kEffortVariable))
    log::warning("the chat template has no levels of thinking, so --reasoning-effort does nothing");
  if (!chat_.sets_reasoning() || generator.chat().reads(kThinkingSwitch)) return;
  const std::vector<Token> prompt = generator.chat_prompt(Json::array({{{"role", "user"}, {"content", "Hello"}}}));
  if (opening_of(internals(generator.model)->tokenizer, prompt, true) == Opening::thinking) {
    generator.closes_thinking = chat_.forbids_reasoning();
  } else {
    log::warning("the chat template has no switch for thinking, so --reasoning does nothing");
  }
}

Generator GenerationFlags::open(const PromptFlags& prompt) const {
  Generator generator = open(prompt.encoding());
  if (generator.system) generator.system = prompt.escaped(*generator.system);
  for (std::string& stop : generator.request.stop) stop = prompt.escaped(stop);
  return generator;
}

Generator GenerationFlags::open(const std::string& encoding) const {
  const std::optional<std::string> system = chat_.system(encoding);
  const Model model = made_resident(model_.open(), residence_, options_);
  EngineOptions options = options_;
  if (!draft_.name.empty()) options.draft_model = made_resident(Model(draft_.path), residence_, options_);
  const bool uses_template = !is_raw() && (takes_messages(model) || chat_.used());
  const bool will_fail = uses_template && !model.has_chat_template();  // with an error that says the same
  if (!is_raw() && chat_options_.chat_template.empty() && !will_fail) announce(internals(model)->template_choice);
  Generator generator{
      model_.name, model,         Engine(model, options), request_, uses_template,
      system,      chat_options_, model_.adapters,        rules_,   std::make_unique<Constraints>(model)};
  generator.encoding = encoding;

  Request& request = generator.request;
  request.new_text = uses_template;
  request.end_marks = end_marks_of(model, chat_options_);
  request.constraint = generator.constraints->of(rules_, request.cache_salt);
  request.sampling = sampling_.over(model.recommended_sampling());
  checked_settings(request.sampling, internals(model)->tokenizer);
  if (request.stop.empty()) {
    set_by_name(request, "stop", parse_json(internals(model)->preset.parameters, model_.name)["stop"]);
  }
  apply_reasoning_flags(generator);
  options = generator.engine.options();
  log::debug("{}: {} on {}, context {}, cache up to {}", model_.path, count_of(options.threads, "thread"),
             backend_name(options), options.context_size, human_bytes(options.cache_size));
  log_expert_layers(options, internals(model)->network.graph.layers());
  return generator;
}

}  // namespace infer::cli
