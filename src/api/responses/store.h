// The latest responses, for `previous_response_id`. They are kept in memory only.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "infer/chat.h"

namespace infer::api {

/// About the memory that they take, without their images.
size_t bytes_of(const std::vector<ChatMessage>& messages);

/// A response is found only by the owner that stored it. Any threads may share it.
class ResponseStore {
 public:
  struct Entry {
    std::string response;                   ///< as JSON
    std::vector<std::string> items;         ///< of its output, as JSON
    std::vector<ChatMessage> conversation;  ///< with the output, and without the instructions
  };

  static constexpr size_t kMostBytes = 32 << 20;
  static constexpr size_t kLongestConversation = 8 << 20;
  static constexpr size_t kMostImageBytes = 128 << 20;

  /// The least recently used make room for it.
  void keep(const std::string& owner, const std::string& id, Entry entry);
  /// These throw a Refusal if there is no such thing.
  std::shared_ptr<const Entry> find(const std::string& owner, const std::string& id, const char* code = "");
  std::string find_item(const std::string& owner, const std::string& item_id);
  void remove(const std::string& owner, const std::string& id);

  /// A small body may refer to a long conversation, whose prompt takes many times its size to make. So those take
  /// turns.
  std::mutex turn;

  /// An item's id holds that of its response.
  static std::string item_id(std::string_view prefix, std::string_view id, size_t index);

 private:
  using Key = std::pair<std::string, std::string>;

  struct Kept {
    Key key;
    std::shared_ptr<const Entry> entry;
    size_t bytes;
  };

  void erase(std::list<Kept>::iterator kept);

  std::mutex mutex_;
  std::list<Kept> kept_;  ///< the latest first
  std::map<Key, std::list<Kept>::iterator> places_;
  size_t bytes_ = 0;
  size_t image_bytes_ = 0;
};

}  // namespace infer::api
