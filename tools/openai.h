// What batches and the server share of OpenAI's format.
#pragma once

#include <string_view>

#include "base/json.h"
#include "infer/engine.h"

namespace infer::cli {

std::string_view name_of(Finish finish);

/// Null if it is absent, or if `object` is none.
const Json& member(const Json& object, std::string_view key);

/// Throws if a request asks for several choices, or for something else that would be wrong to ignore.
void refuse_unsupported(const Json& request);

Json usage_of(size_t prompt_tokens, size_t completion_tokens);

/// What surrounds the choices of one completion.
struct Envelope {
  bool is_chat;
  std::string id;  ///< without its prefix
  int64_t created;
  std::string model;

  Json around(Json choices, bool is_chunk = false) const;
};

}  // namespace infer::cli
