// Which pages of the KV cache hold which sequence's tokens. This is bookkeeping; the backend holds the pages' content.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/page_kinds.h"

namespace infer {

size_t common_length(std::span<const int32_t> a, std::span<const int32_t> b);

/// What a model's cache needs beside its full pages.
struct CacheShape {
  /// A state checkpoint is a length at which a sequence keeps its recurrent state and its window, to resume from there.
  static constexpr size_t kMostCheckpoints = 3;
  /// Fewer tokens than this are not worth a checkpoint, and a window is kept for going back this far.
  static constexpr size_t kNear = 16;

  size_t page_tokens;
  size_t window = 0;       ///< the longest, if any layer has one
  size_t step_tokens = 0;  ///< the most that are appended between two calls of settle()
  bool has_states = false;

  /// The most window pages and states that a sequence holds.
  ByKind<size_t> claim(size_t tokens, size_t checkpoints) const;
};

/// Sequences with a common prefix share its whole pages. A closed sequence's pages stay for reuse until others need
/// them: they are taken before any new page is made, so the cache is never larger than its busiest moment.
/// Windows and states cannot rewind, so with those a prefix is reused up to a sequence's end or one of its checkpoints.
class PageCache {
 public:
  static constexpr uint32_t kNoPage = UINT32_MAX;

  struct Snapshot {
    size_t length;
    uint32_t state;
  };

  /// What else than the tokens shapes a sequence's pages, or sets them apart. Only sequences with equal keys share any.
  struct Key {
    std::vector<float> adapter_scales;
    std::string salt;
    bool is_long;  ///< with LongRoPE's long factors

    bool operator==(const Key&) const = default;
  };

  /// Makes sure that there is memory for this many pages of each kind, or gives false.
  using Reserve = std::function<bool(const ByKind<size_t>&)>;

  struct Table {
    Key key;
    std::vector<int32_t> tokens;
    std::vector<uint32_t> pages;
    std::vector<uint32_t> window_pages;  ///< kNoPage for those that were let go
    std::vector<Snapshot> snapshots;     ///< by rising length
    std::vector<size_t> checkpoints;
    ByKind<size_t> claim{};
  };
  /// Valid from open() to close(), and only read in between.
  using Sequence = std::list<Table>::iterator;

  struct Copy {
    PageKind kind;
    uint32_t from, to;
  };
  struct Opened {
    Sequence sequence;
    std::vector<Copy> copies;  ///< to be made before anything else is written
  };

  /// The lengths that truncate() must be able to return to, after an append().
  struct Undo {
    bool all = false;
    size_t each_of_last = 0;  ///< at most spare_states(), and kNear
  };

  /// When `reserve` refuses, the cache is full, as it is at `most_pages`.
  PageCache(const CacheShape& shape, const ByKind<size_t>& most_pages, Reserve reserve)
      : shape_(shape), most_pages_(most_pages), reserve_(std::move(reserve)) {}

  /// How many tokens of `prefix` a sequence would start with.
  size_t cached_length(std::span<const int32_t> prefix, const Key& key = {}) const {
    return best_match(prefix, key).length;
  }
  /// Starts a sequence with as much of `prefix` as is cached, and with room for `tokens`, which exceeds the prefix.
  /// Gives nothing unless `spare_pages` would be left. All tokens appended so far must have been evaluated.
  /// It gets a checkpoint where the prefix diverges from the other sequences.
  std::optional<Opened> open(std::span<const int32_t> prefix, size_t tokens, size_t spare_pages = 0,
                             const Key& key = {});
  /// Makes room for `tokens` in all, unless the open sequences would then need too many pages.
  bool grow(Sequence sequence, size_t tokens);
  /// Whether this length, or one less than `leeway` before it, can be reused once the sequence has reached it.
  bool add_checkpoint(Sequence sequence, size_t length, size_t leeway = 1);
  /// The sequence has room for them. Its snapshots past the earlier length are those that the step must save.
  /// Gives the state to start from.
  uint32_t append(Sequence sequence, std::span<const int32_t> tokens, Undo undo);
  /// Goes back to this length, or as little further as it must. Other sequences must not have been opened since.
  void truncate(Sequence sequence, size_t tokens);
  /// Lets go of what only an undo needed.
  void settle(Sequence sequence);
  void close(Sequence sequence);

  /// Those that no open sequence may need.
  size_t spare_states() const { return shape_.has_states ? most_pages_[kStates] - claimed_[kStates] : SIZE_MAX; }
  /// Whether a step may take this many of them.
  bool can_spare_states(size_t count) { return !shape_.has_states || can_claim({0, 0, count}, {}); }
  /// Pages are numbered from 0 as they are first needed.
  ByKind<size_t> pages_made() const;

 private:
  struct Match {
    const Table* table = nullptr;
    size_t length = 0;
    size_t common = 0;  ///< with any sequence
  };

  struct Pool {
    std::vector<uint32_t> users;  ///< by page, the sequences that list it
    std::vector<uint32_t> free;
  };

  Match best_match(std::span<const int32_t> prefix, const Key& key) const;
  size_t restorable(const Table& table, size_t most) const;
  size_t first_in_window(size_t length, size_t back) const;
  size_t pages_for(size_t tokens) const;
  bool can_claim(const ByKind<size_t>& wanted, const ByKind<size_t>& earlier);
  bool set_claim(Table& table, size_t tokens, size_t checkpoints);
  uint32_t take(PageKind kind);
  void release(PageKind kind, uint32_t& page);
  void drop_snapshots(Table& table, const auto& is_dropped);
  void shorten_oldest();
  void hold_open(uint32_t page);

  CacheShape shape_;
  ByKind<size_t> most_pages_;
  Reserve reserve_;
  ByKind<size_t> reserved_{};
  std::optional<ByKind<size_t>> refused_;  ///< so much is not asked for again until a sequence closes
  ByKind<size_t> claimed_{};               ///< by open sequences; a full page that they share counts once
  ByKind<Pool> pools_;
  std::vector<uint32_t> open_users_;  ///< by full page
  std::list<Table> open_;
  std::list<Table> closed_;  ///< oldest first
};

}  // namespace infer
