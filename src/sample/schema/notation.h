// How the values that a schema allows are spelled: as JSON, or as a model writes the arguments of a call.
#pragma once

#include <functional>
#include <optional>

#include "sample/schema/scalars.h"

namespace infer::grammar {

struct Notation {
  enum class Kind {
    json,
    python,  ///< JSON, and also True, False, None and strings in single quotes
    bare,    ///< keys have no quotes, and strings stand between two `quote`s with nothing escaped
  };

  /// The outermost object's members, if they are not written like those of the objects within.
  struct Pairs {
    std::function<Sequence(const Sequence& key, const Sequence& value, bool is_string)> pair;
    Sequence separator;
    bool has_raw_strings = false;  ///< without quotes or escapes
    std::string padding;           ///< that follows a raw string, and is no part of it
  };

  Kind kind = Kind::json;
  /// Blanks around punctuation are free, and so is the order of members. Otherwise a value is on one line, with a space
  /// after each colon and comma, and with members in the schema's order.
  bool is_loose = false;
  Sequence quote;
  Regular::Term end_of_strings = Regular::kNothing;  ///< texts that no string without escapes can hold
  std::optional<Pairs> pairs;
};

/// The parts of values in one notation. Punctuation is marked where what it opens or follows must not repeat.
class Speller {
 public:
  /// Both must outlive it.
  Speller(Scalars& scalars, const Notation& notation);

  Sequence opening(char bracket, bool is_marked) const;
  Sequence closing(char bracket, bool is_marked) const;
  Sequence comma(bool is_marked) const;
  Sequence colon(bool is_marked) const;

  /// Null, true or false.
  Sequence word(const Json& value) const;
  Sequence string(const Schemas& schemas) const;
  Sequence string(const std::string& constant) const;
  Sequence raw_string(const Schemas& schemas) const;
  /// `is_bare` says that it has no quotes, whatever the notation.
  Sequence key(const std::string& name, bool is_bare) const;
  Sequence key(Regular::Term names, bool is_bare) const;

 private:
  Sequence quoted(const auto& texts) const;

  Scalars& scalars_;
  const Notation& notation_;
  Scalars::Quoting unescaped_ = {.quote = 0};
  Sequence gap_;  ///< within brackets and after a comma
};

}  // namespace infer::grammar
