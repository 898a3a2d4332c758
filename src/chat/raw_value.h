// An argument's value that stands between tags without quotes, where only its schema tells "12" from 12.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace infer::chat {

/// It is held back only while it may still be a literal of one of its types.
class RawValue {
 public:
  /// `types` are grammar::Types.
  explicit RawValue(uint8_t types = 0) : types_(types) {}

  /// Both append to `json`.
  void take(std::string_view text, std::string& json);
  void finish(std::string& json);

 private:
  bool may_be_literal() const;
  void start_string(std::string& json);

  uint8_t types_;
  std::string held_;
  bool is_string_ = false;
};

}  // namespace infer::chat
