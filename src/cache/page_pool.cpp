#include "cache/page_pool.h"

#include <algorithm>
#include <numeric>

namespace infer {
namespace {

bool is_within(const ByKind<size_t>& a, const ByKind<size_t>& b) { return std::ranges::equal(a, b, std::less_equal()); }

uint32_t take_last(std::vector<uint32_t>& pages) {
  const uint32_t page = pages.back();
  pages.pop_back();
  return page;
}

}  // namespace

uint64_t CacheLimits::bytes_of(const ByKind<size_t>& counts) const {
  return std::inner_product(counts.begin(), counts.end(), page_bytes.begin(), uint64_t{0});
}

bool PagePool::can_claim(const ByKind<size_t>& counts) {
  if (!is_within(counts, limits_.pages) || limits_.bytes_of(counts) > limits_.bytes) return false;
  if (is_within(counts, reserved_)) return true;
  ByKind<size_t> needed{};
  for (const PageKind kind : kPageKinds) needed[kind] = std::max(reserved_[kind], counts[kind]);
  if (refused_ && is_within(*refused_, needed)) return false;
  if (!memory_.reserve(needed, true)) {
    if (claimed_ != ByKind<size_t>{}) refused_ = needed;
    return false;
  }
  reserved_ = needed;
  return true;
}

void PagePool::set_claims(const ByKind<size_t>& counts) {
  claimed_ = counts;
  most_claimed_bytes_ = std::max(most_claimed_bytes_, limits_.bytes_of(counts));
}

void PagePool::forget_refusals() {
  refused_.reset();
  was_growth_refused_ = false;
}

uint64_t PagePool::budget() const {
  const uint64_t wanted = limits_.fills ? limits_.bytes : std::min(limits_.bytes, 2 * most_claimed_bytes_);
  return std::max(std::min(wanted, ceiling_), limits_.bytes_of(claimed_));
}

/// By an eighth at a time, since a process may have only so many maps.
bool PagePool::reserve_more(PageKind kind) {
  ByKind<size_t> counts = reserved_;
  counts[kind] = std::min(limits_.pages[kind], reserved_[kind] + reserved_[kind] / 8 + 1);
  if (counts == reserved_ || was_growth_refused_) return false;
  was_growth_refused_ = !memory_.reserve(counts, false);
  if (!was_growth_refused_) reserved_ = counts;
  return !was_growth_refused_;
}

bool PagePool::lacks_kind(PageKind kind) const {
  return kinds_[kind].hollow.empty() && kinds_[kind].users.size() == reserved_[kind] &&
         (was_growth_refused_ || reserved_[kind] == limits_.pages[kind]);
}

std::optional<uint32_t> PagePool::take(PageKind kind) {
  auto& [users, free, hollow] = kinds_[kind];
  if (free.empty()) {
    while (bytes_ + limits_.page_bytes[kind] > budget()) {
      if (!discard_one()) return std::nullopt;
    }
    if (hollow.empty()) {
      if (users.size() == reserved_[kind] && !reserve_more(kind)) return std::nullopt;
      hollow.push_back(users.size());
      users.push_back(0);
    }
    free.push_back(take_last(hollow));
    bytes_ += limits_.page_bytes[kind];
  }
  return share(kind, take_last(free));
}

uint32_t PagePool::share(PageKind kind, uint32_t page) {
  if (page != kNoPage) ++kinds_[kind].users[page];
  return page;
}

void PagePool::release(PageKind kind, uint32_t& page) {
  if (page != kNoPage && --kinds_[kind].users[page] == 0) kinds_[kind].free.push_back(page);
  page = kNoPage;
}

bool PagePool::discard_one() {
  for (const PageKind kind : kPageKinds) {
    if (kinds_[kind].free.empty()) continue;
    memory_.discard(kind, kinds_[kind].hollow.emplace_back(take_last(kinds_[kind].free)));
    bytes_ -= limits_.page_bytes[kind];
    return true;
  }
  return false;
}

}  // namespace infer
