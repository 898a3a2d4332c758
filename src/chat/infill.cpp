#include "chat/infill.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace infer::chat {
namespace {

class InfillWriter {
 public:
  InfillWriter(const Tokenizer& tokenizer, const FimTokens& fim) : tokenizer_(tokenizer), fim_(fim) {
    if (tokenizer.adds_bos()) tokens.push_back(*tokenizer.bos());
  }

  /// Only a text that starts a file gets the space that the tokenizer may put before it.
  void add(std::optional<Token> marker, std::string_view text, bool starts_file = false) {
    if (marker) tokens.push_back(*marker);
    for (const Token token : starts_file ? tokenizer_.encode(text, {.add_special = false, .parse_special = false})
                                         : tokenizer_.encode_continuation(text)) {
      // A marker that is no control token is matched in any text, but in a file it is only text.
      const std::string_view piece = tokenizer_.piece(token);
      if (std::ranges::count(fim_.all, token) == 0 || piece.size() < 2) {
        tokens.push_back(token);
        continue;
      }
      add(std::nullopt, piece.substr(0, piece.size() - 1));
      add(std::nullopt, piece.substr(piece.size() - 1));
    }
  }

  /// In the form that Qwen and StarCoder 2 learned whole repositories in, if the model has its tokens.
  void add_files(const std::vector<Infill::File>& files) {
    if (fim_.repository && fim_.file) add(fim_.repository, "project\n");
    for (const auto& [name, text] : files) add(fim_.file, fim_.file ? str("{}\n{}", name, text) : text + "\n\n");
    if (fim_.file) add(fim_.file, "file\n");
  }

  std::vector<Token> tokens;

 private:
  const Tokenizer& tokenizer_;
  const FimTokens& fim_;
};

}  // namespace

std::vector<Token> infill_prompt(const Infill& infill, const Tokenizer& tokenizer) {
  const std::optional<FimTokens>& fim = tokenizer.fim();
  if (!fim) throw UsageError("the model has no tokens for filling in the middle; use a model for code, or no suffix");
  InfillWriter writer(tokenizer, *fim);
  if (!infill.files.empty()) writer.add_files(infill.files);
  if (fim->has_suffix_first) writer.add(fim->suffix, infill.suffix);
  writer.add(fim->prefix, infill.prefix, true);
  if (!fim->has_suffix_first) writer.add(fim->suffix, infill.suffix);
  writer.add(fim->middle, "");
  return std::move(writer.tokens);
}

std::string LineFilter::push(std::string_view text) {
  if (limits_.least_indent == 0 && !limits_.seconds) return std::string(text);
  if (!since_first_) since_first_.emplace();
  std::string shown;
  for (const char byte : text) {
    if (stopped_) break;
    if (indent_ && (byte == ' ' || byte == '\t')) {
      *indent_ += byte;
    } else if (indent_ && !is_blank(byte) && indent_->size() < limits_.least_indent) {
      stopped_ = true;
      indent_.reset();
    } else {
      shown += finish() + byte;
      if (byte == '\n') indent_.emplace();
      stopped_ = byte == '\n' && limits_.seconds && since_first_->seconds() > *limits_.seconds;
    }
  }
  return shown;
}

}  // namespace infer::chat
