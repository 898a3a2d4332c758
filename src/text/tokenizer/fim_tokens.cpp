#include "text/tokenizer/fim_tokens.h"

#include <array>

#include "base/format.h"
#include "formats/metadata.h"

namespace infer::tokenizing {
namespace {

struct FimSpellings {
  std::string_view prefix, suffix, middle;
  bool has_suffix_first = false;
};

constexpr std::array kFimSpellings = {
    FimSpellings{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},        // Qwen, CodeGemma, Granite 4
    FimSpellings{"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},              // StarCoder, Granite 3
    FimSpellings{"<fim-prefix>", "<fim-suffix>", "<fim-middle>"},              // SantaCoder
    FimSpellings{"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},        // DeepSeek
    FimSpellings{"▁<PRE>", "▁<SUF>", "▁<MID>"},                                // Code Llama
    FimSpellings{"<PRE>", "<SUF>", "<MID>"},                                   //
    FimSpellings{"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},     // GLM
    FimSpellings{"<|prefix|>", "<|suffix|>", "<|middle|>"},                    // Falcon-H1
    FimSpellings{"<[fim-prefix]>", "<[fim-suffix]>", "<[fim-middle]>", true},  // Seed-Coder
    FimSpellings{"[PREFIX]", "[SUFFIX]", "", true},                            // Codestral
};

}  // namespace

std::optional<FimTokens> find_fim_tokens(const Metadata& metadata, const Vocabulary& vocabulary) {
  const auto spelled = [&](std::initializer_list<std::string_view> spellings) -> std::optional<Token> {
    for (const std::string_view spelling : spellings) {
      if (const Token token = vocabulary.find(spelling); !spelling.empty() && token != kNoToken) return token;
    }
    return std::nullopt;
  };
  // A key that points outside the vocabulary must not keep a model from chatting.
  const auto keyed = [&](std::initializer_list<std::string_view> names) -> std::optional<Token> {
    for (const std::string_view name : names) {
      const int64_t id = metadata.integer(str("tokenizer.ggml.{}_token_id", name)).value_or(-1);
      if (static_cast<uint64_t>(id) < vocabulary.size()) return static_cast<Token>(id);
    }
    return std::nullopt;
  };
  const auto either = [](std::optional<Token> first, std::optional<Token> second) { return first ? first : second; };

  std::optional<FimTokens> found;
  for (const FimSpellings& row : kFimSpellings) {
    const std::optional<Token> prefix = spelled({row.prefix});
    const std::optional<Token> suffix = spelled({row.suffix});
    const std::optional<Token> middle = spelled({row.middle});
    if (!found && prefix && suffix && (middle || row.middle.empty()))
      found = {*prefix, *suffix, middle, row.has_suffix_first};
  }
  const std::optional<Token> prefix = keyed({"fim_pre", "prefix"});
  const std::optional<Token> suffix = keyed({"fim_suf", "suffix"});
  const std::optional<Token> middle = keyed({"fim_mid", "middle"});
  // Old converters gave Code Llama's and CodeGemma's ids to their base models too, where those are ordinary text.
  const auto is_marker = [&](std::optional<Token> token) {
    return token && vocabulary.type(*token) != TokenType::normal;
  };
  if (!found && is_marker(prefix) && is_marker(suffix) && is_marker(middle)) found = {*prefix, *suffix, middle};
  if (!found) return std::nullopt;

  found->repository =
      either(keyed({"fim_rep"}), spelled({"<|repo_name|>", "<|fim_repo|>", "<repo_name>", "<reponame>"}));
  found->file = either(keyed({"fim_sep"}), spelled({"<|file_sep|>", "<file_sep>", "<|file_separator|>"}));
  for (const std::optional<Token> token :
       {std::optional(found->prefix), std::optional(found->suffix), found->middle, found->repository, found->file,
        spelled({"<|fim_pad|>", "<fim_pad>", "<fim-pad>", "▁<EOT>"})}) {
    if (token) found->all.push_back(*token);
  }
  return found;
}

}  // namespace infer::tokenizing
