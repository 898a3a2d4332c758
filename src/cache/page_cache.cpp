#include "cache/page_cache.h"

#include <algorithm>

#include "cache/restore.h"

namespace infer {
namespace {

Digest root_of(const PageCache::Key& key) {
  return chained(chained(chained({}, key.is_long ? "long" : "short"), key.salt), std::span(key.adapter_scales));
}

/// A long draft saves a state only after every few tokens. Those past the nearest are evaluated again.
size_t undo_stride(size_t last) { return std::max<size_t>(1, divide_up(last, CacheShape::kNear)); }

}  // namespace

PageCache::PageCache(const CacheShape& shape, const CacheLimits& limits, PageMemory& memory, DiskCache* disk)
    : shape_(shape),
      disk_(disk),
      pool_(limits, memory),
      index_(shape, pool_, std::ranges::max(limits.page_bytes), [disk](const PrefixIndex::Entry& entry, PageKind kind) {
        if (disk != nullptr) disk->cancel_write({entry.id, kind});
      }) {}

size_t PageCache::cached_length(std::span<const CacheToken> prefix, const Key& key) {
  return index_.match(root_of(key), prefix).length;
}

bool PageCache::has_room(const PrefixIndex::Match& match, size_t tokens, size_t spare_pages) {
  ByKind<size_t> counts = shape_.claim(tokens);
  counts[kFullPages] = shape_.pages_for(tokens) + spare_pages;
  for (size_t i = 1; i < match.path.size() && match.path[i]->holders > 0; ++i) --counts[kFullPages];
  for (const PageKind kind : kPageKinds) counts[kind] += pool_.claimed()[kind];
  return pool_.can_claim(counts);
}

std::optional<PageCache::Sequence> PageCache::open(std::span<const CacheToken> prefix, size_t tokens,
                                                   size_t spare_pages, const Key& key,
                                                   const std::atomic<bool>* abandon) {
  const Digest root = root_of(key);
  PrefixIndex::Match match = index_.match(root, prefix);
  if (!has_room(match, tokens, spare_pages)) return std::nullopt;
  if (disk_ != nullptr && tokens >= disk_->shortest() && match.length < shape_.page_start(prefix.size())) {
    restore_from_disk({shape_, pool_, index_, *disk_, abandon}, root, prefix, match.length);
    match = index_.match(root, prefix);
    if (!has_room(match, tokens, spare_pages)) return std::nullopt;
  }

  const auto sequence = open_.emplace(open_.end());
  Table& table = *sequence;
  table.key = key;
  table.tokens.assign(prefix.data(), prefix.data() + match.length);
  table.settled = match.length;
  table.opened = DiskCache::Time::clock::now();
  set_claim(table, shape_.claim(tokens));
  index_.hold_root(root, table.path);
  if (match.length > 0) start_from(match, table);
  grow(sequence, tokens);
  if (match.common >= match.length + CacheShape::kNear) add_checkpoint(sequence, match.common);
  return sequence;
}

void PageCache::start_from(const PrefixIndex::Match& match, Table& table) {
  const auto share = [&](PrefixIndex::Entry& entry, PageKind kind) {
    index_.touch(entry, kind);
    return pool_.share(kind, entry.pages[kind]);
  };
  const size_t pages = shape_.pages_for(match.length);
  for (size_t i = 0; i < pages; ++i) {
    const bool is_whole = i + 1 < match.path.size();
    PrefixIndex::Entry& entry = is_whole ? *match.path[i + 1] : *match.last;
    table.pages.push_back(share(entry, kFullPages));
    if (shape_.window != 0)
      table.window_pages.push_back(i < shape_.first_kept(match.length) ? kNoPage : share(entry, kWindowPages));
    if (!is_whole) break;
    index_.hold(entry, table.path);
    count_open_user(table.pages[i], 1);
  }
  if (shape_.has_states) table.snapshots = {{match.length, share(*match.last, kStates)}};
  if (match.length % shape_.page_tokens == 0) return;

  // A page that is only partly common will be written to, so it is copied instead of shared.
  ByKind<size_t> with_copy = table.claim;
  ++with_copy[kFullPages];
  set_claim(table, with_copy);
  table.pages.back() = copy_of(kFullPages, table.pages.back());
  if (shape_.window != 0) table.window_pages.back() = copy_of(kWindowPages, table.window_pages.back());
  --with_copy[kFullPages];
  set_claim(table, with_copy);
  count_open_user(table.pages.back(), 1);
}

/// If there is no other page even after evicting all, the shared one has lost its other users.
uint32_t PageCache::copy_of(PageKind kind, uint32_t shared) {
  const std::optional<uint32_t> copy = index_.take(kind);
  if (!copy) return shared;
  pool_.memory().copy(kind, shared, *copy);
  pool_.release(kind, shared);
  return *copy;
}

bool PageCache::set_claim(Table& table, const ByKind<size_t>& wanted) {
  ByKind<size_t> counts = pool_.claimed();
  for (const PageKind kind : kPageKinds) counts[kind] += wanted[kind] - table.claim[kind];
  if (!pool_.can_claim(counts)) return false;
  pool_.set_claims(counts);
  table.claim = wanted;
  return true;
}

/// For states that the sequence could do without.
bool PageCache::claim_states(Table& table, size_t more) {
  ByKind<size_t> wanted = table.claim;
  wanted[kStates] += more;
  return pool_.is_below_ceiling({0, 0, more}) && set_claim(table, wanted);
}

void PageCache::count_open_user(uint32_t page, int change) {
  open_users_.resize(std::max<size_t>(open_users_.size(), page + 1));
  ByKind<size_t> counts = pool_.claimed();
  counts[kFullPages] -= open_users_[page] > 0 ? 1 : 0;
  open_users_[page] += change;
  counts[kFullPages] += open_users_[page] > 0 ? 1 : 0;
  pool_.set_claims(counts);
}

bool PageCache::grow(Sequence sequence, size_t tokens) {
  Table& table = *sequence;
  const size_t needed = shape_.pages_for(tokens);
  if (needed <= table.pages.size()) return true;
  const size_t window_pages = shape_.claim(tokens)[kWindowPages];
  if (!set_claim(table, {needed - table.pages.size(), window_pages, table.claim[kStates]})) return false;
  // Each page passes from the sequence's own claim to that of all open pages.
  while (table.pages.size() < needed) {
    table.pages.push_back(index_.take(kFullPages).value());
    set_claim(table, {needed - table.pages.size(), window_pages, table.claim[kStates]});
    count_open_user(table.pages.back(), 1);
  }
  return true;
}

void PageCache::add_checkpoint(Sequence sequence, size_t length, size_t leeway) {
  if (shape_.can_rewind()) leeway = 1;
  const auto will_do = [&](size_t other) { return other <= length && length < other + leeway; };
  if (length > sequence->tokens.size() && std::ranges::none_of(sequence->checkpoints, will_do))
    sequence->checkpoints.push_back(length);
}

bool PageCache::prepare_undo(Sequence sequence, size_t last) {
  return !shape_.has_states || claim_states(*sequence, divide_up(last, undo_stride(last)));
}

/// The disk holds only whole pages, so a sequence that is long enough for it keeps the state at its last page's start.
size_t PageCache::resumable_on_disk(size_t length) const {
  return disk_ != nullptr && length >= disk_->shortest() ? shape_.page_start(length) : length;
}

uint32_t PageCache::append(Sequence sequence, std::span<const CacheToken> tokens, Undo undo) {
  Table& table = *sequence;
  const size_t start = table.tokens.size();
  const size_t end = start + tokens.size();
  table.tokens.insert(table.tokens.end(), tokens.begin(), tokens.end());
  if (shape_.window != 0)
    table.window_pages.resize(std::max(table.window_pages.size(), shape_.pages_for(end)), kNoPage);
  for (size_t i = start / shape_.page_tokens; shape_.window != 0 && i < shape_.pages_for(end); ++i) {
    if (table.window_pages[i] == kNoPage) table.window_pages[i] = index_.take(kWindowPages).value();
  }
  if (!shape_.has_states) return 0;

  const uint32_t from = start == 0 ? 0 : table.snapshots.back().state;
  const size_t certain = end - undo.last;
  // Writing a state where it was read saves a third of its traffic.
  const bool is_needed_later = disk_ != nullptr && start >= disk_->shortest() && start == shape_.page_start(certain);
  const bool overwrites =
      start > 0 && !undo.all && certain > start && !is_needed_later && !pool_.is_shared(kStates, from);
  if (overwrites) table.snapshots.pop_back();
  for (size_t length = start + 1; length < end; ++length) {
    const bool is_for_undo = length >= certain && (length - certain) % undo_stride(undo.last) == 0;
    const bool is_wanted = std::ranges::count(table.checkpoints, length) > 0 || length == resumable_on_disk(end);
    if (is_for_undo || (is_wanted && claim_states(table, 1)))
      table.snapshots.push_back({length, index_.take(kStates).value()});
  }
  table.snapshots.push_back({end, overwrites ? from : index_.take(kStates).value()});
  return from;
}

/// The greatest length from which the sequence could go on.
size_t PageCache::restorable(const Table& table, size_t most) const {
  size_t length = most;
  while (length > 0) {
    if (shape_.has_states) {
      const auto later = std::ranges::upper_bound(table.snapshots, length, {}, &Snapshot::length);
      length = later == table.snapshots.begin() ? 0 : std::prev(later)->length;
    }
    size_t page = shape_.pages_for(length);
    const size_t first = shape_.first_in_window(length);
    while (page > first && table.window_pages[page - 1] != kNoPage) --page;
    if (page == first) break;
    length = (page - 1) * shape_.page_tokens;
  }
  return length;
}

void PageCache::drop_snapshots(Table& table, const auto& is_dropped) {
  for (Snapshot& snapshot : table.snapshots) {
    if (is_dropped(snapshot.length)) pool_.release(kStates, snapshot.state);
  }
  std::erase_if(table.snapshots, [](const Snapshot& snapshot) { return snapshot.state == kNoPage; });
}

void PageCache::truncate(Sequence sequence, size_t tokens) {
  sequence->tokens.resize(restorable(*sequence, tokens));
  drop_snapshots(*sequence, [&](size_t length) { return length > sequence->tokens.size(); });
}

/// Where the index has a page already, the sequence takes that one for its own.
void PageCache::index_whole_pages(Table& table) {
  for (size_t i = table.path.size() - 1; i < table.tokens.size() / shape_.page_tokens; ++i) {
    const auto tokens = std::span(table.tokens).subspan(i * shape_.page_tokens, shape_.page_tokens);
    PrefixIndex::Entry& entry = index_.add(*table.path[i], tokens, table.pages[i]);
    index_.hold(entry, table.path);
    count_open_user(table.pages[i], -1);
    pool_.release(kFullPages, table.pages[i]);
    count_open_user(table.pages[i] = pool_.share(kFullPages, entry.pages[kFullPages]), 1);
  }
}

/// Gives the index what the sequence has for going on from this length.
void PageCache::keep(Table& table, size_t length) {
  if (length == 0) return;
  const size_t last = shape_.pages_for(length) - 1;
  const size_t count = length - last * shape_.page_tokens;
  const bool is_on_path = last + 1 < table.path.size() && (count == shape_.page_tokens || !shape_.has_states);
  const auto tokens = std::span(table.tokens).subspan(length - count, count);
  PrefixIndex::Entry& end =
      is_on_path ? *table.path[last + 1] : index_.add(*table.path[last], tokens, table.pages[last]);
  const auto snapshot = std::ranges::find(table.snapshots, length, &Snapshot::length);
  if (snapshot != table.snapshots.end()) index_.attach(end, kStates, snapshot->state);
  if (shape_.window != 0) index_.attach(end, kWindowPages, table.window_pages[last]);
  for (size_t i = shape_.first_kept(length); i < last; ++i)
    index_.attach(*table.path[i + 1], kWindowPages, table.window_pages[i]);
  for (size_t i = std::min(shape_.first_kept(length), last); i <= last && i < table.saved; ++i) save(table, i);
}

/// A later page counts as used earlier, so that a prefix leaves the disk from its end.
void PageCache::save(const Table& table, size_t page) {
  const PrefixIndex::Entry& entry = *table.path[page + 1];
  for (const PageKind kind : kPageKinds) {
    if (entry.pages[kind] == kNoPage) continue;
    disk_->write_later({entry.id, kind}, pool_.memory().content(kind, entry.pages[kind]),
                       table.opened - page * std::chrono::microseconds(1));
  }
}

void PageCache::settle(Sequence sequence) {
  Table& table = *sequence;
  const size_t length = table.tokens.size();
  table.settled = std::max(table.settled, length);
  index_whole_pages(table);
  std::erase_if(table.checkpoints, [&](size_t checkpoint) {
    if (checkpoint <= length) keep(table, checkpoint);
    return checkpoint <= shape_.page_start(length);
  });
  while (disk_ != nullptr && length >= disk_->shortest() && table.saved + 1 < table.path.size())
    save(table, table.saved++);

  drop_snapshots(table, [&](size_t at) { return at != length && at != resumable_on_disk(length); });
  const size_t states = shape_.claim(length)[kStates] + left_after(table.snapshots.size(), 1);
  if (!set_claim(table, {0, table.claim[kWindowPages], states}))
    drop_snapshots(table, [&](size_t at) { return at != length; });
  for (size_t i = 0; i < table.window_pages.size(); ++i) {
    if (i < shape_.first_kept(length) || i >= shape_.pages_for(length))
      pool_.release(kWindowPages, table.window_pages[i]);
  }
}

void PageCache::close(Sequence sequence) {
  settle(sequence);
  Table& table = *sequence;
  keep(table, resumable_on_disk(table.tokens.size()));
  keep(table, table.tokens.size());
  for (uint32_t& page : table.pages) {
    count_open_user(page, -1);
    pool_.release(kFullPages, page);
  }
  for (uint32_t& page : table.window_pages) pool_.release(kWindowPages, page);
  drop_snapshots(table, [](size_t /*length*/) { return true; });
  set_claim(table, {});
  index_.let_go(table.path);
  open_.erase(sequence);
  pool_.forget_refusals();
}

void PageCache::set_ceiling(uint64_t bytes) {
  pool_.set_ceiling(bytes);
  index_.shrink();
}

}  // namespace infer
