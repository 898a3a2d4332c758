#include "backend/gpu/bundle.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/memory.h"

namespace infer::gpu {
namespace {

/// Of floats, the room for the sums of a product's splits.
constexpr size_t kMostPartials = size_t{4} << 20;
/// Of kHalfColumns, in a split.
constexpr size_t kLeastRuns = 2;

/// Streaming workgroups all run at once, so each matrix gets the device's share that it has of the bytes.
void divide_workgroups(Bundle& bundle, const Traits& traits) {
  Product& product = bundle.product;
  const Method& method = bundle.method;
  const auto bytes_of = [&](size_t i) {
    return info(bundle.encodings[i]).bytes(product.projections[i].weights.columns) *
           product.projections[i].weights.rows;
  };
  size_t bytes = 0;
  for (size_t i = 0; i < bundle.encodings.size(); ++i) bytes += bytes_of(i);
  const size_t resident = (method.variant == kStreamTokens ? 1 : traits.streams) * traits.multiprocessors;
  const size_t tile_rows = !method.has_large_tiles() ? kTile : product.is_gated != 0 ? kLargeTile / 2 : kLargeTile;
  for (size_t i = 0; i < bundle.encodings.size(); ++i) {
    Projection& projection = product.projections[i];
    projection.first_workgroup = product.workgroups;
    product.workgroups += projection.workgroups =
        method.kernel == Kernel::stream
            ? std::clamp<size_t>(resident * bytes_of(i) / bytes, 1, divide_up(projection.weights.rows, 2))
            : divide_up(projection.weights.rows, tile_rows);
  }
}

/// Where tiles are too few to fill the device, several workgroups share each one's columns.
uint splits_of(const Bundle& bundle, const Traits& traits) {
  if (!bundle.method.has_large_tiles() || bundle.product.queue.tiles != 0) return 1;
  const Product& product = bundle.product;
  const size_t resident = (bundle.method.variant == kLargeTile ? 1 : 2) * traits.multiprocessors;
  const size_t tiles = product.workgroups * divide_up(product.tokens, bundle.method.tokens);
  const size_t runs = divide_up(product.projections[0].weights.columns, kHalfColumns);
  const size_t room = kMostPartials / (size_t{product.tokens} * product.workgroups * kLargeTile);
  return std::max<size_t>(1, std::min({resident / tiles, runs / kLeastRuns, room}));
}

}  // namespace

Method method_for(Encoding encoding, size_t tokens, const Preparation& inputs, const Traits& traits) {
  const uint form = is_float(static_cast<uint>(encoding)) ? kFloatRow : kByteRow;
  if (tokens == 1) {
    const bool fuses =
        form == kByteRow && inputs.columns <= kMostFusedColumns && inputs.is_centered == 0 && inputs.bias == 0;
    return fuses ? Method{Kernel::stream, kFused, {}, 1} : Method{Kernel::stream, 1, form, 1};
  }
  // Up to here, reading the weights twice is faster than tiles.
  if (tokens <= 2 * kStreamTokens) return {Kernel::stream, kStreamTokens, form, kStreamTokens};
  // Halves would lose what single precision was chosen for.
  if (encoding == Encoding::f32 || traits.matrices == Traits::Matrices::none) return {Kernel::tile, 0, form, kTile};
  if (traits.matrices == Traits::Matrices::cooperative) return {Kernel::cooperative, 0, kHalfRow, kLargeTile};
  const auto tile = static_cast<uint>(std::clamp<size_t>(std::bit_ceil(tokens), kFewTokens, kLargeTile));
  return {Kernel::tensor_product, tile, kTiledRow, tile};
}

size_t partial_bytes(size_t tokens, size_t lines, size_t columns) {
  return std::min(kMostPartials, tokens * lines * (divide_up(columns, kHalfColumns) / kLeastRuns)) * sizeof(float);
}

/// One launch for each encoding.
void add_bundle(Bundle bundle, const Traits& traits, std::vector<Launch>& launches) {
  Product& product = bundle.product;
  divide_workgroups(bundle, traits);
  product.splits = splits_of(bundle, traits);
  for (size_t i = 0; i < bundle.encodings.size(); ++i) {
    if (i + 1 < bundle.encodings.size() && bundle.encodings[i + 1] == bundle.encodings[i]) continue;
    const uint end = product.projections[i].first_workgroup + product.projections[i].workgroups;
    launches.push_back(
        {{bundle.method.kernel, static_cast<uint>(bundle.encodings[i]), bundle.method.variant},
         {end - product.first_workgroup, divide_up(product.tokens, bundle.method.tokens), product.splits},
         product});
    launches.back().is_beside = std::exchange(product.first_workgroup, end) != 0;
  }
  product.first_workgroup = 0;
  if (product.splits > 1)
    launches.push_back({{Kernel::join}, {product.workgroups, divide_up(product.tokens, kGatheredTokens)}, product});
}

}  // namespace infer::gpu
