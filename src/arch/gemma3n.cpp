// Gemma 3n: alternating updates (AltUp) of several residual streams, of which a layer computes only the first; a
// low-rank branch beside attention (LAuReL); sparse activations in the first layers; and an embedding for each layer.
#include <cmath>
#include <numbers>

#include "arch/family.h"
#include "arch/gemma.h"
#include "arch/gemma_layers.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr size_t kGemma3nPeriod = 5;
constexpr double kGemma3nSoftcap = 30;

/// The number of deviations below which this share of a normal distribution lies.
float normal_quantile(double share) {
  if (share <= 0) return -INFINITY;
  double low = -40;
  double high = 40;
  while (high - low > 1e-9) {
    const double middle = (low + high) / 2;
    (std::erfc(-middle / std::numbers::sqrt2) / 2 < share ? low : high) = middle;
  }
  return static_cast<float>(low);
}

void take_gemma3n_matrices(Importer& importer) {
  take_layer_embedding_matrices(importer);
  importer.take("layers.#.altup.modality_router", "blk.#.altup_router");
  importer.take("layers.#.altup.prediction_coefs", "blk.#.altup_predict_coef");
  importer.take("layers.#.altup.correction_coefs", "blk.#.altup_correct_coef");
  importer.take("layers.#.laurel.linear_left", "blk.#.laurel_l");
  importer.take("layers.#.laurel.linear_right", "blk.#.laurel_r");
}

void import_altup(Importer& importer) {
  const Config& config = importer.config();
  config.require("altup_active_idx", "0");
  config.require("altup_correct_scale", "true");
  if (config.count("altup_num_inputs") < 2) throw config.unsupported("altup_num_inputs", "2 or more");
  importer.set("altup.active_idx", uint32_t{0});
  importer.copy_count("altup_num_inputs", "altup.num_inputs");
  for (const auto& [module, name] : {std::pair{"altup_projections", "altup_proj.weight"},
                                     {"altup_unembed_projections", "altup_unembd_proj.weight"}}) {
    std::vector<Tensor> matrices;
    while (matrices.size() + 1 < config.count("altup_num_inputs"))
      matrices.push_back(importer.extract(str("{}.{}.weight", module, matrices.size())));
    const Tensor all = joined_rows(matrices);
    importer.add(
        {name, {matrices.size(), all.rows() / matrices.size(), all.columns()}, all.encoding, all.view, all.reader});
  }
  importer.take("layers.#.altup.router_norm", "blk.#.altup_router_norm");
  importer.take_tensor("layers.#.altup.correct_output_scale", "blk.#.altup_correct_scale.weight");
}

/// llama.cpp asks for these even in the layers that take earlier keys, where transformers no longer saves them.
void repeat_unused_keys(Importer& importer) {
  for (uint32_t layer = 1; layer < importer.layers(); ++layer) {
    for (const char* part : {"attn_k", "attn_v", "attn_k_norm"}) {
      const std::string name = str("blk.{}.{}.weight", layer, part);
      const Tensor* first = importer.taken(str("blk.0.{}.weight", part));
      const bool is_shared = layer + importer.count("attention.shared_kv_layers", 0) >= importer.layers();
      if (is_shared && first != nullptr && importer.taken(name) == nullptr) importer.add(name, *first);
    }
  }
}

void import_gemma3n(Importer& importer) {
  importer.assume(
      R"({"rope_theta": 1e6, "sliding_window": 512, "hidden_size_per_layer_input": 256, "altup_num_inputs": 4,
                      "num_kv_shared_layers": 15, "num_key_value_heads": 2, "max_position_embeddings": 32768})");
  const Config& config = importer.config();
  config.require("use_bidirectional_attention", "false");
  // A GGUF file cannot say that there is none.
  config.assuming(R"({"final_logit_softcapping": 30})").required_number("final_logit_softcapping");
  import_rope(importer, import_gemma_like(importer), {.has_local_base = true});
  importer.copy_count("sliding_window", "attention.sliding_window");
  importer.set("attention.sliding_window_pattern", layers_of_type(importer, "sliding_attention", kGemma3nPeriod));
  importer.set("attention.shared_kv_layers", config.count_or_zero("num_kv_shared_layers"));

  constexpr size_t kUsuallySparse = 10;
  std::vector<float> shares = config.numbers("activation_sparsity_pattern");
  if (shares.empty() && importer.layers() > kUsuallySparse) shares.assign(kUsuallySparse, 0.95F);
  shares.resize(importer.layers());
  std::ranges::transform(shares, shares.begin(), normal_quantile);
  importer.set("activation_sparsity_scale", shares);

  repeat_unused_keys(importer);
  import_layer_embeddings(importer);
  take_gemma3n_matrices(importer);
  import_altup(importer);
  importer.take("layers.#.laurel.post_laurel_norm", "blk.#.laurel_post_norm");
}

class Gemma3n {
 public:
  explicit Gemma3n(Network& net)
      : net_(net),
        width_(net.count("embedding_length")),
        count_(net.count("altup.num_inputs")),
        attention_(net, kGemma3nPeriod, net.count("attention.key_length")),
        embeddings_(net) {
    if (net.count("altup.active_idx", 0) != 0 || count_ < 2 || net.flag("altup.correct_scale") == false)
      throw Error("only AltUp with several streams, of which the first is computed and scaled, is supported");
  }

  Value embed() {
    const Value first = net_.embed_tokens(std::sqrt(width_));
    return net_.side_by_side(first, projected_like(first, "altup_proj", first));
  }

  Value add_layer(Value streams) {
    Linear prediction = net_.matrix("altup_predict_coef", count_ * count_, count_);
    prediction.bias.resize(count_ * count_);
    for (size_t i = 0; i < count_; ++i) prediction.bias[i * count_ + i] += 1;
    const Value predicted =
        net_.add(MixStreams{{width_, streams}, net_.project(modalities(first_of(streams)), {prediction}).front()});
    const Value before = first_of(predicted);
    const Value after = add_halves(before);
    const Value corrected =
        net_.add(MixStreams{.input = {width_, net_.sum(after, net_.add(Elementwise{.input = before, .scale = -1}))},
                            .weights = net_.linear("altup_correct_coef", modalities(after), count_),
                            .bias = std::vector<float>(count_, 1),
                            .residual = predicted});
    const Value scaled_first =
        clipped(first_of(corrected), net_.floats("altup_correct_scale.weight", {width_}), kNoLimit);
    std::vector<float> all_but_first(count_, 1);
    all_but_first[0] = 0;
    return net_.add(
        MixStreams{.input = {width_, embeddings_(scaled_first)}, .bias = all_but_first, .residual = corrected});
  }

  /// The mean of the streams.
  Value read_out(Value streams) {
    const Value first = first_of(streams);
    const Value others =
        projected_like(first, "altup_unembd_proj", net_.columns(streams, width_, (count_ - 1) * width_));
    return net_.add(
        MixStreams{.input = {width_, first, others}, .bias = std::vector(count_, 1 / static_cast<float>(count_))});
  }

 private:
  static constexpr float kNoLimit = 1e30F;
  /// Keeps a norm of zeros finite, and changes no other.
  static constexpr float kTiny = 1e-30F;

  Value first_of(Value streams) { return net_.columns(streams, 0, width_); }

  Value clipped(Value x, std::vector<float> gain, float limit) {
    return net_.add(Norm{.input = x, .gain = std::move(gain), .epsilon = 0, .clip = limit});
  }

  /// Its root mean square, or with the mean taken out its deviation, from the value and its norm.
  Value magnitude(Value x, Value normed) {
    return net_.add(
        DotStreams{.input = {net_.width(x), x}, .other = normed, .scale = 1 / static_cast<float>(net_.width(x))});
  }

  /// The other streams through their matrices, each with the magnitude of the first. A mean square counts as 1e-5 at
  /// least.
  Value projected_like(Value first, std::string_view name, Value others) {
    const Value projected =
        net_.add(ExpertMatmul{.input = others, .matrices = net_.stack(name, count_ - 1, width_, width_)});
    const Value normed =
        clipped(projected, std::vector(width_, 1 / std::sqrt(1e-5F)), std::sqrt(static_cast<float>(width_)));
    return net_.add(Elementwise{.input = magnitude(first, net_.unit_norm(first, width_, kTiny)), .factor = normed});
  }

  Value modalities(Value x) {
    const Linear router = scaled(net_.matrix("altup_router", count_, width_), 1.0 / width_);
    return net_.add(
        Elementwise{net_.project(net_.rms_norm("altup_router_norm", x), {router}).front(), Activation::tanh});
  }

  Value add_halves(Value x) {
    const Value normed = net_.rms_norm("attn_norm", x);
    const Value narrow = net_.linear("laurel_l", normed, net_.rows_of("laurel_l.weight"));
    const Value laurel = net_.sum(net_.rms_norm("laurel_post_norm", net_.linear("laurel_r", narrow, width_)), normed);
    const Value attended = net_.rms_norm("post_attention_norm", net_.linear("attn_output", attention_(normed), width_));
    x = net_.add(Elementwise{.input = net_.sum(attended, net_.sum(laurel, x)), .scale = std::sqrt(0.5F)});
    const Value inner = activate(net_.rms_norm("ffn_norm", x));
    return net_.sum(net_.rms_norm("post_ffw_norm", net_.linear("ffn_down", inner, width_)), x);
  }

  /// In a sparse layer, the gate keeps only what lies some deviations above its mean.
  Value activate(Value x) {
    const auto cutoff = static_cast<float>(net_.number_for_layer("activation_sparsity_scale"));
    if (!std::isfinite(cutoff)) return net_.gated(x, Activation::gelu);
    const size_t inner = net_.count("feed_forward_length");
    const std::vector<Value> both =
        net_.project(x, {net_.matrix("ffn_gate", inner, width_), net_.matrix("ffn_up", inner, width_)});
    const auto standardized = [&](float shift) {
      return net_.add(Norm{both[0], std::vector<float>(inner, 1), std::vector(inner, shift), kTiny, true});
    };
    const Value above =
        net_.add(Elementwise{.input = magnitude(both[0], standardized(0)), .factor = standardized(-cutoff)});
    return net_.add(Elementwise{above, Activation::positive_gelu, 1, both[1]});
  }

  Network& net_;
  size_t width_;
  size_t count_;  ///< of the streams
  SharedKeyAttention attention_;
  LayerEmbeddings embeddings_;
};

Value build_gemma3n(Network& net) {
  Gemma3n model(net);
  Value streams = model.embed();
  net.for_each_layer([&] { streams = model.add_layer(streams); });
  return net.logits(net.rms_norm("output_norm", model.read_out(streams)), 1,
                    net.number("final_logit_softcapping", kGemma3nSoftcap));
}

}  // namespace

Family gemma3n_family() {
  return {.name = "gemma3n",
          .model_types = {"gemma3n_text"},
          .import = import_gemma3n,
          .build = build_gemma3n,
          .take_matrices = take_gemma3n_matrices,
          .multimodal_types = {"gemma3n"}};
}

}  // namespace infer
