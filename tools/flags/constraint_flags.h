// The flags that give an answer its form.
#pragma once

#include "infer/chat.h"
#include "tools/flags/flags.h"

namespace infer::cli {

class ConstraintFlags {
 public:
  explicit ConstraintFlags(Flags& flags);

  /// Reads the file, if one was named.
  AnswerFormat format() const;
  const std::optional<std::string>& file() const { return schema_file_ ? schema_file_ : grammar_file_; }

 private:
  std::optional<std::string> schema_, schema_file_, grammar_, grammar_file_;
};

}  // namespace infer::cli
