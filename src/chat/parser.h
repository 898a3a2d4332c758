// Telling a model's thinking, text and calls apart, as they arrive.
#pragma once

#include <map>

#include "chat/literal_reader.h"
#include "chat/raw_value.h"
#include "chat/syntax.h"
#include "infer/chat.h"
#include "sample/schema/schema.h"

namespace infer::chat {

/// The functions that may be called.
struct Functions {
  std::vector<std::string> names;  ///< the longest first
  std::map<std::string, grammar::ArgumentTypes, std::less<>> types;
};

/// The result does not depend on how the text is divided among the calls. What looks like the start of a call, but
/// names no known function, stays text.
class Parser {
 public:
  using Events = std::vector<ChatEvent::What>;

  /// The first two must outlive it. An answer with a format keeps its own blanks.
  Parser(const Syntax& syntax, const Functions& functions, Opening opening, AnswerFormat::Kind format);

  /// The text has codes for marker tokens. A CallStart has no id yet.
  Events push(std::string_view text);
  /// What was held back. After a cut, half a marker is dropped and half a call stays as it is.
  Events finish(bool is_cut_off);

  /// Which of the dialect's tags are open.
  std::optional<size_t> thinking() const { return place_ == Place::thinking ? std::optional(tags_) : std::nullopt; }
  /// Whether a call's arguments would be incomplete if they ended here.
  bool is_within_value() const { return place_ == Place::literal || place_ == Place::raw; }

 private:
  enum class Place {
    start,  ///< of a section
    thinking,
    text,
    literal,  ///< all arguments, or one's value
    pairs,    ///< between arguments
    raw,      ///< a value without quotes
    closing,  ///< after a pair's literal
    after_call,
  };

  /// A text that goes on after a call or a marker starts a new line.
  enum class TextSoFar { none, unbroken, broken };

  struct Found : Match {
    const Pattern* pattern = nullptr;
  };

  // Each reads a little, and gives false if it must see more.
  bool advance();
  bool read_start();
  bool read_thinking();
  bool read_text();
  bool read_literal();
  bool read_pairs();
  bool read_raw();
  bool read_closing();
  bool read_after_call();

  /// The first that matches, unless an earlier one still may.
  Found find(std::span<const Pattern> patterns, std::string_view key = {});
  Found find_call(std::span<const Pattern> heads);
  Found find_raw_end();
  void pass(const Found& found);
  void start_call(const Found& head);
  void start_answer(Place place, const Pattern& after);
  /// One byte, or the spelling of one token.
  std::string_view take_unit();
  /// With the blanks before it.
  template <class Kind>
  bool emit_unit();
  template <class Kind>
  std::string& piece();

  const Syntax& syntax_;
  const Functions& functions_;
  bool has_format_;
  bool calls_follow_text_;

  Place place_;
  size_t tags_;
  bool may_think_;
  bool drops_blanks_;          ///< until the next thing that is none
  bool is_text_open_ = false;  ///< by a marker, so that one may close it
  TextSoFar text_so_far_ = TextSoFar::none;
  std::string padding_;  ///< is dropped if it comes next
  std::string blanks_;   ///< that are dropped if a marker follows

  std::string_view function_;  ///< of the latest call
  std::string key_;
  size_t pair_count_ = 0;
  const Pattern* value_end_ = nullptr;
  uint8_t value_types_ = 0;
  bool has_value_begun_ = false;
  LiteralReader literal_;
  RawValue raw_;

  std::string held_;
  std::string_view rest_;  ///< of what is held, during a call
  bool is_finishing_ = false;
  bool drops_half_markers_ = false;
  Events events_;
};

}  // namespace infer::chat
