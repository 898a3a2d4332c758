#include "jinja/template.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "jinja/interpreter.h"
#include "jinja/parser.h"
#include "jinja/scoping.h"

namespace infer::jinja {
namespace {

/// The strings are borrowed, not copied. `trusted_key` holds for an object that is `json` or an item of it.
Value from_json(Budget& budget, const Json& json, bool marked, std::string_view trusted_key = {}) {
  const Budget::Level level(budget);
  if (json.is_string()) return Text::borrow(json.get_ref<const std::string&>(), marked);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<uint64_t>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_array()) {
    auto list = new_sequence(budget);
    for (const Json& item : json) list->add(from_json(budget, item, marked, item.is_object() ? trusted_key : ""));
    return list;
  }
  if (!json.is_object()) return None{};
  auto dict = new_dict(budget);
  for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
    const bool trusted = !trusted_key.empty() && key == trusted_key && member.is_string();
    dict->set(Text::borrow(key, marked), from_json(budget, member, marked && !trusted));
  }
  return dict;
}

void import_variables(Budget& budget, const Json& variables, const RenderOptions& options, Dict& values) {
  for (const std::string_view name : options.none_by_default) values.set(Text::borrow(name), None{});
  for (const auto& [name, json] : variables.get_ref<const Json::object_t&>()) {
    const bool marked = std::ranges::count(options.literal, name) != 0;
    const std::string_view trusted_key = name == options.trusted.variable ? options.trusted.key : "";
    values.set(Text::borrow(name), from_json(budget, json, marked, trusted_key));
  }
}

/// `most`, lowered for small variables so that a runaway template is stopped soon. Some published templates visit every
/// pair of messages, hence the square.
Limits limits_for(const Json& variables, Limits most) {
  constexpr size_t kBaseSteps = 4'000'000;
  constexpr size_t kStepsPerByte = 16;
  constexpr size_t kStepsPerPair = 8;
  size_t values = 0;
  size_t bytes = 0;
  for (std::vector<const Json*> waiting{&variables}; !waiting.empty(); ++values) {
    const Json& json = *waiting.back();
    waiting.pop_back();
    if (json.is_string()) bytes += json.get_ref<const std::string&>().size();
    if (!json.is_structured()) continue;
    for (const Json& inner : json) waiting.push_back(&inner);
  }
  most.steps = std::min(most.steps, kBaseSteps + kStepsPerByte * bytes + kStepsPerPair * values * values);
  return most;
}

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  if (source.size() > kLongestSource) throw Error("the {} is longer than {} MiB", name_, kLongestSource >> 20);
  if (!utf8::is_valid(source)) throw Error("the {} is not UTF-8 text", name_);
  int line = 1;
  try {
    auto root = std::make_shared<Block>(parse(source, line));
    inputs_ = resolve_names(*root);
    root_ = std::move(root);
  } catch (const Error& error) {
    throw Error("{}, line {}: {}", name_, line, error.what());
  }
}

MarkedText Template::render(const Json& variables, const RenderOptions& options) const {
  if (!variables.is_object()) throw Error("the variables of a {} must be a JSON object", name_);
  Context context(limits_for(variables, options.limits), Clock(options.now));
  context.is_lenient = options.is_lenient;
  int line = 0;
  try {
    Dict values(context.budget);
    import_variables(context.budget, variables, options, values);
    line = 1;
    return interpret(context, *root_, values, line).to_marked_text();
  } catch (const Error& error) {
    throw Error("{}, {}: {}", name_, line > 0 ? str("line {}", line) : "in its variables", error.what());
  }
}

}  // namespace infer::jinja
