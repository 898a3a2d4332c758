#include "api/images.h"

#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/error.h"
#include "base/strings.h"
#include "media/image.h"

namespace infer::api {

Image image_of_base64(std::string_view text) {
  std::optional<std::string> bytes = from_base64(is_data_url(text) ? after(text, ",") : text);
  if (!bytes) throw UsageError("an image is not valid base64");
  return {std::move(*bytes)};
}

bool is_data_url(std::string_view url) { return lower_case(url.substr(0, 5)) == "data:"; }

Image image_of_url(std::string_view data_url) {
  if (!is_data_url(data_url))
    throw UsageError(
        "an image must be inline, as a data: URL with base64; no address is fetched, and no file is opened");
  return image_of_base64(data_url);
}

std::string data_url(const Image& image) {
  return str("data:{};base64,{}", media::media_type(image.bytes), to_base64(image.bytes));
}

Json image_part(std::string_view data_url) { return {{"type", "image_url"}, {"image_url", {{"url", data_url}}}}; }

size_t image_bytes(const std::vector<ChatMessage>& messages) {
  size_t bytes = 0;
  for (const ChatMessage& message : messages) {
    for (const MessagePart& part : message.parts)
      bytes += std::holds_alternative<Image>(part) ? std::get<Image>(part).bytes.size() : 0;
  }
  return bytes;
}

ChatMessage result_message(std::string call_id, std::vector<MessagePart> parts) {
  const auto first_image =
      std::ranges::find_if(parts, [](const MessagePart& part) { return std::holds_alternative<Image>(part); });
  ChatMessage message = {Role::tool,
                         {ToolResult{std::move(call_id), ChatMessage{.parts = {parts.begin(), first_image}}.text()}}};
  std::move(first_image, parts.end(), std::back_inserter(message.parts));
  return message;
}

}  // namespace infer::api
