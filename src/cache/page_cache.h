// Which pages of the KV cache hold which sequence's tokens. This is bookkeeping; the backend holds the pages' content.
#pragma once

#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/disk_cache.h"
#include "cache/prefix_index.h"

namespace infer {

/// Sequences with a common prefix share its whole pages. What a sequence has evaluated goes into an index of prefixes,
/// and stays there until its memory is needed. Windows and states cannot rewind, so with those a prefix is reused up to
/// a sequence's end or one of its checkpoints.
class PageCache {
 public:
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

  struct Table {
    Key key;
    std::vector<CacheToken> tokens;
    size_t settled = 0;  ///< so many of them may be shared, and must not be written again
    std::vector<uint32_t> pages;
    std::vector<uint32_t> window_pages;  ///< kNoPage for those that were let go
    std::vector<Snapshot> snapshots;     ///< by rising length
    std::vector<size_t> checkpoints;     ///< whose pages are not yet whole
    ByKind<size_t> claim{};
    PrefixIndex::Path path;
    size_t saved = 0;  ///< the pages that went to disk
    DiskCache::Time opened;
  };
  /// Valid from open() to close(), and only read in between.
  using Sequence = std::list<Table>::iterator;

  /// The lengths that truncate() must be able to return to, after an append().
  struct Undo {
    bool all = false;
    size_t last = 0;  ///< any of these tokens may be dropped; prepare_undo() has allowed it
  };

  /// When the memory refuses pages, the cache is full, as it is at its limits. `disk` may be null.
  PageCache(const CacheShape& shape, const CacheLimits& limits, PageMemory& memory, DiskCache* disk = nullptr);
  PageCache(const PageCache&) = delete;
  PageCache& operator=(const PageCache&) = delete;

  /// How many tokens of `prefix` a sequence would find in memory.
  size_t cached_length(std::span<const CacheToken> prefix, const Key& key = {});
  /// Starts a sequence with as much of `prefix` as is cached, and with room for `tokens`, which exceeds the prefix.
  /// Gives nothing unless `spare_pages` would be left. It gets a checkpoint where the prefix diverges from the others.
  /// Setting `abandon` ends the reading from disk.
  std::optional<Sequence> open(std::span<const CacheToken> prefix, size_t tokens, size_t spare_pages = 0,
                               const Key& key = {}, const std::atomic<bool>* abandon = nullptr);
  /// Makes room for `tokens` in all, unless the open sequences would then need too many pages.
  bool grow(Sequence sequence, size_t tokens);
  /// Has this length kept once the sequence has reached it, if there is room then. Where that costs memory, a
  /// checkpoint less than `leeway` before it will do.
  void add_checkpoint(Sequence sequence, size_t length, size_t leeway = 1);
  /// Makes room, until the sequence next settles, for an append whose `last` tokens may be dropped.
  bool prepare_undo(Sequence sequence, size_t last);
  /// The sequence has room for them. Its snapshots past the earlier length are those that the step must save.
  /// Gives the state to start from.
  uint32_t append(Sequence sequence, std::span<const CacheToken> tokens, Undo undo);
  /// Goes back to this length, or as little further as it must. If that is before what has settled, the sequence can
  /// only be closed.
  void truncate(Sequence sequence, size_t tokens);
  /// Its tokens have been evaluated and will stay. Lets others share them, and lets go of what only an undo needed.
  void settle(Sequence sequence);
  void close(Sequence sequence);

  /// Of the pages that take memory.
  uint64_t bytes() const { return pool_.bytes(); }
  /// Keeps the cache within this, but for what open sequences need.
  void set_ceiling(uint64_t bytes);

 private:
  bool has_room(const PrefixIndex::Match& match, size_t tokens, size_t spare_pages);
  void start_from(const PrefixIndex::Match& match, Table& table);
  uint32_t copy_of(PageKind kind, uint32_t shared);
  size_t restorable(const Table& table, size_t most) const;
  bool set_claim(Table& table, const ByKind<size_t>& wanted);
  bool claim_states(Table& table, size_t more);
  void count_open_user(uint32_t page, int change);
  void index_whole_pages(Table& table);
  void keep(Table& table, size_t length);
  size_t resumable_on_disk(size_t length) const;
  void save(const Table& table, size_t page);
  void drop_snapshots(Table& table, const auto& is_dropped);

  CacheShape shape_;
  DiskCache* disk_;
  PagePool pool_;
  PrefixIndex index_;
  std::vector<uint32_t> open_users_;  ///< by full page; one that open sequences share is claimed once
  std::list<Table> open_;
};

}  // namespace infer
