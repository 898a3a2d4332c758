// The hashes of the cache: SHA-256 for what a client can choose, such as tokens, and XXH3 for bulk.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace infer {

using Digest = std::array<uint8_t, 32>;
using Checksum = std::array<uint8_t, 16>;

/// SHA-256 of the digest so far and what follows it. A chain starts from a digest of zeros.
Digest chained(const Digest& earlier, std::span<const std::byte> next);

template <class T, size_t Extent>
Digest chained(const Digest& earlier, std::span<T, Extent> next) {
  return chained(earlier, std::span<const std::byte>(std::as_bytes(next)));
}

inline Digest chained(const Digest& earlier, std::string_view next) { return chained(earlier, std::span(next)); }

/// XXH3, which runs about as fast as memory.
Checksum checksum_of(std::span<const std::byte> bytes);

std::string hexadecimal(const Digest& digest);

struct DigestHash {
  size_t operator()(const Digest& digest) const noexcept {
    size_t start = 0;
    std::memcpy(&start, digest.data(), sizeof start);
    return start;
  }
};

}  // namespace infer
