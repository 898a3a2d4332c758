#include "quantize/convert.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "quantize/encode.h"
#include "quantize/kept_codes.h"
#include "quantize/presets.h"
#include "quantize/tensor_kinds.h"

namespace infer {
namespace {

constexpr std::array<std::string_view, 4> kTypes = {"f32", "f16", "bf16", "q8_0"};

/// In the target, or without one as it is, as far as GGUF allows.
Tensor in_gguf(const Tensor& matrix, std::optional<Encoding> target) {
  using enum Encoding;
  if (!target && info(matrix.encoding).is_in_gguf() && !matrix.parts) return matrix;
  const Encoding encoding = fitted(target.value_or(q8_0), matrix.columns());
  constexpr std::array kBySize = {q4_0, q4_1, q5_0, q5_1, q8_0};
  const size_t choices = !target ? kBySize.size() : encoding == q8_0 ? 1 : 0;
  const std::optional<Tensor> same = with_same_codes(matrix, std::span(kBySize).last(choices));
  return same ? *same : encoded(matrix, encoding);
}

void report_errors(const std::vector<double>& errors) {
  const auto changed = std::ranges::count_if(errors, [](double error) { return error > 0; });
  if (changed == 0) return log::info("every weight is kept exactly");
  log::warning(
      "{} of {} matrices cannot be written exactly, and the worst gains an error of {:.2g}% of its weights' root mean "
      "square; --type f32 adds none",
      changed, errors.size(), 100 * std::ranges::max(errors));
}

}  // namespace

Checkpoint converted(Checkpoint checkpoint, std::string_view type, const std::map<std::string, Encoding>& own) {
  if (!type.empty() && std::ranges::count(kTypes, type) == 0) {
    throw UsageError("the type {} is not one of f32, f16, bf16 and q8_0", quote(type));
  }
  const Preset* target = type.empty() ? nullptr : &preset_named(type);
  size_t misfits = 0;
  std::vector<double> errors;
  std::vector<Tensor> scales;
  for (Tensor& tensor : checkpoint.tensors) {
    if (is_table_of_experts(tensor)) continue;
    if (!is_matrix(tensor)) {
      tensor = encoded(tensor, Encoding::f32);
    } else if (!is_trained_rounded(tensor)) {
      std::optional<Encoding> wanted = own.contains(tensor.name) ? std::optional(own.at(tensor.name)) : std::nullopt;
      if (target != nullptr) wanted = target->usual;
      if (auto apart = wanted ? std::nullopt : with_scale_apart(tensor)) {
        tensor = std::move(apart->first);
        scales.push_back(std::move(apart->second));
      }
      const Tensor before = std::exchange(tensor, in_gguf(tensor, wanted));
      misfits += target != nullptr && tensor.encoding != target->usual ? 1 : 0;
      if (!checkpoint.packing.empty() || !own.empty())
        errors.push_back(tensor.encoding == before.encoding ? 0 : relative_error(before, tensor));
    }
    tensor.parts = nullptr;
  }
  checkpoint.tensors.insert(checkpoint.tensors.end(), scales.begin(), scales.end());
  if (!errors.empty()) report_errors(errors);
  if (misfits > 0) {
    log::warning("{} matrices have a width that {} cannot hold, and are written as f16; the weights take {}", misfits,
                 type, human_bytes(checkpoint.tensor_bytes()));
  }

  constexpr uint32_t kMxfp4Experts = 38;
  if (std::ranges::any_of(checkpoint.tensors, is_trained_rounded)) {
    checkpoint.metadata.set("general.file_type", kMxfp4Experts);
    target = nullptr;
  } else if (type.empty() && !checkpoint.metadata.contains("general.file_type")) {
    target = find_preset(info(std::ranges::max(checkpoint.tensors, {}, &Tensor::weights).encoding).name);
  }
  if (target != nullptr) checkpoint.metadata.set("general.file_type", target->file_type);
  checkpoint.metadata.set("general.quantization_version", uint32_t{2});
  return checkpoint;
}

}  // namespace infer
