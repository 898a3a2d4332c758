// Products that run at the same time: which kernel suits the step, and how the work is divided.
#pragma once

#include <optional>

#include "backend/gpu/device.h"

namespace infer::gpu {

/// A weight takes about as long to read as this many multiply-adds.
constexpr double kWorkOfReading = 8;
/// Matrix instructions are at least this much faster than others.
constexpr double kMatrixSpeedup = 8;

struct Method {
  Kernel kernel;
  uint variant;              ///< its B
  std::optional<uint> form;  ///< of the inputs, unless the kernel prepares them
  size_t tokens;             ///< of a workgroup

  bool operator==(const Method&) const = default;
  bool has_large_tiles() const { return form == kHalfRow || form == kTiledRow; }
  bool has_token_scales() const { return has_large_tiles() || form == kScaledByteRow; }
  /// What gives the inputs their form.
  Variant preparer() const {
    if (form == kScaledByteRow) return {Kernel::round_rows};
    return {Kernel::prepare, form.value_or(kPlainRow), form == kTiledRow ? variant : 0};
  }
};

// The methods that one of these gives for any numbers of tokens have the same bits.
Method decode_method(Encoding encoding, size_t tokens, const Preparation& inputs, const Traits& traits);
/// `lines` are the rows of all the matrices, in whole large tiles.
Method prefill_method(Encoding encoding, size_t tokens, size_t lines, const Traits& traits);

struct Bundle {
  Method method;
  Product product;                  ///< without its division into workgroups
  std::vector<Encoding> encodings;  ///< of the projections that are written
};

void add_bundle(Bundle bundle, const Traits& traits, std::vector<Launch>& launches);

}  // namespace infer::gpu
