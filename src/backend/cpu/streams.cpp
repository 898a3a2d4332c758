// The ops of hyper-connections on the CPU. A task takes whole tokens.

#include "backend/cpu/context.h"
#include "base/rounded_math.h"

namespace infer::cpu {
namespace {

const float* stream_at(const Context& c, const Streams& streams, size_t t, size_t number) {
  const size_t first = number * streams.size;
  const size_t width = c.graph.width(streams.first);
  return first < width ? c.row(streams.first, t) + first : c.row(*streams.rest, t) + first - width;
}

/// Divides each line of a square matrix by its sum plus epsilon.
void balance(const Softmax& op, size_t between_lines, size_t within_line, float* matrix) {
  for (float* line = matrix; line != matrix + op.size * between_lines; line += between_lines) {
    float sum = op.epsilon;
    for (size_t i = 0; i < op.size; ++i) sum += line[i * within_line];
    for (size_t i = 0; i < op.size; ++i) line[i * within_line] /= sum;
  }
}

}  // namespace

Stage plan_stage(const MixStreams& op, Context& context) {
  return [&op, &c = context, count = context.graph.count(op.input)] {
    const size_t size = op.input.size;
    const size_t tokens = c.rows(op.output);
    auto* inputs = c.shared.get<const float*>(tokens * count);
    auto* weights = c.per_thread.get<float>(tokens * count);
    c.for_each_run(tokens, count * c.graph.width(op.output), [&](size_t t) {
      for (size_t j = 0; j < count; ++j) inputs[t * count + j] = stream_at(c, op.input, t, j);
      for (size_t i = 0; i < c.graph.width(op.output) / size; ++i) {
        for (size_t j = 0, at = i * count; j < count; ++j, ++at)
          weights[t * count + j] = (op.weights ? c.row(*op.weights, t)[at] : 0) + (op.bias.empty() ? 0 : op.bias[at]);
        c.kernels.add_weighted({inputs + t * count, weights + t * count, op.gates ? c.row(*op.gates, t) : nullptr,
                                count, op.residual ? c.row(*op.residual, t) + i * size : nullptr,
                                c.row(op.output, t) + i * size, size});
      }
    });
  };
}

Stage plan_stage(const DotStreams& op, Context& context) {
  return [&op, &c = context, count = context.graph.count(op.input)] {
    const size_t size = op.input.size;
    const size_t width = c.graph.width(op.output);
    c.for_each_run(c.rows(op.output), width * size, [&](size_t t) {
      for (size_t j = 0; j < count; ++j) {
        for (size_t i = j; i < width; i += count) {
          const float* query = op.other ? c.row(*op.other, t) + j * size : &op.queries[i / count * size];
          c.row(op.output, t)[i] = op.scale * c.kernels.dot(stream_at(c, op.input, t, j), query, size);
        }
      }
    });
  };
}

Stage plan_stage(const Softmax& op, Context& context) {
  return [&op, &c = context, width = context.graph.width(op.input)] {
    constexpr size_t kCostOfExp = 16;  // in the numbers of a plain pass
    c.for_each_run(c.rows(op.output), width * kCostOfExp * (1 + op.rounds), [&](size_t t) {
      float* const output = c.row(op.output, t);
      for (size_t first = 0; first < width; first += op.size) {
        const std::span<const float> run(c.row(op.input, t) + first, op.size);
        const float peak = std::ranges::max(run);
        float total = 0;
        for (size_t i = 0; i < op.size; ++i) total += output[first + i] = math::exp(run[i] - peak);
        for (size_t i = 0; i < op.size; ++i) output[first + i] = output[first + i] / total + op.epsilon;
      }
      for (size_t round = 0; round < op.rounds; ++round) {
        if (round > 0) balance(op, op.size, 1, output);
        balance(op, 1, op.size, output);
      }
    });
  };
}

}  // namespace infer::cpu
