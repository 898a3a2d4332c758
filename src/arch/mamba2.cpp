#include "arch/mamba2.h"

#include "base/rounded_math.h"
#include "formats/transforms.h"

namespace infer {

void take_mamba2_matrices(Importer& importer, std::string_view module) {
  importer.take(str("{}.in_proj", module), "blk.#.ssm_in");
  importer.take(str("{}.out_proj", module), "blk.#.ssm_out");
}

void import_mamba2(Importer& importer, std::string_view module, const Mamba2Sizes& sizes) {
  importer.config().require("time_step_limit", R"([0, {"__float__": "Infinity"}])");
  const uint64_t inner = uint64_t{sizes.heads} * sizes.head_size;
  importer.set("ssm.conv_kernel", sizes.taps);
  importer.set("ssm.inner_size", static_cast<uint32_t>(std::min<uint64_t>(inner, UINT32_MAX)));
  importer.set("ssm.state_size", sizes.state_size);
  importer.set("ssm.time_step_rank", sizes.heads);
  importer.set("ssm.group_count", sizes.groups);

  take_mamba2_matrices(importer, module);
  importer.take(str("{}.conv1d", module), "blk.#.ssm_conv1d", as_matrix);
  importer.take(str("{}.norm", module), "blk.#.ssm_norm", [&](const Tensor& gain) {
    return reshaped(gain, {sizes.groups, inner / sizes.groups});
  });
  importer.take_tensor(str("{}.dt_bias", module), "blk.#.ssm_dt.bias");
  importer.take_tensor(str("{}.D", module), "blk.#.ssm_d", as_matrix);
  importer.take_tensor(str("{}.A_log", module), "blk.#.ssm_a", [](const Tensor& logs) {
    return with_each_weight(as_matrix(logs), [](float log) { return -math::exp(log); });
  });
}

Value mamba2(Network& net, Value x) {
  const size_t inner = net.count("ssm.inner_size");
  const size_t heads = net.count("ssm.time_step_rank");
  const size_t groups = net.count("ssm.group_count");
  const size_t state_size = net.count("ssm.state_size");
  const size_t keys = groups * state_size;
  if (inner % groups != 0) throw Error("the model's {} features do not divide into {} groups", inner, groups);
  // The output gates, the values, the keys, the queries and the time steps.
  std::vector<Linear> matrices =
      split_rows(net.matrix("ssm_in", 2 * inner + 2 * keys + heads, net.width(x)), {inner, inner, keys, keys, heads});
  std::vector<float>& step_bias = matrices.back().bias;
  step_bias.resize(heads);
  std::ranges::transform(step_bias, net.flat("ssm_dt.bias", heads), step_bias.begin(), std::plus());
  const std::vector<Value> projected = net.project(x, std::move(matrices));

  const Tensor taps = net.tensor("ssm_conv1d.weight", {inner + 2 * keys, net.count("ssm.conv_kernel")});
  const std::vector<float> bias = net.optional_floats("ssm_conv1d.bias", {taps.rows()});
  const auto mixed = [&](Value part, size_t first) {
    const size_t count = net.width(part);
    return net.convolve(slice_rows(taps, first, count), part, Activation::silu,
                        bias.empty() ? bias : std::vector(bias.begin() + first, bias.begin() + first + count));
  };
  const Value scanned = net.add(LinearAttention{.queries = mixed(projected[3], inner + keys),
                                                .keys = mixed(projected[2], inner),
                                                .values = mixed(projected[1], 0),
                                                .decays = projected[4],
                                                .key_size = state_size,
                                                .rates = net.flat("ssm_a", heads),
                                                .skips = net.flat("ssm_d", heads),
                                                .neighbours_share = true});
  const Value gated = net.add(Elementwise{projected[0], Activation::silu, 1, net.wanted_rows(scanned)});
  return net.grouped_norm("ssm_norm", gated, inner / groups);
}

}  // namespace infer
