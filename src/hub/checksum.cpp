#include "hub/checksum.h"

#include "base/format.h"
#include "hub/names.h"

namespace infer::hub {

Checksum::Checksum(std::string expected, uint64_t size)
    : expected_(std::move(expected)),
      size_(size),
      hash_(expected_.size() == kSha1Digits ? Sha::Kind::sha1 : Sha::Kind::sha256) {
  if (expected_.size() == kSha1Digits) add(str("blob {}", size_) + '\0');
}

std::string Checksum::digits() const {
  std::string digits;
  for (const uint8_t byte : hash_.digest()) digits += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  return digits;
}

}  // namespace infer::hub
