#include "chat/chat_template.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "jinja/template.h"

namespace infer {
namespace {

jinja::RenderOptions chat_options(std::optional<int64_t> now, bool is_lenient) {
  return {.literal = {"messages", "tools", "documents"},
          .trusted = {"messages", "role"},  // templates build '<|' + role + '|>'
          .none_by_default = {"tools", "documents"},
          .now = now,
          .is_lenient = is_lenient};
}

constexpr const char* kProbedContent = "Cxq1";

Json with_parts(Json variables) {
  for (Json& message : variables["messages"]) {
    if (member(message, "content").is_string())
      message["content"] = Json::array({{{"type", "text"}, {"text", message["content"]}}});
  }
  return variables;
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source)
    : template_(std::make_shared<jinja::Template>(source, "chat template")) {
  const auto writes = [&](const Json& variables) {
    try {
      return contains(render_twice(variables, 0).text, kProbedContent);
    } catch (const Error&) {
      return false;
    }
  };
  const Json plain = {{"messages", Json::array({{{"role", "user"}, {"content", kProbedContent}}})},
                      {"bos_token", ""},
                      {"eos_token", ""}};
  needs_parts_ = !writes(plain) && writes(with_parts(plain));
}

MarkedText ChatTemplate::render(const Json& variables, std::optional<int64_t> now) const {
  return template_->render(variables, chat_options(now, false));
}

MarkedText ChatTemplate::render_leniently(const Json& variables, std::optional<int64_t> now) const {
  return needs_parts_ ? render_twice(with_parts(variables), now) : render_twice(variables, now);
}

MarkedText ChatTemplate::render_twice(const Json& variables, std::optional<int64_t> now) const {
  try {
    return render(variables, now);
  } catch (const Error&) {
    return template_->render(variables, chat_options(now, true));
  }
}

bool ChatTemplate::reads(std::string_view variable) const {
  return std::ranges::count(template_->inputs(), variable) > 0;
}

}  // namespace infer
