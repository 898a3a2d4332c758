#include "cache/digest.h"

#define OPENSSL_API_COMPAT 0x10101000L  // the direct functions link as a hundredth of the EVP interface
#include <openssl/sha.h>
#include <xxhash.h>

#include <bit>

#include "base/format.h"

namespace infer {

Digest chained(const Digest& earlier, std::span<const std::byte> next) {
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, earlier.data(), earlier.size());
  SHA256_Update(&state, next.data(), next.size());
  Digest digest;
  SHA256_Final(digest.data(), &state);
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
