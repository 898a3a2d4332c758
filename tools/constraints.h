// Constraints from flags, and from the keys of a request.
#pragma once

#include <list>
#include <mutex>

#include "engine/constraint.h"
#include "tools/flags.h"

namespace infer::cli {

class ConstraintFlags {
 public:
  explicit ConstraintFlags(Flags& flags);

  /// Reads the file, if one was named.
  AnswerRules rules() const;
  const std::optional<std::string>& file() const { return schema_file_ ? schema_file_ : grammar_file_; }

 private:
  std::optional<std::string> schema_, schema_file_, grammar_, grammar_file_;
};

/// From `response_format`, `json_schema` or `grammar`. Nothing if the request has none of them.
std::optional<AnswerRules> rules_in(const Json& request);

/// Keeps the latest few, since most requests repeat one. Any threads may share it.
class Constraints {
 public:
  explicit Constraints(const Model& model) : model_(model) {}

  /// Nothing if the rules ask for nothing.
  std::optional<Constraint> of(const AnswerRules& rules);

 private:
  std::optional<Constraint> find(const AnswerRules& rules);

  Model model_;
  std::mutex compiling_;
  std::mutex mutex_;
  std::list<std::pair<AnswerRules, Constraint>> kept_;  ///< the latest first
};

}  // namespace infer::cli
