#include "tools/openai.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace infer::cli {

std::string_view name_of(Finish finish) { return finish == Finish::stop ? "stop" : "length"; }

const Json& member(const Json& object, std::string_view key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

void refuse_unsupported(const Json& request) {
  const Json harmless = {{"n", 1}, {"best_of", 1}, {"echo", false}, {"suffix", ""}, {"functions", Json::array()}};
  for (const auto& [name, value] : harmless.items()) {
    if (!member(request, name).is_null() && member(request, name) != value) throw Error("{} is not supported", name);
  }
}

Json usage_of(size_t prompt_tokens, size_t completion_tokens) {
  return {{"prompt_tokens", prompt_tokens},
          {"completion_tokens", completion_tokens},
          {"total_tokens", prompt_tokens + completion_tokens}};
}

Json Envelope::around(Json choices, bool is_chunk) const {
  const char* chat_kind = is_chunk ? "chat.completion.chunk" : "chat.completion";
  return {{"id", str("{}-{}", is_chat ? "chatcmpl" : "cmpl", id)},
          {"object", is_chat ? chat_kind : "text_completion"},
          {"created", created},
          {"model", model},
          {"choices", std::move(choices)}};
}

}  // namespace infer::cli
