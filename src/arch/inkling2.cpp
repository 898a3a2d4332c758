// Inkling 2: attention with a relative bias in place of RoPE, short convolutions, and experts in every layer. The
// layers form blocks, and each half of a layer attends over the earlier blocks' results in place of their sum. The
// looped model goes through its middle layers several times, and each pass gets messages from the one before.
#include "arch/inkling2.h"

#include <cmath>
#include <numeric>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/limits.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr size_t kInklingPeriod = 6;
/// What a looped layer gates its messages into: the inputs of its queries, keys, values and experts.
constexpr const char* kMessageGates[] = {"q", "k", "v", "ffn"};

void take_inkling_matrices(Importer& importer) {
  importer.replace_prefix("llm.");
  importer.take("embed", "token_embd");
  importer.take("unembed", "output");
  importer.take("layers.#.mlp.gate", "blk.#.ffn_gate_inp");
  for (const auto& [module, name] : {std::pair{"wq_du", "q"},
                                     {"wk_dv", "k"},
                                     {"wv_dv", "v"},
                                     {"wr_du", "rel"},
                                     {"wo_ud", "output"},
                                     {"gate_attn", "gate"},
                                     {"attn_sink_proj", "sink_proj"}})
    importer.take(str("layers.#.attn.{}", module), str("blk.#.attn_{}", name));
}

std::vector<bool> inkling_windows(const Importer& importer) {
  std::vector<bool> pattern = layers_of_type(importer, "hybrid_sliding", kInklingPeriod, "hybrid");
  if (importer.config().is_set("layer_types") || !importer.config().mentions("local_layer_ids")) return pattern;
  const std::vector<float> local = importer.config().numbers("local_layer_ids");
  for (size_t layer = 0; layer < pattern.size(); ++layer) pattern[layer] = std::ranges::count(local, layer) > 0;
  return pattern;
}

void import_inkling_keys(Importer& importer) {
  const Config& config = importer.config();
  require_silu(config);
  for (const auto& [key, usual] : {std::pair{"scoring_func", R"("sigmoid")"},
                                   {"q_bias", "false"},
                                   {"o_bias", "false"},
                                   {"n_shared_experts", "0"},
                                   {"use_value_norm_no_gamma", "true"},
                                   {"attn_res_normalize_values", "true"}})
    config.require(key, usual);
  if (config.count("conv_kernel_size") < 2) throw config.unsupported("conv_kernel_size", "2 or more");
  import_sizes(importer);
  const std::vector<bool> has_window = inkling_windows(importer);
  importer.set("attention.sliding_window_pattern", has_window);
  importer.set("attention.head_count",
               where(has_window, config.count("swa_num_attention_heads"), config.count("num_attention_heads")));
  importer.set("attention.head_count_kv",
               where(has_window, config.count("swa_num_key_value_heads"), config.count("num_key_value_heads")));
  importer.set("rope.dimension_count", uint32_t{0});
  for (const auto& [theirs, key] : {std::pair{"swa_head_dim", "attention.key_length_swa"},
                                    {"swa_head_dim", "attention.value_length_swa"},
                                    {"sliding_window_size", "attention.sliding_window"},
                                    {"d_rel", "attention.relative_length"},
                                    {"rel_extent", "attention.relative_extent"},
                                    {"log_scaling_n_floor", "attention.log_scale_floor"},
                                    {"conv_kernel_size", "shortconv.l_cache"},
                                    {"n_layers_per_attn_res_block", "attn_res.block_size"},
                                    {"vocab_size", "vocab_size"},
                                    {"unpadded_vocab_size", "vocab_size_unpadded"},
                                    {"n_routed_experts", "expert_count"},
                                    {"num_experts_per_tok", "expert_used_count"},
                                    {"moe_intermediate_size", "expert_feed_forward_length"}})
    importer.copy_count(theirs, key);
  for (const auto& [theirs, key] : {std::pair{"qk_l2_clip_threshold", "attention.qk_clip"},
                                    {"rel_l2_clip_threshold", "attention.relative_clip"},
                                    {"log_scaling_alpha", "attention.log_scale_alpha"},
                                    {"route_scale", "expert_weights_scale"},
                                    {"mlp_gate_softcap", "activation.situ_beta"},
                                    {"mlp_up_softcap", "activation.situ_linear_beta"},
                                    {"final_logit_softcapping", "final_logit_softcapping"}})
    importer.copy_number(theirs, key);
}

void import_inkling_convolutions(Importer& importer) {
  const auto oldest_first = [](const Tensor& taps) {
    std::vector<size_t> order(taps.rows());
    std::iota(order.rbegin(), order.rend(), 0);
    return transposed(picked_rows(taps, order));
  };
  for (const char* part : {"k", "v"}) {
    const std::string module = str("layers.#.attn.{}_sconv", part);
    importer.take(module, str("blk.#.attn_{}_conv", part), as_matrix);
    importer.take_tensor(module + ".static_w", str("blk.#.attn_{}_conv.weight", part), oldest_first);
    importer.take_tensor(module + ".weight_proj", str("blk.#.attn_{}_conv_proj.weight", part));
  }
  importer.take("layers.#.attn_sconv", "blk.#.attn_post_conv", as_matrix);
  importer.take("layers.#.mlp_sconv", "blk.#.ffn_post_conv", as_matrix);
}

/// The checkpoint alternates the rows of the gate and up matrices.
Tensor gate_rows_first(const Tensor& matrix) {
  std::vector<size_t> order = every_other(0, matrix.rows());
  std::ranges::copy(every_other(1, matrix.rows()), std::back_inserter(order));
  return picked_rows(matrix, std::move(order));
}

void import_inkling2(Importer& importer) {
  importer.alias({{"sliding_window", "sliding_window_size"},
                  {"num_local_experts", "n_routed_experts"},
                  {"sconv_kernel_size", "conv_kernel_size"},
                  {"model_max_length", "max_position_embeddings"},
                  {"intermediate_size", "moe_intermediate_size"},
                  {"routed_scaling_factor", "route_scale"},
                  {"head_dim", "swa_head_dim"},
                  {"num_attention_heads", "swa_num_attention_heads"},
                  {"num_key_value_heads", "swa_num_key_value_heads"}});
  importer.assume(R"({"max_position_embeddings": 1048576, "conv_kernel_size": 4, "final_logit_softcapping": 30,
                      "route_scale": 8, "mlp_gate_softcap": 4, "mlp_up_softcap": 25, "log_scaling_alpha": 0.1,
                      "qk_l2_clip_threshold": 22.627416997969522, "rel_l2_clip_threshold": 8})");
  import_inkling_keys(importer);
  importer.replace_prefix("llm.");
  importer.take_tensor("layers.#.mlp.gate.bias", "blk.#.exp_probs_b.bias");
  take_inkling_matrices(importer);
  importer.repeat_tied_head();
  import_inkling_convolutions(importer);
  importer.take_tensor("layers.#.mlp.experts.w13_weight", "blk.#.ffn_gate_up_exps.weight",
                       [](const Tensor& stack) { return for_each_matrix(stack, gate_rows_first); });
  importer.take_tensor("layers.#.mlp.experts.w2_weight", "blk.#.ffn_down_exps.weight");
  importer.take_tensor("layers.#.attn.q_l2_clip.scale", "blk.#.attn_q_clip.weight");
  importer.take_tensor("layers.#.attn.rel_l2_clip.scale", "blk.#.attn_rel_clip.weight");
  importer.take_tensor("layers.#.attn.rel_logits_proj.proj", "blk.#.attn_rel_bias.weight", transposed);
  importer.take("embed_norm", "token_embd_norm");
  importer.take("norm", "output_norm");
  importer.take("layers.#.attn_norm", "blk.#.attn_norm");
  importer.take("layers.#.mlp_norm", "blk.#.ffn_norm");
  for (const char* part : {"q", "k", "v"})
    importer.take(str("layers.#.{}_input_norm", part), str("blk.#.attn_{}_inp_norm", part));
  for (uint32_t layer = 1; layer < importer.layers(); ++layer)
    importer.take_tensor(str("attn_res.attn_queries.{}", layer - 1), str("blk.{}.attn_res_query.weight", layer));
  importer.take_tensor("attn_res.mlp_queries.#", "blk.#.ffn_res_query.weight");
  importer.take_tensor("attn_res.output_query", "output_res_query.weight");
  importer.leave_out("mtp.", kUnusedMtpLayers);
}

void import_inkling2_loop(Importer& importer) {
  import_inkling2(importer);
  const Config loop = importer.config()
                          .section("loop_config")
                          .value_or(importer.config())
                          .with_aliases({{"loop_layer_index_start", "core_start"},
                                         {"loop_layer_index_end", "core_end"},
                                         {"loop_num_passes", "num_passes"},
                                         {"loop_gate_rank", "gate_rank"}})
                          .assuming(R"({"core_start": 6, "core_end": 18, "num_passes": 3, "gate_rank": 64})");
  if (loop.count("num_passes") < 2) throw loop.unsupported("num_passes", "2 or more");
  const uint32_t start = loop.count("core_start");
  const uint32_t end = std::min(loop.count("core_end"), importer.layers());
  importer.set("loop.start", start);
  importer.set("loop.end", loop.count("core_end"));
  importer.set("loop.count", loop.count("num_passes"));
  importer.set("loop.gate_rank", loop.count("gate_rank"));
  importer.set("loop.varying", loop.flag("is_varloop").value_or(false));
  const char* modules[] = {"attn", "k", "v", "mlp"};
  for (size_t i = 0; i < std::size(modules); ++i) {
    for (const char* part : {"down", "gain", "forget"})
      importer.take_tensor(str("layers.#.controllers.{}.{}_weight", modules[i], part),
                           str("blk.#.loop_{}_ctrl_{}.weight", kMessageGates[i], part));
  }
  const Tensor outer = importer.extract("middle_cycle_cross_pass_queries");
  for (Tensor& each : message_queries(outer, importer.extract("middle_cycle_cross_pass_kv_queries"), start, end))
    importer.add(std::move(each));
}

/// What a layer can recall.
struct Depth {
  std::optional<Value> blocks;  ///< the results of the earlier blocks side by side, each normalized
  Value partial;                ///< the sum within this block so far
};

class Inkling {
 public:
  explicit Inkling(Network& net) : net_(net), width_(net.count("embedding_length")) {
    if (net.count("rope.dimension_count", 0) != 0) throw Error("an Inkling model with RoPE is not supported");
  }

  /// `earlier` is what the pass before ended in, for a layer that is visited again.
  Depth add_layer(Depth depth, const std::optional<Streams>& earlier) {
    const bool has_window = net_.is_set_for_layer("attention.sliding_window_pattern", kInklingPeriod);
    const std::vector<Value> messages =
        earlier ? recall(*earlier, "loop_msg_query.weight", std::size(kMessageGates)) : std::vector<Value>();
    const Streams known = streams_of(depth);
    const std::vector<Value> recalled =
        net_.layer() == 0 ? std::vector{depth.partial} : recall(known, "attn_res_query.weight", has_window ? 1 : 3);
    std::vector<Value> inputs;
    for (size_t i = 0; i < 3; ++i) {
      const Value own = with_message(recalled[i % recalled.size()], messages, i);
      const bool is_shared = i > 0 && has_window && messages.empty();
      inputs.push_back(is_shared
                           ? inputs[0]
                           : net_.rms_norm(has_window ? "attn_norm" : str("attn_{}_inp_norm", kMessageGates[i]), own));
    }
    const Value attended = convolve("attn_post_conv", net_.linear("attn_output", attend(inputs, has_window), width_));
    if (net_.layer() % net_.count("attn_res.block_size") == 0) {
      depth = {known.rest ? net_.side_by_side(known.first, *known.rest) : known.first, attended};
    } else {
      depth.partial = net_.sum(attended, depth.partial);
    }

    const Value x = with_message(recall(streams_of(depth), "ffn_res_query.weight", 1).front(), messages, 3);
    const Gating gating = {Activation::softcapped, limit("activation.situ_beta"), limit("activation.situ_linear_beta")};
    const Value mixed =
        mix_experts(net_, net_.rms_norm("ffn_norm", x), {}, {.gating = gating, .scoring = Scoring::sigmoid});
    depth.partial = net_.sum(convolve("ffn_post_conv", mixed), depth.partial);
    return depth;
  }

  /// Without the first `skipped` blocks.
  Streams streams_of(const Depth& depth, size_t skipped = 0) {
    constexpr double kEpsilon = 1e-6;
    const Value partial = net_.unit_norm(depth.partial, width_, kEpsilon);
    if (blocks_in(depth) <= skipped) return {width_, partial};
    const size_t kept = (blocks_in(depth) - skipped) * width_;
    return {width_, skipped == 0 ? *depth.blocks : net_.columns(*depth.blocks, skipped * width_, kept), partial};
  }

  size_t blocks_in(const Depth& depth) const { return depth.blocks ? net_.width(*depth.blocks) / width_ : 0; }

  /// Attention over the streams, for each of `count` learned queries.
  std::vector<Value> recall(const Streams& streams, std::string_view queries, size_t count) {
    const Value scores = net_.add(
        DotStreams{streams, {}, net_.flat(queries, count * width_), 1 / std::sqrt(static_cast<float>(width_))});
    const Value all = net_.add(MixStreams{streams, net_.add(Softmax{scores, net_.width(scores) / count})});
    std::vector<Value> results(count, all);
    for (size_t i = 0; count > 1 && i < count; ++i) results[i] = net_.columns(all, i * width_, width_);
    return results;
  }

 private:
  float limit(std::string_view key) const {
    if (net_.number(key) == 0) throw Error("the model's {} is 0, which cannot be", net_.key(key));
    return static_cast<float>(net_.number(key));
  }

  /// (1 - forget) x + gain message, where both gates see both.
  Value with_message(Value x, const std::vector<Value>& messages, size_t which) {
    if (messages.empty()) return x;
    const std::string name = str("loop_{}_ctrl", kMessageGates[which]);
    const Value both = net_.unit_norm(net_.side_by_side(x, messages[which]), width_);
    const size_t rank = net_.count("loop.gate_rank");
    const std::vector<Value> gates =
        net_.project(net_.linear(name + "_down", both, rank),
                     {net_.matrix(name + "_forget", width_, rank), net_.matrix(name + "_gain", width_, rank)});
    const Value kept = net_.add(Elementwise{gates[0], Activation::tanh, -1, x, x});
    return net_.add(Elementwise{gates[1], Activation::tanh, 1, messages[which], kept});
  }

  /// One over the root of the number of terms that a convolution sums: its taps, any of the token's own, and its input.
  float convolution_scale(bool has_own_taps) const {
    return 1 / std::sqrt(static_cast<float>((has_own_taps ? 2 : 1) * net_.count("shortconv.l_cache") + 1));
  }

  Value convolve(std::string_view name, Value x, std::optional<Value> own_taps = {}) {
    const size_t features = net_.width(x);
    std::vector<float> taps =
        transposed(net_.tensor(str("{}.weight", name), {features, net_.count("shortconv.l_cache")})).decode_all();
    const float scale = convolution_scale(own_taps.has_value());
    for (size_t i = 0; i < taps.size(); ++i) taps[i] = (taps[i] + (i + features >= taps.size() ? 1.0F : 0.0F)) * scale;
    return net_.add(Convolution{x, std::move(taps), {}, Activation::none, own_taps});
  }

  /// Keys or values. In the layers without a window, each token has taps of its own.
  Value project_and_convolve(const std::string& name, Value x, const Heads& heads, bool has_window) {
    const Linear matrix = net_.matrix(name, heads.keys * heads.size, width_);
    if (has_window) return convolve(name + "_conv", net_.project(x, {matrix}).front());
    const Linear taps = net_.matrix(name + "_conv_proj", heads.keys * net_.count("shortconv.l_cache"), width_);
    const std::vector<Value> both = net_.project(x, {matrix, scaled(taps, convolution_scale(true))});
    return convolve(name + "_conv", both[0], both[1]);
  }

  Value clipped(Value x, size_t size, std::vector<float> gain, std::string_view key) {
    return net_.add(Norm{.input = x, .gain = std::move(gain), .epsilon = 1e-6F, .size = size, .clip = limit(key)});
  }

  /// From the inputs of the queries, the keys and the values.
  Value attend(const std::vector<Value>& inputs, bool has_window) {
    const size_t size = net_.count("attention.key_length");
    const size_t local_size = net_.count("attention.key_length_swa", size);
    const Heads heads = {net_.count("attention.head_count"), net_.count("attention.head_count_kv"),
                         has_window ? local_size : size};
    const size_t all = heads.queries * heads.size;
    const size_t rank = net_.count("attention.relative_length");
    const std::vector<Value> own =
        net_.project(inputs[0], {net_.matrix("attn_q", all, width_), net_.matrix("attn_gate", all, width_),
                                 net_.matrix("attn_rel", heads.queries * rank, width_),
                                 net_.matrix("attn_sink_proj", heads.queries, width_)});
    const Value keys = project_and_convolve("attn_k", inputs[1], heads, has_window);
    const QueryKeyValue projected = {
        clipped(own[0], heads.size, net_.flat("attn_q_clip.weight", all), "attention.qk_clip"),
        clipped(keys, heads.size, std::vector<float>(heads.size, 1), "attention.qk_clip"),
        net_.unit_norm(project_and_convolve("attn_v", inputs[2], heads, has_window), heads.size)};

    const size_t window = net_.count("attention.sliding_window");
    const size_t far_extent = net_.count("attention.relative_extent");
    const size_t extent = has_window ? window : far_extent;
    const auto growth = static_cast<float>(net_.number("attention.log_scale_alpha"));
    RelativeBias bias = {
        clipped(own[2], rank, net_.flat("attn_rel_clip.weight", heads.queries * rank), "attention.relative_clip"),
        net_.floats("attn_rel_bias.weight", {extent, rank}), extent, has_window ? 0 : growth,
        net_.count("attention.log_scale_floor")};
    const Value attended = net_.attend(
        projected, heads,
        {.window = has_window ? window : 0, .own_sinks = own[3], .relative = std::move(bias), .keeps_rows = true});
    return net_.add(Elementwise{own[1], Activation::sigmoid, 1, attended});
  }

  Network& net_;
  size_t width_;
};

/// The layers from `start` to before `end` are visited `passes` times. Each pass starts from what came before the
/// first.
Value build_inkling(Network& net, size_t start, size_t end, size_t passes) {
  if (start > end || end > net.layers() || net.layers() + (passes - 1) * (end - start) > kMostLayers)
    throw Error("the model cannot go {} times through its layers {} to {}", passes, start, end - 1);
  std::vector<size_t> order;
  for (size_t layer = 0; layer < net.layers(); ++layer) {
    order.push_back(layer);
    for (size_t pass = 1; layer + 1 == end && start < end && pass < passes; ++pass) {
      for (size_t again = start; again < end; ++again) order.push_back(again);
    }
  }

  Inkling model(net);
  Depth depth = {{}, net.rms_norm("token_embd_norm", net.embed_tokens())};
  std::optional<Depth> before_loop;
  std::optional<Streams> earlier;
  net.visit_layers(order, [&] {
    if (net.layer() == start && before_loop) {
      earlier = model.streams_of(depth, model.blocks_in(*before_loop) + 1);
      depth = *before_loop;
    }
    if (net.layer() == start) before_loop = depth;
    depth = model.add_layer(depth, net.layer() < end ? earlier : std::nullopt);
  });
  depth = {net.output_rows(*depth.blocks), net.output_rows(depth.partial)};
  const Value x = model.recall(model.streams_of(depth), "output_res_query.weight", 1).front();
  return net.logits(net.rms_norm("output_norm", x), 1, net.number("final_logit_softcapping", 0));
}

}  // namespace

std::vector<Tensor> message_queries(const Tensor& outer, const Tensor& inner, size_t start, size_t end) {
  const Tensor all = joined_rows({outer, inner});
  std::vector<Tensor> queries;
  for (size_t layer = start, row = 0; layer < end; ++layer, row += 2) {
    queries.push_back(picked_rows(all, {row, outer.rows() + row, outer.rows() + row + 1, row + 1}));
    queries.back().name = str("blk.{}.loop_msg_query.weight", layer);
  }
  return queries;
}

Family inkling2_family() {
  return {.name = "inkling2",
          .model_types = {"inkling2_text"},
          .import = import_inkling2,
          .build = [](Network& net) { return build_inkling(net, 0, 0, 1); },
          .take_matrices = take_inkling_matrices,
          .multimodal_types = {"inkling2"}};
}

Family inkling2_loop_family() {
  return {.name = "inkling2_loop",
          .model_types = {"inkling2_loop_text"},
          .import = import_inkling2_loop,
          .build =
              [](Network& net) {
                return build_inkling(net, net.count("loop.start"), net.count("loop.end"), net.count("loop.count"));
              },
          .take_matrices = take_inkling_matrices,
          .multimodal_types = {"inkling2_loop"}};
}

}  // namespace infer
