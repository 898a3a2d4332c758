// /tokenize and /detokenize.
#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/llama/llama.h"
#include "api/request_size.h"
#include "base/utf8.h"
#include "text/stream.h"

namespace infer::api::llama {

Json tokenize(const Json& body, const Tokenizer& tokenizer) {
  constexpr size_t kMostTokens = 1 << 21;
  const bool is_vllms = member(body, "content").is_null();
  if (is_vllms && member(body, "prompt").is_null()) throw UsageError("give the text as content or as prompt");
  const bool adds_special = flag_in(body, is_vllms ? "add_special_tokens" : "add_special").value_or(is_vllms);
  const std::vector<Token> tokens = tokenizer.encode(text_in(body, is_vllms ? "prompt" : "content"),
                                                     {adds_special, flag_in(body, "parse_special").value_or(true)});
  const bool has_pieces = flag_in(body, "with_pieces").value_or(false);
  if (const size_t most = has_pieces ? kMostRequestItems : kMostTokens; tokens.size() > most)
    throw TooLarge("the text has more than {} tokens; send it in parts", most);
  if (!has_pieces) return {{"tokens", tokens}, {"count", tokens.size()}};
  Json list = Json::array();
  for (const Token token : tokens) {
    const std::string_view piece = tokenizer.piece(token);
    list.push_back(
        {{"id", token},
         {"piece", utf8::is_valid(piece) ? Json(piece) : Json(std::vector<uint8_t>(piece.begin(), piece.end()))}});
  }
  return {{"tokens", std::move(list)}, {"count", tokens.size()}};
}

/// llama.cpp keeps the space that SentencePiece puts before a text, and vLLM drops it.
Json detokenize(const Json& body, const Tokenizer& tokenizer) {
  const Json& tokens = member(body, "tokens");
  if (!is_token_list(tokens)) throw UsageError("tokens must be a list of token ids");
  const auto decoded = [&](bool drops_space) {
    StreamDecoder decoder(tokenizer, {.show_control = true, .drop_prefix_space = drops_space});
    std::string text;
    for (const Json& token : tokens) text += decoder.push(token);
    return text + decoder.finish();
  };
  return {{"content", decoded(false)}, {"prompt", decoded(true)}};
}

}  // namespace infer::api::llama
