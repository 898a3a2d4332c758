// Markers of ours within messages. A template's output from a message is plain text, in which no token can be spelled,
// so each marker goes through the template as a word that nobody can guess.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/marked_text.h"

namespace infer::chat {

class Placeholders {
 public:
  Placeholders();

  std::string stand_for(std::string_view marker);
  /// For a marker that the template may have written just before. Then it stands for nothing.
  std::string stand_for_missing(std::string_view marker);
  /// For a text that the template would drop. It goes before the nearest `anchor` that precedes the word, and stays
  /// plain text.
  std::string stand_for_text_before(std::string text, std::string_view anchor);
  /// JSON text in which other numbers stand for those that parsing and printing could spell otherwise, such as 1.50.
  std::string with_spellings_kept(std::string_view json);
  /// Where the text is to end.
  std::string end() const { return prefix_ + "x"; }

  /// With the markers in their places, and up to any end.
  MarkedText expanded(const MarkedText& rendered) const;

 private:
  struct Meaning {
    std::string text;
    bool is_only_if_missing = false;
    std::optional<std::string> anchor;

    bool operator==(const Meaning&) const = default;
  };

  std::string word_for(const Meaning& meaning);

  std::string prefix_;
  std::vector<Meaning> meanings_;
  std::string number_prefix_;
  std::vector<std::string> spellings_;
};

}  // namespace infer::chat
