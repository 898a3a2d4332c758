#include "cache/prefix_index.h"

#include <algorithm>

namespace infer {

std::span<const CacheToken> PrefixIndex::ByTokens::tokens_of(const Entry* entry) { return entry->tokens; }

PrefixIndex::Entry* PrefixIndex::find(const Digest& id) {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
}

/// `last` holds the last of `length` tokens, and the path all pages before it.
bool PrefixIndex::can_resume(const Path& path, const Entry& last, size_t length) const {
  const size_t before = shape_.pages_for(length) - 1;
  if (shape_.has_states &&
      (last.pages[kStates] == kNoPage || before * shape_.page_tokens + last.tokens.size() != length))
    return false;
  if (shape_.window != 0 && last.pages[kWindowPages] == kNoPage) return false;
  for (size_t page = before; page > shape_.first_in_window(length); --page) {
    if (path[page]->pages[kWindowPages] == kNoPage) return false;
  }
  return true;
}

/// Tries the children of the path's end that have only some of `rest` in common with it.
void PrefixIndex::try_within_page(Match& match, std::span<const CacheToken> rest, bool is_deepest) const {
  const Entry& parent = *match.path.back();
  const size_t start = (match.path.size() - 1) * shape_.page_tokens;
  const auto try_child = [&](Entry* child) {
    const size_t length = start + common_length(rest, child->tokens);
    match.common = std::max(match.common, length);
    if (length <= std::max(start, match.length) || !can_resume(match.path, *child, length)) return;
    match.last = child;
    match.length = length;
  };
  if (is_deepest) {  // the child that has the most in common is next to it in order
    const auto next = parent.children.lower_bound(rest);
    if (next != parent.children.end()) try_child(*next);
    if (next != parent.children.begin()) try_child(*std::prev(next));
  }
  for (size_t count = std::min(rest.size(), shape_.page_tokens - 1); !shape_.can_rewind() && count > 0; --count) {
    if ((parent.short_lengths >> count & 1) == 0) continue;
    if (const auto child = parent.children.find(rest.first(count)); child != parent.children.end()) try_child(*child);
  }
}

PrefixIndex::Match PrefixIndex::match(const Digest& root, std::span<const CacheToken> prefix) {
  Match match;
  for (Entry* next = find(root); next != nullptr;) {
    match.common = match.path.size() * shape_.page_tokens;
    match.path.push_back(next);
    if (match.common + shape_.page_tokens > prefix.size()) break;
    next = find(chained(next->id, prefix.subspan(match.common, shape_.page_tokens)));
  }
  for (bool is_deepest = true; !match.path.empty(); match.path.pop_back(), is_deepest = false) {
    const size_t start = (match.path.size() - 1) * shape_.page_tokens;
    try_within_page(match, prefix.subspan(start, std::min(shape_.page_tokens, prefix.size() - start)), is_deepest);
    if (match.last == nullptr && start > 0 && can_resume(match.path, *match.path.back(), start)) {
      match.last = match.path.back();
      match.length = start;
    }
    if (match.last != nullptr) break;
  }
  return match;
}

void PrefixIndex::hold_root(const Digest& id, Path& path) {
  Entry& root = entries_[id];
  root.id = id;
  hold(root, path);
}

void PrefixIndex::hold(Entry& entry, Path& path) {
  path.push_back(&entry);
  ++entry.holders;
  if (const auto use = std::exchange(entry.uses[kFullPages], std::nullopt)) uses_[kFullPages].erase(*use);
}

void PrefixIndex::let_go(Path& path) {
  for (; !path.empty(); path.pop_back()) {
    Entry& entry = *path.back();
    --entry.holders;
    entry.parent != nullptr ? touch(entry, kFullPages) : remove_if_unused(entry);
  }
  // Without full layers, an entry need not have a page that counts against the budget.
  constexpr size_t kEntriesForAPage = 64;
  const size_t most = kEntriesForAPage * (1 + pool_.budget() / std::max<size_t>(largest_page_bytes_, 1));
  while (uses_[kFullPages].size() > most) evict_oldest(kFullPages);
}

void PrefixIndex::remove_if_unused(Entry& root) {
  if (root.holders == 0 && root.children.empty()) entries_.erase(Digest(root.id));
}

PrefixIndex::Entry& PrefixIndex::add(Entry& parent, std::span<const CacheToken> tokens, uint32_t page) {
  const Digest id = chained(parent.id, tokens);
  Entry& entry = entries_[id];
  if (entry.parent == nullptr) {
    entry.id = id;
    entry.parent = &parent;
    entry.tokens.assign(tokens.begin(), tokens.end());
    parent.children.insert(&entry);
    if (tokens.size() < shape_.page_tokens) parent.short_lengths |= uint64_t{1} << tokens.size();
  }
  attach(entry, kFullPages, page);
  return entry;
}

void PrefixIndex::attach(Entry& entry, PageKind kind, uint32_t page) {
  if (entry.pages[kind] == kNoPage) entry.pages[kind] = pool_.share(kind, page);
  touch(entry, kind);
}

void PrefixIndex::touch(Entry& entry, PageKind kind) {
  if (entry.pages[kind] == kNoPage || (kind == kFullPages && entry.holders > 0)) return;
  if (entry.uses[kind]) uses_[kind].erase(*entry.uses[kind]);
  entry.uses[kind] = uses_[kind].insert(uses_[kind].end(), {&entry, ++time_});
}

void PrefixIndex::drop(Entry& entry, PageKind kind) {
  if (entry.pages[kind] == kNoPage) return;
  farewell_(entry, kind);
  uses_[kind].erase(*std::exchange(entry.uses[kind], std::nullopt));
  pool_.release(kind, entry.pages[kind]);
}

bool PrefixIndex::evict_oldest(PageKind kind) {
  if (uses_[kind].empty()) return false;
  Entry& entry = *uses_[kind].front().entry;
  drop(entry, kind);
  if (kind != kFullPages) return true;
  for (const PageKind other : kPageKinds) drop(entry, other);
  Entry& parent = *entry.parent;
  parent.children.erase(&entry);
  entries_.erase(Digest(entry.id));
  if (parent.parent == nullptr) remove_if_unused(parent);
  return true;
}

bool PrefixIndex::evict_oldest() {
  const auto time_of = [&](PageKind kind) { return uses_[kind].empty() ? UINT64_MAX : uses_[kind].front().time; };
  return evict_oldest(std::ranges::min(kPageKinds, {}, time_of));
}

std::optional<uint32_t> PrefixIndex::take(PageKind kind) {
  while (true) {
    if (const std::optional<uint32_t> page = pool_.take(kind)) return page;
    if (!(pool_.lacks_kind(kind) ? evict_oldest(kind) : evict_oldest())) return std::nullopt;
  }
}

void PrefixIndex::shrink() {
  while (pool_.bytes() > pool_.budget() && (pool_.discard_one() || evict_oldest())) continue;
}

}  // namespace infer
