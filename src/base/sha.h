// SHA-256 and SHA-1, by libcrypto or by Windows.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace infer {

class Sha {
 public:
  enum class Kind { sha1, sha256 };

  explicit Sha(Kind kind);
  Sha(Sha&& other) noexcept;
  Sha& operator=(Sha&& other) noexcept;
  ~Sha();

  void add(std::span<const std::byte> bytes);
  /// Of all that was added so far.
  std::vector<uint8_t> digest() const;

 private:
  struct State;
  Kind kind_;
  std::unique_ptr<State> state_;
};

}  // namespace infer
