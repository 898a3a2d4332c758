#include "tools/flags/constraint_flags.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"

namespace infer::cli {

ConstraintFlags::ConstraintFlags(Flags& flags) {
  flags.group("The answer's form (the model does not see it, so describe it in the prompt too)");
  flags.add("-j,--json-schema JSON", schema_, "A JSON Schema that the answer satisfies");
  flags.add("--json-schema-file,-jf FILE", schema_file_, "The same from a file");
  flags.add("--grammar GBNF", grammar_, "A grammar in llama.cpp's form that the answer matches");
  flags.add("--grammar-file FILE", grammar_file_, "The same from a file");
}

AnswerFormat ConstraintFlags::format() const {
  if (std::ranges::count_if(std::array{&schema_, &schema_file_, &grammar_, &grammar_file_},
                            [](auto* flag) { return flag->has_value(); }) > 1)
    throw UsageError("give only one schema or grammar");
  if (std::error_code absent; std::filesystem::is_regular_file(schema_.value_or(grammar_.value_or("")), absent))
    throw UsageError("{0} takes the text itself; give a file to {0}-file", schema_ ? "--json-schema" : "--grammar");
  if (schema_ || schema_file_)
    return {AnswerFormat::Kind::json_schema, schema_ ? *schema_ : read_text_file(*schema_file_)};
  if (grammar_ || grammar_file_)
    return {AnswerFormat::Kind::grammar, grammar_ ? *grammar_ : read_text_file(*grammar_file_)};
  return {};
}

}  // namespace infer::cli
