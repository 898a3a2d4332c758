// What the kernels are told of a batch. Launches depend only on its shape, so one recording serves many steps.
#pragma once

#include <map>

#include "backend/gpu/device.h"

namespace infer::gpu {

struct StepShape {
  StepShape() = default;
  explicit StepShape(const Batch& batch);

  bool operator==(const StepShape&) const = default;
  size_t rows_of(const Graph::ValueShape& value) const { return value.selected ? outputs : tokens; }

  bool decodes = false;
  size_t tokens = 0;
  size_t outputs = 0;
  size_t segments = 0;
  size_t spans = 0;
  size_t longest_span = 0;
  // These two are rounded up to powers of two.
  size_t depth = 0;
  size_t pages = 0;  ///< in all page tables together
};

/// Where each array of a step starts. parameters.h says what they hold.
struct Step {
  Step(const StepShape& sizes, std::span<const RopeParameters* const> ropes, Address start);

  /// Fills the host's copy of the arrays.
  void write(const Batch& batch, const ByKind<std::vector<Address>>& addresses, std::byte* copy) const;
  Recurrence recurrence(uint offset) const { return {segments, starts, saves, offset}; }

  StepShape shape;
  Address ids, positions, tables, outputs, spans, pages, window_pages, segments, starts, saves;
  std::map<const RopeParameters*, Address> cos_sin;
  size_t bytes = 0;
};

}  // namespace infer::gpu
