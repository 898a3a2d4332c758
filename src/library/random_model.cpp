#include "library/random_model.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/random_weights.h"
#include "base/error.h"
#include "library/made_up_vocabulary.h"

namespace infer {
namespace {

struct ModelShape {
  std::string_view name;
  std::string_view family;
  uint32_t layers, width, inner, heads, key_heads, head_size, vocabulary;
  bool tied;
  uint32_t experts = 0;
};

constexpr std::array kShapes = {
    ModelShape{"small", "llama", 2, 512, 512, 8, 2, 64, 512, true},
    ModelShape{"llama-3.2-1b", "llama", 16, 2048, 8192, 32, 8, 64, 128256, true},
    ModelShape{"llama-3.2-3b", "llama", 28, 3072, 8192, 24, 8, 128, 128256, true},
    ModelShape{"llama-3.1-8b", "llama", 32, 4096, 14336, 32, 8, 128, 128256, false},
    ModelShape{"qwen3-0.6b", "qwen3", 28, 1024, 3072, 16, 8, 128, 151936, true},
    ModelShape{"qwen3.5-0.8b", "qwen35", 24, 1024, 3584, 8, 2, 256, 248320, true},
    ModelShape{"qwen3-30b-a3b-quarter", "qwen3moe", 12, 2048, 768, 32, 4, 128, 151936, false, 128},
};

struct Mix {
  std::string_view name;
  Encoding usual;
  Encoding sensitive;  ///< for attn_v and ffn_down in half of the layers
  Encoding output;
};

using enum Encoding;
constexpr std::array kMixes = {
    Mix{"Q4_K_M", q4_k, q6_k, q6_k},        Mix{"Q5_K_M", q5_k, q6_k, q6_k},
    Mix{"Q6_K", q6_k, q6_k, q6_k},          Mix{"Q4_0", q4_0, q4_0, q6_k},
    Mix{"Q5_0", q5_0, q5_0, q6_k},          Mix{"Q8_0", q8_0, q8_0, q8_0},
    Mix{"IQ4_XS", iq4_xs, iq4_xs, q6_k},    Mix{"IQ4_NL", iq4_nl, iq4_nl, q6_k},
    Mix{"Q3_K_S", q3_k, q3_k, q6_k},        Mix{"Q2_K_S", q2_k, q2_k, q6_k},
    Mix{"Q4_1", q4_1, q4_1, q6_k},          Mix{"Q5_1", q5_1, q5_1, q6_k},
    Mix{"MXFP4", mxfp4, mxfp4, q6_k},       Mix{"F16", f16, f16, f16},
    Mix{"BF16", bf16, bf16, bf16},          Mix{"F32", f32, f32, f32},
    Mix{"IQ1_S", iq1_s, iq1_s, q5_k},       Mix{"IQ1_M", iq1_m, iq1_m, q5_k},
    Mix{"IQ2_XXS", iq2_xxs, iq2_xxs, q5_k}, Mix{"IQ2_XS", iq2_xs, iq2_xs, q5_k},
    Mix{"IQ2_M", iq2_s, iq3_s, q5_k},       Mix{"IQ3_XXS", iq3_xxs, iq3_xxs, q5_k},
    Mix{"IQ3_M", iq3_s, q4_k, q6_k},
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

class RandomModel {
 public:
  RandomModel(const ModelShape& shape, const Mix& mix) : shape_(shape), mix_(mix) {}

  Checkpoint make() && {
    describe();
    matrix("token_embd", {shape_.vocabulary, shape_.width}, shape_.tied ? mix_.output : mix_.usual);
    for (size_t layer = 0, eighth = shape_.layers / 8; layer < shape_.layers; ++layer) {
      const bool more_bits = layer < eighth || layer >= 7 * shape_.layers / 8 || (layer - eighth) % 3 == 2;
      const Encoding sensitive = more_bits ? mix_.sensitive : mix_.usual;
      prefix_ = str("blk.{}.", layer);
      filled("attn_norm.weight", shape_.width, 1);
      is_hybrid() && layer % 4 != 3 ? add_delta_rule(sensitive) : add_attention(sensitive);
      add_feed_forward(sensitive);
    }
    prefix_.clear();
    filled("output_norm.weight", shape_.width, 1);
    if (!shape_.tied) matrix("output", {shape_.vocabulary, shape_.width}, mix_.output);
    return std::move(model_);
  }

 private:
  static constexpr uint32_t kDeltaHeads = 16, kDeltaSize = 128, kTaps = 4;

  bool is_hybrid() const { return shape_.family == "qwen35"; }
  void set(std::string_view key, MetadataValue value) {
    model_.metadata.set(str("{}.{}", shape_.family, key), std::move(value));
  }

  void matrix(const std::string& name, const Shape& shape, Encoding encoding) {
    model_.tensors.push_back(random_tensor(prefix_ + name + ".weight", shape, encoding,
                                           1 / std::sqrt(static_cast<float>(shape.back())), model_.tensors.size()));
  }

  void filled(const std::string& name, size_t size, float value) {
    model_.tensors.push_back(Tensor::of_floats(prefix_ + name, {size}, std::vector(size, value)));
  }

  void describe() {
    model_.metadata.set("general.architecture", std::string(shape_.family));
    model_.metadata.set("general.name", str("random {} {}", shape_.name, mix_.name));
    for (const auto& [key, count] : {std::pair{"block_count", shape_.layers},
                                     {"context_length", 131072},
                                     {"embedding_length", shape_.width},
                                     {"feed_forward_length", shape_.inner},
                                     {"attention.head_count", shape_.heads},
                                     {"attention.head_count_kv", shape_.key_heads},
                                     {"attention.key_length", shape_.head_size},
                                     {"attention.value_length", shape_.head_size}}) {
      set(key, count);
    }
    set("attention.layer_norm_rms_epsilon", 1e-5F);
    set("rope.freq_base", 500000.0F);
    add_vocabulary(shape_.vocabulary, model_.metadata);
    if (shape_.experts > 0) {
      for (const auto& [key, count] : {std::pair{"expert_count", shape_.experts},
                                       {"expert_used_count", 8},
                                       {"expert_feed_forward_length", shape_.inner}})
        set(key, count);
    }
    if (!is_hybrid()) return;
    set("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
    for (const auto& [key, count] : {std::pair{"ssm.conv_kernel", kTaps},
                                     {"ssm.state_size", kDeltaSize},
                                     {"ssm.group_count", kDeltaHeads},
                                     {"ssm.time_step_rank", kDeltaHeads},
                                     {"ssm.inner_size", kDeltaHeads * kDeltaSize},
                                     {"full_attention_interval", 4},
                                     {"rope.dimension_count", 64}}) {
      set(key, count);
    }
  }

  void add_attention(Encoding sensitive) {
    const size_t size = shape_.head_size;
    matrix("attn_q", {shape_.heads * size * (is_hybrid() ? 2 : 1), shape_.width}, mix_.usual);
    matrix("attn_k", {shape_.key_heads * size, shape_.width}, mix_.usual);
    matrix("attn_v", {shape_.key_heads * size, shape_.width}, sensitive);
    matrix("attn_output", {shape_.width, shape_.heads * size}, mix_.usual);
    if (shape_.family == "llama") return;
    filled("attn_q_norm.weight", size, 1);
    filled("attn_k_norm.weight", size, 1);
  }

  void add_delta_rule(Encoding sensitive) {
    constexpr size_t kInner = size_t{kDeltaHeads} * kDeltaSize;
    matrix("attn_qkv", {3 * kInner, shape_.width}, sensitive);
    matrix("attn_gate", {kInner, shape_.width}, mix_.usual);
    matrix("ssm_alpha", {kDeltaHeads, shape_.width}, mix_.usual);
    matrix("ssm_beta", {kDeltaHeads, shape_.width}, mix_.usual);
    matrix("ssm_conv1d", {3 * kInner, kTaps}, f32);
    filled("ssm_a", kDeltaHeads, -0.1F);
    filled("ssm_dt.bias", kDeltaHeads, 0);
    filled("ssm_norm.weight", kDeltaSize, 1);
    matrix("ssm_out", {shape_.width, kInner}, mix_.usual);
  }

  void add_feed_forward(Encoding sensitive) {
    filled(is_hybrid() ? "post_attention_norm.weight" : "ffn_norm.weight", shape_.width, 1);
    if (shape_.experts > 0) matrix("ffn_gate_inp", {shape_.experts, shape_.width}, f32);
    const auto add = [&](const std::string& name, size_t rows, size_t columns, Encoding encoding) {
      shape_.experts > 0 ? matrix(name + "_exps", {shape_.experts, rows, columns}, encoding)
                         : matrix(name, {rows, columns}, encoding);
    };
    add("ffn_gate", shape_.inner, shape_.width, mix_.usual);
    add("ffn_up", shape_.inner, shape_.width, mix_.usual);
    add("ffn_down", shape_.width, shape_.inner, sensitive);
  }

  const ModelShape& shape_;
  const Mix& mix_;
  Checkpoint model_;
  std::string prefix_;
};

}  // namespace

Checkpoint random_checkpoint(std::string_view shape, std::string_view type) {
  return RandomModel(named(kShapes, shape), named(kMixes, type)).make();
}

}  // namespace infer
