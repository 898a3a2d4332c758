// The three pools that a model's cache is made of.
#pragma once

#include <array>
#include <cstddef>

namespace infer {

enum PageKind : size_t {
  kFullPages,    ///< some consecutive positions of the layers that see all of a sequence
  kWindowPages,  ///< the same, of the layers that see only its latest tokens
  kStates,       ///< all that the recurrent layers know of a sequence
};

constexpr std::array kPageKinds = {kFullPages, kWindowPages, kStates};

template <class T>
using ByKind = std::array<T, kPageKinds.size()>;

}  // namespace infer
