// What calibrating will take, worked out before it starts.
#pragma once

#include "quantize/effort.h"
#include "quantize/staged_model.h"

namespace infer {

struct CalibrationNeeds {
  double seconds;
  uint64_t memory_bytes;
  uint64_t disk_bytes;  ///< of the saved work, without the rounded tensors
};

struct CalibrationSize {
  Effort effort;
  size_t chunks, length;
  bool writes_text;
};

/// The time follows from the model's sizes, and from two products that it times on the machine.
CalibrationNeeds calibration_needs(const StagedModel& model, const CalibrationSize& size, Machine& machine);

/// The most that the KV cache may take while the model writes its text.
constexpr uint64_t kWritingCacheBytes = 1'000'000'000;

}  // namespace infer
