#include "tools/serve/vectors.h"

#include "base/log.h"

namespace infer::cli {

void answer_with_vectors(Call& call, api::EmbeddingDecoder decode, bool ranks) {
  constexpr size_t kTextsAtOnce = 64;  // between which it looks whether the client is still there
  constexpr size_t kBytesForANumber = 18;
  const Stopwatch stopwatch;
  api::EmbeddingRequest request;
  call.read_body_for_model([&](const Json& body) { request = decode(body, call.model->embedder(ranks)); });
  Embedder& embedder = call.model->embedder(ranks);
  const size_t tokens = api::token_count(request.texts);
  call.share.resize(tokens * sizeof(Token) + request.texts.size() * embedder.dimensions() * kBytesForANumber);

  api::EmbeddingRequest::Results results;
  try {
    for (std::span<const PreparedText> rest = request.texts; !rest.empty();
         rest = std::span(request.texts).subspan(results.size())) {
      call.exchange.check_client();
      const auto some = rest.first(std::min(kTextsAtOnce, rest.size()));
      if (ranks) {
        std::ranges::transform(embedder.score(some), std::back_inserter(results),
                               [](float score) { return std::vector{score}; });
      } else {
        std::ranges::move(embedder.embed(some, request.options), std::back_inserter(results));
      }
    }
  } catch (const Error& error) {
    call.model->watch.check();
    throw Refusal{500, error.what()};
  }
  call.services.metrics.prompt_tokens += tokens;
  log::info("{}: {}; {} with {}; {:.2f} s", call.route, call.choice.name, count_of(request.texts.size(), "text"),
            count_of(tokens, "token"), stopwatch.seconds());
  call.exchange.respond(200, kJsonType, request.write(results, call.choice.name, stopwatch.seconds()));
}

}  // namespace infer::cli
