#include "chat/derive_calls.h"

#include <cctype>

#include "base/format.h"
#include "base/strings.h"
#include "chat/probe.h"

namespace infer::chat {
namespace {

std::string_view without_end(std::string_view text, size_t length) {
  return text.substr(0, text.size() - std::min(length, text.size()));
}

std::string_view without_start(std::string_view text, size_t length) {
  return text.substr(std::min(length, text.size()));
}

/// Puts holes in the places of the probe's words. `which` is the call whose head it has; a tail may name the one
/// before.
std::string as_pattern(std::string_view rendered, size_t which) {
  std::string text(rendered);
  for (const char* id : probe::kIds) text = replaced(text, id, "{id}");
  for (const char* key : probe::kKeys) text = replaced(text, key, "{key}");
  text = replaced(replaced(text, probe::kNames[which], "{name}"), probe::kNames[1 - which], "{id}");
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<uint8_t>(text[at])) != 0;
  };
  for (size_t at = 0; (at = text.find_first_of("012", at)) != kNowhere; ++at) {
    if (!is_in_word(at - 1) && !is_in_word(at + 1)) text.replace(at, 1, "{index}");
  }
  return text;
}

/// How many bytes before a first key, and after a last string, belong to the arguments.
struct Margins {
  size_t before_key, after_value;
};

std::optional<Margins> find_object(const RenderedCalls& rendered, Dialect::Calls& form) {
  const std::string_view head = before(rendered.one_string, probe::kKeys[0]);
  const std::string_view tail = after(rendered.one_string, probe::kValues[0]);
  const size_t open = head.rfind('{');
  const size_t close = tail.find('}');
  if (open == kNowhere || close == kNowhere) return std::nullopt;
  std::string object = rendered.one_string.substr(open, rendered.one_string.size() - tail.size() + close + 1 - open);
  std::erase_if(object, is_blank);
  const std::string json = str(R"({{"{}":"{}"}})", probe::kKeys[0], probe::kValues[0]);
  if (replaced(object, "'", "\"") != json) return std::nullopt;
  form.notation = object == json ? Dialect::Notation::json : Dialect::Notation::python;
  return Margins{head.size() - open, close + 1};
}

std::optional<Margins> find_pairs(const RenderedCalls& rendered, const UnitReader& reader, Dialect::Calls& form) {
  const std::string number = std::to_string(probe::kNumber);
  const std::string_view head = before(rendered.one_string, probe::kKeys[0]);
  const std::string_view tail = after(rendered.one_string, probe::kValues[0]);
  std::string_view gap = between(rendered.two_arguments, probe::kValues[0], probe::kKeys[1]);
  if (gap.empty() || !contains(rendered.one_number, number)) return std::nullopt;
  const std::string_view open =
      reader.common_end(gap, head.substr(head.rfind(probe::kNames[0]) + std::strlen(probe::kNames[0])));
  gap.remove_suffix(open.size());
  const std::string_view close = reader.common_start(gap, tail);
  const auto before_value = [&](const std::string& call, std::string_view value) {
    return as_pattern(str("{}{{key}}{}", open, between(call, probe::kKeys[0], value)), 0);
  };
  Dialect::Pairs pairs{
      .before_string = before_value(rendered.one_string, probe::kValues[0]),
      .after_string = as_pattern(close, 0),
      // A tag that names the type of its value has other names for other types.
      .before_other =
          replaced(replaced(before_value(rendered.one_number, number), "number", "{id}"), "integer", "{id}"),
      .after_other = as_pattern(without_end(after(rendered.one_number, number), tail.size() - close.size()), 0),
      .separator = std::string(gap.substr(close.size()))};

  // What a string has on both its sides, and a number lacks, is a quote.
  const std::string quote(without_start(pairs.before_string, pairs.before_other.size()));
  if (!quote.empty() && pairs.before_string == pairs.before_other + quote &&
      pairs.after_string == quote + pairs.after_other) {
    const bool is_usual = quote == "\"" || quote == "'";
    form.notation = is_usual ? Dialect::Notation::python : Dialect::Notation::bare;
    if (!is_usual) form.quote = quote;
    pairs.before_string = pairs.before_other;
    pairs.after_string = pairs.after_other;
  } else {
    form.notation = Dialect::Notation::python;  // templates print lists either way
    pairs.has_raw_strings = true;
    if (trimmed(pairs.after_string).empty() || trimmed(pairs.after_other).empty()) return std::nullopt;
  }
  if (trimmed(pairs.before_string).ends_with("{key}")) return std::nullopt;
  form.pairs = pairs;
  return Margins{open.size(), close.size()};
}

/// Whether ordinary text could start like this head, so that it can only be a call where it opens a message.
bool is_unmarked(std::string_view head, const UnitReader& reader) {
  head = trimmed(head);
  return reader.first_tag(head).empty() && (head.starts_with('{') || head.starts_with('['));
}

/// Models often leave out an id that their template writes after the arguments.
void add_forms_without_id(std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  const std::string shorter = replaced(patterns[0], R"(, "id": "{id}")", "");
  if (shorter != patterns[0]) patterns.push_back(shorter);
}

}  // namespace

std::optional<Dialect::Calls> derive_calls(const RenderedCalls& rendered, const Dialect& rest,
                                           const UnitReader& reader) {
  const std::string_view to_key = before(rendered.one_string, probe::kKeys[0]);
  if (!contains(to_key, probe::kNames[0]) || !contains(after(rendered.one_string, probe::kKeys[0]), probe::kValues[0]))
    return std::nullopt;
  Dialect::Calls form;
  std::optional<Margins> margins = find_object(rendered, form);
  if (!margins) margins = find_pairs(rendered, reader, form);
  if (!margins) return std::nullopt;

  const std::string alone = as_pattern(without_end(to_key, margins->before_key), 0);
  const std::string after_text =
      as_pattern(without_end(before(rendered.after_text, probe::kKeys[0]), margins->before_key), 0);
  if (!contains(alone, "{name}")) return std::nullopt;
  if (contains(after_text, "{name}") && !is_unmarked(after_text, reader)) form.first.push_back(after_text);
  if (form.first.empty() || trimmed(alone) != trimmed(after_text)) {
    // Where every text is opened by a marker, a call needs no distinct one of its own.
    const std::string_view tag = trimmed(reader.first_tag(alone));
    const bool is_distinct =
        rest.needs_text_open ? !tag.empty() && !contains(rest.text_open[0], tag) : !is_unmarked(alone, reader);
    (is_distinct ? form.first : form.leading).push_back(alone);
  }

  form.last = {as_pattern(without_start(after(rendered.one_string, probe::kValues[0]), margins->after_value), 1)};
  // DeepSeek R1's template closes the list only after a second call.
  const std::string later =
      as_pattern(without_start(after(rendered.two_calls, probe::kValues[1]), margins->after_value), 0);
  if (later.size() > form.last[0].size()) form.last.insert(form.last.begin(), later);
  const std::string_view gap = between(rendered.two_calls, probe::kValues[0], probe::kKeys[1]);
  const std::string next = as_pattern(without_end(without_start(gap, margins->after_value), margins->before_key), 1);
  if (contains(next, "{name}")) form.next = {next};
  add_forms_without_id(form.next);
  add_forms_without_id(form.last);
  return form;
}

}  // namespace infer::chat
