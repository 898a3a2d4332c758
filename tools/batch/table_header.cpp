#include "tools/batch/table_header.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/strings.h"

namespace infer::cli {
namespace {

constexpr size_t kLongestHeader = 4 << 20;

int usual_delimiter(const InputOptions& options) { return options.format == "tsv" ? '\t' : ','; }

template <class Test>
bool names_prompt(const PromptFields& fields, const Test& is_named) {
  if (fields.optional == fields.names) return std::ranges::any_of(fields.names, is_named, field_name);
  return std::ranges::all_of(fields.needed(), is_named, field_name) ||
         std::ranges::any_of(fields.stand_ins(), is_named);
}

/// The row at `start`, split in each way that the options allow, the likeliest first.
std::vector<Header> splittings(TextReader& reader, const InputOptions& options, size_t start, size_t limit) {
  std::vector<int> delimiters = {CsvDialect::kNone, usual_delimiter(options), ',', '\t', ';', '|'};
  if (options.dialect.delimiter != CsvDialect::kNone) delimiters = {options.dialect.delimiter};
  std::vector<Header> headers;
  for (const int delimiter : delimiters) {
    CsvDialect dialect = options.dialect;
    dialect.delimiter = delimiter;
    Row row = scan_row(reader, dialect, start, limit);
    dialect.is_padded = row.padded > 0 && row.padded + 1 >= row.filled();
    headers.push_back({std::move(row), dialect, start});
  }
  std::ranges::stable_sort(headers, std::greater(), [](const Header& each) { return each.row.cells.size(); });
  return headers;
}

/// The row at `start`, if it names the prompt's fields.
std::optional<Header> header_at(TextReader& reader, const InputOptions& options, size_t start) {
  if (line_end(reader, start) > start + kLongestHeader) return std::nullopt;
  for (Header& header : splittings(reader, options, start, start + kLongestHeader + 1)) {
    const auto is_named = [names = header.names()](const std::string& name) {
      return std::ranges::count(names, name) > 0;
    };
    if (header.row.end <= start + kLongestHeader && names_prompt(options.fields, is_named)) return std::move(header);
  }
  return std::nullopt;
}

/// The same for the next line of what may be plain text. An open quote in a prompt must not make it wait for more.
std::optional<Header> header_in_text(TextReader& reader, const InputOptions& options) {
  const auto is_mentioned = [line = field_name(peek_line(reader))](const std::string& name) {
    return line.find(name) != std::string::npos;
  };
  return names_prompt(options.fields, is_mentioned) ? header_at(reader, options, 0) : std::nullopt;
}

size_t start_of_next_row(TextReader& reader, const Header& header) {
  size_t at = header.row.end;
  while (at < kLongestRecord && reader.peek(at) == '\n') ++at;
  return at;
}

bool has_row_below(TextReader& reader, const Header& header) {
  return scan_row(reader, header.dialect, start_of_next_row(reader, header)).cells.size() >= header.row.filled();
}

/// As "Sort these: cat,prompt,dog" and "Compare input, prompt, output" do.
bool reads_like_sentence(const Header& header) {
  constexpr ptrdiff_t kMostWords = 5;
  return std::ranges::any_of(header.row.cells, [&](std::string_view cell) {
    if (cell.starts_with("Unnamed: ")) return false;  // as pandas calls an index
    const ptrdiff_t words = std::ranges::count(trimmed(cell), ' ') + 1;
    return cell.find_first_of(":?!") != std::string_view::npos || words > (header.dialect.is_padded ? 1 : kMostWords);
  });
}

/// Whether the row would give a prompt if it stood below the header.
bool fills_prompt(const Row& row, const Header& header, const PromptFields& fields) {
  return names_prompt(fields, [&row, names = header.names()](const std::string& name) {
    const size_t place = std::ranges::find(names, name) - names.begin();
    return place < std::min(names.size(), row.cells.size()) && !trimmed(row.cells[place]).empty();
  });
}

/// A title fills fewer cells than the header, but so does a prompt on a line of its own. It takes one more sign: the
/// empty cells that a spreadsheet adds, or in a file that is named as a table, an empty row below the titles.
bool has_only_titles_above(TextReader& reader, const Header& header, const InputOptions& options) {
  const bool is_named_table = options.format != "auto";
  bool awaits_empty_row = false;
  for (size_t start = 0; start < header.start;) {
    const Row row = scan_row(reader, header.dialect, start, line_end(reader, start));
    start = row.end + 1;
    if (row.filled() == 0) awaits_empty_row = false;
    if (row.filled() == 0 || row.cells[0].starts_with("# ")) continue;
    const bool is_full_width = row.cells.size() >= header.row.filled();
    if (row.filled() >= header.row.filled() || (!is_full_width && !is_named_table)) return false;
    awaits_empty_row |=
        fills_prompt(row, header, options.fields) || (!is_full_width && options.fields.needed().size() == 1);
  }
  return !awaits_empty_row;
}

/// Words such as "text" or "call, text, email" may be the first item of a list, which is what a .txt file holds and
/// what a template takes.
bool may_be_list_item(TextReader& reader, const Header& header, const InputOptions& options) {
  const bool is_named_text = lower_case(reader.name()).ends_with(".txt");
  const bool has_template = options.fields.has_template;
  if (header.row.filled() == 1) {
    constexpr ptrdiff_t kMostWordsOfItem = 3;
    const Row below = scan_row(reader, header.dialect, start_of_next_row(reader, header));
    const bool is_item = !below.is_quoted[0] && std::ranges::count(trimmed(below.cells[0]), ' ') < kMostWordsOfItem;
    return is_named_text || (has_template && is_item);
  }
  const auto is_telling = [&](const std::string& name) {
    return name == "id" || name.ends_with("_id") || options.fields.has(name);
  };
  if (header.dialect.delimiter == '\t' || std::ranges::count_if(header.names(), is_telling) > 1) return false;
  return header.row.padded > 0 ? is_named_text || has_template : is_named_text && has_template;
}

/// Several single words, with a row below them.
bool starts_like_table(TextReader& reader, const InputOptions& options) {
  const std::string_view line = peek_line(reader);
  if (line.size() > kLongestHeader || line.find(' ') != std::string_view::npos) return false;
  const Header header = splittings(reader, options, 0, line.size()).front();
  const auto is_word = [](const std::string& name) {
    return std::ranges::all_of(name, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
  };
  return std::ranges::all_of(header.names(), is_word) && is_surely_header(reader, header);
}

Error no_header(TextReader& reader, const PromptFields& fields) {
  return Error(
      "{} has no header with the column{} {}; it starts with {}. Name the columns with --prompt-template, or add "
      "--input-format text",
      reader.name(), fields.needed().size() > 1 ? "s" : "",
      fields.has_template || fields.has_settings ? join(fields.needed(), ", ") : "text, input or prompt",
      quote(peek_line(reader)));
}

}  // namespace

std::vector<std::string> Header::names() const {
  std::vector<std::string> plain(row.cells.size());
  std::ranges::transform(row.cells, plain.begin(), field_name);
  return plain;
}

std::optional<Header> header_within(TextReader& reader, const InputOptions& options, size_t start) {
  for (size_t above = 0; above <= kMostLinesAbove; ++above, start = line_end(reader, start) + 1) {
    if (std::optional<Header> header = header_at(reader, options, start)) return header;
    if (reader.peek(line_end(reader, start)) != '\n') break;
  }
  return std::nullopt;
}

Header find_header(TextReader& reader, const InputOptions& options, bool is_told) {
  std::optional<Header> header = header_within(reader, options, 0);
  if (!header) throw no_header(reader, options.fields);
  if (header->row.filled() == 1) {  // it may be a title; a cell below it would have its delimiters in quotes
    const std::optional<Header> next = header_at(reader, options, start_of_next_row(reader, *header));
    if (next && next->dialect.delimiter == usual_delimiter(options) && is_surely_header(reader, *next)) header = next;
  }
  if (header->start == 0) return *header;
  const size_t line = reader.line() + std::ranges::count(reader.ready().substr(0, header->start), '\n');
  if (!is_told && !(is_surely_header(reader, *header) && has_only_titles_above(reader, *header, options))) {
    throw Error(
        "line {} of {} looks like the header, but the lines above it may be prompts; add --input-format csv to pass "
        "over them{}",
        line, reader.name(),
        options.fields.needed().size() == 1 ? ", or --input-format text to make each line a prompt" : "");
  }
  options.note(str("line {} of {} is taken as the header, and the lines above it as titles", line, reader.name()));
  return *header;
}

std::optional<Header> guess_header(TextReader& reader, const InputOptions& options) {
  std::optional<Header> header = header_in_text(reader, options);
  if (!header && starts_like_table(reader, options)) throw no_header(reader, options.fields);
  if (!header) return std::nullopt;
  const bool is_one_column = header->row.filled() == 1;
  const bool is_last = reader.peek(start_of_next_row(reader, *header)) == TextReader::kEnd;
  if ((is_one_column ? !is_last : is_surely_header(reader, *header)) && !may_be_list_item(reader, *header, options)) {
    options.note(str("line {} of {} is taken as the header; --input-format text makes each line a prompt",
                     reader.line(), reader.name()));
    return header;
  }
  if ((reads_like_sentence(*header) || header->dialect.is_padded) && !has_row_below(reader, *header))
    return std::nullopt;
  throw Error("{} starts with {}, which may be a header or a prompt; add --input-format csv, or --input-format text",
              reader.name(), quote(peek_line(reader)));
}

bool is_surely_header(TextReader& reader, const Header& header) {
  return header.row.filled() > 1 && !reads_like_sentence(header) && has_row_below(reader, header);
}

bool is_surely_header(TextReader& reader, const InputOptions& options) {
  const std::optional<Header> header = header_in_text(reader, options);
  return header && is_surely_header(reader, *header);
}

}  // namespace infer::cli
