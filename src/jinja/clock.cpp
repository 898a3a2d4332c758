#include "jinja/clock.h"

#include <charconv>
#include <ctime>
#include <string>

#include "base/calendar.h"
#include "base/error.h"
#include "base/variables.h"

namespace infer::jinja {
namespace {

constexpr int64_t kLastSecond = 253402300799;  // of the year 9999, where Python's dates end

std::optional<int64_t> source_date_epoch() {
  const std::string text = variable({"SOURCE_DATE_EPOCH"});
  if (text.empty()) return std::nullopt;
  int64_t seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc{} || end != text.data() + text.size() || seconds < 0 || seconds > kLastSecond) {
    throw Error("SOURCE_DATE_EPOCH is {}; set it to a whole number of seconds since 1970, or unset it", quote(text));
  }
  return seconds;
}

}  // namespace

Clock::Clock(std::optional<int64_t> fixed) {
  if (!fixed) fixed = source_date_epoch();
  local_ = !fixed;
  seconds_ = fixed ? *fixed : std::time(nullptr);
  if (seconds_ < 0 || seconds_ > kLastSecond) throw Error("the time {} is outside the years 1970 to 9999", seconds_);
}

int64_t Clock::shown_seconds() const { return seconds_ + (local_ ? local_offset(seconds_) : 0); }

Text Clock::format(Budget& budget, const Text& pattern) const {
  const std::string_view text = pattern.view();
  budget.spend(text.size());
  TextBuilder out(budget);
  size_t done = 0;
  for (size_t begin = 0; (begin = text.find('%', done)) != std::string_view::npos;) {
    const size_t letter = text.find_first_not_of("-_0^#EO", begin + 1);
    if (letter == std::string_view::npos) break;
    const std::string directive(text.substr(begin, letter + 1 - begin));
    if (text[letter] >= '1' && text[letter] <= '9') throw Error("a width in a time format is not supported");
    out.append(pattern.part(done, begin));
    if (directive == "%f") {
      out.append("000000");
    } else if (directive == "%s") {
      out.append(std::to_string(seconds_));
    } else if (directive != "%z" && directive != "%Z") {
      out.append(format_time(directive, seconds_, local_), pattern.marked(begin));
    }
    done = letter + 1;
  }
  out.append(pattern.part(done, text.size()));
  return out.text();
}

}  // namespace infer::jinja
