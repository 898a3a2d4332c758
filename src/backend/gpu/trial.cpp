#include "backend/gpu/trial.h"

#include "backend/gpu/records.h"
#include "base/error.h"
#include "base/process.h"
#include "base/strings.h"
#include "base/variables.h"

namespace infer::gpu {
namespace {

std::filesystem::path& trial_program() {
  static std::filesystem::path program;
  return program;
}

}  // namespace

void set_trial_program(std::filesystem::path program) { trial_program() = std::move(program); }
bool has_trial_program() { return !trial_program().empty(); }

std::string run_trial(std::vector<std::string> arguments, double seconds, const TrialListener& listen) {
  arguments.emplace(arguments.begin(), kTrialFlag);
  std::optional<std::string> verdict;
  const std::optional<int> status =
      listen_to_program(trial_program(), arguments, time_limit(seconds), [&](std::string_view line) {
        if (line.find(kTrialMark) == std::string_view::npos) return;
        line = after(line, kTrialMark);
        const std::string_view word = before(line, " ");
        if (word == "error") throw Error("{}", after(line, " "));
        if (word == "end") verdict = after(line, " ");
        listen(word, after(line, " "));
      });
  if (verdict) return *verdict;
  if (!status) return "did not answer";
  if (*status == kInterruptedStatus) throw Interrupted();
  if (means_killed(*status)) throw Error("the test of a GPU was stopped");
  return "crashed";
}

double time_limit(double usual) {
  const double given = std::strtod(variable({"INFER_GPU_TIMEOUT"}).c_str(), nullptr);
  return given > 0 ? std::min(given, 1e6) : usual;
}

}  // namespace infer::gpu
