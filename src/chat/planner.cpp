#include "chat/planner.h"

#include "base/error.h"
#include "base/log.h"
#include "chat/format.h"
#include "chat/infill.h"
#include "chat/pictures.h"
#include "chat/prefill.h"
#include "chat/renderer.h"
#include "engine/constraint.h"
#include "engine/sampler_settings.h"
#include "text/stream.h"

namespace infer::chat {
namespace {

Syntax syntax_of_vocabulary(const Tokenizer& tokenizer) { return {completed({}, {"", tokenizer}), tokenizer}; }

std::vector<ChatMessage> with_preset(std::vector<ChatMessage> messages, const ChatFormat& format) {
  const auto opens_with_system = [&] { return !messages.empty() && messages[0].role == Role::system; };
  if (!format.system.empty() && !opens_with_system())
    messages.insert(messages.begin(), {Role::system, {Text{format.system}}});
  messages.insert(messages.begin() + (opens_with_system() ? 1 : 0), format.examples.begin(), format.examples.end());
  return messages;
}

/// Some dialects repeat a name for each argument and each result.
void refuse_long_names(const ChatRequest& request) {
  constexpr size_t kLongestName = 256;
  const auto check = [&](const std::string& name) {
    if (name.size() > kLongestName) throw UsageError("a function's name is longer than {} bytes", kLongestName);
  };
  for (const Tool& tool : request.tools) check(tool.name);
  for (const ChatMessage& message : request.messages) {
    for (const ToolCall& call : message.calls()) check(call.name);
  }
}

AnswerRules rules_of(const ChatRequest& request) {
  const ToolChoice& choice = request.tool_choice;
  AnswerRules rules{
      .format = request.format, .needs_call = choice.is_required, .allows_several_calls = choice.allows_several};
  for (const Tool& tool : request.tools) {
    if (tool.name.empty()) throw UsageError("a tool has no name");
    if (choice.only.empty() || choice.only == tool.name)
      rules.functions.push_back({tool.name, tool.parameters, tool.is_strict});
  }
  if (rules.functions.empty() && !choice.only.empty() && !request.tools.empty())
    throw UsageError("tool_choice names a function that is not among the tools");
  if (rules.functions.empty() && choice.is_required) throw UsageError("tool_choice needs tools");
  return rules;
}

/// The memory that an engine's request keeps in those of its parts that have no small limit.
size_t bytes_kept(const Request& request, const SamplerSettings& sampler) {
  const auto bytes = [](const auto&... lists) { return (std::span(lists).size_bytes() + ...); };
  return bytes(request.prompt, request.sampling.logit_bias, request.sampling.text_bias, request.sampling.stop_tokens,
               sampler.logit_bias);
}

}  // namespace

Planner::Planner(const Model& model, const ChatOptions& options)
    : model_(model), options_(options), raw_syntax_(syntax_of_vocabulary(internals(model)->tokenizer)) {}

Planner::~Planner() = default;

const Renderer& Planner::renderer(bool has_tools) const {
  const ChatFormat& format = chat_format(model_);
  const bool is_second = has_tools && options_.chat_template.empty() && format.tool_source;
  const std::scoped_lock lock(rendering_);
  std::unique_ptr<const Renderer>& made = renderers_[is_second ? 1 : 0];
  if (made) return *made;
  Json variables =
      options_.variables.empty() ? Json::object() : parse_json(options_.variables, "the template variables");
  if (!variables.is_object()) throw UsageError("the template variables should be a JSON object");
  variables.emplace("add_generation_prompt", true);
  const Json special = parse_json(format.special_tokens, "the special tokens");
  for (const auto& [name, value] : special.items()) variables.emplace(name, Json(value));
  const bool wants_tools = is_second || !member(variables, "tools").is_null();
  const Tower* tower = internals(model_)->tower.get();
  made = std::make_unique<Renderer>(format.source_for(options_.chat_template, wants_tools), std::move(variables),
                                    raw_syntax_.tokenizer, tower != nullptr ? tower->marker : "");
  return *made;
}

void Planner::add_prompt(const ChatRequest& request, Plan& plan) const {
  if ((request.prompt || request.infill) && (!request.messages.empty() || !request.tools.empty()))
    throw UsageError("a prompt that is continued has no messages or tools");
  if (request.infill) {
    plan.request.prompt = infill_prompt(*request.infill, raw_syntax_.tokenizer);
    std::ranges::copy(raw_syntax_.tokenizer.fim()->all, std::back_inserter(plan.request.sampling.stop_tokens));
    plan.syntax = &raw_syntax_;
    plan.opening = {Opening::Place::text};
    plan.is_parsed = false;
    plan.line_limits = request.infill->limits;
    return;
  }
  if (request.prompt) {
    for (const Token token : *request.prompt) check_token(token, raw_syntax_.tokenizer, "prompt");
    plan.request.prompt = *request.prompt;
    plan.syntax = &raw_syntax_;
    plan.opening = raw_syntax_.opening_of(*request.prompt, false);
    plan.is_parsed = request.splits_prompts_thinking;
    if (plan.is_parsed && plan.opening.place == Opening::Place::text && plan.format == AnswerFormat::Kind::free)
      plan.opening = {};
    return;
  }
  const Renderer& chosen = renderer(!request.tools.empty());
  plan.syntax = &chosen.syntax();
  if (!request.tools.empty() && !plan.syntax->dialect.calls)
    throw UsageError(
        "the model's chat template has no tool calls; leave the tools out, or give another with --chat-template");
  std::vector<ChatMessage> messages = with_preset(request.messages, chat_format(model_));
  Pictures pictures(*internals(model_), options_.max_image_tokens != 0 ? options_.max_image_tokens : SIZE_MAX);
  pictures.take_from(messages);
  if (request.scores_prompt && !pictures.is_empty()) throw UsageError("a prompt with images cannot be scored");
  Prompt prompt = chosen.prompt(request, std::move(messages), pictures.is_empty() ? nullptr : &pictures);
  plan.request.images = pictures.placed();
  plan.request.prompt = std::move(prompt.tokens);
  plan.opening = prompt.opening;
  plan.starts_message = prompt.starts_message;
  plan.reasoning_budget = request.reasoning_budget;
  if (!request.ignore_eos) add_ends(plan);
}

/// A built-in template knows what ends its turns, even if the model's file does not.
void Planner::add_ends(Plan& plan) const {
  const BuiltinTemplate* builtin = chat_format(model_).builtin_for(options_.chat_template);
  if (builtin == nullptr) return;
  for (const std::string_view mark : builtin->end_marks) {
    if (mark.empty()) continue;
    const std::optional<Token> token = raw_syntax_.tokenizer.single_token(mark);
    if (token && raw_syntax_.tokenizer.ends_generation(*token)) continue;
    if (token) plan.request.sampling.stop_tokens.push_back(*token);
    plan.spelled_ends.emplace_back(mark);
  }
}

std::shared_ptr<const AnswerGrammar> Planner::grammar_for(Kept wanted) const {
  constexpr size_t kKept = 8;
  const auto find = [&]() -> std::shared_ptr<const AnswerGrammar> {
    const std::scoped_lock lock(keeping_);
    const auto found = std::ranges::find_if(kept_, [&](const Kept& each) {
      return each.syntax == wanted.syntax && each.salt == wanted.salt && each.rules == wanted.rules;
    });
    if (found == kept_.end()) return nullptr;
    kept_.splice(kept_.begin(), kept_, found);
    return found->grammar;
  };
  if (auto known = find()) return known;
  // One is compiled at a time, which bounds the memory and the cores that requests can take from the model.
  const std::scoped_lock turn(compiling_);
  if (auto known = find()) return known;
  wanted.grammar = std::make_shared<AnswerGrammar>(wanted.rules, *wanted.syntax, trie_of(*internals(model_)));
  log::debug("compiled a constraint");
  const std::scoped_lock lock(keeping_);
  if (kept_.size() == kKept) kept_.pop_back();
  return kept_.emplace_front(std::move(wanted)).grammar;
}

void Planner::add_grammar(const ChatRequest& request, Plan& plan) const {
  AnswerRules rules = rules_of(request);
  const bool is_needed = rules.needs_call || plan.format != AnswerFormat::Kind::free;
  if (!is_needed && rules.functions.empty()) return;
  const bool has_strict = std::ranges::any_of(rules.functions, &AnswerRules::Function::is_strict);
  for (const AnswerRules::Function& function : rules.functions) plan.bytes += function.parameters.size();
  plan.grammar = grammar_for({std::move(rules), plan.syntax, request.cache_salt});
  if (request.ignore_eos && !is_needed && !has_strict) return;  // an end token would end a constrained answer
  std::vector<Token> start;
  if (plan.format != AnswerFormat::Kind::free && !plan.starts_message && !request.messages.empty() &&
      request.messages.back().role == Role::assistant)
    start = formatted_start(request.messages.back().text(), plan.format, *plan.grammar, raw_syntax_.tokenizer);
  plan.request.constraint =
      CompiledConstraint::of(model_, [grammar = plan.grammar, opening = plan.opening, start](const Request&) {
        grammar::Matcher matcher = grammar->matcher(opening);
        for (const Token token : start) matcher.advance(token);
        return matcher;
      });
}

std::shared_ptr<const Plan> Planner::plan(const ChatRequest& request) const {
  constexpr size_t kMostChoices = 128;
  if (request.choices == 0 || request.choices > kMostChoices) throw UsageError("n must be from 1 to {}", kMostChoices);
  refuse_long_names(request);
  const SamplerSettings sampler = checked_settings(request.sampling, raw_syntax_.tokenizer);
  const StopFilter stops(request.stop);  // which refuses an empty one
  Plan plan{.request = {.sampling = request.sampling,
                        .max_tokens = request.max_tokens,
                        .ignore_eos = request.ignore_eos,
                        .on_logits = request.on_logits,
                        .adapter_scales = request.adapter_scales,
                        .cache_salt = request.cache_salt},
            .choices = request.choices,
            .format = request.format.kind,
            .is_parsed = true,
            .allows_several_calls = request.tool_choice.allows_several,
            .stop = request.stop,
            .logprobs = request.logprobs,
            .scores_prompt = request.scores_prompt};
  add_prompt(request, plan);
  plan.bytes = plan.choices * bytes_kept(plan.request, sampler);
  add_grammar(request, plan);
  return std::make_shared<const Plan>(std::move(plan));
}

Constraint Planner::constraint(const Model& model, const AnswerFormat& format) {
  const auto syntax = std::make_shared<const Syntax>(syntax_of_vocabulary(internals(model)->tokenizer));
  const auto grammar = std::make_shared<const AnswerGrammar>(AnswerRules{format}, *syntax, trie_of(*internals(model)));
  return CompiledConstraint::of(model, [syntax, grammar](const Request& request) {
    return grammar->matcher(syntax->opening_of(request.prompt, request.new_text));
  });
}

}  // namespace infer::chat
