#include "chat/probe.h"

#include "base/error.h"

namespace infer::chat {
namespace {

Json probe_tools() {
  const Json text = {{"type", "string"}, {"description", "A text."}};
  const Json parameters = {{"type", "object"},
                           {"properties", {{probe::kKeys[0], text}, {probe::kKeys[1], text}}},
                           {"required", Json::array()}};
  Json tools = Json::array();
  for (const char* name : probe::kNames) {
    tools.push_back(
        {{"type", "function"}, {"function", {{"name", name}, {"description", "A tool."}, {"parameters", parameters}}}});
  }
  return tools;
}

}  // namespace

Json probe::call(size_t which, const Json& arguments) {
  return {{"id", kIds[which]}, {"type", "function"}, {"function", {{"name", kNames[which]}, {"arguments", arguments}}}};
}

std::string Prober::render(const std::vector<Json>& messages, const Options& options) const {
  Json variables = variables_;
  variables["messages"] = messages;
  variables["add_generation_prompt"] = options.asks_for_answer;
  variables[kThinkingSwitch] = options.thinks;
  // A template that is only meant for tools needs a list of them, even an empty one.
  for (const Json& tools :
       options.has_tools ? std::vector<Json>(1, probe_tools()) : std::vector<Json>{Json(), Json::array()}) {
    variables["tools"] = tools;
    try {
      return template_.render_leniently(variables, 0).text;
    } catch (const Error&) {
    }
  }
  return "";
}

}  // namespace infer::chat
