#include "arch/experts.h"

#include "formats/transforms.h"

namespace infer {
namespace {

Tensor extract_stack(Importer& importer, const std::string& module, uint32_t count, std::string_view name) {
  std::vector<Tensor> matrices;
  for (uint32_t expert = 0; expert < count; ++expert) {
    const Tensor& matrix = matrices.emplace_back(importer.extract(str("{}.{}.{}.weight", module, expert, name)));
    if (matrix.shape.size() != 2 || matrix.shape != matrices[0].shape || matrix.encoding != matrices[0].encoding)
      throw Error("tensor {} differs from the other experts' in shape or type", quote(matrix.name));
    if (matrix.parts)
      throw Error(
          "tensor {} is an expert with permuted or scaled columns, which is not supported; get a GGUF file, or a "
          "folder without GPTQ's activation order or Model Optimizer's AWQ",
          quote(matrix.name));
  }
  return Tensor::stacked(std::move(matrices));
}

/// GGUF's expert_gating_func.
constexpr uint32_t kSoftmax = 1, kSigmoid = 2, kSoftmaxOfChosen = 3, kRootSoftplus = 4;

uint32_t number_of(Scoring scoring) {
  return scoring == Scoring::softmax ? kSoftmax : scoring == Scoring::sigmoid ? kSigmoid : kRootSoftplus;
}

Route read_route(Network& net, Value logits, const Mixture& mixture) {
  const size_t scoring = net.count("expert_gating_func", number_of(mixture.scoring));
  if (scoring > kRootSoftplus)
    throw Error("the experts' gating function {} is not supported; softmax, sigmoid and the root of softplus are",
                scoring);
  const double scale = net.number("expert_weights_scale", 0);
  const size_t groups = net.count("expert_group_count", 1);
  return {.logits = logits,
          .count = net.count("expert_used_count"),
          .scoring = scoring == kSigmoid        ? Scoring::sigmoid
                     : scoring == kRootSoftplus ? Scoring::root_softplus
                                                : Scoring::softmax,
          .normalizes = scoring == kSoftmaxOfChosen || net.flag("expert_weights_norm").value_or(mixture.normalizes),
          .scale = static_cast<float>((scale == 0 ? 1 : scale) * mixture.scale),
          .bias = net.optional_floats("exp_probs_b.bias", {net.width(logits)}),
          .groups = groups,
          .open_groups = groups > 1 ? net.count("expert_group_used_count") : groups,
          .preset = mixture.preset};
}

/// From the gate and up matrices in one stack, and the down matrices. Qwen3-VL's files hold each matrix transposed.
std::array<Tensor, 3> extract_fused(Importer& importer, const std::string& module) {
  Tensor both = importer.extract(module + ".gate_up_proj");
  Tensor down = importer.extract(module + ".down_proj");
  const size_t width = importer.count("embedding_length");
  if (both.shape.size() == 3 && down.shape.size() == 3 && (both.shape[2] != width || down.shape[1] != width)) {
    both = for_each_matrix(both, transposed);
    down = for_each_matrix(down, transposed);
  }
  if (both.shape.size() != 3 || both.shape[1] % 2 != 0) throw Error("tensor {} has no two halves", quote(both.name));
  const size_t rows = both.shape[1] / 2;
  return {for_each_matrix(both, [&](const Tensor& matrix) { return slice_rows(matrix, 0, rows); }),
          for_each_matrix(both, [&](const Tensor& matrix) { return slice_rows(matrix, rows, rows); }), down};
}

/// The first layers' kind in `mlp_layer_types`, or else their count.
uint32_t dense_layers_of(const Importer& importer) {
  const std::vector<std::string> types = importer.config().texts("mlp_layer_types");
  if (types.empty()) return importer.config().count_or_zero("first_k_dense_replace");
  const auto sparse = std::ranges::find(types, "sparse");
  if (std::ranges::count(types, "dense") != sparse - types.begin() ||
      std::count(sparse, types.end(), "sparse") != types.end() - sparse)
    throw importer.config().unsupported("mlp_layer_types", "dense layers, and then sparse ones");
  return sparse - types.begin();
}

/// What the down matrices take. The activations that have limits are an op of their own.
Value activate_experts(Network& net, Value x, Value routes, size_t count, const Mixture& mixture) {
  const size_t inner = net.count("expert_feed_forward_length", net.count("feed_forward_length", 0));
  ExpertMatmul both{.input = x, .routes = routes, .activation = mixture.gating.activation};
  if (net.has("ffn_gate_up_exps.weight")) {
    for (const Linear& whole : net.stack("ffn_gate_up_exps", count, 2 * inner, net.width(x))) {
      const std::vector<Linear> halves = split_rows(whole, {inner, inner});
      both.matrices.push_back(halves[0]);
      both.factors.push_back(halves[1]);
    }
  } else {
    both.matrices = net.stack(mixture.is_gated ? "ffn_gate_exps" : "ffn_up_exps", count, inner, net.width(x));
    if (mixture.is_gated) both.factors = net.stack("ffn_up_exps", count, inner, net.width(x));
  }
  if (both.activation <= Activation::clamped) return net.add(std::move(both));
  Elementwise gate = {.input = net.add(ExpertMatmul{x, routes, std::move(both.matrices)}),
                      .activation = both.activation,
                      .limit = mixture.gating.limit,
                      .factor_limit = mixture.gating.factor_limit};
  if (!both.factors.empty()) gate.factor = net.add(ExpertMatmul{x, routes, std::move(both.factors)});
  return net.add(gate);
}

}  // namespace

void import_experts(Importer& importer, uint32_t count, const ExpertNames& names) {
  importer.set("expert_count", count);
  for (uint32_t layer = 0; layer < importer.layers(); ++layer) {
    const std::string module = str("layers.{}.{}", layer, names.module);
    const auto add = [&](std::string_view part, Tensor stack) {
      importer.add(str("blk.{}.ffn_{}_exps.weight", layer, part), std::move(stack));
    };
    if (importer.has(module + ".gate_up_proj")) {
      const auto [gate, up, down] = extract_fused(importer, module);
      add("gate", gate);
      add("up", up);
      add("down", down);
    } else if (importer.has(str("{}.0.{}.weight", module, names.up))) {
      if (!names.gate.empty()) add("gate", extract_stack(importer, module, count, names.gate));
      add("up", extract_stack(importer, module, count, names.up));
      add("down", extract_stack(importer, module, count, names.down));
    }
    // MLX stacks each matrix apart, under one of two names.
    for (const std::string& stacks : {module.substr(0, module.rfind('.')) + ".switch_mlp", module + ".switch_glu"}) {
      for (const char* part : {"gate", "up", "down"}) {
        if (const std::string name = str("{}.{}_proj.weight", stacks, part); importer.has(name))
          add(part, importer.extract(name));
      }
    }
  }
}

void import_routing(Importer& importer, Scoring scoring, bool has_groups) {
  const Config& config = importer.config();
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  importer.copy_count("moe_intermediate_size", "expert_feed_forward_length");
  importer.copy_number("routed_scaling_factor", "expert_weights_scale");
  importer.set("expert_weights_norm", config.flag("norm_topk_prob") == true);
  importer.set("expert_gating_func", number_of(scoring));
  if (has_groups && config.count("n_group") != config.count("topk_group")) {
    importer.copy_count("n_group", "expert_group_count");
    importer.copy_count("topk_group", "expert_group_used_count");
  }
}

void import_shared_and_routed(Importer& importer, Scoring scoring, bool has_groups) {
  importer.config().require("moe_layer_freq", "1");
  importer.set("leading_dense_block_count", dense_layers_of(importer));
  import_routing(importer, scoring, has_groups);
  importer.copy_count("n_shared_experts", "expert_shared_count");
  importer.take_tensor("layers.#.mlp.gate.e_score_correction_bias", "blk.#.exp_probs_b.bias");
  import_experts(importer, importer.config().count("n_routed_experts"));
}

Value mix_experts(Network& net, Value x, std::optional<Value> residual, const Mixture& mixture) {
  const Value logits = mixture.logits ? *mixture.logits : net.linear("ffn_gate_inp", x, net.count("expert_count"));
  const size_t count = net.width(logits);
  const Value routes = net.add(read_route(net, logits, mixture));
  const Value inner = activate_experts(net, x, routes, count, mixture);
  return net.add(ExpertMatmul{
      .input = inner,
      .routes = routes,
      .matrices = net.stack("ffn_down_exps", count, net.width(x), 2 * net.width(inner) / net.width(routes)),
      .sums = true,
      .residual = residual});
}

Value shared_expert(Network& net, Value x, size_t inner, const Gating& gating) {
  const Linear gate = net.matrix("ffn_gate_shexp", inner, net.width(x));
  const Linear up = net.matrix("ffn_up_shexp", inner, net.width(x));
  if (gating.activation <= Activation::exact_gelu) return net.add(GatedMatmul{x, gate, up, gating.activation});
  const std::vector<Value> both = net.project(x, {gate, up});
  return net.add(Elementwise{both[0], gating.activation, 1, both[1], {}, gating.limit, gating.factor_limit});
}

Value add_shared_and_routed(Network& net, Value x, Value residual, const Mixture& mixture) {
  if (net.layer() < net.count("leading_dense_block_count", 0))
    return net.add_linear("ffn_down", net.gated(x, Activation::silu), residual);
  const size_t shared = net.count("expert_feed_forward_length") * net.count("expert_shared_count");
  return mix_experts(net, x, net.add_linear("ffn_down_shexp", shared_expert(net, x, shared), residual), mixture);
}

Value add_feed_forward(Network& net, Value x, Value residual) {
  if (net.count("expert_count", 0) > 0) return mix_experts(net, x, residual);
  return net.add_linear("ffn_down", net.gated(x, Activation::silu), residual);
}

}  // namespace infer
