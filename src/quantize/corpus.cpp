#include "quantize/corpus.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "engine/loaded_model.h"

namespace infer {
namespace {

void refuse_short_chunks(size_t length) {
  if (length < 3) throw Error("the model's context has {} tokens, but a chunk of text needs at least 3", length);
}

}  // namespace

Corpus Corpus::hold_out() {
  constexpr size_t kOneIn = 9;
  const size_t count = chunks().count();
  const size_t step = std::min(kOneIn, count);
  Corpus held{.length = length};
  std::vector<Token> kept;
  for (size_t i = 0; i < tokens.size(); ++i) (i / length % step == step / 2 ? held.tokens : kept).push_back(tokens[i]);
  tokens = std::move(kept);
  return held;
}

Corpus Corpus::sample(size_t most) const {
  const size_t count = std::min(most, chunks().count());
  Corpus some{.length = length};
  for (size_t i = 0; i < count; ++i) {
    const Token* first = tokens.data() + i * chunks().count() / count * length;
    some.tokens.insert(some.tokens.end(), first, first + length);
  }
  return some;
}

Corpus cut_up(const Model& model, std::string_view text, size_t length, size_t most, bool spread) {
  refuse_short_chunks(length);
  const std::vector<Token> all = model.tokenize(text);
  const Tokenizer& tokenizer = internals(model)->tokenizer;
  const size_t whole = all.size() / length;
  const size_t count = std::min(whole, most);
  Corpus corpus{.length = length};
  for (size_t i = 0; i < count; ++i) {
    const Token* first = all.data() + (spread ? i * whole / count : i) * length;
    corpus.tokens.insert(corpus.tokens.end(), first, first + length);
    if (tokenizer.adds_bos()) corpus.tokens[i * length] = *tokenizer.bos();
  }
  return corpus;
}

Corpus generate_corpus(const Model& model, size_t length, size_t count, const EngineOptions& options,
                       const Progress& progress) {
  refuse_short_chunks(length);
  // Low ids are the common words. End tokens are banned, since a model tends to repeat itself after one.
  constexpr size_t kCommonTokens = 20000;
  const Tokenizer& tokenizer = internals(model)->tokenizer;
  Request request{.sampling = {.top_k = 256, .top_p = 1, .min_p = 0, .temperature = 1}, .ignore_eos = true};
  for (Token token = 0; token < std::ssize(tokenizer); ++token) {
    if (tokenizer.ends_generation(token)) request.sampling.logit_bias.emplace_back(token, -INFINITY);
  }
  Engine engine(model, options);
  std::vector<std::vector<Token>> chunks(count);
  std::mt19937 random;
  size_t done = 0;
  for (std::vector<Token>& chunk : chunks) {
    if (tokenizer.adds_bos()) chunk.push_back(*tokenizer.bos());
    chunk.push_back(static_cast<Token>(random() % std::min(tokenizer.size(), kCommonTokens)));
    request.prompt = chunk;
    request.max_tokens = length - chunk.size();
    ++request.sampling.seed;
    engine.submit(request);
    done += chunk.size();
  }
  while (!engine.idle()) {
    for (const Update& update : engine.step()) {
      chunks[update.request].push_back(*update.token);
      ++done;
    }
    progress("writing text", done, count * length);
  }
  Corpus corpus{.length = length};
  for (const std::vector<Token>& chunk : chunks) corpus.tokens.insert(corpus.tokens.end(), chunk.begin(), chunk.end());
  return corpus;
}

}  // namespace infer
