// Telling a model's tool calls from its answer, as the text arrives.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace infer {

constexpr std::string_view kCallOpening = "<tool_call>";
constexpr std::string_view kCallClosing = "</tool_call>";

enum class ToolFormat {
  tagged,   ///< Qwen's: between those tags, JSON or <function=...> with a <parameter=...> for each argument
  bare,     ///< Llama 3's: the whole message is a JSON object
  harmony,  ///< gpt-oss's, which ChannelReader turns into the first
};

/// By what a chat template writes. Nothing for any other format.
std::optional<ToolFormat> tool_format_of(std::string_view chat_template);

struct ToolCall {
  std::string name;
  std::string arguments;  ///< a JSON object
};

/// What looks like a call and cannot be read as one stays in the answer.
class ToolCallReader {
 public:
  struct Parts {
    std::string answer;
    std::vector<ToolCall> calls;
  };

  /// `parameters` has each function's schema under its name. `has_schema` says that the answer has one, so that no
  /// call can follow it, and that a grammar has shaped each call.
  ToolCallReader(ToolFormat format, std::shared_ptr<const Json> parameters, bool has_schema = false)
      : format_(format), parameters_(std::move(parameters)), has_schema_(has_schema) {}

  Parts push(std::string_view text);
  Parts finish();

 private:
  std::optional<ToolCall> read(std::string_view body) const;
  std::optional<ToolCall> read_elements(std::string_view body) const;
  bool take_call(Parts& parts);

  ToolFormat format_;
  std::shared_ptr<const Json> parameters_;
  bool has_schema_;
  std::string held_;
  size_t searched_ = 0;  ///< for a closing tag, in what is held
  bool has_answer_ = false;
  bool has_calls_ = false;
};

}  // namespace infer
