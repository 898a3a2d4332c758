#include "quantize/corpus.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "engine/loaded_model.h"

namespace infer {

void refuse_short_chunks(size_t length) {
  if (length < 3) throw Error("the model's context has {} tokens, but a chunk of text needs at least 3", length);
}

std::vector<size_t> spread_order(size_t count) {
  std::vector<size_t> order;
  order.reserve(count);
  const size_t span = std::bit_ceil(count);
  for (size_t i = 0; i < span; ++i) {
    size_t reversed = 0;
    for (size_t bit = 1; bit < span; bit *= 2) reversed = 2 * reversed + (i / bit) % 2;
    if (reversed < count) order.push_back(reversed);
  }
  return order;
}

Corpus Corpus::spread() const {
  Corpus moved{.length = length};
  for (const size_t chunk : spread_order(chunks().count()))
    moved.tokens.insert(moved.tokens.end(), tokens.data() + chunk * length, tokens.data() + (chunk + 1) * length);
  return moved;
}

Corpus Corpus::hold_out() {
  const size_t count = chunks().count();
  const size_t step = std::min(kHeldOutOneIn, count);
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

}  // namespace infer
