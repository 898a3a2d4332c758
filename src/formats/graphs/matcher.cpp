#include "formats/graphs/matcher.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/strings.h"

namespace infer::graphs {
namespace {

/// Of nodes that change nothing, in a row. A damaged graph may have a ring of them.
constexpr size_t kMostPassedOver = 16;

bool skip(std::string_view& pattern, char mark) {
  pattern = trimmed(pattern);
  if (!pattern.starts_with(mark)) return false;
  pattern.remove_prefix(1);
  return true;
}

std::string_view take_until(std::string_view& pattern, std::string_view ends) {
  const std::string_view word = pattern.substr(0, pattern.find_first_of(ends));
  pattern.remove_prefix(word.size());
  return trimmed(word);
}

std::vector<double> numbers_in(std::string_view list) {
  std::vector<double> numbers;
  for (const std::string_view each : split(list, ','))
    numbers.push_back(std::strtod(std::string(each).c_str(), nullptr));
  return numbers;
}

bool attributes_match(const Node& node, std::string_view list) {
  if (list == "...") return true;
  size_t found = 0;
  for (std::string_view entry : list.empty() ? std::vector<std::string_view>() : split(list, ';')) {
    const auto attribute = node.attributes.find(take_until(entry, "?="));
    const bool is_optional = skip(entry, '?');
    skip(entry, '=');
    if (attribute == node.attributes.end() && !is_optional) return false;
    if (attribute == node.attributes.end()) continue;
    ++found;
    const auto is_right = [&given = attribute->second](std::string_view wanted) {
      return wanted == "_" || (given.text.empty() ? given.numbers == numbers_in(wanted) : given.text == wanted);
    };
    if (std::ranges::none_of(split(entry, '|'), is_right)) return false;
  }
  return found == node.attributes.size();
}

std::vector<double> few_numbers(const Constant* constant) {
  return constant == nullptr ? std::vector<double>() : constant->few_numbers();
}

}  // namespace

const Node* Matcher::producer(Name value) const {
  const auto found = graph_.producers.find(value);
  return found == graph_.producers.end() ? nullptr : &graph_.nodes[found->second];
}

Name Matcher::source(Name value) const {
  for (size_t step = 0; step < kMostPassedOver; ++step) {
    const Node* node = producer(value);
    if (node == nullptr || node->inputs.size() != 1 || !node->changes_nothing) break;
    value = node->inputs[0];
  }
  return value;
}

bool Matcher::matches(Name value, std::string_view& pattern, Match& match) const {
  value = source(value);
  if (skip(pattern, '{')) {
    const std::string_view list = take_until(pattern, "}");
    return skip(pattern, '}') && few_numbers(constant(value)) == numbers_in(list);
  }
  const std::string_view word = take_until(pattern, "=[(,)");
  if (word == "_") return true;
  if (word.starts_with('$'))
    return match.emplace(word.substr(1), value).first->second == value &&
           (!skip(pattern, '=') || matches(value, pattern, match));
  if (pattern.starts_with('[') || pattern.starts_with('(')) return node_matches(value, word, pattern, match);
  if (word[0] >= 'a' && word[0] <= 'z')
    return value == word && producer(value) == nullptr && constant(value) == nullptr;
  return few_numbers(constant(value)) == numbers_in(word);
}

bool Matcher::node_matches(Name value, std::string_view op, std::string_view& pattern, Match& match) const {
  const Node* node = producer(value);
  if (node == nullptr || node->op != take_until(op, ".")) return false;
  const size_t output = op.empty() ? 0 : op[1] - '0';
  if (output >= node->outputs.size() || node->outputs[output] != value) return false;
  if (!attributes_match(*node, skip(pattern, '[') ? take_until(pattern, "]") : "")) return false;
  skip(pattern, ']');
  size_t count = 0;
  for (; !skip(pattern, ')'); ++count) {
    skip(pattern, count == 0 ? '(' : ',');
    if (!matches(count < node->inputs.size() ? node->inputs[count] : "", pattern, match)) return false;
  }
  return std::ranges::all_of(std::span(node->inputs).subspan(std::min(count, node->inputs.size())), &Name::empty);
}

std::optional<Matcher::Match> Matcher::find(Name value, std::string_view pattern) const {
  Match match;
  return matches(value, pattern, match) ? std::optional(std::move(match)) : std::nullopt;
}

Matcher::Match Matcher::expect(Name value, std::string_view pattern, std::string_view what) const {
  Match match;
  require(matches(value, pattern, match), value, what);
  return match;
}

std::optional<Matcher::Match> Matcher::find(Name value, const Patterns& patterns) const {
  for (const std::string& pattern : patterns) {
    if (std::optional<Match> match = find(value, pattern)) return match;
  }
  return std::nullopt;
}

Matcher::Match Matcher::expect(Name value, const Patterns& patterns, std::string_view what) const {
  std::optional<Match> match = find(value, patterns);
  require(match.has_value(), value, what);
  return *std::move(match);
}

Name Matcher::before(Name value, const Patterns& steps) const {
  for (size_t step = 0; step < kMostPassedOver; ++step) {
    std::optional<Match> match = find(value, steps);
    if (!match) break;
    value = (*match)["x"];
  }
  return value;
}

void Matcher::require(bool holds, Name value, std::string_view what) const {
  if (holds) return;
  throw Error("{} is not {}: {} is not the usual {}; get the model as GGUF or safetensors", graph_.path(), expected_,
              quote(value), what);
}

double Matcher::attribute(Name value, std::string_view name, double otherwise) const {
  const auto& all = producer(source(value))->attributes;
  if (!all.contains(name)) return otherwise;
  const std::vector<double>& numbers = all.at(name).numbers;
  require(numbers.size() == 1 && std::isfinite(numbers[0]), value, name);
  return numbers[0];
}

Name Matcher::output(Name value, size_t number) const {
  const std::vector<Name>& all = producer(source(value))->outputs;
  return number < all.size() ? all[number] : "";
}

size_t Matcher::count(Name value, std::string_view name) const {
  const double found = attribute(value, name);
  require(found >= 1 && found <= INT32_MAX, value, name);
  return static_cast<size_t>(found);
}

Shape Matcher::shape(Name value) const {
  const Node* node = producer(source(value));
  return node == nullptr ? Shape() : node->shape;
}

const Constant* Matcher::constant(Name value) const {
  const auto found = graph_.constants.find(source(value));
  return found == graph_.constants.end() ? nullptr : &found->second;
}

std::vector<double> Matcher::numbers(Name value) const {
  std::vector<double> found = few_numbers(constant(value));
  require(!found.empty(), value, "constant");
  return found;
}

double Matcher::number(Name value) const {
  const std::vector<double> found = numbers(value);
  require(found.size() == 1 && std::isfinite(found[0]), value, "constant");
  return found[0];
}

}  // namespace infer::graphs
