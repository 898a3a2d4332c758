// From a record to a request, and from its answer to a line of output.
#pragma once

#include <optional>
#include <string>

#include "jinja/template.h"
#include "tools/batch/records.h"
#include "tools/flags/generator.h"

namespace infer::cli {

/// What a run fixes at its start, and keeps when it resumes.
struct Origin {
  uint64_t seed;
  int64_t time;   ///< seconds since 1970
  int64_t clock;  ///< what templates show, as seconds since 1970 in UTC
  std::string isa;
};

/// All that a record's line needs besides its answer.
struct Label {
  enum class Form { plain, openai_chat, openai_text };

  Label(const Record& record, size_t place);

  size_t position;  ///< in the whole input, from 0
  size_t line;
  std::string id;  ///< as JSON, since a number may have more digits than Json keeps
  Form form = Form::plain;
};

struct Result {
  std::string text;
  Finish finish = Finish::length;
  uint64_t seed = 0;
  size_t prompt_tokens = 0;
  size_t completion_tokens = 0;
};

class PromptMaker {
 public:
  /// `source` is a Jinja template over a record's fields.
  explicit PromptMaker(const std::optional<std::string>& source);

  const PromptFields& fields() const { return fields_; }
  /// Throws if the record is bad.
  Request request_for(const Record& record, const Label& label, const Origin& origin, Generator& generator) const;

 private:
  std::string render(const Json& fields, int64_t clock) const;

  std::optional<jinja::Template> template_;
  PromptFields fields_;
  std::vector<std::string> may_be_undefined_;
  std::vector<std::string> may_be_none_;
};

std::string result_line(const Label& label, const Result& result, const Origin& origin, const std::string& model);
std::string error_line(const Label& label, std::string_view error);

/// Of a line that those made.
bool has_id_of(const Json& line, const Label& label);
bool is_error(const Json& line);

}  // namespace infer::cli
