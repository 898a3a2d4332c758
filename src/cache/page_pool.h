// The numbers of the cache's pages, who uses each, and how much memory they may take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/page_kinds.h"

namespace infer {

constexpr uint32_t kNoPage = UINT32_MAX;

/// What holds the pages' content.
class PageMemory {
 public:
  virtual ~PageMemory() = default;

  /// Makes sure that there are this many pages of each kind, or gives false. Pages that no sequence needs must leave
  /// more memory for other work.
  virtual bool reserve(const ByKind<size_t>& counts, bool are_needed) = 0;
  virtual void copy(PageKind kind, uint32_t from, uint32_t to) = 0;
  /// Lets the system have a page's memory until the page is written again.
  virtual void discard(PageKind kind, uint32_t page) = 0;
  /// Only for a cache with a tier on disk.
  virtual PageContent content(PageKind kind, uint32_t page) = 0;
};

struct CacheLimits {
  ByKind<size_t> page_bytes;
  uint64_t bytes;  ///< of all kinds together
  ByKind<size_t> pages = {UINT32_MAX, UINT32_MAX, UINT32_MAX};
  /// If false, the cache stays within twice what its open sequences have needed at once.
  bool fills = true;

  uint64_t bytes_of(const ByKind<size_t>& counts) const;
};

/// Open sequences claim the pages that they may need. All other pages can be evicted, so a claim is always met.
class PagePool {
 public:
  PagePool(const CacheLimits& limits, PageMemory& memory) : limits_(limits), memory_(memory) {}

  PageMemory& memory() const { return memory_; }
  const ByKind<size_t>& claimed() const { return claimed_; }
  /// Whether the claims may become these. If so, their memory is reserved.
  bool can_claim(const ByKind<size_t>& counts);
  /// They are no more than can_claim() has allowed.
  void set_claims(const ByKind<size_t>& counts);

  /// A page with one user, unless one must be evicted first.
  std::optional<uint32_t> take(PageKind kind);
  /// After take() has failed: whether only a page of that kind will do.
  bool lacks_kind(PageKind kind) const;
  uint32_t share(PageKind kind, uint32_t page);
  /// Leaves kNoPage in its place.
  void release(PageKind kind, uint32_t& page);
  bool is_shared(PageKind kind, uint32_t page) const { return kinds_[kind].users[page] > 1; }

  /// Of the pages that take memory.
  uint64_t bytes() const { return bytes_; }
  /// What they may take now.
  uint64_t budget() const;
  /// A further limit, for a machine that is short of memory. Claims may exceed it.
  void set_ceiling(uint64_t bytes) { ceiling_ = bytes; }
  /// Whether the claims would stay within it, with these further ones.
  bool is_below_ceiling(const ByKind<size_t>& more) const {
    return limits_.bytes_of(claimed_) + limits_.bytes_of(more) <= ceiling_;
  }
  /// Discards an unused page, or gives false if there is none.
  bool discard_one();
  /// Lets the system be asked again for memory that it has refused.
  void forget_refusals();

 private:
  struct Kind {
    std::vector<uint32_t> users;   ///< by page
    std::vector<uint32_t> free;    ///< these still take memory
    std::vector<uint32_t> hollow;  ///< these were discarded
  };

  bool reserve_more(PageKind kind);

  CacheLimits limits_;
  PageMemory& memory_;
  ByKind<Kind> kinds_;
  ByKind<size_t> claimed_{};
  ByKind<size_t> reserved_{};
  std::optional<ByKind<size_t>> refused_;
  bool was_growth_refused_ = false;
  uint64_t bytes_ = 0;
  uint64_t most_claimed_bytes_ = 0;
  uint64_t ceiling_ = UINT64_MAX;
};

}  // namespace infer
