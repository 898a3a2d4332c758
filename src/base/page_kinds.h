// The three pools that a model's cache is made of.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <span>

namespace infer {

enum PageKind : size_t {
  kFullPages,    ///< some consecutive positions of the layers that see all of a sequence
  kWindowPages,  ///< the same, of the layers that see only its latest tokens
  kStates,       ///< all that the recurrent layers know of a sequence
};

constexpr std::array kPageKinds = {kFullPages, kWindowPages, kStates};

template <class T>
using ByKind = std::array<T, kPageKinds.size()>;

/// The bytes of one page, wherever it lies. Any thread may read them, while nothing writes to the page.
struct PageContent {
  size_t bytes = 0;
  std::function<void(std::byte* to)> read = [](std::byte* /*to*/) {};
  std::function<void(const std::byte* from)> write = [](const std::byte* /*from*/) {};

  static PageContent in_memory(std::span<std::byte> page) {
    return {page.size(), [page](std::byte* to) { std::ranges::copy(page, to); },
            [page](const std::byte* from) { std::copy_n(from, page.size(), page.begin()); }};
  }
};

}  // namespace infer
