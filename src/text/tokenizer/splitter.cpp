#include "text/tokenizer/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

namespace infer::tokenizing {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Owned<T> own(T* made, void (*release)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

std::string reason(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Published patterns that scan to the end of a run of digits or spaces from every place in it, and so take quadratic
/// time; and equivalents that scan once.
std::string without_rescans(std::string pattern) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kWholes = {{
      {R"(\s+$)", R"((?:\G|(?<!\s))\s+$)"},
      {R"(\d{1,3}(?=(?:\d{3})*\b))", R"(\G(?<=\d)\d{3}|(?<!\d)\d{1,3}(?=(?:\d{3})*+\b))"},
  }};
  for (const auto& [slow, fast] : kWholes) {
    if (pattern == slow) return std::string(fast);
  }
  constexpr std::string_view kCascade = R"(|\s*[\r\n]+|\s{512}(?!\S)|)";
  if (const size_t place = pattern.find(kCascade); place != std::string::npos)
    pattern.insert(place + 1, R"((?<![ \t]))");
  return pattern;
}

/// Respells what the two dialects disagree on, and refuses what PCRE2 would silently misread.
std::string in_pcre2_dialect(std::string_view pattern) {
  constexpr std::string_view kWhiteSpace = R"(\t-\r \x85\p{Z})";  // PCRE2's own \s takes U+180E too
  std::string result;
  bool in_class = false;
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.starts_with("\\u") ? 6 : rest[0] == '\\' ? 2 : 1);
    if (item == "\\h" || item == "\\H" || (in_class && (item == "[" || rest.starts_with("&&")))) {
      throw Error("the tokenizer's pattern {} uses \\h or nested character classes, which are not supported",
                  quote(pattern));
    }
    if (item == "\\s") {
      result += in_class ? std::string(kWhiteSpace) : str("[{}]", kWhiteSpace);
    } else if (item == "\\S" && !in_class) {
      result += str("[^{}]", kWhiteSpace);
    } else if (item.starts_with("\\u")) {
      result += str("\\x{{{}}}", item.substr(2));
    } else {
      result += item;
    }
    in_class = item == "[" || (in_class && item != "]");
    rest.remove_prefix(item.size());
  }
  return result;
}

/// The working memory of searches in one text.
struct Search {
  explicit Search(size_t text_bytes) : bytes(text_bytes) {
    // Enough for any pattern that takes linear time, and an end to one that takes exponential time.
    pcre2_set_match_limit(context.get(), std::min<size_t>(10'000'000 + 32 * bytes, UINT32_MAX));
  }

  /// A repeated group takes stack at each repetition. The pages are reserved, and touched only as needed.
  void enlarge_stack() {
    constexpr size_t kLeast = 1 << 20;
    stack = own(pcre2_jit_stack_create(kLeast, kLeast + 256 * bytes, nullptr), pcre2_jit_stack_free);
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  size_t bytes;
  Owned<pcre2_match_data> match = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  Owned<pcre2_jit_stack> stack{nullptr, pcre2_jit_stack_free};
};

}  // namespace

class Splitter::Pattern {
 public:
  explicit Pattern(const std::string& pattern) {
    const std::string source = in_pcre2_dialect(without_rescans(pattern));
    int error = 0;
    size_t place = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &place,
                              nullptr));
    if (!code_) throw Error("the tokenizer's pattern {} is not valid: {}", quote(pattern), reason(error));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where this fails, PCRE2 interprets
  }

  /// Passes on the matches in valid text, and the stretches between them.
  template <class Receiver>
  void cut(std::string_view text, Search& search, Receiver receive) const {
    size_t done = 0;
    const auto cut_at = [&](size_t place) {
      if (place <= done) return;
      receive(text.substr(done, place - done));
      done = place;
    };
    for (size_t from = 0; from < text.size() && find(text, from, search);) {
      const size_t* found = pcre2_get_ovector_pointer(search.match.get());
      const size_t end = found[1];  // the receiver searches too, and overwrites `found`
      cut_at(found[0]);
      cut_at(end);
      from = end > from ? end : from + utf8::first(text.substr(from)).length;
    }
    cut_at(text.size());
  }

 private:
  bool find(std::string_view text, size_t from, Search& search) const {
    const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, search.match.get(), search.context.get());
    if (result == PCRE2_ERROR_JIT_STACKLIMIT && !search.stack) {
      search.enlarge_stack();
      return find(text, from, search);
    }
    if (result < PCRE2_ERROR_NOMATCH) throw Error("the tokenizer's pattern fails on this text: {}", reason(result));
    return result >= 0;
  }

  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
};

Splitter::Splitter(std::span<const std::string> patterns) {
  constexpr size_t kMostPatterns = 64;  // split() recurses once for each
  if (patterns.size() > kMostPatterns) throw Error("the tokenizer is damaged: it has {} patterns", patterns.size());
  for (const std::string& pattern : patterns) patterns_.emplace_back(pattern);
}

Splitter::~Splitter() = default;

std::vector<std::string_view> Splitter::split(std::string_view text) const {
  if (patterns_.empty()) return {text};
  std::vector<std::string_view> words;
  words.reserve(text.size() / 3);
  Search search(text.size());
  const auto descend = [&](const auto& self, std::string_view part, size_t level) -> void {
    if (level == patterns_.size()) return words.push_back(part);
    patterns_[level].cut(part, search, [&](std::string_view smaller) { self(self, smaller, level + 1); });
  };
  while (!text.empty()) {
    const size_t valid = utf8::leading_valid(text);
    const std::string_view part = text.substr(0, std::max<size_t>(valid, 1));
    descend(descend, part, valid > 0 ? 0 : patterns_.size());
    text.remove_prefix(part.size());
  }
  return words;
}

}  // namespace infer::tokenizing
