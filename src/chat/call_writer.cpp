#include "chat/call_writer.h"

#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/strings.h"

namespace infer::chat {
namespace {

std::string written_arguments(const Json& call, const Dialect::Calls& form, const Trust& trust) {
  const Json& arguments = call["function"]["arguments"];
  if (!arguments.is_object()) return arguments.is_string() ? arguments.get<std::string>() : dump_json(arguments);
  if (!form.pairs) return written_value(arguments, form, trust);
  const Dialect::Pairs& pairs = *form.pairs;
  std::vector<std::string> all;
  for (const auto& [key, value] : arguments.items()) {
    const bool is_string = value.is_string();
    all.push_back(filled(is_string ? pairs.before_string : pairs.before_other, call, 0, key, trust) +
                  (is_string && pairs.has_raw_strings ? value.get<std::string>() : written_value(value, form, trust)) +
                  filled(is_string ? pairs.after_string : pairs.after_other, call, 0, key, trust));
  }
  return join(all, pairs.separator.empty() ? "" : trust(pairs.separator));
}

}  // namespace

std::string filled(std::string_view pattern, const Json& call, size_t index, std::string_view key, const Trust& trust) {
  const std::array<std::pair<std::string_view, std::string>, 4> holes = {{{"{name}", call["function"]["name"]},
                                                                          {"{key}", std::string(key)},
                                                                          {"{id}", call["id"]},
                                                                          {"{index}", std::to_string(index)}}};
  std::string text;
  while (!pattern.empty()) {
    const auto& [hole, value] =
        *std::ranges::min_element(holes, {}, [&](const auto& each) { return pattern.find(each.first); });
    const size_t at = pattern.find(hole);
    if (at > 0) text += trust(pattern.substr(0, at));
    if (at == kNowhere) break;
    text += value;
    pattern.remove_prefix(at + hole.size());
  }
  return text;
}

std::string written_value(const Json& value, const Dialect::Calls& form, const Trust& trust) {
  const bool is_bare = form.notation == Dialect::Notation::bare;
  if (is_bare && value.is_string()) return trust(form.quote) + value.get<std::string>() + trust(form.quote);
  if (form.notation == Dialect::Notation::python && !(form.pairs && form.pairs->has_raw_strings)) {
    if (value.is_null()) return "None";
    if (value.is_boolean()) return value == true ? "True" : "False";
  }
  if (!value.is_structured()) return dump_json(value);
  std::vector<std::string> members;
  for (const auto& each : value.items()) {
    const std::string key = value.is_array() ? "" : is_bare ? each.key() + ":" : dump_json(each.key()) + ": ";
    members.push_back(key + written_value(each.value(), form, trust));
  }
  const std::string inside = join(members, is_bare ? "," : ", ");
  return value.is_array() ? str("[{}]", inside) : str("{{{}}}", inside);
}

std::string written_calls(const Json& calls, size_t index, const Dialect::Calls& form, const Trust& trust) {
  const std::string& first = form.first.empty() ? form.leading[0] : form.first[0];
  const std::string next = form.next.empty() ? form.last[0] + "\n" + first : form.next[0];
  std::string text;
  for (const Json& call : calls)
    text += filled(text.empty() ? first : next, call, index++, "", trust) + written_arguments(call, form, trust);
  return text + filled(form.last[0], calls.back(), index - 1, "", trust);
}

}  // namespace infer::chat
