#include "tools/serve/answers.h"

#include <nlohmann/json.hpp>

#include "api/ollama/ollama.h"
#include "api/request_size.h"
#include "base/log.h"
#include "tools/serve/requests.h"

namespace infer::cli {
namespace {

/// Of silence in a stream. Proxies and clients give up after a minute or so, and a long prompt takes longer.
constexpr double kKeepAliveSeconds = 3;

/// Follows a request's events, for its limits and for the log.
class Tally {
 public:
  explicit Tally(const ServedRequest& request)
      : choices_(request.prepared[0].choices()), holds_logprobs_(request.has_logprobs && !request.streams) {}

  void add(const ChatEvent& event) {
    if (const auto* token = std::get_if<NewToken>(&event.what)) count_logprobs(*token);
    if (const auto* token = std::get_if<PromptToken>(&event.what)) count_logprobs(token->scored);
    const auto* end = std::get_if<End>(&event.what);
    if (end == nullptr) return;
    is_finished = end->is_last;
    usage.answer_tokens += end->usage.answer_tokens;
    if (event.choice % choices_ != 0) return;
    usage.prompt_tokens += end->usage.prompt_tokens;
    usage.cached_tokens += end->usage.cached_tokens;
  }

  bool is_finished = false;
  ChatUsage usage;

 private:
  /// Each takes about 400 bytes while a whole response is written, and `n` multiplies their number.
  void count_logprobs(const NewToken& token) {
    constexpr size_t kMost = 1 << 20;
    if (holds_logprobs_ && (logprobs_ += 1 + token.likeliest.size()) > kMost)
      throw api::TooLarge("the response has more than {} log-probabilities; ask for a stream", kMost);
  }

  size_t choices_;
  bool holds_logprobs_;
  size_t logprobs_ = 0;
};

ServedRequest read_for(Call& call, api::Decoder decode, const Json& body) {
  Services& services = call.services;
  return read_request(
      decode, body, call.model->generator(), call.choice.name,
      {call.key, call.choice.adapter_scales, services.flags.has_seed(), &services.store, call.body_bytes});
}

/// The checks come before the work on it.
ServedRequest take_on(Call& call, api::Decoder decode, const Json& body) {
  call.model->watch.check();
  call.model->dispatcher().refuse_if_full();
  return read_for(call, decode, body);
}

/// A stream starts with its first event or keep-alive, so that an earlier failure still has its status.
void run_request(Call& call, ServedRequest request, const Stopwatch& stopwatch) {
  api::Writer& writer = *request.writer;
  if (request.streams) call.stream = std::move(request.writer);
  refuse_too_long(request, call.model->generator());
  call.share.resize(request.bytes);

  Stopwatch silence;
  const auto send = [&](const std::string& text) {
    if (text.empty()) return;
    call.exchange.stream(call.protocol->stream_type, text);
    silence = {};
  };
  Tally tally(request);
  Dispatcher::Ticket ticket(call.model->dispatcher(), std::move(request.prepared));
  while (!tally.is_finished) {
    call.exchange.check_client();
    const std::vector<ChatEvent> events = ticket.next();
    for (const ChatEvent& event : events) {
      const bool starts_token = &event != events.data() && std::holds_alternative<NewToken>(event.what);
      if (request.streams && starts_token) send(writer.take_stream());  // a piece for each token
      tally.add(event);
      writer.add(event);
    }
    if (request.streams && !events.empty()) send(writer.take_stream());
    if (request.streams && silence.seconds() > kKeepAliveSeconds) send(writer.keep_alive());
  }
  log::info("{}: {}; prompt: {}, {} from the cache; answer: {}; {:.2f} s", call.route, call.choice.name,
            count_of(tally.usage.prompt_tokens, "token"), tally.usage.cached_tokens,
            count_of(tally.usage.answer_tokens, "token"), stopwatch.seconds());
  request.streams ? call.exchange.end_stream() : call.respond(writer.whole());
}

}  // namespace

void answer(Call& call, api::Decoder decode, bool has_tokens) {
  const Stopwatch stopwatch;
  ServedRequest request{};
  call.read_body_for_model([&](const Json& body) { request = take_on(call, decode, body); }, has_tokens);
  run_request(call, std::move(request), stopwatch);
}

void answer_for_ollama(Call& call, bool is_chat) {
  namespace ollama = api::ollama;
  const Stopwatch stopwatch;
  std::optional<ServedRequest> request;
  bool unloads = false;
  call.read_body_for_model(
      [&](const Json& body) {
        unloads = ollama::asks_to_unload(body);
        if (!ollama::is_empty_request(body))
          request = take_on(call, is_chat ? ollama::decode_chat : ollama::decode_generate, body);
      },
      false, [](const Json& body) { return !ollama::is_empty_request(body) || !ollama::asks_to_unload(body); });
  if (unloads) call.services.pool.unload(*call.choice.listing);
  if (request) return run_request(call, std::move(*request), stopwatch);
  call.model.reset();
  call.exchange.respond(200, kJsonType, dump_json(ollama::acknowledgement(call.choice.name, is_chat, unloads)) + "\n");
}

void count_tokens(Call& call, api::Decoder decode, Json (*write)(const PreparedRequest&)) {
  Json count;
  call.read_body_for_model([&](const Json& body) { count = write(read_for(call, decode, body).prepared[0]); });
  call.respond(count);
}

}  // namespace infer::cli
