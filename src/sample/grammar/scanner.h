// What the parsers of GBNF and of regular expressions share: a place in a text, counts and escapes.
#pragma once

#include <charconv>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/utf8.h"
#include "sample/grammar/grammar.h"

namespace infer::grammar {

class Scanner {
 public:
  static constexpr size_t kDeepestGroup = 100;

  /// A Scanner throws these with no place; its owner knows how to say where.
  struct Fault {
    std::string what;
  };
  struct Counts {
    uint32_t least, most;
  };

  explicit Scanner(std::string_view text) : rest(text) {}

  bool at_end() const { return rest.empty(); }
  bool sees_any(std::string_view bytes) const { return !at_end() && bytes.find(rest[0]) != std::string_view::npos; }

  bool take(std::string_view word) {
    const bool is_there = rest.starts_with(word);
    if (is_there) rest.remove_prefix(word.size());
    return is_there;
  }

  void expect(std::string_view word) {
    if (!take(word)) throw Fault{str("{} is missing", quote(word))};
  }

  std::string_view take_all_of(std::string_view bytes) {
    const std::string_view run = rest.substr(0, rest.find_first_not_of(bytes));
    rest.remove_prefix(run.size());
    return run;
  }

  uint32_t character() {
    if (at_end()) throw Fault{"it ends too early"};
    const utf8::Character first = utf8::first(rest);
    if (!first.valid) throw Fault{"it is not UTF-8"};
    rest.remove_prefix(first.length);
    return first.code;
  }

  /// Of exactly so many digits.
  uint32_t hexadecimal(size_t digits) {
    uint32_t code = 0;
    const std::string_view part = rest.substr(0, digits);
    if (std::from_chars(part.begin(), part.end(), code, 16).ptr != part.begin() + digits || code > kLastCharacter)
      throw Fault{str("an escape needs a character's code in {} hexadecimal digits", digits)};
    rest.remove_prefix(digits);
    return code;
  }

  std::optional<uint32_t> number() {
    const std::string_view digits = take_all_of("0123456789");
    uint32_t value = kUnbounded;
    std::from_chars(digits.begin(), digits.end(), value);
    if (!digits.empty() && value == kUnbounded) throw Fault{"a number is too large"};
    return digits.empty() ? std::nullopt : std::optional(value);
  }

  /// One of * + ? {m} {m,} {m,n}.
  std::optional<Counts> counts() {
    if (take("*")) return Counts{0, kUnbounded};
    if (take("+")) return Counts{1, kUnbounded};
    if (take("?")) return Counts{0, 1};
    if (!take("{")) return std::nullopt;
    const auto bound = [&] {
      take_all_of(" ");
      const std::optional<uint32_t> value = number();
      take_all_of(" ");
      return value;
    };
    const std::optional<uint32_t> least = bound();
    if (!least) throw Fault{"a repetition needs a count"};
    const uint32_t most = take(",") ? bound().value_or(kUnbounded) : *least;
    if (most < *least) throw Fault{"a repetition's counts are out of order"};
    expect("}");
    return Counts{*least, most};
  }

  /// After the opening bracket. `item` reads one character or class.
  Ranges bracket(const auto& item) {
    const bool is_inverse = take("^");
    std::vector<Ranges::Range> all;
    const auto is_single = [](const Ranges& set) { return set.list().front().first == set.list().back().second; };
    while (!take("]")) {
      const Ranges first = item();
      all.insert(all.end(), first.list().begin(), first.list().end());
      if (!is_single(first) || rest.starts_with("-]") || !take("-")) continue;
      const Ranges last = item();
      if (!is_single(last) || last.list()[0].first < all.back().first) throw Fault{"a range is out of order"};
      all.back().second = last.list()[0].first;
    }
    return is_inverse ? Ranges(std::move(all)).inverse() : Ranges(std::move(all));
  }

  std::string_view rest;
};

}  // namespace infer::grammar
