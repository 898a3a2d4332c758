#include "backend/gpu/step.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/memory.h"

namespace infer::gpu {

static_assert(kPagePositions == kPageTokens);

namespace {

size_t pages_of(const Segment& segment) { return divide_up(segment.position + segment.count, kPageTokens); }

}  // namespace

StepShape::StepShape(const Batch& batch) : tokens(batch.tokens.size()), outputs(batch.outputs.size()) {
  constexpr size_t kFewPages = 64;
  for (const Segment& segment : batch.segments) {
    spans += divide_up(segment.count, kSpanTokens);
    longest_span = std::max(longest_span, std::min<size_t>(segment.count, kSpanTokens));
    depth = std::max(depth, segment.position + segment.count);
    pages += pages_of(segment);
  }
  depth = std::bit_ceil(std::max<size_t>(depth, kAttendPositions));
  pages = std::bit_ceil(std::max(pages, kFewPages));
}

Step::Step(const StepShape& sizes, std::span<const Rotation* const> rotations, Address start) : shape(sizes) {
  const auto next = [&](size_t words) { return start + std::exchange(bytes, bytes + round_up(4 * words, 16)); };
  ids = next(shape.tokens);
  positions = next(shape.tokens);
  tables = next(shape.tokens);
  outputs = next(shape.outputs);
  spans = next(2 * shape.spans);
  pages = next(2 * shape.pages);
  for (const Rotation* rotation : rotations) turns[rotation] = next(2 * shape.tokens * rotation->frequencies.size());
}

void Step::write(const Batch& batch, std::span<const Address> page_addresses, std::byte* copy) const {
  const auto put = [&]<class T>(Address array, size_t i, T value) {
    std::memcpy(copy + (array - ids) + i * sizeof value, &value, sizeof value);
  };
  for (size_t i = 0; i < batch.outputs.size(); ++i) put(outputs, i, static_cast<uint>(batch.outputs[i]));
  uint table = 0;
  size_t span = 0;
  for (const Segment& segment : batch.segments) {
    for (size_t i = 0; i < segment.count; ++i) {
      const size_t row = segment.first_row + i;
      put(ids, row, batch.tokens[row]);
      put(positions, row, static_cast<uint>(segment.position + i));
      put(tables, row, table);
      if (i % kSpanTokens == 0)
        put(spans, span++, std::array{static_cast<uint>(row), std::min<uint>(kSpanTokens, segment.count - i)});
      // A GPU's sine is poor for large angles.
      for (const auto& [rotation, array] : turns) {
        const size_t pairs = rotation->frequencies.size();
        for (size_t pair = 0; pair < pairs; ++pair) {
          const float angle = static_cast<float>(segment.position + i) * rotation->frequencies[pair];
          put(array, row * pairs + pair,
              std::array{std::cos(angle) * rotation->magnitude, std::sin(angle) * rotation->magnitude});
        }
      }
    }
    if (page_addresses.empty()) continue;  // the graph has no attention
    for (const uint32_t page : segment.pages.first(pages_of(segment))) put(pages, table++, page_addresses[page]);
  }
}

}  // namespace infer::gpu
