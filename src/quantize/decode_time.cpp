#include "quantize/decode_time.h"

#include "graph/costs.h"

namespace infer {

double decode_time(Encoding encoding) {
  // Where unpacking is slower than memory on two cores of a Zen 5: the geometric mean over llama.cpp, and this engine
  // with AVX-512 and with AVX2.
  constexpr std::pair<Encoding, double> kOnTwoCores[] = {
      {Encoding::iq2_xxs, 8.2}, {Encoding::iq2_xs, 8.2}, {Encoding::iq2_s, 7.8}, {Encoding::q2_k, 3.4},
      {Encoding::iq3_xxs, 9.7}, {Encoding::q3_k, 5.0},   {Encoding::iq3_s, 12},  {Encoding::iq4_xs, 5.6},
      {Encoding::iq4_nl, 4.9},  {Encoding::q4_1, 6.8},   {Encoding::q5_k, 6.5},  {Encoding::q5_0, 7.6},
      {Encoding::q5_1, 8.7}};
  const double bits = 8.0 * info(encoding).block_bytes / info(encoding).block_weights;
  // With many cores or a GPU only the bits count, and most machines lie between.
  for (const auto& [slow, time] : kOnTwoCores) {
    if (slow == encoding) return (bits + time) / 2;
  }
  return bits;
}

std::map<std::string, double> weights_read(const Graph& graph) {
  std::map<std::string, double> counts;
  for (const Graph::Node& node : graph.nodes()) {
    for (const Tensor* matrix : matrices_of(node.op)) counts[matrix->name] += matrix->weights();
    for (const std::span<const Linear> stack : stacks_of(node.op))
      counts[stack[0].weight.name] += std::get<ExpertMatmul>(node.op).slots * stack[0].weight.weights();
  }
  return counts;
}

}  // namespace infer
