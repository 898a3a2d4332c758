// The JSON Schemas that one value must satisfy together.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "sample/grammar/grammar.h"

namespace infer::grammar {

/// Sets of types.
enum Types : uint8_t {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kNumber = kInteger | kFraction,
  kAllTypes = 127
};

uint8_t type_of(const Json& value);

class Schemas {
 public:
  struct Document {
    const Json& root;
    Grammar& grammar;  ///< which limits the work
  };

  explicit Schemas(Document& document) : document_(&document) {}
  Schemas none() const { return Schemas(*document_); }

  /// With those that it brings in by $ref and allOf. Throws an Error for a keyword that is not enforced.
  Schemas& add(const Json& schema);

  const std::vector<const Json*>& parts() const { return parts_; }
  /// The keyword's value in each that has it.
  std::vector<const Json*> values(std::string_view keyword) const;
  bool has(std::string_view keyword) const { return !values(keyword).empty(); }
  /// The tightest of a keyword's counts.
  uint32_t least(std::string_view keyword) const;
  uint32_t most(std::string_view keyword) const;

  /// None if nothing can satisfy them.
  uint8_t types() const;
  /// The types that their other keywords are about.
  uint8_t described_types() const;
  /// Those that `enum` and `const` leave, each once, if either is there.
  std::optional<std::vector<Json>> constants() const;
  std::vector<std::string> required() const;
  /// What one of the parts has under that name in its `properties`, or null.
  const Json* declared(const Json& part, const std::string& name) const;

  /// One for each branch of an anyOf or oneOf; none if all have been decided. Throws an Error for a oneOf whose
  /// branches might overlap.
  std::vector<Schemas> branches() const;

  bool operator<(const Schemas& other) const {
    return std::tie(parts_, decided_) < std::tie(other.parts_, other.decided_);
  }

 private:
  void spend(size_t steps) const { document_->grammar.spend(steps); }
  const Json& target_of(const std::string& reference) const;
  std::vector<Schemas> split(const Json** list = nullptr) const;
  Schemas property(const std::string& name) const;
  bool excludes(const Schemas& other, size_t depth) const;

  Document* document_;
  std::vector<const Json*> parts_;
  std::vector<const Json*> decided_;  ///< the lists of which one branch is among the parts
};

}  // namespace infer::grammar
