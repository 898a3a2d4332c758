#include "api/openai/answer_format.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/strings.h"

namespace infer::api {
namespace {

using Kind = AnswerFormat::Kind;

constexpr std::string_view kAnyObject = R"({"type": "object"})";

/// An empty one means any object.
AnswerFormat read_schema(std::string_view /*name*/, const Json& schema) {
  if (schema == Json::object()) return {Kind::json_schema, std::string(kAnyObject)};
  return {Kind::json_schema, schema.is_string() ? schema.get<std::string>() : dump_json(schema)};
}

bool is_unset(const Json& value) { return value.is_null() || value == Json(""); }

AnswerFormat read_response_format(std::string_view name, const Json& format) {
  const Json& type = member(format, "type");
  if (type == "text" || format == Json::object()) return {};
  if (type != "json_object" && type != "json_schema")
    throw UsageError("the type of {} must be text, json_object or json_schema", name);
  const Json& schema = member(format.contains("json_schema") ? format["json_schema"] : format, "schema");
  if (schema.is_null() && (type == "json_schema" || format.contains("json_schema")))
    throw UsageError("{} has no json_schema.schema", name);
  return read_schema(name, is_unset(schema) || (type == "json_object" && schema == true) ? Json::object() : schema);
}

AnswerFormat read_any_object(std::string_view name, const Json& is_wanted) {
  if (!is_wanted.is_boolean()) throw UsageError("{} must be true or false", name);
  return is_wanted == true ? AnswerFormat{Kind::json_schema, std::string(kAnyObject)} : AnswerFormat();
}

AnswerFormat read_grammar(std::string_view name, const Json& grammar) {
  if (!grammar.is_string()) throw UsageError("{} must be a text", name);
  const auto& text = grammar.get_ref<const std::string&>();
  if (text.find("::=") == std::string::npos)
    throw UsageError("{} must be in GBNF, with a rule such as root ::= \"yes\"; Lark is not supported", name);
  return {Kind::grammar, text};
}

AnswerFormat read_choices(std::string_view name, const Json& choices) {
  if (!choices.is_array() || choices.empty() || !std::ranges::all_of(choices, &Json::is_string))
    throw UsageError("{} must be a list of texts, and not an empty one", name);
  std::string grammar = "root ::= ";
  for (const Json& choice : choices) {
    grammar += &choice == &choices[0] ? "\"" : " | \"";
    for (const char byte : choice.get_ref<const std::string&>()) {
      if (byte == '"' || byte == '\\') grammar += '\\';
      grammar += byte;
    }
    grammar += '"';
  }
  return {Kind::grammar, std::move(grammar)};
}

AnswerFormat read_regex(std::string_view name, const Json& regex) {
  if (!regex.is_string()) throw UsageError("{} must be a text", name);
  return {Kind::regex, regex.get<std::string>()};
}

AnswerFormat refuse_key(std::string_view name, const Json& value) {
  if (value == false) return {};
  throw Error("{} is not supported", name);
}

struct ConstraintKey {
  std::string_view name;  ///< a dot leads into an object
  AnswerFormat (*read)(std::string_view name, const Json& value);

  const Json& in(const Json& request) const {
    const size_t dot = name.find('.');
    const Json& outer = member(request, name.substr(0, dot));
    if (dot == std::string_view::npos) return outer;
    if (!is_unset(outer) && !outer.is_object()) throw UsageError("{} must be an object", name.substr(0, dot));
    return member(outer, name.substr(dot + 1));
  }
};

constexpr std::array kConstraintKeys = {
    ConstraintKey{"response_format", read_response_format},
    ConstraintKey{"json_schema", read_schema},
    ConstraintKey{"grammar", read_grammar},
    ConstraintKey{"guided_json", read_schema},
    ConstraintKey{"guided_grammar", read_grammar},
    ConstraintKey{"guided_choice", read_choices},
    ConstraintKey{"guided_regex", read_regex},
    ConstraintKey{"structured_outputs.json_object", read_any_object},
    ConstraintKey{"structured_outputs.json", read_schema},
    ConstraintKey{"structured_outputs.grammar", read_grammar},
    ConstraintKey{"structured_outputs.choice", read_choices},
    ConstraintKey{"structured_outputs.regex", read_regex},
    ConstraintKey{"structured_outputs.structural_tag", refuse_key},
    ConstraintKey{"structured_outputs.whitespace_pattern", refuse_key},
    ConstraintKey{"structured_outputs.disable_any_whitespace", refuse_key},
    ConstraintKey{"structured_outputs.disable_additional_properties", refuse_key},
};

}  // namespace

std::optional<AnswerFormat> format_in(const Json& request) {
  // The format "text" lifts the constraint of the flags.
  std::optional<AnswerFormat> chosen;
  if (const Json& format = member(request, "response_format"); format.is_object() && !format.empty()) chosen.emplace();
  const AnswerFormat any_object = {Kind::json_schema, std::string(kAnyObject)};
  std::string_view source;
  for (const ConstraintKey& key : kConstraintKeys) {
    const Json& value = key.in(request);
    if (key.read == refuse_key ? value.is_null() : is_unset(value)) continue;
    // SillyTavern sends both keys, even empty, and llama-server then reads only the grammar.
    if (key.name == "json_schema" && value == Json::object() && member(request, "grammar").is_string()) continue;
    AnswerFormat more = key.read(key.name, value);
    if (more.kind == Kind::free) continue;
    // Clients ask for any JSON object in one key, and give its schema in another.
    if (chosen && chosen->kind == Kind::json_schema && more == any_object) continue;
    if (!source.empty() && more != *chosen && !(chosen == any_object && more.kind == Kind::json_schema))
      throw UsageError("give only one of {} and {}", source, key.name);
    chosen = std::move(more);
    source = key.name;
  }
  return chosen;
}

bool is_format_key(std::string_view key) {
  return std::ranges::any_of(kConstraintKeys, [&](const ConstraintKey& each) { return before(each.name, ".") == key; });
}

}  // namespace infer::api
