// The hashes that name files on the hub: SHA-256 for large files, and git's SHA-1 for the rest.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/sha.h"

namespace infer::hub {

class Checksum {
 public:
  /// The length of `expected`, in hexadecimal, tells which hash it is. Git's also covers the size.
  Checksum(std::string expected, uint64_t size);
  /// SHA-256, with nothing expected.
  Checksum() : Checksum("", 0) {}

  void restart() { *this = Checksum(expected_, size_); }
  void add(std::string_view bytes) { hash_.add(std::as_bytes(std::span(bytes))); }
  /// Of all that was added so far, in hexadecimal.
  std::string digits() const;
  bool matches() const { return digits() == expected_; }

 private:
  std::string expected_;
  uint64_t size_;
  Sha hash_;
};

}  // namespace infer::hub
