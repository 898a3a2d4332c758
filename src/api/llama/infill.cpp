// /infill, as editors use it.
#include <nlohmann/json.hpp>

#include <map>

#include "api/fields.h"
#include "api/llama/llama.h"
#include "api/shared_keys.h"
#include "base/error.h"
#include "base/strings.h"

namespace infer::api::llama {
namespace {

Json timings_of(const ChatUsage& usage) {
  Json timings = {{"cache_n", usage.cached_tokens}};
  const auto add = [&](const std::string& phase, size_t tokens, double seconds) {
    timings.update({{phase + "_n", tokens},
                    {phase + "_ms", seconds * 1000},
                    {phase + "_per_token_ms", tokens == 0 ? 0 : seconds * 1000 / tokens},
                    {phase + "_per_second", seconds == 0 ? 0 : tokens / seconds}});
  };
  add("prompt", usage.prompt_tokens - usage.cached_tokens, usage.prefill_seconds);
  add("predicted", usage.answer_tokens, usage.decode_seconds);
  return timings;
}

class InfillWriter final : public Writer {
 public:
  /// If there are `fields`, the last object has only those. A slash in one leads into an object.
  InfillWriter(std::string model, std::vector<std::string> fields)
      : model_(std::move(model)), fields_(std::move(fields)) {}

  void add(const ChatEvent& event) override {
    if (const auto* text = std::get_if<Text>(&event.what)) text_ += text->text;
    if (const auto* token = std::get_if<NewToken>(&event.what)) is_at_end_token_ = token->is_end;
    if (const auto* end = std::get_if<End>(&event.what)) end_ = *end;
  }

  std::string take_stream() override {
    std::string events =
        text_.empty() ? "" : data_event({{"index", 0}, {"content", std::exchange(text_, {})}, {"stop", false}});
    return end_ ? events + data_event(whole()) : events;
  }

  std::string keep_alive() override { return kKeepAliveComment; }
  std::string failure(const Refusal& refusal) override { return data_event(error(refusal)); }

  Json whole() override {
    const ChatUsage& usage = end_->usage;
    Json all = {{"index", 0},
                {"content", text_},
                {"stop", true},
                {"model", model_},
                {"tokens_predicted", usage.answer_tokens},
                {"tokens_evaluated", usage.prompt_tokens},
                {"tokens_cached", usage.prompt_tokens + usage.answer_tokens},
                {"truncated", false},
                {"stop_type", !end_->stop_string.empty() ? "word"
                              : is_at_end_token_         ? "eos"
                                                         : "limit"},
                {"stopping_word", end_->stop_string},
                {"timings", timings_of(usage)}};
    if (fields_.empty()) return all;
    Json chosen = Json::object();
    for (const std::string& field : fields_) {
      const Json* value = &all;
      for (const std::string_view key : split(field, '/')) value = &member(*value, key);
      if (!value->is_null()) chosen[field] = *value;
    }
    return chosen;
  }

 private:
  std::string model_;
  std::vector<std::string> fields_;
  std::string text_;  ///< that has not been sent
  bool is_at_end_token_ = false;
  std::optional<End> end_;
};

std::vector<std::string> fields_in(const Json& body) {
  constexpr size_t kMost = 256;
  const Json& fields = list_in(body, "response_fields");
  const auto is_name = [](const Json& field) {
    return field.is_string() && field.get_ref<const std::string&>().size() <= kMost;
  };
  if (fields.size() > kMost || !std::all_of(fields.begin(), fields.end(), is_name))
    throw UsageError("response_fields must be a list of up to {} names", kMost);
  return {fields.begin(), fields.end()};
}

LineLimits limits_in(const Json& body) {
  const Json& milliseconds = member(body, "t_max_predict_ms");
  if (!milliseconds.is_null() && !milliseconds.is_number()) throw UsageError("t_max_predict_ms must be a number");
  LineLimits limits = {count_in(body, "n_indent").value_or(0)};
  if (milliseconds.is_number() && milliseconds > 0) limits.seconds = milliseconds.get<double>() / 1000;
  return limits;
}

}  // namespace

DecodedRequest decode_infill(const Json& body, const RequestContext& context) {
  ChatRequest request = read_settings(body, context, {"n_indent", "t_max_predict_ms", "response_fields"});
  if (member(body, "input_prefix").is_null() && member(body, "input_suffix").is_null())
    throw UsageError("give the text before the gap as input_prefix, and that after it as input_suffix");
  // llama.cpp's sampler of this name drops every token that is not likely. Here it takes the likeliest.
  if (std::erase(request.sampling.samplers, "infill") > 0) {
    request.sampling.samplers.emplace_back("temperature");
    request.sampling.temperature = 0;
  }
  Infill infill = {
      text_in(body, "input_prefix") + text_in(body, "prompt"), text_in(body, "input_suffix"), {}, limits_in(body)};
  for (const Json& file : list_in(body, "input_extra"))
    infill.files.push_back({text_in(file, "filename"), text_in(file, "text")});
  set_infill(std::move(infill), request);
  const auto make = [fields = fields_in(body)](const Envelope& envelope, std::span<const PreparedRequest>) {
    return std::make_unique<InfillWriter>(envelope.model, fields);
  };
  return {std::move(request), {}, flag_in(body, "stream").value_or(false), make};
}

Json error(const Refusal& refusal) {
  static const std::map<int, const char*> kTypes = {{401, "authentication_error"}, {403, "permission_error"},
                                                    {404, "not_found_error"},      {429, "unavailable_error"},
                                                    {500, "server_error"},         {503, "unavailable_error"}};
  const auto known = kTypes.find(refusal.status);
  Json cause = {{"code", refusal.status},
                {"message", refusal.message},
                {"type", known == kTypes.end() ? "invalid_request_error" : known->second}};
  if (refusal.overflow) {
    cause.update({{"type", "exceed_context_size_error"},
                  {"n_prompt_tokens", refusal.overflow->prompt},
                  {"n_ctx", refusal.overflow->context}});
  }
  return {{"error", std::move(cause)}};
}

}  // namespace infer::api::llama
