#include "api/openai/openai.h"

#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/openai/response.h"
#include "api/shared_keys.h"
#include "base/error.h"
#include "base/utf8.h"

namespace infer::api::openai {
namespace {

DecodedRequest with_writer(CompletionRequest request, const Model& model) {
  const bool streams = request.response.streams;
  size_t bytes = 0;
  for (const std::string& text : request.response.echoes) bytes += text.size() * (1 + request.chat.choices);
  auto make = [model, options = std::move(request.response)](const Envelope& envelope,
                                                             std::span<const PreparedRequest> prepared) mutable {
    return std::make_unique<CompletionWriter>(model, std::move(options), envelope, prepared);
  };
  return {std::move(request.chat), {}, streams, std::move(make), bytes};
}

/// Each a text or a list of ids.
std::vector<const Json*> prompts_in(const Json& body, size_t choices) {
  constexpr size_t kMostChoices = 512;
  const Json& prompt = member(body, "prompt");
  if (!prompt.is_array() || prompt.empty() || prompt[0].is_number()) return {&prompt};
  if (choices > kMostChoices / prompt.size())
    throw UsageError("the number of prompts times n may be {} at most", kMostChoices);
  std::vector<const Json*> prompts;
  for (const Json& each : prompt) prompts.push_back(&each);
  return prompts;
}

std::string spelled(std::span<const Token> tokens, const Model& model) {
  std::string text;
  for (const Token token : tokens) text += model.piece(token);
  return utf8::repaired(text);
}

}  // namespace

DecodedRequest decode_chat(const Json& body, const RequestContext& context) {
  return with_writer(read_completion(body, true, context), context.model);
}

DecodedRequest decode_text(const Json& body, const RequestContext& context) {
  CompletionRequest request = read_options(body, false, context, {"echo", "suffix"});
  const std::vector<const Json*> given = prompts_in(body, request.chat.choices);
  const bool echoes = flag_in(body, "echo").value_or(false);
  if (std::string suffix = text_in(body, "suffix"); !suffix.empty()) {
    if (given.size() > 1 || !given[0]->is_string() || echoes)
      throw UsageError("suffix needs one prompt, as a text, and no echo");
    set_infill({*given[0], std::move(suffix)}, request.chat);
    return with_writer(std::move(request), context.model);
  }
  std::vector<std::vector<Token>> prompts;
  for (const Json* each : given) {
    prompts.push_back(read_prompt(*each, context.model));
    if (echoes)
      request.response.echoes.push_back(each->is_string() ? each->get<std::string>()
                                                          : spelled(prompts.back(), context.model));
  }
  request.chat.messages.clear();
  request.chat.scores_prompt = echoes && request.chat.logprobs;
  DecodedRequest decoded = with_writer(std::move(request), context.model);
  decoded.prompts = std::move(prompts);
  return decoded;
}

Json model_entry(const ModelCard& card) {
  Json entry = {{"id", card.name}, {"object", "model"}, {"created", card.modified}, {"owned_by", "infer"}};
  // OpenRouter's key and vLLM's, since OpenAI has none.
  if (card.context > 0) entry.update({{"context_length", card.context}, {"max_model_len", card.context}});
  if (card.is_encoder) entry["type"] = card.ranks ? "reranker" : "embedding";
  return entry;
}

Json model_list(std::span<const ModelCard> cards) {
  Json list = Json::array();
  for (const ModelCard& card : cards) list.push_back(model_entry(card));
  return {{"object", "list"}, {"data", std::move(list)}};
}

Json error(const Refusal& refusal) {
  const char* type = refusal.status == 429   ? "rate_limit_error"
                     : refusal.status >= 500 ? "server_error"
                                             : "invalid_request_error";
  const Json code = refusal.code.empty() ? Json() : Json(refusal.code);
  return {{"error", {{"message", refusal.message}, {"type", type}, {"param", nullptr}, {"code", code}}}};
}

}  // namespace infer::api::openai
