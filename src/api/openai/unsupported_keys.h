// The keys of OpenAI's, llama-server's and vLLM's requests that would change the answer, and that we do not honour.
#pragma once

#include <string_view>

#include "base/json.h"

namespace infer::api {

/// Throws an Error that names the key if a request asks for something that we lack and that would be wrong to ignore.
/// `honoured` are keys that its route does implement.
void refuse_unsupported(const Json& request, std::initializer_list<std::string_view> honoured = {});

bool is_unsupported(std::string_view key);

}  // namespace infer::api
