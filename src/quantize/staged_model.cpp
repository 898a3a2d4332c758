#include "quantize/staged_model.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "quantize/packed_operand.h"

namespace infer {

StagedModel::StagedModel(const LoadedModel& model)
    : checkpoint(model.checkpoint), graph(model.network.graph.unfused()), names(calibrated_names(graph, checkpoint)) {
  forget_weights();
}

std::vector<Use> StagedModel::uses(const Stage& stage) const {
  std::vector<Use> all = uses_in(graph, stage);
  std::erase_if(all, [&](const Use& use) { return std::ranges::count(names, use.name) == 0; });
  return all;
}

Substitutes StagedModel::fast_matrices(const Stage& stage, const Machine& machine) const {
  Substitutes copies;
  for (const Use& use : uses(stage)) {
    if (use.table != nullptr || copies.contains(use.name)) continue;
    const Tensor& matrix = *checkpoint.find(use.name);
    copies[use.name] = in_eight_bits(matrix, machine);
    forget_pages(matrix.view, matrix.bytes());
  }
  return copies;
}

void forget_weights(const Checkpoint& checkpoint) {
  // Whole files, since a tensor that is computed as it is read does not say from where.
  std::set<const MappedFile*> files = {nullptr};
  for (const Tensor& tensor : checkpoint.tensors) {
    const auto& view = tensor.items ? tensor.items->front().view : tensor.view;
    if (const MappedFile* file = file_of(view); files.insert(file).second)
      forget_pages({view, file->bytes().data()}, file->bytes().size());
  }
}

}  // namespace infer
