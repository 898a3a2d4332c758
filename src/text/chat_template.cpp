#include "text/chat_template.h"

#include <algorithm>

#include "jinja/template.h"

namespace infer {

ChatTemplate::ChatTemplate(std::string_view source)
    : template_(std::make_shared<jinja::Template>(source, "chat template")) {}

MarkedText ChatTemplate::render(const Json& variables, std::optional<int64_t> now) const {
  return template_->render(variables, {.literal = {"messages", "tools", "documents"},
                                       .trusted = {"messages", "role"},  // templates build '<|' + role + '|>'
                                       .none_by_default = {"tools", "documents"},
                                       .now = now});
}

bool ChatTemplate::reads(std::string_view variable) const {
  return std::ranges::count(template_->inputs(), variable) > 0;
}

}  // namespace infer
