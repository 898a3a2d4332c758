// The flags that shape a chat prompt.
#pragma once

#include <optional>
#include <string>

#include "infer/model.h"
#include "tools/flags/flags.h"

namespace infer::cli {

/// --chat-template, whose value is checked as it is read.
void add_template_flag(Flags& flags, std::string& name_or_source);

/// The value of --chat-template, or the text of --chat-template-file. Empty if neither was given.
std::string given_template(const std::string& name_or_source, const std::optional<std::string>& file);

class ChatFlags {
 public:
  explicit ChatFlags(Flags& flags);

  /// Whether any of them was given.
  bool used() const {
    return system_ || system_file_ || !template_.empty() || template_file_ || variables_ || sets_reasoning() ||
           sets_effort() || budget_ >= 0;
  }
  /// `encoding` is that of --system-file.
  std::optional<std::string> system(const std::string& encoding) const;
  bool sets_reasoning() const { return reasoning_ != "auto"; }
  std::optional<size_t> budget() const { return budget_ < 0 ? std::nullopt : std::optional<size_t>(budget_); }
  bool sets_effort() const { return effort_ != "default"; }
  ChatOptions options() const;
  const std::optional<std::string>& system_file() const { return system_file_; }
  const std::optional<std::string>& template_file() const { return template_file_; }

 private:
  std::optional<std::string> system_;
  std::optional<std::string> system_file_;
  std::string template_;
  std::optional<std::string> template_file_;
  std::optional<std::string> variables_;
  std::string reasoning_ = "auto";
  std::string effort_ = "default";
  int budget_ = -1;
};

}  // namespace infer::cli
