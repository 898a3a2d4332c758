#include "tools/serve/lookups.h"

#include <nlohmann/json.hpp>

#include "api/anthropic/anthropic.h"
#include "api/fields.h"
#include "api/ollama/ollama.h"
#include "api/openai/openai.h"
#include "library/facts.h"
#include "tools/serve/model_facts.h"

namespace infer::cli {
namespace {

/// A loaded model's context is known, and may be shorter than the one that its file states.
api::ModelCard current_card(Services& services, const ModelDirectory::Choice& choice) {
  for (api::ModelCard& card : services.pool.loaded_cards()) {
    if (std::exchange(card.name, choice.name) == choice.listing->name) return card;
  }
  return services.directory.card(choice);
}

std::vector<api::ModelCard> current_cards(Services& services) {
  const std::vector<ModelDirectory::Choice> choices = services.directory.all();
  std::vector<api::ModelCard> cards;
  cards.reserve(choices.size());
  for (const ModelDirectory::Choice& choice : choices) cards.push_back(current_card(services, choice));
  return cards;
}

bool is_anthropics(const Call& call) { return call.protocol->error == api::anthropic::error; }

}  // namespace

void list_models(Call& call) {
  call.respond(
      (is_anthropics(call) ? api::anthropic::model_list : api::openai::model_list)(current_cards(call.services)));
}

void get_model(Call& call) {
  const api::ModelCard card = current_card(call.services, call.services.directory.choose(call.name, true));
  call.respond((is_anthropics(call) ? api::anthropic::model_entry : api::openai::model_entry)(card));
}

void list_tags(Call& call) { call.respond(api::ollama::tags(current_cards(call.services))); }

void list_loaded(Call& call) { call.respond(api::ollama::loaded_models(call.services.pool.loaded_cards())); }

void show_model(Call& call) {
  ModelDirectory& directory = call.services.directory;
  std::string name;
  call.read_body(
      [&](const Json& body) { name = api::text_in(body, member(body, "model").is_null() ? "name" : "model"); });
  const ModelDirectory::Choice choice = directory.choose(name);
  call.respond(api::ollama::shown_model(current_card(call.services, choice), directory.abilities(choice)));
}

void use_tokenizer(Call& call, Json (*work)(const Json&, const Tokenizer&)) {
  std::string result;
  call.read_body_for_model([&](const Json& body) { result = dump_json(work(body, tokenizer_of(call.model->model))); },
                           true);
  call.share.resize(result.size());
  call.exchange.respond(200, kJsonType, result);
}

void describe_tokenizer(Call& call) {
  call.choice = call.services.directory.choose(call.exchange.parameter("model"));
  call.exchange.keep_connection();
  call.model = call.services.pool.find(*call.choice.listing);
  if (!call.model) call.load_model();
  call.respond(
      tokenizer_info(call.model->model, call.services.flags.chat_options(), call.model->options().context_size));
}

void get_response(Call& call) {
  if (call.exchange.parameter("stream") == "true") throw Refusal{400, "a stored response cannot be streamed again"};
  call.exchange.respond(200, kJsonType, call.services.store.find(digest_of(call.key), call.name)->response);
}

void delete_response(Call& call) {
  call.services.store.remove(digest_of(call.key), call.name);
  call.respond({{"id", call.name}, {"object", "response"}, {"deleted", true}});
}

void report_health(Call& call) {
  call.services.pool.check_files();
  call.respond({{"status", "ok"}});
}

void report_metrics(Call& call) {
  call.exchange.respond(200, "text/plain; version=0.0.4", call.services.metrics.text());
}

}  // namespace infer::cli
