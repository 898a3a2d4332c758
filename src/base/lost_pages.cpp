#include "base/lost_pages.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace infer::lost_pages {
namespace {

struct KnownMap {
  std::atomic<uintptr_t> start;  ///< zero if the place is free
  std::atomic<size_t> size;
  std::atomic<FileId> file;
  std::atomic<bool> has_lost;
};

// A signal handler can reach nothing but globals, and can take no lock.
std::array<KnownMap, 1024> known_maps;
std::atomic<bool> is_any_lost = false;
std::atomic<bool> is_unknown_lost = false;

}  // namespace

void add_map(std::span<const std::byte> bytes, FileId file) {
  for (KnownMap& map : known_maps) {
    if (uintptr_t free = 0; !map.start.compare_exchange_strong(free, reinterpret_cast<uintptr_t>(bytes.data())))
      continue;
    map.file = file;
    map.size = bytes.size();
    return;
  }
}

void remove_map(std::span<const std::byte> bytes) {
  for (KnownMap& map : known_maps) {
    if (map.start != reinterpret_cast<uintptr_t>(bytes.data())) continue;
    map.size = 0;
    map.has_lost = false;
    map.start = 0;
    return;
  }
}

void note(const void* address) {
  const auto holds_it = [&](const KnownMap& map) {
    return reinterpret_cast<uintptr_t>(address) - map.start < map.size;
  };
  const auto map = std::ranges::find_if(known_maps, holds_it);
  (map == known_maps.end() ? is_unknown_lost : map->has_lost) = true;
  is_any_lost = true;
}

bool has_any(FileId file) {
  const auto is_its_loss = [&](const KnownMap& map) { return map.has_lost && map.file == file; };
  return is_any_lost && (is_unknown_lost || std::ranges::any_of(known_maps, is_its_loss));
}

}  // namespace infer::lost_pages
