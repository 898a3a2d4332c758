#include "api/responses/tool_list.h"

#include <nlohmann/json.hpp>

#include <set>

#include "api/fields.h"
#include "api/shared_keys.h"
#include "base/error.h"

namespace infer::api::responses {
namespace {

constexpr const char* kFreeText = R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})";

/// As Codex joins them for models without namespaces, and as its prompts spell them.
std::string joined_name(const std::string& name_space, const std::string& name) {
  constexpr size_t kLongest = 256;
  if (name_space.size() > kLongest) throw UsageError("a namespace's name is longer than {} bytes", kLongest);
  return name_space.empty() || name_space.ends_with("__") ? name_space + name : str("{}__{}", name_space, name);
}

}  // namespace

std::string flat_name(const Json& call) {
  return joined_name(text_in(call, "namespace"), name_in(call, "name", "a call or a choice of tool"));
}

void ToolList::add(const Json& tools, const std::string& name_space) {
  for (const Json& given : tools) {
    const std::string type = name_in(given, "type", "a tool");
    if (type == "namespace" && name_space.empty()) add(list_in(given, "tools"), name_in(given, "name", "a namespace"));
    if (type != "function" && type != "custom") continue;
    Tool tool = read_function(given, "parameters");
    const ToolOrigin origin = {name_space, tool.name, type == "custom"};
    if (origin.is_custom) tool.parameters = kFreeText;
    if (const std::string grammar = text_in(member(given, "format"), "definition"); !grammar.empty())
      tool.description += "\nIts input has this grammar:\n" + grammar;
    tool.name = joined_name(name_space, tool.name);
    const auto [known, is_new] = origins_.emplace(tool.name, origin);
    if (known->second.name_space != name_space) throw UsageError("two tools come to the name {}", quote(tool.name));
    if (is_new) tools_.push_back(std::move(tool));
  }
}

void ToolList::give_to(const Json& body, ChatRequest& request) {
  const Json& choice = member(body, "tool_choice");
  const Json& type = member(choice, "type");
  const bool names_one = type == "function" || type == "custom";
  if (!choice.is_null() && choice != "auto" && choice != "required" && choice != "none" && !names_one &&
      type != "allowed_tools")
    throw UsageError(
        "tool_choice must be none, auto, required, allowed_tools or a function; there are no hosted tools");
  if (choice == "none") return;
  request.tool_choice = {.is_required = names_one || choice == "required" || member(choice, "mode") == "required",
                         .only = names_one ? flat_name(choice) : "",
                         .allows_several = !names_one && flag_in(body, "parallel_tool_calls").value_or(true)};
  std::set<std::string> allowed;
  for (const Json& each : list_in(choice, "tools")) {
    if (each.contains("name")) allowed.insert(flat_name(each));
  }
  for (Tool& tool : tools_) {
    if (type != "allowed_tools" || allowed.contains(tool.name) || allowed.contains(origins_[tool.name].name_space))
      add_tool(std::move(tool), request);
  }
}

}  // namespace infer::api::responses
