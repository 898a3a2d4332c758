// How a model writes its thinking, its text and its tool calls.
// The parser, the grammar and the writer of earlier calls all follow this one description.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sample/schema/notation.h"
#include "text/tokenizer.h"

namespace infer::chat {

/// Each string is a pattern: text as the model writes it, in which {name} stands for a function's name, {key} for an
/// argument's, {id} and {index} for a call's id and number, and {any} for a short text that is read but never asked
/// for.
struct Dialect {
  struct ThinkingTags {
    std::string open;
    std::string close;
    /// Nothing shows that this model thinks so. The tags are read, but a constrained answer cannot start with them.
    bool is_assumed = false;
  };

  using Notation = grammar::Notation::Kind;

  /// Arguments that are written one by one, such as <parameter=city>Oslo</parameter> or city="Oslo".
  struct Pairs {
    std::string before_string, after_string;
    std::string before_other, after_other;  ///< around a value of any other type
    std::string separator;
    bool has_raw_strings = false;  ///< without quotes or escapes
  };

  /// What stands between the arguments of a message's calls. Of several patterns, the first is the usual one.
  struct Calls {
    std::vector<std::string> first;    ///< before the first call's arguments
    std::vector<std::string> leading;  ///< the same, but only where no text has come before
    std::vector<std::string> next;     ///< between two calls' arguments; none if a message has one call at most
    std::vector<std::string> last;     ///< after the last call's arguments
    std::optional<Pairs> pairs;        ///< without them, the arguments are one object
    Notation notation = Notation::json;
    std::string quote;  ///< of the bare notation
    std::string id;     ///< the form that the ids of earlier calls must have, if any
  };

  std::vector<ThinkingTags> thinking;
  std::vector<std::string> text_open;
  std::vector<std::string> text_close;
  std::string text_padding;  ///< blanks that the template puts before a text
  bool needs_text_open = false;
  bool repeats_sections = false;  ///< more thinking or text may follow a text
  bool calls_end_thinking = false;
  std::optional<Calls> calls;

  /// Unless it has tags that open in the same way.
  void add_thinking(ThinkingTags tags);
};

/// What shows a dialect: the model's chat template, which may be empty, and its vocabulary.
struct Evidence {
  std::string_view source;
  const Tokenizer& tokenizer;

  bool mentions(std::string_view text) const { return source.find(text) != std::string_view::npos; }
  /// Whether it is mentioned, or is a token.
  bool has(std::string_view marker) const { return mentions(marker) || tokenizer.single_token(marker); }
};

/// Adds what the files in dialects/ know of the model's family to what its template has shown.
Dialect completed(Dialect derived, const Evidence& evidence);

}  // namespace infer::chat
