// What a chat template does with each part of a conversation, found by trying it.
#pragma once

#include "chat/probe.h"

namespace infer::chat {

struct Habits {
  explicit Habits(const Prober& prober);

  /// An assistant's message in the form that this template writes. `calls` is a list, with objects as arguments.
  Json assistant(const std::string& text, const std::string& thinking = "", Json calls = Json::array()) const;

  bool writes_system = true;
  bool writes_system_before_answer = true;  ///< Mistral's older ones have it only in a last message from the user
  bool writes_later_system = true;          ///< one that is not the first message
  /// The key under which it looks for earlier thinking. It is `content` if that has parts, as Mistral's does.
  std::string thinking_key = "reasoning_content";
  bool wants_empty_thinking = false;  ///< since it refuses an assistant's message without that key
  /// If it writes no earlier thinking: what it puts before an answer where thinking is switched off.
  std::string no_thinking;

  bool lists_tools = false;
  bool writes_calls = false;
  bool writes_calls_beside_text = false;
  bool writes_text_beside_calls = true;
  bool writes_several_calls = false;
  bool writes_thinking_beside_text_and_calls = true;
  bool writes_results = false;
  bool wants_arguments_as_text = false;
  bool wants_null_beside_calls = false;  ///< in place of an empty text
  bool wants_short_ids = false;
  bool wants_result_names = false;  ///< since it writes no result without its function's name

 private:
  void find_call_form(const Prober& prober);
  void find_thinking_key(const Prober& prober);
  /// Whether each of the words is written after a user's message and these.
  bool writes(const Prober& prober, std::vector<Json> messages, std::initializer_list<std::string_view> words) const;
};

}  // namespace infer::chat
