// Base64, as JSON carries bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace infer {

std::string to_base64(std::string_view bytes);
/// It takes the URL alphabet too, white space anywhere, and a text without its padding. Nothing for any other text.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace infer
