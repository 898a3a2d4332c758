#include "cache/restore.h"

#include "base/stopwatch.h"

namespace infer {
namespace {

class Restorer : Restoring {
 public:
  Restorer(const Restoring& parts, const Digest& root, std::span<const CacheToken> prefix)
      : Restoring(parts), prefix_(prefix) {
    index.hold_root(root, path_);
    for (size_t page = 0; page < prefix.size() / shape.page_tokens; ++page) {
      ids_.push_back(chained(page == 0 ? root : ids_.back(), tokens_of(page)));
      if (!exists(page, kFullPages)) {
        ids_.pop_back();
        break;
      }
    }
  }
  Restorer(const Restorer&) = delete;
  Restorer& operator=(const Restorer&) = delete;
  ~Restorer() { index.let_go(path_); }

  /// A page that turns out to be damaged or gone makes it try an earlier checkpoint.
  void run(size_t known) {
    for (size_t pages = ids_.size(); pages * shape.page_tokens > known; --pages) {
      if (!all_parts_of_checkpoint(pages, &Restorer::exists)) continue;
      while (path_.size() <= pages && load_full_page()) continue;
      if (has_stopped_ || (path_.size() > pages && all_parts_of_checkpoint(pages, &Restorer::load_part))) return;
      pages = std::min(pages, path_.size());
    }
  }

 private:
  std::span<const CacheToken> tokens_of(size_t page) const {
    return prefix_.subspan(page * shape.page_tokens, shape.page_tokens);
  }

  bool exists(size_t page, PageKind kind) {
    const PrefixIndex::Entry* entry = index.find(ids_[page]);
    return (entry != nullptr && entry->pages[kind] != kNoPage) || disk.has({ids_[page], kind});
  }

  /// Whether `succeeds` does for the state and each window page that a sequence of so many pages needs.
  bool all_parts_of_checkpoint(size_t pages, bool (Restorer::*succeeds)(size_t, PageKind)) {
    if (shape.has_states && !(this->*succeeds)(pages - 1, kStates)) return false;
    for (size_t page = pages; page > shape.first_in_window(pages * shape.page_tokens); --page) {
      if (!(this->*succeeds)(page - 1, kWindowPages)) return false;
    }
    return true;
  }

  /// The caller becomes its one user.
  uint32_t read(size_t page, PageKind kind) {
    const bool goes_on = (abandon == nullptr || !*abandon) && disk.keeps_up(stopwatch_.seconds(), tokens_read_);
    uint32_t number = goes_on ? index.take(kind).value_or(kNoPage) : kNoPage;
    has_stopped_ = number == kNoPage;
    if (has_stopped_) return number;
    const PageContent content = pool.memory().content(kind, number);
    bytes_.resize(content.bytes);
    disk.read({ids_[page], kind}, bytes_) ? content.write(bytes_.data()) : pool.release(kind, number);
    return number;
  }

  /// What follows a damaged page may be damaged too. It is computed now anyway, and so written anew.
  void remove_from(size_t page) {
    for (; page < ids_.size(); ++page) {
      for (const PageKind kind : kPageKinds) disk.remove({ids_[page], kind});
    }
  }

  bool load_full_page() {
    const size_t page = path_.size() - 1;
    PrefixIndex::Entry* entry = index.find(ids_[page]);
    if (entry == nullptr) {
      uint32_t number = read(page, kFullPages);
      if (number == kNoPage) {
        if (!has_stopped_ && !disk.has({ids_[page], kFullPages})) remove_from(page);
        return false;
      }
      entry = &index.add(*path_.back(), tokens_of(page), number);
      pool.release(kFullPages, number);
    }
    index.hold(*entry, path_);
    tokens_read_ += shape.page_tokens;
    return true;
  }

  bool load_part(size_t page, PageKind kind) {
    PrefixIndex::Entry& entry = *path_[page + 1];
    uint32_t number = entry.pages[kind] == kNoPage ? read(page, kind) : kNoPage;
    index.attach(entry, kind, number);
    pool.release(kind, number);
    return entry.pages[kind] != kNoPage;
  }

  std::span<const CacheToken> prefix_;
  std::vector<Digest> ids_;  ///< of the first pages, as far as they are in memory or on disk
  PrefixIndex::Path path_;
  std::vector<std::byte> bytes_;  ///< of one page
  Stopwatch stopwatch_;
  size_t tokens_read_ = 0;
  bool has_stopped_ = false;  ///< for lack of memory or time
};

}  // namespace

void restore_from_disk(const Restoring& parts, const Digest& root, std::span<const CacheToken> prefix, size_t known) {
  if (parts.disk.open()) Restorer(parts, root, prefix).run(known);
}

}  // namespace infer
