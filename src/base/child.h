// A program whose output this one reads. It has no input, and its errors are dropped.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace infer {

class Child {
 public:
  Child(const std::filesystem::path& program, const std::vector<std::string>& arguments);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Kills it, unless it was seen to end.
  ~Child();

  const Descriptor& output() const { return output_; }
  /// Its exit status. A process that is stuck in a driver may not end even when it is killed, so the wait is short.
  std::optional<int> await_briefly();

 private:
  static constexpr int kPatienceSeconds = 5;

  Descriptor output_;
#ifdef _WIN32
  Descriptor process_;
#else
  int process_;
#endif
  bool has_ended_ = false;
};

}  // namespace infer
