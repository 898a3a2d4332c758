// What runs a graph: one step at a time, over tokens from any number of sequences.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "graph/graph.h"

namespace infer {

/// The consecutive positions in a page of the cache.
constexpr size_t kPageTokens = 64;

/// What is cached for a group of positions lies in the page of its last one, at the slot of that divided by `group`.
constexpr size_t groups_in_page(size_t group) { return (kPageTokens + group - 1) / group; }

constexpr uint32_t kUnsaved = UINT32_MAX;

/// Consecutive tokens of one sequence.
struct Segment {
  size_t first_row;  ///< in Batch::tokens
  size_t count;
  size_t position;                  ///< of the first; all before it are in the cache
  std::span<const uint32_t> pages;  ///< the sequence's page table, through its last token here
  /// The same for layers with a window, if it differs. Entries before the window may be any number.
  std::span<const uint32_t> window_pages;
  uint32_t state = 0;             ///< that the recurrent layers start from, unless the position is 0
  bool is_long = false;           ///< the sequence takes LongRoPE's long factors
  bool is_bidirectional = false;  ///< its tokens may see each other, as far as an Attention's lookahead goes
  /// Of the sequence's first positions, if they are not their own numbers. Each later one adds one to the last.
  std::span<const Coordinates> coordinates;

  std::span<const uint32_t> table(PageKind kind) const {
    return kind == kWindowPages && !window_pages.empty() ? window_pages : pages;
  }
  /// The last position that the token at `own` sees.
  size_t last_seen(size_t own, size_t lookahead) const {
    return is_bidirectional ? std::min(own + lookahead, position + count - 1) : own;
  }
  /// Of one pair at a position. It is rounded as in training.
  float angle(const RopeParameters& rope, size_t own, size_t pair) const {
    auto place = static_cast<int64_t>(own - rope.delay);
    if (place >= 0 && !coordinates.empty()) {
      const int64_t listed = std::min(place, std::ssize(coordinates) - int64_t{1});
      place += coordinates[listed][rope.axes.empty() ? 0 : rope.axes[pair]] - listed;
    }
    return static_cast<float>(place) * rope.frequencies_of(is_long)[pair];
  }
};

/// A GPU has other kernels for each, which round differently. So a token's result depends on its phase, though not on
/// the other tokens of its step. The CPU gives the same bits in all.
enum class Phase {
  prefill,
  decode,     ///< for at most kLargestDecodeStep tokens
  offloaded,  ///< as prefill, and the CPU's weights pass through a GPU
};

constexpr size_t kPhases = 3;
constexpr size_t kLargestDecodeStep = 72;

/// The faster one, where the bits do not matter.
constexpr Phase phase_for(size_t tokens) { return tokens <= 8 ? Phase::decode : Phase::prefill; }

struct Batch {
  /// Asks for only the `count` largest among the first `columns` of each row of a kept value. Zero asks for all.
  struct TopK {
    Value value{};
    size_t columns = 0;
    size_t count = 0;

    bool operator==(const TopK&) const = default;
  };

  std::vector<int32_t> tokens;
  std::vector<Segment> segments;  ///< in the order of the rows, covering all of them
  std::vector<size_t> outputs;    ///< the rows that SelectRows keeps
  std::span<double> seconds;      ///< if not empty, each node's time is added to its entry
  /// Once this is set, from any thread, the step may end early. Its results and its tokens' cache are then undefined.
  const std::atomic<bool>* abandon = nullptr;
  TopK top_k;
  /// By row, where the state after it goes, or kUnsaved. Only a segment's last row may take the state that it started
  /// from, and does so if this is empty.
  std::vector<uint32_t> saves;
  size_t split = 0;  ///< of the graph; a step runs each in turn
  Phase phase = Phase::prefill;

  uint32_t save_at(const Segment& segment, size_t row) const {
    return !saves.empty() ? saves[row] : row + 1 == segment.first_row + segment.count ? segment.state : kUnsaved;
  }
  const Segment& segment_of(size_t row) const {
    return *std::prev(std::ranges::upper_bound(segments, row, {}, &Segment::first_row));
  }
  bool abandoned() const { return abandon != nullptr && abandon->load(std::memory_order_relaxed); }
};

enum class CacheEncoding {
  q8,  ///< each head of a position is Hadamard-transformed, then rounded to bytes with one scale
  f16,
  f32,
  any_16_bits,  ///< F16, or integers with a scale for each head of a position where a backend multiplies those faster
  q4,           ///< as q8, with four bits; not for GPUs
};

struct BackendOptions {
  size_t most_tokens;
  size_t most_outputs;
  CacheEncoding cache = CacheEncoding::any_16_bits;
  bool may_round_to_bf16 = false;            ///< the inputs of BF16 weights, on the CPU
  std::optional<CacheEncoding> value_cache;  ///< if `cache` is for the keys alone; not for GPUs
  /// If set, the CPU keeps only this much of the routed experts in memory, and reads the others as they are chosen.
  uint64_t expert_bytes = 0;
  /// If not, each sequence is whole in one step and no layer reads another's keys, so all may use the same memory.
  bool keeps_cache = true;

  CacheEncoding values() const { return value_cache.value_or(cache); }
  /// An indexer's keys are small, and a rounding error in them changes what a token sees.
  CacheEncoding index_cache() const { return cache == CacheEncoding::f32 ? cache : CacheEncoding::f16; }
  /// Makes room in a page for one layer's part, and gives its offset.
  size_t add_to_page(size_t& page_bytes, size_t bytes) const {
    const size_t offset = keeps_cache ? page_bytes : 0;
    page_bytes = std::max(page_bytes, offset + bytes);
    return offset;
  }
  size_t most_rows(const Graph::ValueShape& shape) const { return shape.selected ? most_outputs : most_tokens; }
};

/// The graph outlives its backend. Ids and positions are within the graph's tables, and pages are reserved.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Zero for a kind that the graph has no use for.
  virtual ByKind<size_t> page_bytes() const = 0;
  /// Makes pages 0 to count - 1 usable. If memory is short it throws, and keeps none of the new pages of that kind.
  virtual void reserve_pages(const ByKind<size_t>& counts) = 0;
  virtual void copy_page(PageKind kind, uint32_t from, uint32_t to) = 0;
  virtual PageContent page_content(PageKind /*kind*/, uint32_t /*page*/) { return {}; }
  /// Lets the system have a page's memory until the page is written again.
  virtual void discard_page(PageKind /*kind*/, uint32_t /*page*/) {}

  /// Sets a given value for the next split.
  virtual void write(Value value, std::span<const float> rows) = 0;
  virtual void step(const Batch& batch) = 0;
  /// A kept or handed value of the last step, row after row.
  virtual std::span<const float> read(Value value) const = 0;

  /// Some of a row, by rising column.
  struct Entries {
    std::vector<int32_t> columns;
    std::vector<float> numbers;
  };

  /// The most that a batch's top-k may ask for.
  virtual size_t largest_top_k() const { return 0; }
  /// In place of read(). The entries include those that were asked for, or else one that is not finite.
  virtual void read_top_k(size_t /*row*/, Entries& /*entries*/) const {}
};

/// How many rows a value of this shape has in this step.
inline size_t rows_of(const Graph::ValueShape& shape, const Batch& batch) {
  return shape.selected ? batch.outputs.size() : batch.tokens.size();
}

/// Calls run(n) for each node of the batch's split, and times it if the batch asks.
void run_nodes(const Graph& graph, const Batch& batch, const auto& run) {
  const Graph::Split& split = graph.splits()[batch.split];
  for (size_t n = split.first; n < split.end && !batch.abandoned(); ++n) {
    if (batch.seconds.empty()) {
      run(n);
    } else {
      const Stopwatch stopwatch;
      run(n);
      batch.seconds[n] += stopwatch.seconds();
    }
  }
}

/// Replaces `positions` with that of each row.
inline void list_positions(const Batch& batch, std::vector<size_t>& positions) {
  positions.clear();
  for (const Segment& segment : batch.segments) {
    for (size_t i = 0; i < segment.count; ++i) positions.push_back(segment.position + i);
  }
}

}  // namespace infer
