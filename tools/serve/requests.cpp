#include "tools/serve/requests.h"

#include <nlohmann/json.hpp>

#include <random>

#include "api/images.h"
#include "api/request_size.h"
#include "base/error.h"
#include "tools/serve/access.h"
#include "tools/serve/http.h"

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

/// Gives the bytes that they take.
size_t prepare_each(api::DecodedRequest& decoded, const Chat& chat, std::vector<PreparedRequest>& prepared) {
  constexpr size_t kMostBytes = 64 << 20;
  if (decoded.prompts.empty()) return prepared.emplace_back(chat.prepare(decoded.chat)).bytes();
  size_t bytes = 0;
  for (std::vector<Token>& prompt : decoded.prompts) {
    if (bytes > kMostBytes) throw api::TooLarge("the prompts would take too much memory; send fewer at once");
    if (prompt.empty()) throw UsageError("the prompt is empty");
    decoded.chat.prompt = std::move(prompt);
    bytes += prepared.emplace_back(chat.prepare(decoded.chat)).bytes();
  }
  return bytes;
}

}  // namespace

ServedRequest read_request(api::Decoder decode, const Json& body, const Generator& generator, const std::string& name,
                           const RequestSetting& setting) {
  if (const Json& lora = member(body, "lora"); !lora.is_null() && !lora.is_structured())
    throw UsageError(R"(lora must be a list such as [{{"id": 0, "scale": 0.5}}])");
  ChatRequest defaults = generator.request;
  if (setting.adapter_scales) defaults.adapter_scales = *setting.adapter_scales;
  // llama-server's clients send this for "any seed". It is never drawn, so a seed that is reported repeats its answer.
  constexpr uint64_t kAnySeed = UINT32_MAX;
  if (!setting.keeps_seed) defaults.sampling.seed = std::random_device()() % kAnySeed;

  const std::string owner = digest_of(setting.key);
  api::DecodedRequest decoded =
      decode(body, {generator.model, defaults, generator.adapters, generator.uses_template, setting.store, owner});
  ChatRequest& chat = decoded.chat;
  const size_t image_bytes = api::image_bytes(chat.messages);
  if (setting.body_bytes > kLargestBody + image_bytes * 3 / 2)
    throw api::TooLarge("the body is larger than {} bytes, without its images", kLargestBody);
  if (!chat.messages.empty() && !generator.uses_template)
    throw UsageError(
        "the model has no chat template; use /v1/completions, or start the server with --chat-template NAME or "
        "--chat-template-file");
  if (chat.sampling.seed == kAnySeed) chat.sampling.seed = defaults.sampling.seed;
  chat.cache_salt = owner + digest_of(chat.cache_salt);
  refuse_many_stops(chat.stop);

  ServedRequest request = {.streams = decoded.streams, .has_logprobs = chat.logprobs.has_value()};
  request.bytes = decoded.bytes + image_bytes + prepare_each(decoded, generator.chat, request.prepared);
  request.writer =
      decoded.make_writer({random_digits(), std::time(nullptr), name, chat.sampling.seed}, request.prepared);
  return request;
}

void refuse_too_long(const ServedRequest& request, const Generator& generator) {
  const size_t context = generator.chat.options().context_size;
  for (const PreparedRequest& each : request.prepared) {
    if (each.prompt().size() >= context) throw api::too_long(each.prompt().size(), context);
  }
}

}  // namespace infer::cli
