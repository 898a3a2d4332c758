#include "quantize/input_walk.h"

#include <algorithm>

namespace infer {

InputWalk::InputWalk(const Graph& graph, const Sequences& text, const Machine& machine)
    : graph_(graph),
      machine_(machine),
      stages_(stages_of(graph)),
      batches_(text.batches()),
      carried_(batches_.size()) {}

void InputWalk::advance(const Watcher& watch) {
  const Stage& stage = stages_.at(next_++);
  const std::vector<Use> uses = uses_in(graph_, stage);
  // The logits themselves are not needed.
  const bool can_skip =
      next_ == stages_.size() && std::ranges::all_of(uses, [&](const Use& use) { return use.input == stage.input; });
  for (size_t b = 0; b < batches_.size(); ++b) {
    const size_t first_token = batches_[b].tokens.data() - batches_[0].tokens.data();
    std::optional<StageRun> values;
    if (!can_skip) values.emplace(graph_, stage, batches_[b], carried_[b].view(), machine_);
    for (const Use& use : uses) {
      const View all = values ? (*values)[use.input] : View(carried_[b].view());
      const size_t columns = use.matrix->columns();
      watch(use.matrix->name, {{all.first, all.rows * all.columns / columns, columns, columns},
                               first_token,
                               use.experts,
                               use.experts != nullptr && use.experts->routes ? (*values)[*use.experts->routes] : View(),
                               all.columns == columns});
    }
    carried_[b] = values ? Matrix((*values)[stage.output]) : Matrix();
  }
}

}  // namespace infer
