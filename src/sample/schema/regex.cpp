// ECMAScript's regular expressions, as far as they are regular.
#include <cctype>

#include "sample/grammar/scanner.h"
#include "sample/schema/patterns.h"

namespace infer::grammar {
namespace {

using Term = Regular::Term;

/// Gives a part of the pattern followed by `rest`, which runs to the end of the text. So an assertion can look ahead.
using Piece = std::function<Term(Term rest, bool is_at_start)>;

/// Python's and Rust's classes hold more of Unicode than ECMAScript's. Gives what is in all, or what may be in any.
std::optional<Ranges> class_named(char letter, bool is_wide) {
  const auto widened = [&](const Ranges& sure, std::vector<Ranges::Range> more) {
    return is_wide ? sure.with(Ranges(std::move(more))) : sure;
  };
  if (letter == 'd')
    return widened({'0', '9'},
                   {{0x660, 0x1fff}, {0xa620, 0xabff}, {0xff10, 0xff19}, {0x10000, 0x1efff}, {0x1fbf0, 0x1fbf9}});
  if (letter == 'w') return widened(Ranges::of_pairs("09AZ__az"), {{0x80, kLastCharacter}});
  if (letter != 's') return std::nullopt;
  std::vector<Ranges::Range> blanks = {{'\t', '\r'}, {0x2000, 0x200a}, {0x2028, 0x2029}};
  for (const uint32_t code : {0x20, 0xa0, 0x1680, 0x202f, 0x205f, 0x3000}) blanks.emplace_back(code, code);
  return widened(Ranges(std::move(blanks)), {{0x1c, 0x1f}, {0x85, 0x85}, {0xfeff, 0xfeff}});
}

class Parser : Scanner {
 public:
  Parser(std::string_view pattern, Regular& regular) : Scanner(pattern), regular_(regular) {}

  Term run() {
    const Piece whole = alternatives(0, true);
    if (!at_end()) throw Fault{"a group is closed and not opened"};
    const Term later = whole(Regular::kAnything, false);
    return regular_.either({whole(Regular::kAnything, true), regular_.then(Regular::kAnything, later)});
  }

 private:
  /// `is_first` says that no character can have come before.
  Piece alternatives(size_t depth, bool is_first) {
    if (depth > kDeepestGroup) throw Fault{str("groups nest more than {} deep", kDeepestGroup)};
    std::vector<std::vector<Piece>> all;
    do {
      all.emplace_back();
      for (bool is_still_first = is_first; !at_end() && !sees_any("|)");) {
        const bool asserts = sees_any("^") || rest.starts_with("(?=") || rest.starts_with("(?!");
        all.back().push_back(repeated(depth, is_still_first));
        is_still_first = is_still_first && asserts;
      }
    } while (take("|"));
    return [this, all = std::move(all)](Term end, bool is_at_start) {
      std::vector<Term> terms;
      for (const std::vector<Piece>& pieces : all) {
        Term& term = terms.emplace_back(end);
        for (size_t i = pieces.size(); i-- > 0;) term = pieces[i](term, is_at_start);
      }
      return regular_.either(terms);
    };
  }

  Piece repeated(size_t depth, bool is_first) {
    const size_t earlier = assertions_;
    Piece piece = item(depth, is_first);
    const std::optional<Counts> repeats = sees_count() ? counts() : std::nullopt;
    if (!repeats) return piece;
    take("?");  // lazy or greedy, it is found in the same texts
    if (assertions_ == earlier)
      return of(regular_.repeat(piece(Regular::kEmpty, false), repeats->least, repeats->most));
    if (repeats->least != 0 || repeats->most != 1) throw Fault{"an assertion is repeated"};
    return [this, piece = std::move(piece)](Term end, bool is_at_start) {
      return regular_.either({end, piece(end, is_at_start)});
    };
  }

  bool sees_count() const {
    return sees_any("*+?") ||
           (rest.size() > 1 && rest[0] == '{' && (rest[1] == ',' || std::isdigit(static_cast<uint8_t>(rest[1])) != 0));
  }

  Piece of(Term term) {
    return [this, term](Term end, bool /*is_at_start*/) { return regular_.then(term, end); };
  }

  /// `is_denied` says that the text must not have what it gives.
  Ranges single(bool is_denied) {
    constexpr std::string_view kLetters{"tnvfr0"};
    constexpr std::string_view kMeanings{"\t\n\v\f\r\0", 6};
    const auto only = [](uint32_t code) { return Ranges(code, code); };
    if (rest.starts_with("[:")) throw Fault{"POSIX classes are not supported"};
    if (!take("\\")) return only(character());
    if (take("x")) return only(hexadecimal(2));
    if (take("u{")) {
      const uint32_t code = hexadecimal(std::clamp<size_t>(rest.find('}'), 1, 6));
      expect("}");
      return only(code);
    }
    if (take("u")) {
      const uint32_t unit = hexadecimal(4);
      return only(unit >> 10 == 0xd800 >> 10 && take("\\u") ? 0x10000 + (unit % 1024 << 10) + hexadecimal(4) % 1024
                                                            : unit);
    }
    if (sees_any(kLetters)) return only(kMeanings[kLetters.find(static_cast<char>(character()))]);
    const uint32_t code = character();
    if (code > 0x7f || std::isalnum(static_cast<int>(code)) == 0) return only(code);
    const std::optional<Ranges> named =
        class_named(static_cast<char>(std::tolower(static_cast<int>(code))), is_denied != (code < 'a'));
    if (!named) throw Fault{str("\\{} is not supported", static_cast<char>(code))};
    return code < 'a' ? named->inverse() : *named;
  }

  Piece group(size_t depth, bool is_first) {
    const bool is_denied = take("?!");
    const bool looks_ahead = is_denied || take("?=");
    if (rest.starts_with("?<=") || rest.starts_with("?<!")) throw Fault{"looking behind is not supported"};
    if (take("?<") || take("?P<")) rest.remove_prefix(std::min(rest.find('>') + 1, rest.size()));
    if (!take("?:") && sees_any("?")) throw Fault{"flags are not supported"};
    denials_ += is_denied ? 1 : 0;
    Piece inner = alternatives(depth + 1, is_first);
    denials_ -= is_denied ? 1 : 0;
    expect(")");
    if (!looks_ahead) return inner;
    ++assertions_;
    return [this, is_denied, inner = std::move(inner)](Term end, bool is_at_start) {
      const Term seen = inner(Regular::kAnything, is_at_start);
      return regular_.both({is_denied ? regular_.all_but(seen) : seen, end});
    };
  }

  Piece item(size_t depth, bool is_first) {
    if (sees_count()) throw Fault{"a repetition follows nothing"};
    if (take("(")) return group(depth, is_first);
    const bool is_denied = (denials_ + (rest.starts_with("[^") ? 1 : 0)) % 2 == 1;
    if (take("[")) return of(regular_.one_of(bracket([&] { return single(is_denied); })));
    if (take(".")) return of(regular_.one_of(Ranges::of_pairs("\n\n\r\r").with({0x2028, 0x2029}).inverse()));
    if (!sees_any("^$")) return of(regular_.one_of(single(is_denied)));
    ++assertions_;
    if (character() == '$')
      return [this](Term end, bool /*is_at_start*/) { return regular_.both({Regular::kEmpty, end}); };
    if (!is_first) throw Fault{"^ is supported only at the start"};
    return [](Term end, bool is_at_start) { return is_at_start ? end : Regular::kNothing; };
  }

  Regular& regular_;
  size_t assertions_ = 0;
  size_t denials_ = 0;  ///< the negative lookaheads that are open
};

}  // namespace

Term containing(std::string_view pattern, Regular& regular) {
  constexpr size_t kLongestPattern = 4096;
  if (pattern.size() > kLongestPattern) throw Error("a pattern is longer than {} bytes", kLongestPattern);
  try {
    return Parser(pattern, regular).run();
  } catch (const Scanner::Fault& fault) {
    throw Error("in the pattern {}, {}", quote(pattern), fault.what);
  }
}

}  // namespace infer::grammar
