// A regular expression from a file, which may be hostile: matching it takes bounded time and stack.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace infer {

class Pattern {
 public:
  /// In Perl's dialect, over bytes. Throws an Error if it is malformed.
  explicit Pattern(std::string source);

  /// Throws an Error if that takes too long to find out.
  bool is_in(std::string_view text) const;

 private:
  std::string source_;
  std::shared_ptr<void> code_;
};

}  // namespace infer
