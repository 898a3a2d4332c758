#include "chat/placeholders.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <random>

#include "base/format.h"
#include "base/json.h"
#include "base/json_text.h"

namespace infer::chat {
namespace {

// A number that stands for another has 18 digits, so that it stays an integer.
constexpr size_t kSpellingDigits = 6;
constexpr size_t kMostSpellings = 1'000'000;

void insert_before_last(std::string_view anchor, const std::string& text, MarkedText& into) {
  constexpr size_t kFarthest = 1 << 14;
  const size_t start = into.text.size() - std::min(kFarthest, into.text.size());
  const size_t found = std::string_view(into.text).substr(start).rfind(anchor);
  if (found == std::string_view::npos) return;
  const size_t at = start + found;
  into.text.insert(at, text);
  auto later = into.literal.end();
  for (; later != into.literal.begin() && later[-1].end > at; --later)
    later[-1] = {later[-1].begin + (later[-1].begin < at ? 0 : text.size()), later[-1].end + text.size()};
  if (later == into.literal.end() || later->begin >= at) into.literal.insert(later, {at, at + text.size()});
}

/// At each `prefix`, replace(what follows it, the result so far) gives how much more the word has, or npos to end
/// there.
MarkedText with_words_replaced(const MarkedText& marked, std::string_view prefix, const auto& replace) {
  const std::string_view text = marked.text;
  MarkedText result;
  auto range = marked.literal.begin();
  for (size_t from = 0;;) {
    const size_t to = std::min(text.find(prefix, from), text.size());
    for (; range != marked.literal.end() && range->begin < to; ++range) {
      const size_t begin = std::max(range->begin, from);
      const size_t end = std::min(range->end, to);
      if (begin < end) result.literal.push_back({result.text.size() + begin - from, result.text.size() + end - from});
      if (range->end > to) break;
    }
    result.text += text.substr(from, to - from);
    const size_t more = to == text.size() ? std::string_view::npos : replace(text.substr(to + prefix.size()), result);
    if (more == std::string_view::npos) return result;
    from = std::min(to + prefix.size() + more, text.size());
  }
}

}  // namespace

Placeholders::Placeholders() {
  thread_local std::random_device device;  // opening one takes longer than rendering a short conversation
  prefix_ = str("z{:08x}{:08x}{:08x}", device(), device(), device());
  number_prefix_ = str("97{:010}", device());
}

std::string Placeholders::word_for(const Meaning& meaning) {
  const auto known = meaning.anchor ? meanings_.end() : std::ranges::find(meanings_, meaning);
  const size_t number = known - meanings_.begin();
  if (known == meanings_.end()) meanings_.push_back(meaning);
  return str("{}{}x", prefix_, number);
}

std::string Placeholders::stand_for(std::string_view marker) { return word_for({std::string(marker)}); }

std::string Placeholders::stand_for_missing(std::string_view marker) { return word_for({std::string(marker), true}); }

std::string Placeholders::stand_for_text_before(std::string text, std::string_view anchor) {
  return word_for({std::move(text), false, std::string(anchor)});
}

std::string Placeholders::with_spellings_kept(std::string_view json) {
  constexpr size_t kLongestInteger = 18;
  return with_numbers_replaced(json, [&](std::string_view number) {
    const bool is_plain =
        number.size() <= kLongestInteger && number.find_first_of(".eE") == std::string_view::npos && number != "-0";
    if (is_plain || spellings_.size() == kMostSpellings || !Json::accept(number)) return std::string(number);
    spellings_.emplace_back(number);
    return str("{}{:0{}}", number_prefix_, spellings_.size() - 1, kSpellingDigits);
  });
}

MarkedText Placeholders::expanded(const MarkedText& rendered) const {
  std::vector<bool> is_placed(meanings_.size());
  MarkedText text = with_words_replaced(rendered, prefix_, [&](std::string_view rest, MarkedText& result) {
    size_t number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    if (error != std::errc() || number >= meanings_.size()) return std::string_view::npos;
    const auto& [own, is_only_if_missing, anchor] = meanings_[number];
    if (!anchor && !(is_only_if_missing && result.text.ends_with(own))) result.text += own;
    if (anchor && !is_placed[number]) insert_before_last(*anchor, own, result);
    is_placed[number] = true;
    return static_cast<size_t>(end + 1 - rest.data());
  });
  if (spellings_.empty()) return text;
  return with_words_replaced(text, number_prefix_, [&](std::string_view rest, MarkedText& result) {
    size_t number = SIZE_MAX;
    std::from_chars(rest.data(), rest.data() + std::min(rest.size(), kSpellingDigits), number);
    result.text += number < spellings_.size() ? spellings_[number] : number_prefix_;
    return number < spellings_.size() ? kSpellingDigits : 0;
  });
}

}  // namespace infer::chat
