#include "quantize/calibration.h"

#include "base/error.h"
#include "base/memory.h"
#include "library/identity.h"
#include "quantize/encode.h"
#include "quantize/gradient_pass.h"
#include "quantize/rounding_pass.h"
#include "quantize/tensor_kinds.h"

namespace infer {

void check_for_calibration(const Model& model) {
  if (!model.generates_text())
    throw Error("calibrating needs a model that generates text; give this one a type, such as Q8_0");
  const Checkpoint& checkpoint = internals(model)->checkpoint;
  for (const Tensor& tensor : checkpoint.tensors) {
    if (!is_table_of_experts(tensor)) refuse_not_finite(tensor);
    forget_weights(checkpoint);
  }
}

SavedWork saved_work_for(const Checkpoint& checkpoint, const std::filesystem::path& folder) {
  constexpr int kMethodVersion = 2;  // raise it when the same saved file would have other contents
  constexpr size_t kBytesAtOnce = 1 << 20;
  SavedWork saved = SavedWork(folder).after(str("{} {} {}", INFER_VERSION, kMethodVersion, identity_of(checkpoint)));
  std::vector<std::byte> bytes;
  for (const Tensor& tensor : checkpoint.tensors) {
    const size_t step = divide_up(kBytesAtOnce, tensor.row_bytes());
    for (size_t first = 0; first < tensor.rows(); first += step) {
      const size_t count = std::min(step, tensor.rows() - first);
      bytes.resize(count * tensor.row_bytes());
      tensor.read_rows(first, count, bytes.data());
      const Checksum checksum = checksum_of(bytes);
      saved = saved.after(std::span(checksum));
    }
    forget_weights(checkpoint);
  }
  return saved;
}

Calibration::Calibration(const LoadedModel& model, const Corpus& text, const Effort& effort, bool estimates_costs,
                         const SavedWork& saved, Machine& machine, const Progress& progress)
    : model_(model),
      text_(text.spread()),
      effort_(effort),
      with_gradients_(text_.chunks().first(effort.gradient_chunks)),
      sensitivities_(saved.after(with_gradients_.tokens)
                         .after(str("{} {} {}", text.length, estimates_costs, model_.graph.values().size()))),
      machine_(machine) {
  measure_sensitivities(model_, with_gradients_, estimates_costs, sensitivities_, machine, progress);
}

std::map<std::string, std::vector<double>> Calibration::costs() const {
  std::map<std::string, std::vector<double>> all;
  for (const Stage& layer : layers_of(model_.graph)) {
    for (const Use& use : model_.uses(layer)) {
      if (!sensitivities_.has(sensitivity_name(use))) continue;
      const Checkpoint saved = sensitivities_.load(sensitivity_name(use));
      const Tensor* own = saved.find(Sensitivity::kCostsName);
      if (own == nullptr) continue;
      std::vector<double>& sums = all[use.name];
      sums.resize(own->weights());
      std::ranges::transform(sums, own->decode_all(), sums.begin(), std::plus());
    }
  }
  return all;
}

SavedWork Calibration::round(const std::map<std::string, const Writable*>& targets, const Progress& progress) const {
  SavedWork saved = sensitivities_.after(std::span(text_.tokens)).after(str("{}", effort_.corrects));
  for (const auto& [name, target] : targets) saved = saved.after(name).after(info(target->encoding).name);
  round_calibrated(model_, {targets, text_.chunks(), with_gradients_.tokens.size(), effort_.corrects}, sensitivities_,
                   saved, machine_, progress);
  return saved;
}

}  // namespace infer
