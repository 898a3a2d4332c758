#include "tools/batch/input_flags.h"

#include <filesystem>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/strings.h"
#include "tools/batch/table_header.h"
#include "tools/files/text_files.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {

void add_format_flag(Flags& flags, std::string& format) {
  flags.add_choice("--input-format auto|text|jsonl|csv|tsv", format, "Default: by the name and the first line");
}

void add_table_flags(Flags& flags, CsvDialect& dialect) {
  const auto character_into = [](int& target) {
    return [&target](std::string_view flag, const std::string& text) {
      const std::string_view character = text == "\\t" ? "\t" : std::string_view(text);
      if (character.size() > 1 || character == "\n" || character == "\r")
        throw UsageError("{} takes one ASCII character, not {}", flag, quote(text));
      target = character.empty() ? CsvDialect::kNone : static_cast<uint8_t>(character[0]);
    };
  };
  flags.group("Tables (as in Python's csv module)");
  flags.add_reader("--delimiter CHAR", "Default: the comma, tab, semicolon or bar in the header",
                   character_into(dialect.delimiter));
  flags.add_reader("--quotechar CHAR", R"(Encloses a cell; '' makes quotes plain text ("))",
                   character_into(dialect.quote));
  flags.add_reader("--escapechar CHAR", "Makes the next character plain text. Default: none",
                   character_into(dialect.escape));
}

InputFlags::InputFlags(Flags& flags, const std::string& spec, const std::string& help) {
  flags.add(spec, input_, help);
  add_format_flag(flags, reading.format);
  add_encoding_flag(flags, encoding);
  flags.add("--prompt-template TEXT", prompt_template,
            "Makes each prompt of a record's fields, which are then only data: 'Classify: {{ text }}'");
}

void InputFlags::add_shard_flag(Flags& flags) {
  flags.add_reader("--shard K/N", "Take only every Nth record, starting with number K from 0",
                   [this](auto flag, const std::string& text) {
                     const std::vector<std::string_view> parts = split(text, '/');
                     shard.count = 0;
                     if (parts.size() == 2) {
                       parse_value(flag, std::string(parts[0]), shard.index);
                       parse_value(flag, std::string(parts[1]), shard.count);
                     }
                     if (shard.index >= shard.count)
                       throw UsageError("{} takes K/N with K from 0 to N-1, not {}", flag, quote(text));
                   });
}

std::string InputFlags::path(std::string_view what) const {
  if (!input_ && standard(Stream::in).is_terminal()) throw UsageError("no {} were given; use -i FILE, or a pipe", what);
  return input_.value_or("-");
}

uint64_t InputFlags::look_ahead(const std::string& path) const {
  if (path == "-" || !std::filesystem::is_regular_file(path)) return ProgressBar::kUnknown;
  const bool counts = ProgressBar(ProgressBar::Unit::items).is_shown();
  TextReader reader(path, TextReader::Form::prose, encoding);
  const Records records = read_records(reader, reading);
  uint64_t count = 0;
  for (size_t position = 0; (counts || position <= kMostLinesAbove) && records(); ++position)
    count += shard.has(position) ? 1 : 0;
  return counts ? count : ProgressBar::kUnknown;
}

}  // namespace infer::cli
