#include "backend/tested_gpu.h"

#include <cstdio>

#include "backend/gpu/records.h"
#include "backend/gpu/trial.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "base/strings.h"

namespace infer {
namespace {

/// A driver may compile all kernels before its first answer.
constexpr double kSilentSeconds = 120;
constexpr std::string_view kWrongResults = "gives wrong results";

std::function<Progress()>& progress_maker() {
  static std::function<Progress()> make;
  return make;
}

/// Says "verdict" for each subject, up to one that fails.
void check_subjects(const GpuInfo& info, bool is_plain, std::span<const std::string> subjects,
                    const gpu::TrialListener& say) {
  try {
    SelfTest test = selftest_of(info, {.is_plain = is_plain});
    for (const std::string& subject : subjects) {
      bool is_exact = true;
      test.subjects = {subject};
      test.on_check = [&](const Check& check) {
        is_exact = is_exact && check.is_exact;
        say("checked", check.name);
      };
      if (!test.run()) return say("verdict", kWrongResults);
      say("verdict", is_exact ? gpu::kPassed : gpu::kPassedInexactly);
    }
  } catch (const GpuLost& loss) {
    say("verdict", loss.complaint());
  }
}

/// Says "rate", and then "check" for each.
void check_everything(const GpuInfo& info, bool is_plain, const gpu::TrialListener& say) {
  say("rate", str("{}", Gpu(info, {.is_plain = is_plain}).copy_rate()));
  SelfTest test = selftest_of(info, {.is_plain = is_plain});
  test.on_check = [&](const Check& check) {
    say("check", str("{:d} {} {} {}", check.is_exact, check.tolerance, join(check.errors, " "), check.name));
  };
  test.run();
}

Check check_from(std::string_view text) {
  const auto next = [&] {
    return std::strtod(std::string(before(std::exchange(text, after(text, " ")), " ")).c_str(), nullptr);
  };
  Check check{.is_exact = next() != 0};
  check.tolerance = next();
  std::generate_n(std::back_inserter(check.errors), std::size(kCheckedSteps), next);
  check.name = text;
  return check;
}

/// The worst of all the subjects. Those without a record are checked now.
std::string verdict_on(const GpuInfo& info, bool is_plain, const std::set<std::string>& subjects) {
  const auto key = [&](const std::string& subject) {
    return str("{}; {}", subject, arithmetic_of(info, {.is_plain = is_plain}));
  };
  std::string worst(gpu::kPassed);
  const auto add = [&](std::string_view verdict) {
    if (worst.starts_with(gpu::kPassed) && verdict != gpu::kPassed) worst = verdict;
  };
  std::vector<std::string> unknown;
  for (const std::string& subject : subjects) {
    const std::optional<std::string> verdict = gpu::recall_verdict(key(subject));
    verdict ? add(*verdict) : unknown.push_back(subject);
  }
  if (unknown.empty() || !worst.starts_with(gpu::kPassed)) return worst;

  log::info("testing {}, once for this driver and this kind of model", info.name);
  const Progress progress = progress_maker() ? progress_maker()() : Progress();
  size_t done = 0;
  const gpu::TrialListener listen = [&](std::string_view word, std::string_view text) {
    if (word == "verdict" && done < unknown.size()) {
      gpu::remember(key(unknown[done++]), text);
      add(text);
    }
    if (progress) progress("compiling and testing kernels", done, unknown.size());
  };
  if (!gpu::has_trial_program()) {
    check_subjects(info, is_plain, unknown, listen);
    return worst;
  }
  std::vector<std::string> arguments = {is_plain ? "plain" : "fast", info.id()};
  arguments.insert(arguments.end(), unknown.begin(), unknown.end());
  const std::string ending = gpu::run_trial(arguments, kSilentSeconds, listen);
  if (ending != gpu::kPassed) listen("verdict", ending);
  return worst;
}

}  // namespace

SelfTest selftest_of(const GpuInfo& info, GpuOptions options) {
  // On a large card, these small graphs would never reach the kernels and loops that a model does.
  options.multiprocessors = 4;
  return {[gpu = Gpu(info, options)](const Graph& graph, const BackendOptions& limits) {
    return gpu.make_backend(graph, limits);
  }};
}

TestedGpu open_tested(const GpuInfo& info, const GpuSample& sample) {
  const std::set<std::string> subjects = subjects_of(sample.whole(), sample.cache());
  std::string complaint;
  for (const bool is_plain : {false, true}) {
    std::string verdict = verdict_on(info, is_plain, subjects);
    if (verdict.starts_with(gpu::kPassed)) {
      const TestedGpu tested = {Gpu(info, {.is_plain = is_plain}), verdict == gpu::kPassed};
      verdict = sample.verdict(tested.gpu);
      if (verdict == gpu::kPassed && is_plain)
        log::warning("{} {} with its fastest kernels, so slower ones are used", info.name, complaint);
      if (verdict == gpu::kPassed) return tested;
    }
    complaint = verdict;
  }
  throw Error("{} {}; `infer selftest --device {}` tests it again", info.name, complaint, info.id());
}

void run_whole_selftest(const GpuInfo& info, bool is_plain, const std::function<void(double)>& on_copy_rate,
                        const std::function<void(const Check&)>& on_check) {
  const std::string ending = gpu::run_trial({is_plain ? "plain" : "fast", info.id()}, kSilentSeconds,
                                            [&](std::string_view word, std::string_view text) {
                                              if (word == "rate")
                                                on_copy_rate(std::strtod(std::string(text).c_str(), nullptr));
                                              if (word == "check") on_check(check_from(text));
                                            });
  if (ending != gpu::kPassed) throw Error("{} {}", info.name, ending);
}

void run_gpu_trials_in(std::filesystem::path program, std::function<Progress()> make_progress) {
  gpu::set_trial_program(std::move(program));
  progress_maker() = std::move(make_progress);
}

void serve_gpu_trial(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3 || arguments[0] != gpu::kTrialFlag) return;
  const auto say = [](std::string_view word, std::string_view text) {
    standard(Stream::out).write(str("{}{} {}\n", gpu::kTrialMark, word, text));
  };
  try {
    if (arguments[1] == "list") {
      survey_gpus(arguments[2]);
    } else if (arguments.size() == 3) {
      check_everything(find_gpu(arguments[2]), arguments[1] == "plain", say);
    } else {
      check_subjects(find_gpu(arguments[2]), arguments[1] == "plain", std::span(arguments).subspan(3), say);
    }
    say("end", gpu::kPassed);
  } catch (const std::exception& error) {
    say("error", error.what());
  }
  std::_Exit(0);  // a driver that is stuck would hang in its own clean-up
}

}  // namespace infer
