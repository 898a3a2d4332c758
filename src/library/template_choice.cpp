#include "library/template_choice.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <functional>
#include <map>
#include <unordered_set>

#include "base/log.h"
#include "base/strings.h"
#include "text/tokenizer/keys.h"

namespace infer {
namespace {

// This is in users' files. It is a `general.` key since those are no part of a model's identity.
constexpr const char* kChatFormatKey = "general.infer.chat_format";
constexpr std::string_view kNoChatFormat = "none";

using Phrases = std::initializer_list<std::string_view>;
/// Whether a vocabulary has a token, or a Go template a piece of text.
using HasMarker = std::function<bool(std::string_view)>;

/// Whether one of the phrases is among the words of a name: "llama 2" is in "Llama-2-7B".
bool mentions(std::string_view name, Phrases phrases) {
  std::string words = str(" {} ", lower_case(name));
  std::ranges::replace_if(
      words, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return contains(words, str(" {} ", phrase)); });
}

/// What a model's file, and its entry in Ollama, say about it.
struct ModelFacts {
  ModelFacts(const Checkpoint& checkpoint, const hub::Preset& preset)
      : metadata(checkpoint.metadata),
        tokens(metadata.texts(tokenizing::key::kTokens)),
        architecture(metadata.text("general.architecture").value_or("")),
        own_name(metadata.text("general.name").value_or("")),
        names(str("{} / {} / {}", own_name, metadata.text("general.finetune").value_or(""), preset.name)) {
    if (checkpoint.format == "gguf" && !checkpoint.files.empty()) {
      names += " / " + std::filesystem::path(checkpoint.files[0]).stem().string();
    }
    for (const std::string& token : tokens) {
      if (token.starts_with('<') || token.starts_with('[')) markers.insert(token);
    }
  }

  bool is_named(Phrases phrases) const { return mentions(names, phrases); }
  bool has_token(std::string_view spelling) const { return markers.contains(spelling); }
  bool is_byte_level() const { return metadata.text(tokenizing::key::kModel) == "gpt2"; }
  int64_t size(std::string_view key) const { return metadata.integer(str("{}.{}", architecture, key)).value_or(0); }

  std::string_view end_token() const {
    const int64_t token = metadata.integer(tokenizing::key::kEos).value_or(-1);
    return token >= 0 && token < std::ssize(tokens) ? std::string_view(tokens[token]) : "";
  }

  const Metadata& metadata;
  std::span<const std::string> tokens;
  std::unordered_set<std::string_view> markers;  ///< the tokens that open with a bracket
  std::string architecture;
  std::string own_name;
  std::string names;
};

std::string_view gemma4_format(const ModelFacts& model) {
  return model.size("embedding_length_per_layer_input") > 0 ? "gemma4-small" : "gemma4";
}

std::string_view qwen35_format(const ModelFacts& model) {
  if (model.is_named({"qwen3 8"})) return "qwen3.8";
  constexpr int64_t kWidthOf2B = 2048;
  return model.architecture == "qwen35" && model.size("embedding_length") <= kWidthOf2B ? "qwen3.5-small" : "qwen3.5";
}

std::string_view lfm_format(const ModelFacts& model) { return model.is_named({"lfm2 5"}) ? "lfm2.5" : "lfm2"; }

std::string_view chatml_format(const ModelFacts& model, const HasMarker& has) {
  if (has("<|im_sep|>") || (model.architecture == "phi3" && model.is_byte_level())) return "phi4";
  if (model.architecture == "smollm3") return "smollm3";
  if (model.architecture.starts_with("lfm2")) return lfm_format(model);
  if (model.architecture.starts_with("qwen35")) return qwen35_format(model);
  if (model.is_named({"qwq"})) return "qwq";
  if (model.architecture.starts_with("qwen3")) {
    if (model.is_named({"coder"})) return "qwen3-coder";
    if (model.is_named({"thinking"}) || has("<|im_start|>assistant\n<think>")) return "qwen3-thinking";
    return model.is_named({"instruct"}) ? "qwen3-instruct" : "qwen3";
  }
  if (model.architecture == "qwen2" && has("<tool_call>")) return "qwen2.5";
  return model.is_named({"smollm2"}) ? "smollm2" : "chatml";
}

std::string_view llama3_format(const ModelFacts& model, const HasMarker& has) {
  if (!has("<|eom_id|>") && !has("ipython")) return "llama3";
  constexpr int64_t kWidthOf8B = 4096;
  return model.size("embedding_length") < kWidthOf8B ? "llama3.2" : "llama3.1";
}

std::string_view mistral_format(const ModelFacts& model, const HasMarker& has) {
  if (model.architecture == "mistral3" && model.is_named({"reasoning"})) return "ministral-reasoning";
  if (has("[CALL_ID]") && !has("[THINK]")) return "mistral-v11";
  if (has("[ARGS]")) return "mistral-v13";
  if (has("[SYSTEM_PROMPT]")) return model.is_byte_level() ? "mistral-v7-tekken" : "mistral-v7";
  if (model.architecture == "mistral3") return "mistral-v13";
  if (!model.has_token("[INST]")) return "mistral-v1";
  return model.is_byte_level() ? "mistral-v3-tekken" : "mistral-v3";
}

std::string_view deepseek3_format(const ModelFacts& model) {
  if (model.architecture != "deepseek2" || model.is_named({"r1"})) return "deepseek-r1";  // or one of its distills
  return model.is_named({"v3 1"}) ? "deepseek3.1" : "deepseek3";
}

std::string_view granite_format(const ModelFacts& model, const HasMarker& has) {
  if (!has("<tool_response>")) return "granite";
  return model.is_named({"granite 4 1", "granite4 1"}) ? "granite-4.1" : "granite-4.0";
}

/// A fine-tune keeps the tokens of the model that it came from, so those that fine-tunes add are looked for first.
std::string_view format_by_markers(const ModelFacts& model, const HasMarker& has) {
  if (has("<｜User｜>")) return deepseek3_format(model);
  if (has("<|im_middle|>")) return model.is_named({"thinking"}) ? "kimi-k2-thinking" : "kimi-k2";
  if (has("<|start_of_role|>")) return granite_format(model, has);
  const bool ends_as_llama3 = has("<|start_header_id|>") && model.end_token() == "<|eot_id|>";
  if (has("<|im_start|>") && !ends_as_llama3) return chatml_format(model, has);
  if (has("<|start_header_id|>")) return llama3_format(model, has);
  if (has("<|start|>") && has("<|message|>")) return "gpt-oss";
  if (has("<|turn>")) return gemma4_format(model);
  if (has("<start_of_turn>")) return "gemma";
  if (has("[gMASK]")) return "glm-4.7";
  if (has("<|assistant|>") && has("<|end|>")) return model.is_byte_level() ? "phi4-mini" : "phi3";
  if (has("<|end_of_turn|>")) return "openchat";
  if (has("<<SYS>>")) return "llama2";
  return has("[INST]") ? mistral_format(model, has) : "";
}

std::string_view format_of_go_template(const ModelFacts& model, std::string_view source) {
  const auto has = [&](std::string_view text) { return contains(source, text); };
  if (const std::string_view format = format_by_markers(model, has); !format.empty()) return format;
  if (has("<|assistant|>") && has("</s>")) return "zephyr";
  if (has("USER:") && has("ASSISTANT:")) return "vicuna";
  if (has("### Instruction:") && has("### Response:")) return model.has_token("<|EOT|>") ? "deepseek" : "alpaca";
  return has("User:") && has("Assistant:") && model.has_token("<｜end▁of▁sentence｜>") ? "deepseek2" : "";
}

std::string_view format_of_file(const ModelFacts& model) {
  if (model.architecture == "gpt2") return "";
  if (model.has_token("<｜end▁of▁sentence｜>")) {
    constexpr size_t kMostTokensOfV2 = 102'400;
    if (model.tokens.size() > kMostTokensOfV2) return deepseek3_format(model);
    return model.architecture == "llama" && model.has_token("<|EOT|>") ? "deepseek" : "deepseek2";
  }
  const auto has = [&](std::string_view spelling) { return model.has_token(spelling); };
  if (const std::string_view format = format_by_markers(model, has); !format.empty()) return format;
  // The older formats are plain text, so only a name tells them apart.
  if (model.is_named({"zephyr", "tinyllama"})) return "zephyr";
  if (model.is_named({"vicuna"})) return "vicuna";
  if (model.is_named({"mistral", "mixtral"})) return "mistral-v1";
  return model.is_named({"llama 2", "llama2", "codellama"}) ? "llama2" : "";
}

std::string_view format_of_renderer(const ModelFacts& model, std::string_view renderer) {
  const std::map<std::string_view, std::string_view> formats = {
      {"deepseek3.1", "deepseek3.1"},
      {"gemma4", gemma4_format(model)},
      {"gemma4-large", "gemma4"},
      {"gemma4-small", "gemma4-small"},
      {"glm-4.7", "glm-4.7"},
      {"lfm2", lfm_format(model)},
      {"lfm2-thinking", "lfm2.5"},
      {"qwen3-coder", "qwen3-coder"},
      {"qwen3-vl-instruct", "qwen3-instruct"},
      {"qwen3-vl-thinking", "qwen3-thinking"},
      {"qwen3.5", qwen35_format(model)},
      {"qwen3.8", "qwen3.8"},
  };
  const auto found = formats.find(renderer);
  return found == formats.end() ? "" : found->second;
}

/// Whether a Go template writes any text of its own around the prompt.
bool frames_prompt(std::string_view source) {
  while (trimmed(source).starts_with("{{") && contains(source, "}}")) source.remove_prefix(source.find("}}") + 2);
  return !trimmed(source).empty();
}

/// Unknown unless the entry names a format, or says that the model continues text.
TemplateChoice choice_of_entry(const ModelFacts& model, const hub::Preset& entry) {
  if (!entry.renderer.empty()) {
    return {Tuning::chat, find_builtin_template(format_of_renderer(model, entry.renderer)),
            str("Ollama uses its renderer {}", quote(entry.renderer))};
  }
  const std::string& source = entry.go_template;
  if (const BuiltinTemplate* format = find_builtin_template(format_of_go_template(model, source))) {
    return {Tuning::chat, format, "Ollama's Go template for it has that format"};
  }
  const bool fills_in_code = contains(source, ".Suffix") && !contains(source, ".Messages");
  if (frames_prompt(source) && !fills_in_code) return {Tuning::chat, nullptr, "Ollama uses a Go template of its own"};
  const std::string tag = entry.name.substr(entry.name.rfind(':') + 1);
  if (!fills_in_code && !mentions(tag, {"text", "base", "pt", "code", "python"})) return {};
  return {Tuning::base, find_builtin_template(format_of_file(model)), "Ollama has it continue text"};
}

/// Base models have their family's chat tokens too, so those say nothing of the tuning.
std::pair<Tuning, std::string> tuning_of(const ModelFacts& model, std::string_view format) {
  const auto is_of = [&](Phrases families) {
    return std::ranges::any_of(families, [&](std::string_view family) { return format.starts_with(family); });
  };
  const bool is_gemma = is_of({"gemma"});
  if (model.is_named({"instruct", "chat", "reasoning", "zephyr", "vicuna"}) || (is_gemma && model.is_named({"it"}))) {
    return {Tuning::chat, "its name is a chat model's"};
  }
  if (format.empty()) return {Tuning::unknown, ""};
  if (model.is_named({"base"}) || (is_gemma && model.is_named({"pt"}))) {
    return {Tuning::base, "its name says so"};
  }

  const Phrases ends_of_turns = {"<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end_of_turn|>",
                                 "<turn|>",    "<|end|>",    "<|return|>",    "<|EOT|>"};
  if (std::ranges::count(ends_of_turns, model.end_token()) > 0) {
    return {Tuning::chat, str("its end token is {}", model.end_token())};
  }
  // These publishers release no base model, or put that word in its name.
  if (is_of({"deepseek3", "deepseek-r1", "glm", "gpt-oss", "granite", "phi"})) {
    return {Tuning::chat, "it has that format's tokens"};
  }
  // Only Ollama's converter writes no name, and its library has these families' chat models without their templates.
  if (model.own_name.empty() && is_of({"gemma", "mistral"}) && format != "mistral-v1") {
    return {Tuning::chat, "it has that format's tokens"};
  }
  return {Tuning::base, "neither its name nor its end token is a chat model's"};
}

}  // namespace

TemplateChoice choose_template(const Checkpoint& checkpoint, const hub::Preset& preset) {
  if (checkpoint.metadata.contains(tokenizing::key::kChatTemplate)) return {};
  const ModelFacts model(checkpoint, preset);
  if (TemplateChoice choice = choice_of_entry(model, preset); choice.tuning != Tuning::unknown) return choice;
  const std::string_view format = format_of_file(model);
  if (const std::optional<std::string> kept = checkpoint.metadata.text(kChatFormatKey)) {
    if (kept == kNoChatFormat) return {Tuning::base, find_builtin_template(format), "it was converted from one"};
    return {Tuning::chat, find_builtin_template(*kept), "the model that it was converted from had that format"};
  }
  if (format.empty() && !preset.go_template.empty()) return {Tuning::base, nullptr, "Ollama has it continue text"};
  auto [tuning, reason] = tuning_of(model, format);
  return {tuning, find_builtin_template(format), std::move(reason)};
}

void remember(const TemplateChoice& choice, Metadata& metadata) {
  if (choice.format == nullptr) return;
  metadata.set(kChatFormatKey, std::string(choice.tuning == Tuning::chat ? choice.format->name : kNoChatFormat));
}

void announce(const TemplateChoice& choice) {
  if (choice.stand_in() != nullptr) {
    log::info("the model has no chat template; the built-in {} is used, since {}", choice.format->name, choice.reason);
  } else if (choice.tuning == Tuning::chat) {
    log::warning(
        "the model has no chat template, though {}; prompts are only continued unless --chat-template names one",
        choice.reason);
  }
}

Error no_template(const TemplateChoice& choice) {
  if (choice.tuning == Tuning::base && choice.format != nullptr) {
    return Error(
        "the model has no chat template, and is taken for a base model, since {}; to chat with it anyway, give "
        "--chat-template {} or --chat-template-file",
        choice.reason, choice.format->name);
  }
  return Error(
      "the model has no chat template{}; give --chat-template NAME or --chat-template-file, or continue a "
      "text with `infer run --raw`",
      choice.tuning == Tuning::chat ? str(", and none that is built in is known to fit, though {}", choice.reason)
                                    : "");
}

}  // namespace infer
