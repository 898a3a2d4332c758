// The flags that say how a file of records is read, which batch, embed, rerank and quantize share.
#pragma once

#include "tools/batch/feed.h"
#include "tools/flags/flags.h"

namespace infer::cli {

void add_format_flag(Flags& flags, std::string& format);
void add_table_flags(Flags& flags, CsvDialect& dialect);

class InputFlags {
 public:
  /// `spec` and `help` are those of -i.
  InputFlags(Flags& flags, const std::string& spec, const std::string& help);
  void add_shard_flag(Flags& flags);

  bool is_given() const { return input_.has_value(); }
  /// "-" is standard input. Throws if that is a terminal; `what` names the records.
  std::string path(std::string_view what) const;
  /// Reads a file once before the work, since a form that is in doubt shows in the first records. Gives the number of
  /// the shard's records if a progress bar needs it.
  uint64_t look_ahead(const std::string& path) const;

  std::string encoding;
  InputOptions reading;
  std::optional<std::string> prompt_template;
  Shard shard;

 private:
  std::optional<std::string> input_;
};

}  // namespace infer::cli
