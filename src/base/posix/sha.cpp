#include "base/sha.h"

// The direct functions link as 40 kB. The EVP interface runs the same code, and brings 3.8 MB with it.
#define OPENSSL_API_COMPAT 0x10101000L
#include <openssl/sha.h>

namespace infer {

struct Sha::State {
  SHA_CTX sha1;
  SHA256_CTX sha256;
};

Sha::Sha(Kind kind) : kind_(kind), state_(std::make_unique<State>()) {
  kind == Kind::sha1 ? SHA1_Init(&state_->sha1) : SHA256_Init(&state_->sha256);
}

Sha::Sha(Sha&& other) noexcept = default;
Sha& Sha::operator=(Sha&& other) noexcept = default;
Sha::~Sha() = default;

void Sha::add(std::span<const std::byte> bytes) {
  kind_ == Kind::sha1 ? SHA1_Update(&state_->sha1, bytes.data(), bytes.size())
                      : SHA256_Update(&state_->sha256, bytes.data(), bytes.size());
}

std::vector<uint8_t> Sha::digest() const {
  State last = *state_;
  std::vector<uint8_t> digest(kind_ == Kind::sha1 ? SHA_DIGEST_LENGTH : SHA256_DIGEST_LENGTH);
  kind_ == Kind::sha1 ? SHA1_Final(digest.data(), &last.sha1) : SHA256_Final(digest.data(), &last.sha256);
  return digest;
}

}  // namespace infer
