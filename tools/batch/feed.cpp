#include "tools/batch/feed.h"

#include "base/log.h"
#include "base/signals.h"
#include "base/strings.h"
#include "tools/batch/version_one.h"

namespace infer::cli {

std::optional<Feed::Next> Feed::read() {
  check_interrupt();
  std::optional<Record> record = records_();
  if (!record) return std::nullopt;
  // Of the content, so that saving the input in another encoding keeps it the same.
  hash_.add(dump_json(record->exact_fields()) + "\n");
  return Next{std::move(*record), {++records_read_, hash_.digits()}};
}

Feed::Resumed Feed::resume(Journal& journal, const Origin& origin, const PromptFields& fields, bool uses_template) {
  Resumed resumed;
  std::optional<VersionOne> version_one;
  if (journal.earlier() && journal.earlier()->version == 1) version_one.emplace(fields);
  const std::string other_input = str("holds the results of another input, or of this one {}before an edit",
                                      version_one ? "as an older version of infer read it, or " : "");
  const InputMark covered = journal.earlier() ? journal.earlier()->input : InputMark{0, hash_.digits()};
  // After a power cut, the output may also run ahead of the state. Those lines are known by their ids alone.
  size_t with_thinking = 0;
  std::optional<std::string_view> line = journal.earlier_line();
  while (line || records_read_ < covered.records) {
    std::optional<Next> next = read();
    if (!next) journal.refuse(other_input);
    if (version_one) version_one->add(next->record, line && shard_.has(records_read_ - 1));
    if (records_read_ == covered.records && covered.sha256 != (version_one ? version_one->sha256() : next->mark.sha256))
      journal.refuse(other_input);
    if (!shard_.has(records_read_ - 1)) continue;
    if (!line) {
      backlog_.push_back(std::move(*next));
      continue;
    }
    using Earlier = OutputLines::Earlier;
    const Earlier kind = journal.lines().judge(*line, Label(next->record, records_read_ - 1, journal.lines().table));
    if (kind == Earlier::damaged) journal.refuse(str("is damaged in line {}", resumed.lines + 1));
    if (kind == Earlier::another_records) journal.refuse(other_input);
    resumed.failed += kind == Earlier::error ? 1 : 0;
    with_thinking += kind == Earlier::answer_with_thinking ? 1 : 0;
    ++resumed.lines;
    line = journal.earlier_line();
  }
  if (version_one && !version_one->changed_fields().empty()) {
    const std::set<std::string>& names = version_one->changed_fields();
    log::warning(
        "an older version of infer wrote the first {}, and gave another meaning to these fields: {}; --overwrite "
        "answers all records again",
        count_of(resumed.lines, "line"), printable(join(std::vector(names.begin(), names.end()), ", ")));
  }
  if (version_one && with_thinking > 0 && uses_template) {
    log::warning(
        "an older version of infer left the thinking in the text of {}; the others get it as reasoning_content, and "
        "--overwrite answers all records again",
        count_of(with_thinking, "line"));
  }
  journal.begin(origin, {records_read_, hash_.digits()});
  if (resumed.lines > 0) log::info("resuming after {}", count_of(resumed.lines, "record"));
  return resumed;
}

std::optional<Feed::Next> Feed::take() {
  std::optional<Next> next;
  if (!backlog_.empty()) {
    next = std::move(backlog_.front());
    backlog_.pop_front();
    return next;
  }
  while ((next = read()) && !shard_.has(records_read_ - 1)) continue;
  return next;
}

}  // namespace infer::cli
