// The tools of a request for a response, as the plain functions that chat templates know.
#pragma once

#include <map>

#include "base/json.h"
#include "infer/chat.h"

namespace infer::api::responses {

/// What a client calls a function that the model knows by one name.
struct ToolOrigin {
  std::string name_space;
  std::string name;
  bool is_custom = false;  ///< it takes a free text, which the model gives as the argument `input`
};

using ToolOrigins = std::map<std::string, ToolOrigin>;

/// The model's name for the function that a call or a choice names.
std::string flat_name(const Json& call);

class ToolList {
 public:
  explicit ToolList(const Json& tools) { add(tools); }

  /// Hosted tools, such as `web_search`, are left out.
  void add(const Json& tools, const std::string& name_space = "");
  /// Those that the body's `tool_choice` allows.
  void give_to(const Json& body, ChatRequest& request);
  const ToolOrigins& origins() const { return origins_; }

 private:
  std::vector<Tool> tools_;
  ToolOrigins origins_;
};

}  // namespace infer::api::responses
