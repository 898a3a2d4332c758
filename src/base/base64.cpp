#include "base/base64.h"

#include <boost/beast/core/detail/base64.hpp>

#include <algorithm>

#include "base/strings.h"

namespace infer {

namespace base64 = boost::beast::detail::base64;

std::string to_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, is_blank);
  digits.erase(digits.find_last_not_of('=') + 1);
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  std::string bytes(digits.size(), '\0');
  const auto [written, read] = base64::decode(bytes.data(), digits.data(), digits.size());
  bytes.resize(written);
  return read == digits.size() ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace infer
