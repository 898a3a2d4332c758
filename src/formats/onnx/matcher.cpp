#include "formats/onnx/matcher.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/strings.h"

namespace infer::onnx {
namespace {

constexpr size_t kFewNumbers = 8;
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

double number_in(std::string_view text) { return std::stod(std::string(text)); }

bool attributes_match(const Node& node, std::string_view list) {
  size_t found = 0;
  for (std::string_view entry : list.empty() ? std::vector<std::string_view>() : split(list, ';')) {
    const auto attribute = node.attributes.find(take_until(entry, "?="));
    const bool is_optional = skip(entry, '?');
    skip(entry, '=');
    if (attribute == node.attributes.end() && !is_optional) return false;
    if (attribute == node.attributes.end()) continue;
    ++found;
    if (entry != "_" && !std::ranges::equal(attribute->second, split(entry, ','), {}, {}, number_in)) return false;
  }
  return found == node.attributes.size();
}

std::vector<double> few_numbers(const Tensor* tensor) {
  if (tensor == nullptr || tensor->weights() > kFewNumbers) return {};
  if (info(tensor->encoding).is_float()) {
    const std::vector<float> floats = tensor->decode_all();
    return {floats.begin(), floats.end()};
  }
  if (info(tensor->encoding).block_bytes != sizeof(int64_t)) return {};
  std::vector<int64_t> integers(tensor->weights());
  std::memcpy(integers.data(), tensor->view.get(), tensor->bytes());
  return {integers.begin(), integers.end()};
}

}  // namespace

const Node* Matcher::producer(Name value) const {
  const auto found = graph_.producers.find(value);
  return found == graph_.producers.end() ? nullptr : &graph_.nodes[found->second];
}

Name Matcher::source(Name value) const {
  for (size_t step = 0; step < kMostPassedOver; ++step) {
    const Node* node = producer(value);
    if (node == nullptr || node->inputs.size() != 1) break;
    const auto casts = [&](const char* type) { return node->op == "Cast" && attributes_match(*node, type); };
    if (node->op != "Identity" && !casts("to=1") && !casts("to=10") && !casts("to=16")) break;
    value = node->inputs[0];
  }
  return value;
}

bool Matcher::matches(Name value, std::string_view& pattern, Match& match) const {
  value = source(value);
  const std::string_view word = take_until(pattern, "=[(,)");
  if (word == "_") return true;
  if (word.starts_with('$'))
    return match.emplace(word.substr(1), value).first->second == value &&
           (!skip(pattern, '=') || matches(value, pattern, match));
  if (word[0] >= 'a' && word[0] <= 'z')
    return value == word && producer(value) == nullptr && constant(value) == nullptr;
  if (word[0] >= 'A' && word[0] <= 'Z') return node_matches(value, word, pattern, match);
  return few_numbers(constant(value)) == std::vector{number_in(word)};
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

void Matcher::require(bool holds, Name value, std::string_view what) const {
  if (holds) return;
  throw Error(
      "{} is not a Llama, Mistral, Qwen2 or Qwen3 decoder as onnxruntime-genai or optimum exports it: {} is not the "
      "usual {}; get the model as GGUF or safetensors",
      graph_.file->path(), quote(value), what);
}

double Matcher::attribute(Name value, std::string_view name, double otherwise) const {
  const auto& all = producer(source(value))->attributes;
  if (!all.contains(name)) return otherwise;
  require(all.at(name).size() == 1 && std::isfinite(all.at(name)[0]), value, name);
  return all.at(name)[0];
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

const Tensor* Matcher::constant(Name value) const {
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

}  // namespace infer::onnx
