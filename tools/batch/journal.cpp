#include "tools/batch/journal.h"

#include <cerrno>
#include <filesystem>

#include "api/settings.h"
#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/whole_number.h"
#include "tools/files/npy_file.h"
#include "tools/files/outputs.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

/// Version 1 has the same layout, but see version_one.h.
constexpr int kVersion = 2;
constexpr FileKind kStateFile = {.name = "a batch's state", .start = "{\n  \"version\": "};

/// The part of the state that changes. Its length is fixed, so one write within a disk sector replaces it, which
/// neither a kill nor a full disk can tear.
std::string state_head(const InputMark& input) {
  return str(R"({{
  "version": {},
  "input": {{"records": {:20}, "sha256": "{}"}},)",
             kVersion, input.records, input.sha256);
}

Json json_or_null(std::string_view text) {
  try {
    return parse_json(text, "");
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

Journal::Journal(std::string path, Json job, OutputLines lines, bool overwrite)
    : path_(std::move(path)), job_(std::move(job)), lines_(std::move(lines)), overwrites_(overwrite) {
  if (path_ == kStdout) return;
  const FileStatus status = status_of(path_);
  keeps_state_ = !status.exists() || status.is_regular();
  output_ = Descriptor(path_, keeps_state_ ? Descriptor::Access::update : Descriptor::Access::write);
  check(static_cast<bool>(output_), path_);
  if (!keeps_state_) return;
  watch_.emplace(output_, path_);
  if (!output_.try_lock()) throw Error("another run is writing {}; wait for it, or choose another output", path_);
  if (overwrite) return;
  output_.status().size > 0 ? read_state() : refuse_to_replace(state_path(path_), kStateFile);
}

void Journal::check(bool succeeded, const std::string& path) const {
  if (succeeded) return;
  const bool can_resume = state_ && lacked_room();
  throw Error("cannot write {}: {}{}", path, last_system_error(),
              can_resume ? str("; make room, and {}", advice()) : "");
}

std::string Journal::advice() const {
  return str("the same command{} resumes", overwrites_ ? " without --overwrite" : "");
}

void Journal::refuse(std::string_view why) const {
  throw Error("{} {}; choose another output, or add --overwrite to start again", path_, why);
}

void Journal::read_state() {
  const std::string path = state_path(path_);
  if (!fs::exists(path)) refuse(str("exists, and has no {} to resume from", path));
  const Json state = json_or_null(read_file(path));
  Json job;
  bool is_same_model = false;
  try {
    const int64_t version = whole_number<int64_t>(state.at("version"));
    if (version != 1 && version != kVersion) refuse("was written by a newer version of infer");
    earlier_ = {{whole_number<uint64_t>(state.at("seed")), whole_number<int64_t>(state.at("time")),
                 whole_number<int64_t>(state.at("clock")), state.at("isa")},
                {whole_number<size_t>(state.at("input").at("records")), state.at("input").at("sha256")},
                static_cast<int>(version)};
    lines_.table.reset();
    if (const Json& table = member(state, "table"); !table.is_null())
      lines_.table = {table.at("delimiter"), table.at("inputs"), table.at("keys"), table.at("extras")};
    job = state.at("job");
    is_same_model = job.at("model") == job_["model"];
  } catch (const Json::exception&) {
    refuse(str("cannot be resumed, since {} is damaged", path));
  }
  if (!is_same_model) refuse("was written with another model");
  const Json defaults = api::by_name({});  // a setting that is newer than the state was at its default
  for (const auto& [name, value] : defaults.items()) job.emplace(name, Json(value));
  if (job_.contains("vision_tower"))
    job.emplace("vision_tower", Json(job_["vision_tower"]));  // such a state had no images
  const Json wanted = Json::parse(dump_json(job_));           // as it would be read back
  for (const auto& [name, value] : wanted.items()) {
    if (job[name] == value) continue;
    refuse(str("was written with other settings: {} was {}, not {}", name, quote(dump_json(job[name])),
               quote(dump_json(value))));
  }
  const std::optional<std::string_view> header = lines_.header().empty() ? std::nullopt : earlier_line();
  if (header && !lines_.is_header(*header)) refuse("has another header than it was written with");
}

Origin Journal::origin_after(Origin fresh) const {
  if (!earlier_) return fresh;
  if (fresh.isa != earlier_->origin.isa)
    log::warning("this run began on {} and goes on with {}, whose answers may differ a little", earlier_->origin.isa,
                 fresh.isa);
  return earlier_->origin;
}

std::optional<std::string_view> Journal::earlier_line() {
  if (!earlier_) return std::nullopt;
  size_t length = 0;
  while ((length = lines_.first_length(std::string_view(unread_).substr(unread_start_), whole_bytes_ == 0)) == 0) {
    unread_.erase(0, std::exchange(unread_start_, 0));
    // Doubling keeps the time for a long line linear.
    const size_t known = unread_.size();
    while (unread_.size() <= 2 * known && read_some(output_, path_, unread_)) continue;
    if (unread_.size() == known) return std::nullopt;
  }
  const std::string_view line = std::string_view(unread_).substr(unread_start_, length);
  unread_start_ += length;
  whole_bytes_ += length;
  watch_->add(line);
  return line;
}

void Journal::begin(const Origin& origin, const InputMark& input) {
  if (keeps_state_) write_state(origin, input);
  if (!lines_.header().empty() && whole_bytes_ == 0) append(lines_.header(), input);
}

void Journal::write_state(const Origin& origin, const InputMark& input) {
  // In this order, a new state never vouches for old lines.
  check(output_.end_at(whole_bytes_), path_);

  Json rest = {
      {"seed", origin.seed}, {"time", origin.time}, {"clock", origin.clock}, {"isa", origin.isa}, {"job", job_}};
  if (const std::optional<OutputTable>& table = lines_.table)
    rest["table"] = {
        {"delimiter", table->delimiter}, {"inputs", table->inputs}, {"keys", table->keys}, {"extras", table->extras}};
  const std::string path = state_path(path_);
  OutputFile file(path);
  file.write(state_head(input) + dump_json(rest, 2).substr(1) + "\n");
  file.commit();
  covered_ = input.records;
  state_ = Descriptor(path, Descriptor::Access::write);
  check(static_cast<bool>(state_), path);
}

void Journal::print_watched(std::string_view lines) {
  stdout_watch_.check();
  print(lines);
  stdout_watch_.check();
}

void Journal::append(std::string_view lines, const InputMark& input) {
  if (!output_) return print_watched(lines);
  if (watch_) watch_->check();
  std::string harmless;
  if (!keeps_state_ && output_.is_terminal()) lines = harmless = without_controls(lines);
  if (keeps_state_ && input.records > covered_) {
    check(state_.write_at(0, state_head(input)), state_path(path_));
    covered_ = input.records;
  }
  for (size_t done = 0; done < lines.size();) {
    const std::optional<size_t> written = output_.write_some(lines.substr(done));
    if (!written && errno == EPIPE) throw ClosedPipe();
    if (!written && errno == EINTR) throw Interrupted();
    if (!written && keeps_state_) {  // leaves no torn line for readers to meet
      const int cause = errno;
      size_t whole = 0;
      while (const size_t length = lines_.first_length(lines.substr(whole, done - whole), whole_bytes_ + whole == 0))
        whole += length;
      if (output_.end_at(whole_bytes_ + whole)) errno = cause;
    }
    check(written.has_value(), path_);
    done += *written;
  }
  whole_bytes_ += lines.size();
  if (watch_) watch_->add(lines);
}

void Journal::finish() {
  if (!output_) stdout_watch_.check();
  if (!keeps_state_) return;
  watch_->check_content();
  if (lines_.columns != 0) {  // until now, a reader sees only the rows of runs that ended
    const std::string header =
        npy_header((whole_bytes_ - kNpyHeaderBytes) / (lines_.columns * sizeof(float)), lines_.columns);
    check(output_.write_at(0, header), path_);
  }
  check(state_.sync(), state_path(path_));
  check(output_.sync(), path_);
}

}  // namespace infer::cli
