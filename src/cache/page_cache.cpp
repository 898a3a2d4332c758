#include "cache/page_cache.h"

#include <algorithm>

#include "base/memory.h"

namespace infer {

size_t common_length(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

ByKind<size_t> CacheShape::claim(size_t tokens, size_t checkpoints) const {
  const size_t each_window = divide_up(window + kNear, page_tokens) + 1;
  const size_t window_pages = (1 + checkpoints) * each_window + divide_up(step_tokens, page_tokens);
  return {0, window == 0 ? 0 : std::min(window_pages, divide_up(tokens, page_tokens)),
          has_states ? 2 + checkpoints : 0};
}

ByKind<size_t> PageCache::pages_made() const {
  return {pools_[kFullPages].users.size(), pools_[kWindowPages].users.size(), pools_[kStates].users.size()};
}

size_t PageCache::pages_for(size_t tokens) const { return divide_up(tokens, shape_.page_tokens); }

/// The first page that the token at `length` sees, or one up to `back` before it.
size_t PageCache::first_in_window(size_t length, size_t back) const {
  return left_after(length, shape_.window - 1 + back) / shape_.page_tokens;
}

/// The greatest length from which the sequence could go on.
size_t PageCache::restorable(const Table& table, size_t most) const {
  size_t length = most;
  while (length > 0) {
    if (shape_.has_states) {
      const auto later = std::ranges::upper_bound(table.snapshots, length, {}, &Snapshot::length);
      length = later == table.snapshots.begin() ? 0 : std::prev(later)->length;
    }
    if (shape_.window == 0) break;
    size_t page = pages_for(length);
    const size_t first = first_in_window(length, 0);
    while (page > first && table.window_pages[page - 1] != kNoPage) --page;
    if (page == first) break;
    length = (page - 1) * shape_.page_tokens;
  }
  return length;
}

PageCache::Match PageCache::best_match(std::span<const int32_t> prefix, const Key& key) const {
  Match best;
  for (const std::list<Table>* tables : {&open_, &closed_}) {
    for (const Table& table : *tables) {
      const size_t common = table.key == key ? common_length(prefix, table.tokens) : 0;
      best.common = std::max(best.common, common);
      if (const size_t length = common > best.length ? restorable(table, common) : 0; length > best.length)
        best = {&table, length, best.common};
    }
  }
  return best;
}

std::optional<PageCache::Opened> PageCache::open(std::span<const int32_t> prefix, size_t tokens, size_t spare_pages,
                                                 const Key& key) {
  const auto [other, length, common] = best_match(prefix, key);
  const size_t whole = length / shape_.page_tokens;
  const auto shared = other != nullptr ? std::span(other->pages).first(whole) : std::span<const uint32_t>();
  ByKind<size_t> wanted = shape_.claim(tokens, 0);
  wanted[kFullPages] = pages_for(tokens) + spare_pages -
                       std::ranges::count_if(shared, [&](uint32_t page) { return open_users_[page] > 0; });
  if (!can_claim(wanted, {})) return std::nullopt;

  Opened opened{open_.emplace(open_.end())};
  Table& table = *opened.sequence;
  table.key = key;
  table.tokens.assign(prefix.data(), prefix.data() + length);
  for (const uint32_t page : shared) {
    ++pools_[kFullPages].users[page];
    hold_open(table.pages.emplace_back(page));
  }
  for (size_t i = 0; shape_.window != 0 && i < whole; ++i) {
    const uint32_t page = table.window_pages.emplace_back(
        i < first_in_window(length, CacheShape::kNear) ? kNoPage : other->window_pages[i]);
    if (page != kNoPage) ++pools_[kWindowPages].users[page];
  }
  if (shape_.has_states && length > 0) {
    table.snapshots = {*std::ranges::find(other->snapshots, length, &Snapshot::length)};
    ++pools_[kStates].users[table.snapshots[0].state];
  }
  // A page that is only partly common will be written to, so it is copied instead of shared.
  if (length % shape_.page_tokens != 0) {
    opened.copies = {{kFullPages, other->pages[whole]}};
    if (shape_.window != 0) opened.copies.push_back({kWindowPages, other->window_pages[whole]});
  }
  grow(opened.sequence, tokens);
  for (Copy& copy : opened.copies)
    copy.to = copy.kind == kFullPages ? table.pages[whole] : table.window_pages.emplace_back(take(copy.kind));
  std::erase_if(opened.copies, [](const Copy& copy) { return copy.from == copy.to; });
  if (common >= CacheShape::kNear)
    add_checkpoint(opened.sequence, common < length + CacheShape::kNear ? length : common);
  return opened;
}

/// No more pages are ever made than are claimed, so reserving here is enough.
bool PageCache::can_claim(const ByKind<size_t>& wanted, const ByKind<size_t>& earlier) {
  ByKind<size_t> needed{};
  for (const PageKind kind : kPageKinds)
    needed[kind] = std::max(reserved_[kind], claimed_[kind] - earlier[kind] + wanted[kind]);
  if (needed == reserved_) return true;
  const auto is_within = [](const ByKind<size_t>& a, const ByKind<size_t>& b) {
    return std::ranges::equal(a, b, std::less_equal());
  };
  if (!is_within(needed, most_pages_) || (refused_ && is_within(*refused_, needed))) return false;
  if (!reserve_(needed)) {
    if (!open_.empty()) refused_ = needed;
    return false;
  }
  reserved_ = needed;
  return true;
}

bool PageCache::set_claim(Table& table, size_t tokens, size_t checkpoints) {
  const ByKind<size_t> wanted = shape_.claim(tokens, checkpoints);
  if (!can_claim(wanted, table.claim)) return false;
  for (const PageKind kind : kPageKinds) claimed_[kind] += wanted[kind] - table.claim[kind];
  table.claim = wanted;
  return true;
}

bool PageCache::grow(Sequence sequence, size_t tokens) {
  std::vector<uint32_t>& pages = sequence->pages;
  const size_t needed = std::max(pages_for(tokens), pages.size());
  if (!can_claim({needed - pages.size()}, {}) ||
      !set_claim(*sequence, needed * shape_.page_tokens, sequence->checkpoints.size()))
    return false;
  while (pages.size() < needed) hold_open(pages.emplace_back(take(kFullPages)));
  return true;
}

bool PageCache::add_checkpoint(Sequence sequence, size_t length, size_t leeway) {
  if (shape_.window == 0 && !shape_.has_states) return true;
  std::vector<size_t>& checkpoints = sequence->checkpoints;
  if (std::ranges::any_of(checkpoints, [&](size_t other) { return other <= length && length < other + leeway; }))
    return true;
  if (length == 0 || length < sequence->tokens.size() || checkpoints.size() == CacheShape::kMostCheckpoints ||
      !set_claim(*sequence, sequence->pages.size() * shape_.page_tokens, checkpoints.size() + 1)) {
    return false;
  }
  checkpoints.push_back(length);
  return true;
}

uint32_t PageCache::append(Sequence sequence, std::span<const int32_t> tokens, Undo undo) {
  Table& table = *sequence;
  const size_t start = table.tokens.size();
  const size_t end = start + tokens.size();
  table.tokens.insert(table.tokens.end(), tokens.begin(), tokens.end());
  if (shape_.window != 0) table.window_pages.resize(std::max(table.window_pages.size(), pages_for(end)), kNoPage);
  for (size_t i = start / shape_.page_tokens; shape_.window != 0 && i < pages_for(end); ++i) {
    if (table.window_pages[i] == kNoPage) table.window_pages[i] = take(kWindowPages);
  }
  if (!shape_.has_states) return 0;

  const auto is_checkpoint = [&](size_t length) { return std::ranges::count(table.checkpoints, length) > 0; };
  const uint32_t from = start == 0 ? 0 : table.snapshots.back().state;
  // Writing a state where it was read saves a third of its traffic.
  const bool overwrites = start > 0 && !undo.all && !is_checkpoint(start) && pools_[kStates].users[from] == 1;
  if (overwrites) table.snapshots.pop_back();
  for (size_t length = start + 1; length < end; ++length) {
    if (length + undo.each_of_last >= end || is_checkpoint(length)) table.snapshots.push_back({length, take(kStates)});
  }
  table.snapshots.push_back({end, overwrites ? from : take(kStates)});
  return from;
}

void PageCache::drop_snapshots(Table& table, const auto& is_dropped) {
  for (Snapshot& snapshot : table.snapshots) {
    if (is_dropped(snapshot.length)) release(kStates, snapshot.state);
  }
  std::erase_if(table.snapshots, [](const Snapshot& snapshot) { return snapshot.state == kNoPage; });
}

void PageCache::truncate(Sequence sequence, size_t tokens) {
  sequence->tokens.resize(restorable(*sequence, tokens));
  drop_snapshots(*sequence, [&](size_t length) { return length > sequence->tokens.size(); });
}

void PageCache::settle(Sequence sequence) {
  Table& table = *sequence;
  const auto is_kept = [&](const auto& serves) {
    return serves(table.tokens.size()) || std::ranges::any_of(table.checkpoints, serves);
  };
  drop_snapshots(table, [&](size_t length) { return !is_kept([&](size_t kept) { return kept == length; }); });
  for (size_t i = 0; i < table.window_pages.size(); ++i) {
    const auto is_seen = [&](size_t length) {
      return i >= first_in_window(length, CacheShape::kNear) && i < pages_for(length);
    };
    if (table.window_pages[i] != kNoPage && !is_kept(is_seen)) release(kWindowPages, table.window_pages[i]);
  }
}

void PageCache::close(Sequence sequence) {
  for (const uint32_t page : sequence->pages) claimed_[kFullPages] -= --open_users_[page] == 0 ? 1 : 0;
  for (const PageKind kind : kPageKinds) claimed_[kind] -= sequence->claim[kind];
  closed_.splice(closed_.end(), open_, sequence);
  refused_.reset();
}

void PageCache::hold_open(uint32_t page) {
  open_users_.resize(pools_[kFullPages].users.size());
  claimed_[kFullPages] += open_users_[page]++ == 0 ? 1 : 0;
}

uint32_t PageCache::take(PageKind kind) {
  Pool& pool = pools_[kind];
  while (pool.free.empty() && !closed_.empty()) shorten_oldest();
  if (pool.free.empty()) {
    pool.users.push_back(1);
    return static_cast<uint32_t>(pool.users.size() - 1);
  }
  const uint32_t page = pool.free.back();
  pool.free.pop_back();
  pool.users[page] = 1;
  return page;
}

void PageCache::release(PageKind kind, uint32_t& page) {
  if (page != kNoPage && --pools_[kind].users[page] == 0) pools_[kind].free.push_back(page);
  page = kNoPage;
}

void PageCache::shorten_oldest() {
  Table& oldest = closed_.front();
  release(kFullPages, oldest.pages.back());
  oldest.pages.pop_back();
  oldest.tokens.resize(std::min(oldest.tokens.size(), oldest.pages.size() * shape_.page_tokens));
  for (; oldest.window_pages.size() > oldest.pages.size(); oldest.window_pages.pop_back())
    release(kWindowPages, oldest.window_pages.back());
  drop_snapshots(oldest, [&](size_t length) { return length > oldest.tokens.size(); });
  if (oldest.pages.empty()) closed_.pop_front();
}

}  // namespace infer
