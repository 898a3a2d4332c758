#include "base/sha.h"

#include "base/windows/win32.h"
// This needs the one above.
#include <bcrypt.h>

#include <algorithm>

#include "base/error.h"

namespace infer {
namespace {

void check_hashing(NTSTATUS status) {
  if (status < 0) throw Error("Windows cannot compute a hash (status {:#x})", static_cast<uint32_t>(status));
}

BCRYPT_ALG_HANDLE provider_of(const wchar_t* algorithm) {
  BCRYPT_ALG_HANDLE provider = nullptr;
  check_hashing(BCryptOpenAlgorithmProvider(&provider, algorithm, nullptr, 0));
  return provider;
}

}  // namespace

struct Sha::State {
  BCRYPT_HASH_HANDLE hash = nullptr;

  ~State() { BCryptDestroyHash(hash); }
};

Sha::Sha(Kind kind) : kind_(kind), state_(std::make_unique<State>()) {
  static BCRYPT_ALG_HANDLE sha1 = provider_of(BCRYPT_SHA1_ALGORITHM);
  static BCRYPT_ALG_HANDLE sha256 = provider_of(BCRYPT_SHA256_ALGORITHM);
  check_hashing(BCryptCreateHash(kind == Kind::sha1 ? sha1 : sha256, &state_->hash, nullptr, 0, nullptr, 0, 0));
}

Sha::Sha(Sha&& other) noexcept = default;
Sha& Sha::operator=(Sha&& other) noexcept = default;
Sha::~Sha() = default;

void Sha::add(std::span<const std::byte> bytes) {
  constexpr size_t kLargestPart = 1 << 30;
  for (size_t done = 0; done < bytes.size(); done += kLargestPart) {
    auto* part = reinterpret_cast<UCHAR*>(const_cast<std::byte*>(&bytes[done]));
    check_hashing(BCryptHashData(state_->hash, part, std::min(kLargestPart, bytes.size() - done), 0));
  }
}

std::vector<uint8_t> Sha::digest() const {
  State last;
  std::vector<uint8_t> digest(kind_ == Kind::sha1 ? 20 : 32);
  check_hashing(BCryptDuplicateHash(state_->hash, &last.hash, nullptr, 0, 0));
  check_hashing(BCryptFinishHash(last.hash, digest.data(), digest.size(), 0));
  return digest;
}

}  // namespace infer
