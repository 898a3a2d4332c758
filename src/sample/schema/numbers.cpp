// Comparing a decimal number with a bound, digit by digit.
#include <nlohmann/json.hpp>

#include <array>
#include <cfloat>
#include <charconv>
#include <cmath>

#include "sample/schema/patterns.h"

namespace infer::grammar {
namespace {

using Term = Regular::Term;

struct Decimal {
  bool is_negative;
  std::string whole;
  std::string fraction;  ///< with no zero at its end
};

Decimal decimal_of(const Json& number) {
  std::array<char, 400> digits{};
  if (number.is_number_float())
    std::to_chars(digits.begin(), digits.end(), number.get<double>() + 0.0, std::chars_format::fixed);
  const std::string text = number.is_number_float() ? digits.data() : number.dump();
  const size_t start = text.starts_with('-') ? 1 : 0;
  const size_t point = std::min(text.find('.'), text.size());
  return {start == 1, text.substr(start, point - start), text.substr(std::min(point + 1, text.size()))};
}

/// Of numbers with no sign, no exponent and no leading zero.
Term magnitudes_below(const Decimal& bound, bool or_equal, Regular& r) {
  const Term digit = r.one_of({'0', '9'});
  const auto less = [&](char than) { return than == '0' ? Regular::kNothing : r.one_of(Ranges('0', than - 1)); };
  const auto same = [&](char as) { return r.one_of(Ranges(as, as)); };
  const Term any_fraction = r.either({Regular::kEmpty, r.then(same('.'), Regular::kAnything)});

  Term term = or_equal ? r.repeat(same('0'), 0) : Regular::kNothing;
  for (size_t i = bound.fraction.size(); i-- > 0;) {
    const char own = bound.fraction[i];
    term = r.either({Regular::kEmpty, r.then(less(own), Regular::kAnything), r.then(same(own), term)});
  }
  term = r.either({or_equal || !bound.fraction.empty() ? Regular::kEmpty : Regular::kNothing, r.then(same('.'), term)});
  const auto length = static_cast<uint32_t>(bound.whole.size());
  for (uint32_t left = 0; left < length; ++left) {
    const char own = bound.whole[length - 1 - left];
    term = r.either({r.then(less(own), r.then(r.repeat(digit, left, left), any_fraction)), r.then(same(own), term)});
  }
  return r.either({term, r.then(r.repeat(digit, 1, length - 1), any_fraction)});
}

Term below(const Decimal& bound, bool or_equal, Regular& r) {
  const Term minus = r.literal("-");
  if (bound.is_negative) return r.then(minus, r.all_but(magnitudes_below(bound, !or_equal, r)));
  return r.either({r.then(minus, Regular::kAnything), magnitudes_below(bound, or_equal, r)});
}

}  // namespace

Term numbers_within(const std::vector<Bound>& bounds, bool only_integers, Regular& regular) {
  const std::string fraction = only_integers ? "" : R"((\.\d{1,17})?)";
  const std::string exponent = only_integers || !bounds.empty() ? "" : R"(([eE][+-]?\d{1,2})?)";
  std::vector<Term> all = {
      containing(R"(^(?!-[0.]*$)(-?0|[1-9]\d{0,18}|-[1-9]\d{0,17}))" + fraction + exponent + "$", regular)};
  for (Bound bound : bounds) {
    Json number = *bound.number;
    // A decimal just inside an exclusive bound would be read as the bound itself.
    if (!only_integers && std::exchange(bound.is_exclusive, false))
      number = std::nextafter(number.get<double>(), bound.is_upper ? -DBL_MAX : DBL_MAX);
    const Term lower = below(decimal_of(number), bound.is_upper != bound.is_exclusive, regular);
    all.push_back(bound.is_upper ? lower : regular.all_but(lower));
  }
  return regular.both(all);
}

}  // namespace infer::grammar
