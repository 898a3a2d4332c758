// The routes that generate nothing: models, tokens, stored responses, and the server's own state.
#pragma once

#include "text/tokenizer.h"
#include "tools/serve/call.h"

namespace infer::cli {

/// In OpenAI's form, or in Anthropic's if that is the call's protocol.
void list_models(Call& call);
void get_model(Call& call);

void list_tags(Call& call);
void list_loaded(Call& call);
void show_model(Call& call);

void use_tokenizer(Call& call, Json (*work)(const Json& body, const Tokenizer& tokenizer));
void describe_tokenizer(Call& call);

void get_response(Call& call);
void delete_response(Call& call);

void report_health(Call& call);
void report_metrics(Call& call);

}  // namespace infer::cli
