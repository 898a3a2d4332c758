// From a record to a request.
#pragma once

#include <optional>
#include <string>

#include "jinja/template.h"
#include "tools/batch/output_lines.h"
#include "tools/flags/generator.h"

namespace infer::cli {

/// What a run fixes at its start, and keeps when it resumes.
struct Origin {
  uint64_t seed;
  int64_t time;   ///< seconds since 1970
  int64_t clock;  ///< what templates show, as seconds since 1970 in UTC
  std::string isa;
};

/// Where records name their images.
struct ImageField {
  std::optional<std::string> name;  ///< Default: `image` or `images`, unless there is a template
  std::string folder;               ///< that relative paths start from
};

class PromptMaker {
 public:
  /// `source` is a Jinja template over a record's fields.
  explicit PromptMaker(const std::optional<std::string>& source, ImageField images = {});

  const PromptFields& fields() const { return fields_; }
  /// For a command in which no field is a setting.
  PromptFields fields_as_data() const;
  std::string render(const Json& fields, int64_t clock) const;
  /// Throws if the record is bad.
  api::CompletionRequest request_for(const Record& record, const Label& label, const Origin& origin,
                                     const api::RequestContext& context) const;

 private:
  std::vector<MessagePart> images_of(const Record& record, const Model& model) const;

  ImageField images_;
  std::optional<jinja::Template> template_;
  PromptFields fields_;
  std::vector<std::string> may_be_undefined_;
  std::vector<std::string> may_be_none_;
};

}  // namespace infer::cli
