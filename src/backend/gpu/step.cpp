#include "backend/gpu/step.h"

#include <algorithm>
#include <bit>

#include "base/memory.h"
#include "base/rounded_math.h"

namespace infer::gpu {

static_assert(kPagePositions == kPageTokens);

namespace {

size_t pages_of(const Segment& segment) { return divide_up(segment.position + segment.count, kPageTokens); }

}  // namespace

StepShape::StepShape(const Batch& batch)
    : decodes(batch.phase == Phase::decode),
      tokens(batch.tokens.size()),
      outputs(batch.outputs.size()),
      segments(batch.segments.size()) {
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

Step::Step(const StepShape& sizes, std::span<const RopeParameters* const> ropes, Address start) : shape(sizes) {
  const auto next = [&](size_t words) { return start + std::exchange(bytes, bytes + round_up(4 * words, 16)); };
  ids = next(shape.tokens);
  positions = next(shape.tokens);
  tables = next(shape.tokens);
  outputs = next(shape.outputs);
  spans = next(4 * shape.spans);
  pages = next(2 * shape.pages);
  window_pages = next(2 * shape.pages);
  segments = next(2 * shape.segments);
  starts = next(2 * shape.segments);
  saves = next(2 * shape.tokens);
  for (const RopeParameters* rope : ropes) cos_sin[rope] = next(2 * shape.tokens * rope->frequencies.size());
}

void Step::write(const Batch& batch, const ByKind<std::vector<Address>>& addresses, std::byte* copy) const {
  const auto put = [&]<class T>(Address array, size_t i, T value) {
    std::memcpy(copy + (array - ids) + i * sizeof value, &value, sizeof value);
  };
  for (size_t i = 0; i < batch.outputs.size(); ++i) put(outputs, i, static_cast<uint>(batch.outputs[i]));
  uint table = 0;
  size_t span = 0;
  const auto state = [&](uint32_t number) {
    return number < addresses[kStates].size() ? addresses[kStates][number] : 0;
  };
  for (const Segment& segment : batch.segments) {
    const size_t number = &segment - batch.segments.data();
    put(segments, number, std::array{static_cast<uint>(segment.first_row), static_cast<uint>(segment.count)});
    put(starts, number, state(segment.position == 0 ? kUnsaved : segment.state));
    const uint last = segment.is_bidirectional ? segment.position + segment.count - 1 : 0;
    for (size_t i = 0; i < segment.count; ++i) {
      const size_t row = segment.first_row + i;
      put(ids, row, batch.tokens[row]);
      put(positions, row, static_cast<uint>(segment.position + i));
      put(tables, row, table);
      put(saves, row, state(batch.save_at(segment, row)));
      if (i % kSpanTokens == 0)
        put(spans, span++,
            std::array{static_cast<uint>(row), std::min<uint>(kSpanTokens, segment.count - i), last, uint{0}});
      // A GPU's sine is poor for large angles.
      for (const auto& [rope, array] : cos_sin) {
        const size_t pairs = rope->frequencies.size();
        const float magnitude = rope->magnitude_at(segment.position + i);
        for (size_t pair = 0; pair < pairs; ++pair) {
          const float angle = segment.angle(*rope, segment.position + i, pair);
          put(array, row * pairs + pair, std::array{math::cos(angle) * magnitude, math::sin(angle) * magnitude});
        }
      }
    }
    for (const PageKind kind : {kFullPages, kWindowPages}) {
      // Kernels read a little before a window, so every entry must be some page.
      for (size_t i = 0; !addresses[kind].empty() && i < pages_of(segment); ++i) {
        const size_t page = std::min<size_t>(segment.table(kind)[i], addresses[kind].size() - 1);
        put(kind == kFullPages ? pages : window_pages, table + i, addresses[kind][page]);
      }
    }
    table += pages_of(segment);
  }
}

}  // namespace infer::gpu
