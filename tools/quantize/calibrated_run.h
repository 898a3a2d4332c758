// The course of `infer quantize` when it calibrates: the estimate, the text, the passes, and the measuring.
#pragma once

#include <functional>
#include <optional>

#include "quantize/evaluation.h"
#include "tools/flags/quantize_flags.h"

namespace infer::cli {

/// `whole` is the model as the quantizer has it. A dry run stops when the types are known. Gives nothing if the file
/// was not measured. `after_writing` is called before that, while the run can still resume.
std::optional<Evaluation> write_calibrated(Quantizer& quantizer, const Model& model, const LoadedModel& whole,
                                           const QuantizeFlags& given, Machine& machine,
                                           const std::function<void()>& after_writing);

}  // namespace infer::cli
