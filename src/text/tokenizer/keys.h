// The metadata that describes a tokenizer. docs/tokenizers.md explains the keys that are this project's own.
#pragma once

#include <cstdint>

namespace infer::tokenizing {

/// The values of key::kTypes.
enum class TokenType : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

namespace key {

constexpr const char* kModel = "tokenizer.ggml.model";
constexpr const char* kPreTokenizer = "tokenizer.ggml.pre";
constexpr const char* kTokens = "tokenizer.ggml.tokens";
constexpr const char* kTypes = "tokenizer.ggml.token_type";
constexpr const char* kScores = "tokenizer.ggml.scores";
constexpr const char* kMerges = "tokenizer.ggml.merges";
constexpr const char* kBos = "tokenizer.ggml.bos_token_id";
constexpr const char* kEos = "tokenizer.ggml.eos_token_id";
constexpr const char* kEndOfTurn = "tokenizer.ggml.eot_token_id";
constexpr const char* kEndOfMessage = "tokenizer.ggml.eom_token_id";
constexpr const char* kUnknown = "tokenizer.ggml.unknown_token_id";
constexpr const char* kPadding = "tokenizer.ggml.padding_token_id";
constexpr const char* kSuppressed = "tokenizer.ggml.suppress_tokens";
constexpr const char* kAddBos = "tokenizer.ggml.add_bos_token";
constexpr const char* kAddEos = "tokenizer.ggml.add_eos_token";
constexpr const char* kAddSpacePrefix = "tokenizer.ggml.add_space_prefix";
constexpr const char* kPrependScheme = "tokenizer.ggml.metaspace.prepend_scheme";
constexpr const char* kSeparator = "tokenizer.ggml.seperator_token_id";  // so it is spelled
constexpr const char* kAddSeparator = "tokenizer.ggml.add_sep_token";
constexpr const char* kLowercase = "tokenizer.ggml.normalizer.lowercase";
constexpr const char* kStripAccents = "tokenizer.ggml.normalizer.strip_accents";
constexpr const char* kCharacterMap = "tokenizer.ggml.precompiled_charsmap";
constexpr const char* kMergesSpaces = "tokenizer.ggml.remove_extra_whitespaces";
constexpr const char* kChatTemplate = "tokenizer.chat_template";
constexpr const char* kChatTemplateNames = "tokenizer.chat_templates";

// These are in users' files: their names, types and meanings cannot change.
constexpr const char* kPatterns = "tokenizer.infer.patterns";
constexpr const char* kWholeWords = "tokenizer.infer.whole_words";
constexpr const char* kNormalForm = "tokenizer.infer.normal_form";
constexpr const char* kStripBefore = "tokenizer.infer.lstrip_token_ids";
constexpr const char* kStripAfter = "tokenizer.infer.rstrip_token_ids";
constexpr const char* kEndTokens = "tokenizer.infer.end_token_ids";

}  // namespace key
}  // namespace infer::tokenizing
