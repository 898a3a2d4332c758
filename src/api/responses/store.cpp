#include "api/responses/store.h"

#include <charconv>

#include "api/images.h"
#include "api/refusal.h"
#include "base/format.h"
#include "base/overloaded.h"
#include "base/strings.h"

namespace infer::api {

size_t bytes_of(const std::vector<ChatMessage>& messages) {
  const Overloaded bytes_in{
      [](const ToolCall& call) { return call.id.size() + call.name.size() + call.arguments.size(); },
      [](const ToolResult& result) { return result.call_id.size() + result.text.size(); },
      [](const Image& /*image*/) { return size_t{0}; }, [](const auto& part) { return part.text.size(); }};
  size_t bytes = 0;
  for (const ChatMessage& message : messages) {
    bytes += sizeof message;
    for (const MessagePart& part : message.parts) bytes += sizeof part + std::visit(bytes_in, part);
  }
  return bytes;
}

void ResponseStore::erase(std::list<Kept>::iterator kept) {
  bytes_ -= kept->bytes;
  image_bytes_ -= image_bytes(kept->entry->conversation);
  places_.erase(kept->key);
  kept_.erase(kept);
}

void ResponseStore::keep(const std::string& owner, const std::string& id, Entry entry) {
  constexpr size_t kBookkeeping = 1024;
  const size_t conversation = bytes_of(entry.conversation);
  size_t bytes = kBookkeeping + entry.response.size() + conversation;
  for (const std::string& item : entry.items) bytes += item.size();
  const size_t images = image_bytes(entry.conversation);
  if (bytes > kMostBytes || conversation > kLongestConversation || images > kMostImageBytes) return;
  const std::scoped_lock lock(mutex_);
  while (bytes_ + bytes > kMostBytes || image_bytes_ + images > kMostImageBytes) erase(std::prev(kept_.end()));
  kept_.push_front({{owner, id}, std::make_shared<const Entry>(std::move(entry)), bytes});
  places_[{owner, id}] = kept_.begin();
  bytes_ += bytes;
  image_bytes_ += images;
}

std::shared_ptr<const ResponseStore::Entry> ResponseStore::find(const std::string& owner, const std::string& id,
                                                                const char* code) {
  const std::scoped_lock lock(mutex_);
  const auto place = places_.find({owner, id});
  if (place == places_.end())
    throw Refusal{404, str("the response {} is not stored, or no longer; send the whole conversation", quote(id)),
                  code};
  kept_.splice(kept_.begin(), kept_, place->second);
  return place->second->entry;
}

std::string ResponseStore::item_id(std::string_view prefix, std::string_view id, size_t index) {
  return str("{}_{}_{}", prefix, after(id, "_"), index);
}

std::string ResponseStore::find_item(const std::string& owner, const std::string& item_id) {
  const std::string_view number = after(after(item_id, "_"), "_");
  size_t index = SIZE_MAX;
  std::from_chars(number.data(), number.data() + number.size(), index);
  if (index != SIZE_MAX) {
    const auto entry = find(owner, str("resp_{}", between(item_id, "_", "_")));
    if (index < entry->items.size()) return entry->items[index];
  }
  throw Refusal{404, str("the item {} is not stored", quote(item_id))};
}

void ResponseStore::remove(const std::string& owner, const std::string& id) {
  find(owner, id);
  const std::scoped_lock lock(mutex_);
  if (const auto place = places_.find({owner, id}); place != places_.end()) erase(place->second);
}

}  // namespace infer::api
