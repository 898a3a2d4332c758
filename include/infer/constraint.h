// The form that an answer must have.
#pragma once

#include <memory>
#include <string_view>

#include "infer/model.h"

namespace infer {

struct CompiledConstraint;

/// For the model that it was made with. Copies share what they have worked out, and any thread may use one.
class Constraint {
 public:
  /// Throws if the schema has a keyword that is not enforced.
  static Constraint of_json_schema(const Model& model, std::string_view schema);
  /// In llama.cpp's GBNF.
  static Constraint of_grammar(const Model& model, std::string_view grammar);

 private:
  explicit Constraint(std::shared_ptr<const CompiledConstraint> compiled) : compiled_(std::move(compiled)) {}
  friend struct CompiledConstraint;

  std::shared_ptr<const CompiledConstraint> compiled_;
};

}  // namespace infer
