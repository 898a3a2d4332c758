#include "cache/digest.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "base/sha.h"

namespace infer {

Digest chained(const Digest& earlier, std::span<const std::byte> next) {
  Sha hash(Sha::Kind::sha256);
  hash.add(std::as_bytes(std::span(earlier)));
  hash.add(next);
  Digest digest;
  std::ranges::copy(hash.digest(), digest.begin());
  return digest;
}

Checksum checksum_of(std::span<const std::byte> bytes) {
  return std::bit_cast<Checksum>(XXH3_128bits(bytes.data(), bytes.size()));
}

std::string hexadecimal(const Digest& digest) {
  std::string digits;
  for (const uint8_t byte : digest) digits += str("{:02x}", byte);
  return digits;
}

}  // namespace infer
