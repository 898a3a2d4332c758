// Products that run at the same time: which kernel suits the number of tokens, and how the work is divided.
#pragma once

#include <optional>

#include "backend/gpu/device.h"

namespace infer::gpu {

struct Method {
  Kernel kernel;
  uint variant;              ///< its B
  std::optional<uint> form;  ///< of the inputs, unless the kernel prepares them
  size_t tokens;             ///< of a workgroup

  bool operator==(const Method&) const = default;
  bool has_large_tiles() const { return kernel == Kernel::cooperative || kernel == Kernel::tensor_product; }
  /// What gives the inputs their form.
  Variant preparer() const { return {Kernel::prepare, form.value_or(kPlainRow), form == kTiledRow ? variant : 0}; }
};

Method method_for(Encoding encoding, size_t tokens, const Preparation& inputs, const Traits& traits);

/// The most that the splits of a product leave in Product::partials. `lines` are its rows in whole large tiles.
size_t partial_bytes(size_t tokens, size_t lines, size_t columns);

struct Bundle {
  Method method;
  Product product;                  ///< without its division into workgroups
  std::vector<Encoding> encodings;  ///< of the projections that are written
};

void add_bundle(Bundle bundle, const Traits& traits, std::vector<Launch>& launches);

}  // namespace infer::gpu
