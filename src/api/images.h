// Images as requests carry them: always inline. No address is fetched, and no path is opened.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "infer/chat.h"

namespace infer::api {

/// Each throws a UsageError for any other text.
Image image_of_base64(std::string_view text);
Image image_of_url(std::string_view data_url);

bool is_data_url(std::string_view url);
std::string data_url(const Image& image);
/// As a part of an OpenAI message.
Json image_part(std::string_view data_url);

/// Of their files.
size_t image_bytes(const std::vector<ChatMessage>& messages);

/// A tool's message, from the texts and images of its result.
ChatMessage result_message(std::string call_id, std::vector<MessagePart> parts);

}  // namespace infer::api
