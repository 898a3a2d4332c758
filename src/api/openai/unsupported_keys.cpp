#include "api/openai/unsupported_keys.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "api/settings.h"
#include "base/error.h"

namespace infer::api {
namespace {

/// For each key, the values besides null that ask for nothing. A key that only tunes one of these is not listed.
constexpr std::string_view kNeutralValues = R"({
  "best_of": [1], "echo": [false], "suffix": [""], "functions": [[]], "function_call": ["none", "auto"],
  "modalities": [["text"], []], "audio": [], "verbosity": ["medium"], "web_search_options": [], "moderation": [],

  "n_cmpl": [1], "n_probs": [0], "post_sampling_probs": [false], "response_fields": [[]], "n_indent": [0],
  "t_max_predict_ms": [-1, 0], "min_keep": [0, 1], "mirostat": [0], "dynatemp_range": [0], "top_n_sigma": [-1, 0],
  "adaptive_target": [], "tfs_z": [1],
  "grammar_lazy": [false], "preserved_tokens": [[]], "generation_prompt": [""],
  "parse_tool_calls": [true],

  "chat_template": [""], "include_reasoning": [true],
  "use_beam_search": [false], "min_tokens": [0], "include_stop_str_in_output": [false], "skip_special_tokens": [true],
  "allowed_token_ids": [], "bad_words": [[]], "logits_processors": [[]], "repetition_detection": [],
  "watermarking": [false], "vllm_xargs": [{}], "truncate_prompt_tokens": [], "prompt_embeds": [],
  "prompt_logprobs": [], "logprob_token_ids": [[]], "return_token_ids": [false], "return_tokens_as_token_ids": [false],
  "return_prompt_text": [false], "guided_whitespace_pattern": [], "structural_tag": []
})";

/// llama-server takes any negative value of these as off.
constexpr std::array<std::string_view, 4> kOffIfNegative = {"top_n_sigma", "dynatemp_range", "adaptive_target",
                                                            "t_max_predict_ms"};

const Json& neutral_values() {
  static const Json kNeutral = parse_json(kNeutralValues, "the neutral values");
  return kNeutral;
}

void refuse_unless_among(const Json& neutral, std::string_view name, const Json& value) {
  const Json plain = unquoted(value);
  if (plain.is_number() && plain < 0 && std::ranges::count(kOffIfNegative, name) > 0) return;
  const auto is_meant = [&](const Json& each) { return each == value || each == plain; };
  if (!value.is_null() && std::ranges::none_of(neutral, is_meant)) throw Error("{} is not supported", name);
}

}  // namespace

void refuse_unsupported(const Json& request, std::initializer_list<std::string_view> honoured) {
  for (const auto& [name, neutral] : neutral_values().items()) {
    if (std::ranges::count(honoured, name) == 0) refuse_unless_among(neutral, name, member(request, name));
  }
  // A template writes the special tokens of a chat, and the tokenizer adds those of a text.
  refuse_unless_among(Json::array({member(request, "messages").is_null()}), "add_special_tokens",
                      member(request, "add_special_tokens"));
}

bool is_unsupported(std::string_view key) { return neutral_values().contains(key) || key == "add_special_tokens"; }

}  // namespace infer::api
