// A request's settings by name, as batch records, chat commands and other programs' files spell them.
#pragma once

#include <string_view>

#include "base/json.h"
#include "infer/chat.h"

namespace infer::api {

/// A number or a truth value, which may stand in quotes, as vLLM allows. Anything else gives something that is neither.
Json unquoted(const Json& value);

/// Gives false if `name` is no sampling setting, and throws a UsageError if the value is of the wrong kind. Null leaves
/// the setting as it is, and so do a seed of -1 and, as in llama.cpp, a DRY base below 1.
bool set_by_name(Sampling& sampling, std::string_view name, const Json& value);
/// The same, with `max_tokens`, `stop`, `ignore_eos`, `reasoning_budget` and `cache_salt`.
bool set_by_name(ChatRequest& request, std::string_view name, const Json& value);
/// For each key of an object that is a setting. Of the names for `max_tokens`, llama-server's choice wins.
void set_all_by_name(ChatRequest& request, const Json& object);

/// Every setting that shapes the answer, under its first name, in the form that set_by_name() takes.
Json by_name(const ChatRequest& request);

}  // namespace infer::api
