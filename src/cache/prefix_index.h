// The prefixes that the cache holds, as a tree of pages, and the order in which they are evicted.
#pragma once

#include <functional>
#include <list>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "cache/cache_shape.h"
#include "cache/digest.h"
#include "cache/page_pool.h"

namespace infer {

size_t common_length(const auto& a, const auto& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

/// An entry is found by the chained hash of its root and of all tokens up to its end.
class PrefixIndex {
 public:
  struct Entry;

 private:
  struct Use {
    Entry* entry;
    uint64_t time;
  };

  struct ByTokens {
    using is_transparent = void;
    static std::span<const CacheToken> tokens_of(const Entry* entry);
    static std::span<const CacheToken> tokens_of(std::span<const CacheToken> tokens) { return tokens; }
    bool operator()(const auto& a, const auto& b) const {
      return std::ranges::lexicographical_compare(tokens_of(a), tokens_of(b));
    }
  };

 public:
  /// A page's tokens, or the first of them, which makes it a leaf. A root has no tokens and no pages.
  struct Entry {
    Digest id;
    Entry* parent = nullptr;
    std::vector<CacheToken> tokens;
    /// It always has its full page. The state is that after its last token.
    ByKind<uint32_t> pages = {kNoPage, kNoPage, kNoPage};

    size_t holders = 0;
    std::set<Entry*, ByTokens> children;
    uint64_t short_lengths = 0;  ///< bit n is set if a child has ever had n tokens, which are fewer than a page's
    ByKind<std::optional<std::list<Use>::iterator>> uses;
  };

  /// A root, and then entries of whole pages.
  using Path = std::vector<Entry*>;

  struct Match {
    Path path;
    Entry* last = nullptr;  ///< of the last token; it is not on the path unless it ends the path
    size_t length = 0;      ///< from which a sequence can go on
    size_t common = 0;      ///< with any prefix
  };

  /// It is told before an entry loses a page.
  using Farewell = std::function<void(const Entry&, PageKind)>;

  PrefixIndex(const CacheShape& shape, PagePool& pool, size_t largest_page_bytes, Farewell farewell)
      : shape_(shape), pool_(pool), largest_page_bytes_(largest_page_bytes), farewell_(std::move(farewell)) {}

  Match match(const Digest& root, std::span<const CacheToken> prefix);
  /// Null if there is none.
  Entry* find(const Digest& id);

  /// The full pages of a held path are not evicted. One starts with hold_root(), and each entry is a child of the last.
  void hold_root(const Digest& id, Path& path);
  void hold(Entry& entry, Path& path);
  void let_go(Path& path);

  /// The child of a held entry that has these tokens. If it is new, it shares `page`.
  Entry& add(Entry& parent, std::span<const CacheToken> tokens, uint32_t page);
  /// Shares a page with the entry, unless it has one of that kind. Either way, that counts as just used.
  void attach(Entry& entry, PageKind kind, uint32_t page);
  /// The entry's parent is held.
  void touch(Entry& entry, PageKind kind);

  /// A page with one user, for which the least recently used are evicted if need be. Nothing if all are in use.
  std::optional<uint32_t> take(PageKind kind);
  /// Evicts and discards pages until the pool is within its budget.
  void shrink();

 private:
  bool can_resume(const Path& path, const Entry& last, size_t length) const;
  void try_within_page(Match& match, std::span<const CacheToken> rest, bool is_deepest) const;
  bool evict_oldest();
  bool evict_oldest(PageKind kind);
  void drop(Entry& entry, PageKind kind);
  void remove_if_unused(Entry& root);

  CacheShape shape_;
  PagePool& pool_;
  size_t largest_page_bytes_;
  Farewell farewell_;
  std::unordered_map<Digest, Entry, DigestHash> entries_;
  /// The least recent first. An entry's full page is always more recent than its children's, so leaves go first.
  ByKind<std::list<Use>> uses_;
  uint64_t time_ = 0;
};

}  // namespace infer
