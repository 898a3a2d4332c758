#include "tools/batch/table_records.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "tools/batch/record_settings.h"
#include "tools/batch/version_one.h"

namespace infer::cli {
namespace {

class TableRecords {
 public:
  TableRecords(TextReader& reader, Header header, const InputOptions& options)
      : reader_(reader),
        header_(std::move(header)),
        names_(header_.names()),
        prompt_(options.fields),
        note_(options.note) {
    refuse_unsupported_columns(reader.name(), names_, prompt_);
    // A stored batch has the hash of its records, so this order stays.
    const std::vector<std::string> stand_ins = prompt_.stand_ins();
    const bool has_stand_in = std::ranges::find_first_of(names_, stand_ins) != names_.end();
    for (const std::string& name : prompt_.names) take_column(name, !has_stand_in && !prompt_.is_optional(name));
    for (const char* name : {"id", "custom_id"}) take_column(name, false);
    for (const std::string& name : stand_ins) take_column(name, !prompt_.has_settings);
    std::vector<std::string> settings = SettingNotes(options).settings_among(names_);
    std::ranges::sort(settings);
    for (const std::string& name : settings) take_column(name, false);
    for (const std::string& name : prompt_.images) take_column(name, true);
    options.on_header(header_.row.cells);
    reader.skip(header_.row.end + 1);
  }

  std::optional<Record> operator()() {
    while (reader_.peek() != TextReader::kEnd) {
      skip_byte_order_mark(reader_);
      Row row = scan_row(reader_, header_.dialect);
      if (row.end >= kLongestRecord) return too_long(reader_);
      const std::string_view text = reader_.ready().substr(0, row.end);
      if (header_.dialect.delimiter == '\t') allow_for_bare_quotes(row, text);
      if (!row.has_open_quote && (is_empty(row, text) || repeats_header(row))) {
        reader_.skip(row.end + 1);
        continue;
      }
      Record record{reader_.line(), text, fault_of(row, text), true};
      if (record.error.empty()) {
        record.in_version_one = version_one_fields(row, names_, prompt_);
        record.fields = fields_of(row);
      }
      record.cells = std::move(row.cells);
      reader_.skip(row.end + 1);
      return record;
    }
    return std::nullopt;
  }

 private:
  struct Column {
    std::string name;
    size_t place;
    bool is_needed;
  };

  void take_column(const std::string& name, bool is_needed) {
    const std::string plain = field_name(name);
    if (std::ranges::count(names_, plain) > 1)
      throw Error("{} has two columns named {}; rename one", reader_.name(), quote(plain));
    const size_t place = std::ranges::find(names_, plain) - names_.begin();
    if (place < names_.size()) columns_.push_back({name, place, is_needed});
  }

  /// Many files with tabs use no quoting. A quote that is never closed is then just text, but a pair of them cannot be
  /// told from a quoted cell.
  void allow_for_bare_quotes(Row& row, std::string_view text) {
    if (row.cells.size() == names_.size()) row.has_open_quote = false;
    if (has_noted_quotes_ || text.find('\n') == std::string_view::npos) return;
    const auto is_whole = [&](std::string_view line) { return split(line, '\t').size() == names_.size(); };
    has_noted_quotes_ = std::ranges::all_of(split(text, '\n'), is_whole);
    if (!has_noted_quotes_) return;
    note_(str("lines {} to {} of {} are one row; if its quotes are just text, add --quotechar ''", reader_.line(),
              reader_.line() + std::ranges::count(text, '\n'), reader_.name()));
  }

  /// In a table of one column, "" is how programs write a record with an empty cell.
  bool is_empty(const Row& row, std::string_view text) const {
    return names_.size() == 1 ? trimmed(text).empty() : row.filled() == 0;
  }

  /// As in files that were joined.
  bool repeats_header(const Row& row) {
    if (header_.row.filled() == 1 || !std::ranges::equal(row.cells, names_, {}, field_name)) return false;
    if (!std::exchange(has_noted_repeat_, true))
      note_(str("line {} of {} repeats the header, and is no record", reader_.line(), reader_.name()));
    return true;
  }

  std::string fault_of(Row& row, std::string_view text) const {
    if (!utf8::is_valid(text)) return reader_.encoding_fault();
    const size_t width = names_.size();
    while (row.cells.size() > width && trimmed(row.cells.back()).empty()) row.cells.pop_back();
    const auto ends_in_backslash = [](const std::string& cell) { return cell.ends_with('\\'); };
    if (row.seems_escaped || (header_.dialect.escape == CsvDialect::kNone && row.cells.size() != width &&
                              std::ranges::any_of(row.cells, ends_in_backslash))) {
      return R"(the row seems to use backslashes as escapes; add --escapechar '\', or --quotechar '' if it does not)";
    }
    if (row.has_open_quote) return "a quote is opened and not closed";
    const auto is_missing = [&](const Column& column) { return column.is_needed && column.place >= row.cells.size(); };
    if (row.cells.size() <= width && std::ranges::none_of(columns_, is_missing)) return "";
    const std::string delimiter(1, static_cast<char>(header_.dialect.delimiter));
    return str("the row has {}, but the header has {}{}", count_of(row.cells.size(), "cell"), width,
               row.cells.size() > width ? str("; put a cell that holds {} in quotes", quote(delimiter)) : "");
  }

  /// The reader has turned each line end into LF, but those within a cell are its content.
  void restore_line_ends(Row& row) const {
    size_t line = 0;
    for (std::string& cell : row.cells) {
      std::string written;
      for (const char& byte : cell)
        written += byte == '\n' ? reader_.written_line_end(line++) : std::string_view(&byte, 1);
      cell = std::move(written);
    }
  }

  Json fields_of(Row& row) const {
    restore_line_ends(row);
    Json fields = Json::object();
    for (const auto& [name, place, is_needed] : columns_) {
      if (place >= row.cells.size()) continue;
      const std::string& cell = row.cells[place];
      const bool is_blank = name.ends_with("stop") ? cell.empty() : trimmed(cell).empty();  // a line end can be a stop
      if (is_needed || !is_blank) fields[name] = cell;
    }
    return fields;
  }

  TextReader& reader_;
  Header header_;
  std::vector<std::string> names_;
  PromptFields prompt_;
  Note note_;
  std::vector<Column> columns_;
  bool has_noted_quotes_ = false;
  bool has_noted_repeat_ = false;
};

}  // namespace

Records table_records(TextReader& reader, const Header& header, const InputOptions& options) {
  return TableRecords(reader, header, options);
}

}  // namespace infer::cli
