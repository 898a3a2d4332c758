// Writes a GGUF file with a published model's shapes and llama-quantize's mix of encodings, but random weights.
// It is for measuring speed: llama.cpp runs it too, and its answers are noise.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "backend/random_weights.h"
#include "base/error.h"
#include "base/utf8.h"
#include "formats/gguf.h"

namespace infer {
namespace {

struct ModelShape {
  std::string_view name;
  uint32_t layers, width, inner, heads, key_heads, vocabulary;
  bool tied;
};

constexpr std::array kShapes = {
    ModelShape{"llama-3.2-1b", 16, 2048, 8192, 32, 8, 128256, true},
    ModelShape{"llama-3.2-3b", 28, 3072, 8192, 24, 8, 128256, true},
    ModelShape{"llama-3.1-8b", 32, 4096, 14336, 32, 8, 128256, false},
};

struct Mix {
  std::string_view name;
  Encoding usual;
  Encoding sensitive;  ///< for attn_v and ffn_down in half of the layers
  Encoding output;
};

using enum Encoding;
constexpr std::array kMixes = {
    Mix{"Q4_K_M", q4_k, q6_k, q6_k},     Mix{"Q5_K_M", q5_k, q6_k, q6_k},     Mix{"Q6_K", q6_k, q6_k, q6_k},
    Mix{"Q4_0", q4_0, q4_0, q6_k},       Mix{"Q5_0", q5_0, q5_0, q6_k},       Mix{"Q8_0", q8_0, q8_0, q8_0},
    Mix{"IQ4_XS", iq4_xs, iq4_xs, q6_k}, Mix{"IQ4_NL", iq4_nl, iq4_nl, q6_k}, Mix{"Q3_K_S", q3_k, q3_k, q6_k},
    Mix{"Q2_K_S", q2_k, q2_k, q6_k},     Mix{"Q4_1", q4_1, q4_1, q6_k},       Mix{"Q5_1", q5_1, q5_1, q6_k},
    Mix{"MXFP4", mxfp4, mxfp4, q6_k},    Mix{"F16", f16, f16, f16},           Mix{"BF16", bf16, bf16, bf16},
    Mix{"F32", f32, f32, f32},
};

template <class Entry, size_t Count>
const Entry& named(const std::array<Entry, Count>& entries, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Entry& entry : entries) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  throw UsageError("{} is not one of {}", quote(name), join(names, ", "));
}

/// The bytes, then strings of two and three letters, with about as many merges as Llama 3 has.
void add_vocabulary(size_t size, Metadata& metadata) {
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
    if (i >= count * count) word += kLetters[i / count / count - 1];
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

Checkpoint random_model(const ModelShape& shape, const Mix& mix) {
  Checkpoint model;
  model.metadata.set("general.architecture", std::string("llama"));
  model.metadata.set("general.name", str("random {} {}", shape.name, mix.name));
  model.metadata.set("llama.block_count", shape.layers);
  model.metadata.set("llama.context_length", uint32_t{131072});
  model.metadata.set("llama.embedding_length", shape.width);
  model.metadata.set("llama.feed_forward_length", shape.inner);
  model.metadata.set("llama.attention.head_count", shape.heads);
  model.metadata.set("llama.attention.head_count_kv", shape.key_heads);
  model.metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  model.metadata.set("llama.rope.freq_base", 500000.0F);
  add_vocabulary(shape.vocabulary, model.metadata);

  const auto matrix = [&](const std::string& name, size_t rows, size_t columns, Encoding encoding) {
    model.tensors.push_back(random_tensor(name + ".weight", {rows, columns}, encoding,
                                          1 / std::sqrt(static_cast<float>(columns)), model.tensors.size()));
  };
  const auto norm = [&](const std::string& name) {
    model.tensors.push_back(Tensor::of_floats(name + ".weight", {shape.width}, std::vector<float>(shape.width, 1)));
  };
  const size_t key_width = shape.width / shape.heads * shape.key_heads;
  matrix("token_embd", shape.vocabulary, shape.width, shape.tied ? mix.output : mix.usual);
  for (size_t layer = 0, eighth = shape.layers / 8; layer < shape.layers; ++layer) {
    const bool more_bits = layer < eighth || layer >= 7 * shape.layers / 8 || (layer - eighth) % 3 == 2;
    const std::string prefix = str("blk.{}.", layer);
    norm(prefix + "attn_norm");
    matrix(prefix + "attn_q", shape.width, shape.width, mix.usual);
    matrix(prefix + "attn_k", key_width, shape.width, mix.usual);
    matrix(prefix + "attn_v", key_width, shape.width, more_bits ? mix.sensitive : mix.usual);
    matrix(prefix + "attn_output", shape.width, shape.width, mix.usual);
    norm(prefix + "ffn_norm");
    matrix(prefix + "ffn_gate", shape.inner, shape.width, mix.usual);
    matrix(prefix + "ffn_up", shape.inner, shape.width, mix.usual);
    matrix(prefix + "ffn_down", shape.width, shape.inner, more_bits ? mix.sensitive : mix.usual);
  }
  norm("output_norm");
  if (!shape.tied) matrix("output", shape.vocabulary, shape.width, mix.output);
  return model;
}

}  // namespace
}  // namespace infer

int main(int count, char** arguments) {
  using namespace infer;
  try {
    if (count != 4) throw UsageError("give SHAPE TYPE OUT.gguf, such as: llama-3.2-1b Q4_K_M model.gguf");
    write_gguf(random_model(named(kShapes, arguments[1]), named(kMixes, arguments[2])), arguments[3]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
