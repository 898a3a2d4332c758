// Planning the ops of hyper-connections.
#include "backend/gpu/planner.h"

namespace infer::gpu {

StreamRows Planner::rows_of(const Streams& streams) const {
  return {address(streams.first), address(streams.rest), static_cast<uint>(streams.size),
          static_cast<uint>(graph_.count(streams)), static_cast<uint>(width(streams.first) / streams.size)};
}

Stage Planner::plan(const MixStreams& op) {
  return [this, &op, bias = constants_.add(op.bias)](const Step& step, std::vector<Launch>& launches) {
    launches.push_back({{Kernel::mix_streams},
                        {divide_up(width(op.output), kNumbersInWorkgroup), step.shape.rows_of(graph_.shape(op.output))},
                        Mix{rows_of(op.input), address(op.weights), bias, address(op.gates), address(op.residual),
                            address(op.output), width(op.output)}});
  };
}

Stage Planner::plan(const DotStreams& op) {
  return [this, &op, queries = constants_.add(op.queries)](const Step& step, std::vector<Launch>& launches) {
    launches.push_back(
        {{Kernel::dot_streams},
         {width(op.output), step.shape.rows_of(graph_.shape(op.output))},
         Dots{rows_of(op.input), op.other ? address(op.other) : queries, address(op.output), !op.other, op.scale}});
  };
}

Stage Planner::plan(const Softmax& op) {
  return [this, &op](const Step& step, std::vector<Launch>& launches) {
    launches.push_back({{Kernel::softmax},
                        {step.shape.rows_of(graph_.shape(op.output))},
                        Balance{address(op.input), address(op.output), width(op.input), static_cast<uint>(op.size),
                                static_cast<uint>(op.rounds), op.epsilon}});
  };
}

}  // namespace infer::gpu
