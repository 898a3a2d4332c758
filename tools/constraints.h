// Constraints from flags, and from the keys of a request.
#pragma once

#include <list>
#include <mutex>

#include "engine/constraint.h"
#include "tools/flags/flags.h"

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

/// From OpenAI's `response_format`, llama-server's `json_schema` and `grammar`, or vLLM's `structured_outputs` and
/// `guided_` keys. Nothing if the request has none of them.
std::optional<AnswerRules> rules_in(const Json& request);

/// Keeps the latest few, since most requests repeat one. Any threads may share it.
class Constraints {
 public:
  explicit Constraints(const Model& model) : model_(model) {}

  /// Nothing if the rules ask for nothing. `salt` is the request's `cache_salt`: a constraint remembers the masks that
  /// it has worked out, so its speed would show what others have asked for and been told.
  std::optional<Constraint> of(const AnswerRules& rules, const std::string& salt);

 private:
  struct Kept {
    AnswerRules rules;
    std::string salt;
    Constraint constraint;
  };

  std::optional<Constraint> find(const AnswerRules& rules, const std::string& salt);

  Model model_;
  std::mutex compiling_;
  std::mutex mutex_;
  std::list<Kept> kept_;  ///< the latest first
};

}  // namespace infer::cli
