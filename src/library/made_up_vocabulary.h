// A made-up vocabulary for models with random weights.
#pragma once

#include "base/utf8.h"
#include "formats/checkpoint.h"

namespace infer {

/// The bytes, then strings of two to four letters, with about as many merges as Llama 3 has.
inline void add_vocabulary(size_t size, Metadata& metadata) {
  std::vector<std::string> tokens;
  for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    utf8::append(tokens.emplace_back(), visible ? byte : spare++);
  }
  constexpr std::string_view kLetters = "etaoinshrdlucmfwypvbgkqjxzETAOINSHRDLUCMFWYPVBGKQJXZ";
  std::vector<std::string> merges;
  const size_t count = kLetters.size();
  for (size_t i = 0; tokens.size() + 2 < size; ++i) {
    std::string word = {kLetters[i / count % count], kLetters[i % count]};
    if (i >= count * count) word += kLetters[(i / count / count - 1) % count];
    if (i >= count * count * (count + 1)) word += kLetters[i / count / count / count];
    for (size_t cut = 1; cut < word.size(); ++cut) merges.push_back(word.substr(0, cut) + " " + word.substr(cut));
    tokens.push_back(word);
  }
  std::vector<int32_t> types(tokens.size(), 1);
  types.resize(size, 3);
  tokens.insert(tokens.end(), {"<|begin_of_text|>", "<|end_of_text|>"});
  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.pre", std::string("llama-bpe"));
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.merges", merges);
  metadata.set("tokenizer.ggml.bos_token_id", static_cast<uint32_t>(size - 2));
  metadata.set("tokenizer.ggml.eos_token_id", static_cast<uint32_t>(size - 1));
}

}  // namespace infer
