// The flags that name a text and cut it into chunks.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "base/error.h"
#include "quantize/corpus.h"
#include "tools/files/text_files.h"
#include "tools/flags/flags.h"

namespace infer::cli {

class ChunkFlags {
 public:
  explicit ChunkFlags(Flags& flags) {
    flags.add("-f,--file FILE", file_, "The text; - is stdin");
    add_encoding_flag(flags, encoding_);
    flags.add("-c,--ctx-size N", length_, "Tokens in a chunk (512, or the model's context if that is less)");
    flags.add("--chunks N", most_, "Use only the first N chunks");
  }

  const std::string& file() const { return file_; }

  void check() const {
    if (file_.empty()) throw UsageError("give the text with -f FILE");
    if (length_ && *length_ < 3) throw UsageError("-c must be at least 3");
    if (most_ == 0 || most_ < -1) throw UsageError("--chunks takes a number from 1, or -1 for all");
  }

  Corpus read(const Model& model) const {
    const std::string text = read_prose(file_, encoding_);
    const size_t length = length_.value_or(std::min<size_t>(512, model.context_length()));
    Corpus corpus = cut_up(model, text, length, most_ < 0 ? SIZE_MAX : most_, false);
    if (!corpus.tokens.empty()) return corpus;
    throw Error("{} has {} tokens, but a chunk needs {}; lower -c", file_, model.tokenize(text).size(), length);
  }

 private:
  std::string file_;
  std::string encoding_;
  std::optional<size_t> length_;
  int most_ = -1;
};

}  // namespace infer::cli
