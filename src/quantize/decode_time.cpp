#include "quantize/decode_time.h"

#include "graph/costs.h"

namespace infer {

double decode_time(Encoding encoding) {
  // Where unpacking is slower than memory: the mean of llama.cpp and this engine, by bench/decode_time.py on two cores
  // of a Zen 5.
  constexpr std::pair<Encoding, double> kSlow[] = {
      {Encoding::iq2_xxs, 8.0}, {Encoding::iq2_xs, 7.9}, {Encoding::iq2_s, 6.9},  {Encoding::q2_k, 3.0},
      {Encoding::iq3_xxs, 8.3}, {Encoding::q3_k, 5.2},   {Encoding::iq3_s, 11.5}, {Encoding::iq4_xs, 5.8},
      {Encoding::q4_1, 5.6},    {Encoding::q5_k, 6.8},   {Encoding::q5_0, 7.0},   {Encoding::q5_1, 6.9},
      {Encoding::q6_k, 6.8}};
  for (const auto& [slow, time] : kSlow) {
    if (slow == encoding) return time;
  }
  return 8.0 * info(encoding).block_bytes / info(encoding).block_weights;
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
