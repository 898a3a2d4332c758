#include "tools/serve/call.h"

#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/request_size.h"
#include "base/json_text.h"
#include "base/strings.h"

namespace infer::cli {

std::string Call::receive(bool has_tokens) {
  std::string text =
      exchange.body(takes_images ? kLargestBodyWithImages : kLargestBody, [&](size_t bytes) { share.resize(bytes); });
  body_bytes = text.size();
  if (body_bytes > kLargestBody && !contains(text, "image"))  // each protocol has the word; this saves the parsing
    throw api::TooLarge("the body is larger than {} bytes", kLargestBody);
  size_t context = 0;
  for (const api::ModelCard& card : has_tokens ? services.pool.loaded_cards() : std::vector<api::ModelCard>())
    context = std::max(context, card.context);
  if (const size_t most = api::kMostRequestItems + context; count_json_items(text) > most)
    throw api::TooLarge("the body has more than {} keys and values", most);
  exchange.keep_connection();
  return text;
}

void Call::parse(const std::string& text, const std::function<void(const Json&)>& work) {
  const Intake::Turn turn(services.intake, text.size());
  exchange.check_client();
  const Json body = parse_json(text, "the body");
  if (!body.is_object()) throw UsageError("the body must be a JSON object");
  work(body);
}

void Call::read_body(const std::function<void(const Json&)>& work) { parse(receive(false), work); }

/// Other bodies must not wait for their turn while a model is loaded, so this one is then parsed twice.
void Call::read_body_for_model(const std::function<void(const Json&)>& work, bool has_tokens,
                               bool (*needs_model)(const Json&)) {
  const std::string text = receive(has_tokens);
  bool is_done = false;
  parse(text, [&](const Json& body) {
    choice = services.directory.choose(api::text_in(body, "model"));
    model = services.pool.find(*choice.listing);
    is_done = model || (needs_model != nullptr && !needs_model(body));
    if (is_done) work(body);
  });
  if (is_done) return;
  load_model();
  parse(text, work);
}

void Call::load_model() {
  choice = services.directory.renewed(choice);
  model = services.pool.use(*choice.listing, [&] { exchange.check_client(); });
}

void Call::respond(const Json& body) { exchange.respond(200, kJsonType, dump_json(body)); }

}  // namespace infer::cli
