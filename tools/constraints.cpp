#include "tools/constraints.h"

#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/error.h"
#include "base/files.h"

namespace infer::cli {
namespace {

std::optional<std::string> schema_of(const Json& format) {
  const Json& type = member(format, "type");
  if (type == "text") return std::nullopt;
  if (type != "json_object" && type != "json_schema")
    throw UsageError("the type of response_format must be text, json_object or json_schema");
  const Json& schema = member(format.contains("json_schema") ? format["json_schema"] : format, "schema");
  if (schema.is_null() && (type == "json_schema" || format.contains("json_schema")))
    throw UsageError("response_format has no json_schema.schema");
  return schema.is_null() ? R"({"type": "object"})" : dump_json(schema);
}

}  // namespace

ConstraintFlags::ConstraintFlags(Flags& flags) {
  flags.group("The answer's form (the model does not see it, so describe it in the prompt too)");
  flags.add("-j,--json-schema JSON", schema_, "A JSON Schema that the answer satisfies");
  flags.add("--json-schema-file,-jf FILE", schema_file_, "The same from a file");
  flags.add("--grammar GBNF", grammar_, "A grammar in llama.cpp's form that the answer matches");
  flags.add("--grammar-file FILE", grammar_file_, "The same from a file");
}

AnswerRules ConstraintFlags::rules() const {
  if (std::ranges::count_if(std::array{&schema_, &schema_file_, &grammar_, &grammar_file_},
                            [](auto* flag) { return flag->has_value(); }) > 1)
    throw UsageError("give only one schema or grammar");
  if (std::error_code absent; std::filesystem::is_regular_file(schema_.value_or(grammar_.value_or("")), absent))
    throw UsageError("{0} takes the text itself; give a file to {0}-file", schema_ ? "--json-schema" : "--grammar");
  return {schema_file_ ? read_text_file(*schema_file_) : schema_,
          grammar_file_ ? read_text_file(*grammar_file_) : grammar_};
}

std::optional<AnswerRules> rules_in(const Json& request) {
  const Json& format = member(request, "response_format");
  const Json& schema = member(request, "json_schema");
  const Json& grammar = member(request, "grammar");
  AnswerRules rules;
  if (!format.is_null()) rules.schema = schema_of(format);
  if (!grammar.is_null() && !grammar.is_string()) throw UsageError("grammar must be a text");
  if (grammar.is_string() && grammar != Json("")) rules.grammar = grammar;
  if ((rules.schema ? 1 : 0) + (rules.grammar ? 1 : 0) + (schema.is_null() ? 0 : 1) > 1)
    throw UsageError("give only one of response_format, json_schema and grammar");
  if (!schema.is_null()) rules.schema = schema.is_string() ? schema.get<std::string>() : dump_json(schema);
  return rules.schema || rules.grammar || !format.is_null() ? std::optional(rules) : std::nullopt;
}

std::optional<Constraint> Constraints::find(const AnswerRules& rules) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(kept_, rules, &decltype(kept_)::value_type::first);
  if (found == kept_.end()) return std::nullopt;
  kept_.splice(kept_.begin(), kept_, found);
  return found->second;
}

std::optional<Constraint> Constraints::of(const AnswerRules& rules) {
  constexpr size_t kKept = 8;
  if (!rules.schema && !rules.grammar && rules.tools.empty()) return std::nullopt;
  if (std::optional<Constraint> known = find(rules)) return known;
  // One is compiled at a time, which bounds the memory and the cores that requests can take from the model.
  const std::scoped_lock turn(compiling_);
  if (std::optional<Constraint> known = find(rules)) return known;
  const Constraint made = CompiledConstraint::of(model_, rules);
  const std::scoped_lock lock(mutex_);
  if (kept_.size() == kKept) kept_.pop_back();
  return kept_.emplace_front(rules, made).second;
}

}  // namespace infer::cli
