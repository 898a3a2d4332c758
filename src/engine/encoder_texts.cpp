#include "engine/encoder_texts.h"

#include "base/memory.h"
#include "base/strings.h"
#include "engine/sampler_settings.h"

namespace infer {

EncoderTexts::EncoderTexts(const LoadedModel& model, size_t max_tokens)
    : encoder_(*model.network.encoder),
      tokenizer_(model.tokenizer),
      max_tokens_(max_tokens),
      pair_prompt_(model.checkpoint.metadata.text("tokenizer.chat_template.rerank")) {
  if (tokenizer_.adds_bos()) single_.before = {*tokenizer_.bos()};
  if (tokenizer_.adds_eos()) single_.after = {*tokenizer_.eos()};
  if (!encoder_.ranks) return;
  if (pair_prompt_ && !contains(after(*pair_prompt_, "{query}"), "{document}"))
    throw Error("the reranker's prompt has no {{query}} and then {{document}}");
  if (!pair_prompt_ && single_.after.empty())
    throw Error("the reranker has neither a prompt nor a token that parts two texts");
  if (pair_prompt_) return;
  // RoBERTa doubles its separator, and BERT gives the second text another token type.
  const bool is_roberta = tokenizer_.spelling(*tokenizer_.eos()) == "</s>";
  pair_ = {single_.before, std::vector(is_roberta ? 2 : 1, *tokenizer_.eos()), single_.after};
  has_types_ = !is_roberta && encoder_.types && model.network.graph.width(*encoder_.types) > 1;
}

void EncoderTexts::refuse_unless_truncating(size_t tokens, bool truncates) const {
  if (truncates) return;
  throw UsageError("the {} {} tokens, but the model takes {}; shorten it, or ask for truncation",
                   encoder_.ranks ? "document and the query have" : "text has", tokens, max_tokens_);
}

/// As in transformers, the longer text gives way first.
PreparedText EncoderTexts::framed(const Frame& frame, std::vector<Token> first, std::vector<Token> second,
                                  bool truncates) const {
  const size_t markers = frame.before.size() + frame.between.size() + frame.after.size();
  PreparedText text{.is_truncated = markers + first.size() + second.size() > max_tokens_};
  if (text.is_truncated) {
    refuse_unless_truncating(markers + first.size() + second.size(), truncates && markers < max_tokens_);
    const size_t room = max_tokens_ - markers;
    std::vector<Token>& shorter = first.size() <= second.size() ? first : second;
    shorter.resize(std::min(shorter.size(), room / 2));
    (&shorter == &first ? second : first).resize(room - shorter.size());
  }
  for (const std::span<const Token> part :
       std::initializer_list<std::span<const Token>>{frame.before, first, frame.between, second, frame.after})
    text.tokens.insert(text.tokens.end(), part.begin(), part.end());
  if (text.tokens.empty()) throw UsageError("the text is empty");
  if (has_types_) text.second_start = text.tokens.size() - second.size() - frame.after.size();
  return text;
}

PreparedText EncoderTexts::text(std::string_view text, const TextOptions& options) const {
  const std::string& name = options.prompt_name ? *options.prompt_name : encoder_.default_prompt;
  const auto prompt = encoder_.prompts.find(name);
  if (prompt == encoder_.prompts.end() && !name.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(encoder_.prompts, std::back_inserter(names),
                           [](const auto& entry) { return printable(entry.first); });
    throw UsageError("the model has no prompt named {}; it has {}", quote(name),
                     names.empty() ? "none" : join(names, ", "));
  }
  const std::string whole = (name.empty() ? "" : prompt->second) + std::string(text);
  return framed(single_, tokenizer_.encode(whole, {.add_special = false}), {}, options.truncates);
}

/// The markers are the only sign that the ids are this model's. LangChain sends those of OpenAI's tokenizer.
PreparedText EncoderTexts::tokens(std::span<const Token> given, bool truncates) const {
  const size_t markers = single_.before.size() + single_.after.size();
  if (given.size() < markers || !std::ranges::equal(given.first(single_.before.size()), single_.before) ||
      !std::ranges::equal(given.last(single_.after.size()), single_.after))
    throw UsageError(
        "the token ids lack this model's markers around a text, so they may be another tokenizer's; send texts (in "
        "LangChain, set check_embedding_ctx_length=False)");
  for (const Token token : given) check_token(token, tokenizer_, "input");
  given = given.subspan(single_.before.size(), given.size() - markers);
  return framed(single_, {given.begin(), given.end()}, {}, truncates);
}

/// The texts are tokenized with the words around them, and cannot spell a control token.
PreparedText EncoderTexts::in_prompt(std::string_view query, std::string_view document, bool truncates) const {
  const auto own = [&](std::string_view words) { return tokenizer_.encode(words, {.add_special = false}); };
  const auto given = [&](std::string_view text) {
    return tokenizer_.encode(text, {.add_special = false, .parse_special = false});
  };
  const std::string_view opening = before(*pair_prompt_, "{query}");
  const std::string_view middle = between(*pair_prompt_, "{query}", "{document}");
  const std::string start = str("{}{}{}{}", opening, query, middle, document);
  const TextRange literal[] = {{opening.size(), opening.size() + query.size()},
                               {start.size() - document.size(), start.size()}};
  const std::vector<Token> closing = own(after(after(*pair_prompt_, "{query}"), "{document}"));
  PreparedText whole =
      framed({.after = closing}, tokenizer_.encode(start, {.add_special = false, .literal = literal}), {}, truncates);
  if (!whole.is_truncated) return whole;
  // That has cut only the document, which must keep half of the room.
  const Frame frame = {own(opening), own(middle), closing};
  const std::vector<Token> asked = given(query);
  if (frame.before.size() + frame.between.size() + closing.size() + 2 * asked.size() <= max_tokens_) return whole;
  return framed(frame, asked, given(document), true);
}

PreparedText EncoderTexts::pair(std::string_view query, std::string_view document, bool truncates) const {
  if (pair_prompt_) return in_prompt(query, document, truncates);
  return framed(pair_, tokenizer_.encode(query, {.add_special = false}),
                tokenizer_.encode(document, {.add_special = false}), truncates);
}

}  // namespace infer
