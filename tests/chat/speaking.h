// A chat template with a vocabulary of bytes and markers, and what its parser and grammar make of a model's text.
#pragma once

#include <gtest/gtest.h>

#include <regex>

#include "base/format.h"
#include "base/strings.h"
#include "chat/answer_grammar.h"
#include "chat/renderer.h"
#include "formats/metadata.h"
#include "text/stream.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/keys.h"

namespace infer::test {

/// What a vocabulary makes of the tags in its template.
enum class Markers { control, user_defined, text };

inline const std::vector<std::string> kEndsOfTurns = {"</s>",
                                                      "<|im_end|>",
                                                      "<|eot_id|>",
                                                      "<|eom_id|>",
                                                      "<|eot|>",
                                                      "<|content_model_end_sampling|>",
                                                      "<SPECIAL_12>",
                                                      "<|return|>",
                                                      "<|call|>",
                                                      "<|end_of_text|>",
                                                      "<turn|>",
                                                      "<seed:eos>",
                                                      "[e~[",
                                                      "<|tool_response>",
                                                      "<｜end▁of▁sentence｜>",
                                                      "<|END_OF_TURN_TOKEN|>",
                                                      "<sep>"};

/// The ends of turns are tokens in any case. `texts` has the markers.
inline Tokenizer vocabulary_for(const std::string& texts, Markers markers) {
  std::vector<std::string> spellings;
  for (int byte = 0; byte < 256; ++byte)
    tokenizing::append_spelling(tokenizing::Alphabet::byte_level, std::string(1, static_cast<char>(byte)),
                                spellings.emplace_back());
  std::vector<int32_t> types(spellings.size(), 1);
  std::vector<int32_t> ends;
  for (const std::string& end : kEndsOfTurns) {
    ends.push_back(static_cast<int32_t>(spellings.size()));
    spellings.push_back(end);
    types.push_back(3);
  }
  static const std::regex kMarker(
      R"(<\|[\w/"]+\|?>|<\w+\|>|<｜tool[^<>]*｜>|<｜(User|Assistant)｜>|｜DSML｜|\[/?[A-Z_]+\]|</?(\w+:)?(think|tool_calls?|arg_key|arg_value)>)");
  for (std::sregex_iterator found(texts.begin(), texts.end(), kMarker), end; markers != Markers::text && found != end;
       ++found) {
    if (std::ranges::count(spellings, found->str()) > 0) continue;
    spellings.push_back(found->str());
    types.push_back(markers == Markers::control ? 3 : 4);
  }
  Metadata metadata;
  metadata.set(tokenizing::key::kModel, std::string("gpt2"));
  metadata.set(tokenizing::key::kPreTokenizer, std::string("gpt-2"));
  metadata.set(tokenizing::key::kTokens, spellings);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.merges", std::vector<std::string>());
  metadata.set(tokenizing::key::kEndTokens, ends);
  return Tokenizer(metadata);
}

inline const std::vector<Tool> kTools = {
    {"get_tide", "The tide.",
     R"({"type": "object", "properties": {"harbour": {"type": "string", "description": "A"},
         "hours": {"type": "integer", "maximum": 99, "description": "B"}, "code": {"type": "string", "description": "C"},
         "unit": {"enum": ["m", "ft"], "type": "string", "description": "D"}}, "required": ["harbour"]})"},
    {"get_tide_table", "A table.",
     R"({"type": "object", "properties": {"days": {"type": "array", "description": "E"},
         "exact": {"type": "boolean", "description": "F"}, "note": {"type": ["string", "null"], "description": "G"}},
         "required": []})"}};

class Speaking {
 public:
  /// `more_markers` are tokens beside those that the template spells out.
  Speaking(const std::string& source, Markers markers, const std::string& more_markers = "")
      : tokenizer(vocabulary_for(source + more_markers, markers)), renderer(source, variables(), tokenizer) {}

  static Json variables() { return {{"add_generation_prompt", true}, {"bos_token", "<s>"}, {"eos_token", "</s>"}}; }

  chat::AnswerGrammar grammar(const std::vector<Tool>& tools = kTools, const AnswerFormat& format = {},
                              bool needs_call = false) const {
    std::vector<std::string_view> pieces(tokenizer.size());
    std::vector<grammar::Ranges::Range> ends;
    for (Token token = 0; token < std::ssize(pieces); ++token) {
      if (tokenizer.ends_generation(token)) ends.emplace_back(token, token);
      if (!tokenizer.is_control(token)) pieces[token] = tokenizer.piece(token);
    }
    chat::AnswerRules rules = {.format = format, .needs_call = needs_call};
    for (const Tool& tool : tools) rules.functions.push_back({tool.name, tool.parameters, tool.is_strict});
    return {rules, renderer.syntax(), std::make_shared<grammar::TokenTrie>(pieces, grammar::Ranges(ends))};
  }

  /// Up to the end of a turn. Between « and », every byte is a token of its own.
  std::vector<Token> tokens(std::string_view text) const {
    std::vector<Token> all;
    for (; !text.empty(); text = after(text, "»")) {
      for (const Token token : tokenizer.encode(before(text, "«"), {.add_special = false})) all.push_back(token);
      for (const char byte : between(text, "«", "»")) all.push_back(static_cast<uint8_t>(byte));
    }
    all.erase(std::ranges::find_if(all, [&](Token token) { return tokenizer.ends_generation(token); }), all.end());
    return all;
  }

  /// It is checked to be the same for several sizes of tokens.
  ChatMessage parsed(std::string_view text, const chat::Functions& functions, chat::Opening opening = {},
                     AnswerFormat::Kind format = {}, bool is_cut_off = false) const {
    std::vector<ChatMessage> results;
    for (const size_t step : {1, 2, 3, 7, 100'000}) {
      chat::Parser parser(renderer.syntax(), functions, opening, format);
      StreamDecoder decoder(tokenizer);
      ChatAnswer answer;
      const auto add = [&](const chat::Parser::Events& events) {
        for (const ChatEvent::What& event : events) answer.add({0, 0, event});
      };
      std::string pending;
      for (size_t count = 0; const Token token : tokens(text)) {
        pending += renderer.syntax().markers.contains(token) ? chat::token_code(token) : decoder.push(token);
        if (++count % step == 0) add(parser.push(std::exchange(pending, {})));
      }
      add(parser.push(pending));
      add(parser.finish(is_cut_off));
      results.push_back(answer.message);
      EXPECT_EQ(shown(results.back()), shown(results[0])) << "in pieces of " << step;
    }
    return results[0];
  }

  /// As "thinking|text|name{arguments}|...".
  static std::string shown(const ChatMessage& message) {
    std::string text = message.thinking() + "|" + message.text();
    for (const ToolCall& call : message.calls()) text += str("|{}{}", call.name, call.arguments);
    return text;
  }

  std::string read(std::string_view text, chat::Opening opening = {}) const {
    return shown(parsed(text, grammar().functions, opening));
  }

  /// The text up to and with the first token that the grammar refuses. Empty if it admits all, and then the end.
  std::string refused(std::string_view text, const chat::AnswerGrammar& rules, chat::Opening opening = {}) const {
    grammar::Matcher matcher = rules.matcher(opening);
    std::string seen;
    for (const Token token : tokens(text)) {
      seen += tokenizer.piece(token);
      if (!matcher.allows(token)) return seen;
      matcher.advance(token);
    }
    return matcher.allows(*tokenizer.single_token("</s>")) ? "" : seen + "(end)";
  }

  std::string prompt(const ChatRequest& request) const {
    std::string text;
    for (const Token token : renderer.prompt(request, request.messages).tokens) text += tokenizer.piece(token);
    return text;
  }

  Tokenizer tokenizer;
  chat::Renderer renderer;
};

}  // namespace infer::test
