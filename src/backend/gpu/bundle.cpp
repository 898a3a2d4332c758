#include "backend/gpu/bundle.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/memory.h"

namespace infer::gpu {
namespace {

uint form_for(Encoding encoding) { return is_float(static_cast<uint>(encoding)) ? kFloatRow : kByteRow; }

/// Streaming workgroups all run at once, so each matrix gets the device's share that it has of the bytes. Those for
/// other tokens run beside them, and find the same weights in the device's cache.
void divide_workgroups(Bundle& bundle, const Traits& traits) {
  Product& product = bundle.product;
  const Method& method = bundle.method;
  const auto bytes_of = [&](size_t i) {
    return info(bundle.encodings[i]).bytes(product.projections[i].weights.columns) *
           product.projections[i].weights.rows;
  };
  size_t bytes = 0;
  for (size_t i = 0; i < bundle.encodings.size(); ++i) bytes += bytes_of(i);
  const size_t resident = (method.variant == kStreamTokens ? 1 : traits.streams) * traits.multiprocessors /
                          divide_up(product.tokens, method.tokens);
  const size_t lines = method.has_large_tiles() ? kLargeTile : method.kernel == Kernel::tile ? kTile : kFloatStreamRows;
  uint workgroups = 0;
  for (size_t i = 0; i < bundle.encodings.size(); ++i) {
    Projection& projection = product.projections[i];
    projection.first_workgroup = workgroups;
    workgroups += projection.workgroups =
        method.kernel == Kernel::stream
            ? std::clamp<size_t>(resident * bytes_of(i) / bytes, 1, divide_up(projection.weights.rows, 2))
            : divide_up(projection.weights.rows, product.is_gated != 0 ? lines / 2 : lines);
  }
}

/// Of one workgroup for each tile of tokens.
double workgroup_work(const Bundle& bundle, const Projection& projection) {
  const Method& method = bundle.method;
  const double weights = (1.0 + bundle.product.is_gated) * projection.weights.rows * projection.weights.columns;
  const double for_tile = std::max(kWorkOfReading, method.tokens / (method.has_large_tiles() ? kMatrixSpeedup : 1));
  return weights / projection.workgroups * for_tile * divide_up(bundle.product.tokens, method.tokens);
}

}  // namespace

Method decode_method(Encoding encoding, size_t tokens, const Preparation& inputs, const Traits& traits) {
  const bool has_simple_norm = inputs.is_centered == 0 && inputs.bias == 0;
  const uint at_once = tokens == 1 ? 1 : kStreamTokens;
  if (traits.decodes_floats())
    return {Kernel::float_stream, at_once, has_simple_norm ? std::nullopt : std::optional(kPlainRow), at_once};
  if (form_for(encoding) == kFloatRow || !has_simple_norm || inputs.columns > kMostFusedColumns)
    return {Kernel::stream, at_once, form_for(encoding), at_once};
  return tokens == 1 ? Method{Kernel::stream, kFused, {}, 1} : Method{Kernel::stream, at_once, kScaledByteRow, at_once};
}

Method prefill_method(Encoding encoding, size_t tokens, size_t lines, const Traits& traits) {
  // Halves would lose what single precision was chosen for.
  if (encoding == Encoding::f32 || traits.matrices == Traits::Matrices::none)
    return {Kernel::tile, 0, form_for(encoding), kTile};
  if (traits.matrices == Traits::Matrices::cooperative) return {Kernel::cooperative, 0, kHalfRow, kLargeTile};
  if (traits.matrices == Traits::Matrices::simdgroup) return {Kernel::simdgroup_product, 0, kHalfRow, kSimdgroupTokens};
  // Smaller tiles fill the device. Dividing the columns would too, but would change the order of the sums.
  auto tile = static_cast<uint>(std::clamp<size_t>(std::bit_ceil(tokens), kFewTokens, kLargeTile));
  while (tile > kFewTokens && 2 * divide_up(lines, kLargeTile) * divide_up(tokens, tile) <= traits.multiprocessors)
    tile /= 2;
  return {Kernel::tensor_product, tile, kTiledRow, tile};
}

/// One launch for each encoding, or as many as keep each within a submission.
void add_bundle(Bundle bundle, const Traits& traits, std::vector<Launch>& launches) {
  Product& product = bundle.product;
  divide_workgroups(bundle, traits);
  for (size_t i = 0; i < bundle.encodings.size(); ++i) {
    if (i + 1 < bundle.encodings.size() && bundle.encodings[i + 1] == bundle.encodings[i]) continue;
    const uint end = product.projections[i].first_workgroup + product.projections[i].workgroups;
    const double work = workgroup_work(bundle, product.projections[i]);
    while (product.first_workgroup < end) {
      const uint count = std::clamp<double>(traits.submission_work / work, 1, end - product.first_workgroup);
      launches.push_back({{bundle.method.kernel, static_cast<uint>(bundle.encodings[i]), bundle.method.variant},
                          {count, divide_up(product.tokens, bundle.method.tokens)},
                          product});
      launches.back().work = work * count;
      launches.back().is_beside = product.first_workgroup != 0;
      product.first_workgroup += count;
    }
  }
}

}  // namespace infer::gpu
