#include "tools/serve/requests.h"

#include <nlohmann/json.hpp>

#include <random>

#include "api/request_size.h"
#include "base/error.h"
#include "tools/serve/access.h"

namespace infer::cli {
namespace {

/// Each is searched for after every token.
void refuse_many_stops(const std::vector<std::string>& stops) {
  constexpr size_t kMostStops = 64;
  constexpr size_t kLongestStop = 1024;
  if (stops.size() > kMostStops ||
      std::ranges::any_of(stops, [](const std::string& stop) { return stop.size() > kLongestStop; }))
    throw UsageError("stop may have {} texts of {} bytes", kMostStops, kLongestStop);
}

}  // namespace

RequestReader::RequestReader(const Generator& generator, std::string name, bool keeps_seed)
    : generator_(generator), names_{std::move(name)}, keeps_seed_(keeps_seed) {
  for (const api::NamedAdapter& adapter : generator.adapters) {
    if (std::ranges::count(names_, adapter.short_name) > 0)
      throw UsageError("two of the model and its adapters are called {}; rename one", quote(adapter.short_name));
    names_.push_back(adapter.short_name);
  }
}

/// Programs often have a fixed name, which can only mean this model, unless there are adapters to choose from.
std::string RequestReader::choose_model(const Json& name, ChatRequest& request) const {
  if (!name.is_null() && !name.is_string()) throw UsageError("model must be a text");
  if (names_.size() == 1) return names_[0];
  std::string chosen = name.is_null() ? names_[0] : name.get<std::string>();
  const size_t number = std::ranges::find(names_, chosen) - names_.begin();
  if (number == names_.size())
    throw Refusal{404, str("there is no model {}; choose from {}", quote(chosen), join(names_, ", ")),
                  "model_not_found"};
  request.adapter_scales = api::chosen_scales(generator_.adapters, number == 0 ? Json::array() : Json(number - 1));
  return chosen;
}

size_t RequestReader::most_items(bool is_chat) const {
  return api::kMostRequestItems + (is_chat ? 0 : generator_.chat.options().context_size);
}

ServedRequest RequestReader::read(const Json& body, bool is_chat, std::string_view key) const {
  if (is_chat && !generator_.uses_template)
    throw UsageError(
        "the model has no chat template; use /v1/completions, or start the server with --chat-template NAME or "
        "--chat-template-file");
  if (const Json& lora = member(body, "lora"); !lora.is_null() && !lora.is_structured())
    throw UsageError(R"(lora must be a list such as [{{"id": 0, "scale": 0.5}}])");
  ChatRequest defaults = generator_.request;
  std::string model = choose_model(member(body, "model"), defaults);
  // llama-server's clients send this for "any seed". It is never drawn, so a seed that is reported repeats its answer.
  constexpr uint64_t kAnySeed = UINT32_MAX;
  if (!keeps_seed_) defaults.sampling.seed = std::random_device()() % kAnySeed;

  auto [request, response] = api::read_completion(body, is_chat, {generator_.model, defaults, generator_.adapters});
  if (request.sampling.seed == kAnySeed) request.sampling.seed = defaults.sampling.seed;
  request.cache_salt = salt_of(key, request.cache_salt);
  refuse_many_stops(request.stop);
  PreparedRequest prepared = generator_.chat.prepare(request);
  if (const size_t context = generator_.chat.options().context_size; prepared.prompt().size() >= context)
    throw Refusal{400, str("the prompt has {} tokens, and the context holds {}", prepared.prompt().size(), context),
                  "context_length_exceeded"};
  return {std::move(prepared), response, std::move(model), request.sampling.seed};
}

}  // namespace infer::cli
