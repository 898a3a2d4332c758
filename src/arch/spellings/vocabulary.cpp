// What Ollama's converter, and old ones of llama.cpp, leave out of the `tokenizer.` keys or get wrong in them.
#include <algorithm>
#include <cctype>

#include "arch/spellings/editor.h"
#include "base/base64.h"
#include "formats/tensor_names.h"

namespace infer::spellings {
namespace {

constexpr const char* kModelKey = "tokenizer.ggml.model";
constexpr const char* kPreKey = "tokenizer.ggml.pre";
constexpr const char* kTokensKey = "tokenizer.ggml.tokens";
constexpr const char* kTypesKey = "tokenizer.ggml.token_type";
constexpr const char* kScoresKey = "tokenizer.ggml.scores";
constexpr const char* kSpacePrefixKey = "tokenizer.ggml.add_space_prefix";

// GGUF's token types.
constexpr int32_t kNormalToken = 1;
constexpr int32_t kUserDefinedToken = 4;
constexpr int32_t kUnusedToken = 5;
constexpr int32_t kByteToken = 6;

/// A token that tells a byte-level vocabulary from the others.
struct Landmark {
  size_t id;
  std::string_view spelling;
  std::string_view pre_tokenizer;
};

constexpr Landmark kLandmarks[] = {
    {128000, "<|begin_of_text|>", "llama-bpe"},
    {128009, "<|eot_id|>", "llama-bpe"},
    {151643, "<|endoftext|>", "qwen2"},
    {199999, "<|endoftext|>", "gpt-4o"},
    {100257, "<|endoftext|>", "dbrx"},
    {100257, "<|end_of_text|>", "dbrx"},
    {50256, "<|endoftext|>", "gpt-2"},
    {3, "[INST]", "tekken"},
    {32013, "<｜begin▁of▁sentence｜>", "deepseek-coder"},
    {100000, "<｜begin▁of▁sentence｜>", "deepseek-llm"},
    {0, "<｜begin▁of▁sentence｜>", "deepseek-v3"},
    {1, "<fim_prefix>", "starcoder"},
    {3, "<repo_name>", "smollm"},
    {0, ">>TITLE<<", "falcon"},
};

/// For a vocabulary without a landmark.
constexpr std::pair<std::string_view, std::string_view> kFamilyPreTokenizers[] = {
    {"gpt-oss", "gpt-4o"}, {"gpt2", "gpt-2"},     {"lfm2", "lfm2"},     {"mistral3", "tekken"},  {"qwen2", "qwen2"},
    {"qwen3", "qwen2"},    {"qwen3moe", "qwen2"}, {"qwen35", "qwen35"}, {"qwen35moe", "qwen35"},
};

/// Old files name none, and Ollama writes "default" for each that it does not know.
void name_pre_tokenizer(Editor& file) {
  Metadata& metadata = file.metadata();
  if (!lacks_pre_tokenizer(metadata)) return;
  const std::span<const std::string> tokens = metadata.texts(kTokensKey);
  for (const auto& [id, spelling, name] : kLandmarks) {
    if (id < tokens.size() && tokens[id] == spelling) return metadata.set(kPreKey, std::string(name));
  }
  for (const auto& [family, name] : kFamilyPreTokenizers) {
    if (family == file.family()) metadata.set(kPreKey, std::string(name));
  }
}

template <class Items>
void keep_first(Metadata& metadata, const char* key, size_t count) {
  if (const auto* items = std::get_if<Items>(metadata.find(key)); items != nullptr && items->size() > count)
    metadata.set(key, Items(items->begin(), items->begin() + static_cast<ptrdiff_t>(count)));
}

/// Added tokens for images may have no rows in the embedding, as in Gemma 3.
void drop_tokens_without_rows(Editor& file) {
  Metadata& metadata = file.metadata();
  const Tensor* embedding = file.tensor(kEmbeddingName);
  if (embedding == nullptr || metadata.texts(kTokensKey).size() <= embedding->rows()) return;
  const size_t rows = embedding->rows();
  const std::vector<int64_t> types = metadata.integers(kTypesKey);
  const bool are_added = types.size() > rows && std::ranges::count(std::span(types).subspan(rows), kNormalToken) == 0;
  if (!are_added && file.family() != "gemma3") return;
  keep_first<std::vector<std::string>>(metadata, kTokensKey, rows);
  keep_first<std::vector<int32_t>>(metadata, kTypesKey, rows);
  keep_first<std::vector<float>>(metadata, kScoresKey, rows);
}

void change_types(Metadata& metadata, int32_t from, int32_t to, bool (*applies)(std::string_view spelling)) {
  const std::span<const std::string> tokens = metadata.texts(kTokensKey);
  const std::vector<int64_t> before = metadata.integers(kTypesKey);
  std::vector<int32_t> types(before.begin(), before.end());
  for (size_t id = 0; id < std::min(types.size(), tokens.size()); ++id) {
    if (types[id] == from && applies(tokens[id])) types[id] = to;
  }
  if (!std::ranges::equal(types, before)) metadata.set(kTypesKey, std::move(types));
}

bool is_byte_spelling(std::string_view spelling) {
  return spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>') &&
         spelling.find_first_not_of("0123456789ABCDEF", 3) == 5;
}

/// The published Gemmas take these whole wherever they stand: tags such as "<table>", and runs of one kind of blank.
bool is_gemmas_added_token(std::string_view spelling) {
  const auto is_run_of = [&](char blank) { return spelling.find_first_not_of(blank) == std::string_view::npos; };
  const bool is_tag = spelling.starts_with('<') && spelling.ends_with('>') &&
                      std::ranges::any_of(spelling, [](unsigned char letter) { return std::islower(letter) != 0; });
  return is_tag || spelling == "[multimodal]" || is_run_of('\n') || is_run_of('\t') || is_run_of(' ');
}

/// An added token is looked for in the text as it is, so its spaces must be plain ones, not SentencePiece's.
void unescape_runs_of_spaces(Metadata& metadata) {
  constexpr std::string_view kSpace = "▁";
  const std::span<const std::string> stored = metadata.texts(kTokensKey);
  std::vector<std::string> tokens(stored.begin(), stored.end());
  for (std::string& token : tokens) {
    std::string_view rest = token;
    while (rest.starts_with(kSpace)) rest.remove_prefix(kSpace.size());
    if (rest.empty() && token != kSpace) token.assign(token.size() / kSpace.size(), ' ');
  }
  metadata.set(kTokensKey, std::move(tokens));
}

/// Only Ollama's files of a Gemma lack the key about the space prefix, which no Gemma has.
void respell_gemma_tokens(Editor& file) {
  Metadata& metadata = file.metadata();
  // Ollama calls Gemma 3n's SentencePiece vocabulary byte-level.
  if (file.family() == "gemma3n" && metadata.contains("tokenizer.ggml.add_padding_token"))
    metadata.set(kModelKey, std::string("llama"));
  if (metadata.text(kModelKey) != "llama") return;
  const bool is_ollamas = !metadata.contains(kSpacePrefixKey);
  if (file.family() == "gemma4" && (is_ollamas || metadata.text(kPreKey) == "gemma4")) {
    metadata.set(kModelKey, std::string("gemma4"));
    metadata.set("tokenizer.ggml.add_bos_token", true);
  }
  if (!is_ollamas) return;
  metadata.set(kSpacePrefixKey, false);
  change_types(metadata, kNormalToken, kByteToken, is_byte_spelling);
  constexpr size_t kPublishedTokens = 256000;
  if (file.family() == "gemma4" || metadata.texts(kTokensKey).size() < kPublishedTokens) return;
  unescape_runs_of_spaces(metadata);
  change_types(metadata, kNormalToken, kUserDefinedToken, is_gemmas_added_token);
}

/// Ollama fills the vocabulary up to the embedding's rows with "[PAD0]" and so on, as if they were added tokens.
void mark_padding(Metadata& metadata) {
  if (std::ranges::count(metadata.texts(kTokensKey), std::string_view("[PAD0]")) == 0) return;
  change_types(metadata, kUserDefinedToken, kUnusedToken, [](std::string_view spelling) {
    return spelling.starts_with("[PAD") && spelling.size() > std::string_view("[PAD]").size();
  });
}

/// llama.cpp has keys for two more end tokens, and our own key holds any number.
void respell_end_tokens(Metadata& metadata) {
  constexpr const char* kListKey = "tokenizer.ggml.eos_token_ids";
  constexpr const char* kOwnKey = "tokenizer.infer.end_token_ids";
  constexpr size_t kMostEnds = 1024;
  if (!metadata.contains(kListKey)) return;
  std::vector<int32_t> ends;
  for (const char* list : {kOwnKey, kListKey}) {
    for (const int64_t id : metadata.integers(list)) {
      if (id >= 0 && id < std::ssize(metadata.texts(kTokensKey)) && ends.size() < kMostEnds &&
          std::ranges::count(ends, id) == 0)
        ends.push_back(static_cast<int32_t>(id));
    }
  }
  metadata.erase(kListKey);
  metadata.set(kOwnKey, ends);

  const std::vector<std::string> keys = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                         "tokenizer.ggml.eom_token_id"};
  for (const std::string& key : keys) std::erase(ends, metadata.integer(key).value_or(-1));
  for (size_t next = 0; const std::string& key : keys) {
    if (!metadata.contains(key) && next < ends.size()) metadata.set(key, static_cast<uint32_t>(ends[next++]));
  }
}

/// Ollama has written it in base64, as a list of letters.
void decode_character_map(Metadata& metadata) {
  constexpr const char* kKey = "tokenizer.ggml.precompiled_charsmap";
  const MetadataValue* stored = metadata.find(kKey);
  const auto* letters = stored == nullptr ? nullptr : std::get_if<std::vector<std::string>>(stored);
  if (letters == nullptr) return;
  const std::optional<std::string> map = from_base64(join(*letters, ""));
  if (!map) throw Error("the tokenizer is damaged: {} is not base64", kKey);
  metadata.set(kKey, std::vector<uint8_t>(map->begin(), map->end()));
}

}  // namespace

bool lacks_pre_tokenizer(const Metadata& metadata) {
  const std::string name = metadata.text(kPreKey).value_or("");
  return metadata.text(kModelKey) == "gpt2" && (name.empty() || name == "default") &&
         !metadata.contains("tokenizer.infer.patterns");
}

void respell_vocabulary(Editor& file) {
  decode_character_map(file.metadata());
  drop_tokens_without_rows(file);
  if (file.family().starts_with("gemma")) respell_gemma_tokens(file);
  name_pre_tokenizer(file);
  mark_padding(file.metadata());
  respell_end_tokens(file.metadata());
}

}  // namespace infer::spellings
