#include "chat/chat_template.h"

#include <algorithm>

#include "base/error.h"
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

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source)
    : template_(std::make_shared<jinja::Template>(source, "chat template")) {}

MarkedText ChatTemplate::render(const Json& variables, std::optional<int64_t> now) const {
  return template_->render(variables, chat_options(now, false));
}

MarkedText ChatTemplate::render_leniently(const Json& variables, std::optional<int64_t> now) const {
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
