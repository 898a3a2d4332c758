// Which of a record's fields are settings, and which are only data.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/batch/records.h"

namespace infer::cli {

/// Whether the field of this name, as field_name() gives it, is a setting or holds some. Under a prompt template only
/// `settings` does, except in the body of one of OpenAI's requests.
bool is_taken_as_setting(const std::string& name, const PromptFields& prompt, bool is_request = false);

/// The fields that say what to ask for, under their plain names, with those of `settings` among them. A table's cells
/// become the values that they spell. Under a template, the prompt is still to be added.
Json request_body(const Record& record, const PromptFields& prompt);

/// For a plain record without a template. Throws if a field has the name of a key that is refused, and may be data.
void refuse_unsupported_fields(const Json& fields);
/// Throws if a column of this table would be taken as such a request.
void refuse_unsupported_columns(std::string_view table, const std::vector<std::string>& names,
                                const PromptFields& prompt);

/// Tells the user, once for each, which fields are taken as settings, and which only have a setting's name.
class SettingNotes {
 public:
  explicit SettingNotes(const InputOptions& options) : prompt_(options.fields), note_(options.note) {}

  /// Gives those of the names that are taken as settings, and have not been seen before.
  std::vector<std::string> settings_among(const std::vector<std::string>& names);
  void look_at(const Record& record);

 private:
  PromptFields prompt_;
  Note note_;
  std::set<std::string> seen_;
};

}  // namespace infer::cli
