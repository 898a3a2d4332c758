// infer bench: tokens a second, through the same engine as every other command.
#include <nlohmann/json.hpp>

#include <algorithm>

#include "backend/cpu.h"
#include "backend/gpu.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/strings.h"
#include "library/facts.h"
#include "library/random_model.h"
#include "tools/commands/bench_runs.h"
#include "tools/commands/commands.h"
#include "tools/commands/selftest.h"
#include "tools/flags/machine_flags.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

std::vector<size_t> parse_list(std::string_view flag, const std::string& text) {
  std::vector<size_t> numbers;
  for (const std::string_view item : split(text, ',')) parse_value(flag, std::string(item), numbers);
  if (std::ranges::max(numbers) > INT32_MAX) throw UsageError("{} is out of range for {}", quote(text), flag);
  return numbers;
}

/// Without a model, it takes Llama 3.1 8B's shape if the device has room for that, and otherwise Llama 3.2 1B's.
void report_on(const std::optional<GpuInfo>& info, const std::string& name, EngineOptions options,
               const BenchPlan& plan) {
  options.device = info ? info->id() : "cpu";
  if (info) print(str("\n{}: {}; {}; {}\n", info->id(), info->name, human_bytes(info->bytes), info->driver));
  const std::optional<double> copy_rate = print_selftest(info, options.isa, true);
  const bool has_room = info && info->kind != GpuInfo::Kind::software && Gpu(*info).free_bytes() > 7'000'000'000;
  const char* const shape = has_room ? "llama-3.1-8b" : "llama-3.2-1b";
  const Model model =
      name.empty() ? model_of(random_checkpoint(shape, "Q4_K_M")) : ModelSource(name).fetch().open_to_run();
  print(name.empty() ? str("Random Q4_K_M weights in the shape of {}:\n", shape)
                     : str("{}:\n", printable(std::filesystem::path(name).filename().string())));
  run_bench(model, options, plan, copy_rate);
}

/// Of each real GPU, or else of the CPU. A device that fails does not end the report.
void report(const std::string& name, const EngineOptions& options, const BenchPlan& plan) {
  if (plan.json) throw UsageError("--report is text for pasting, so it takes no --json");
  if (options.device != "auto" && options.device != "cpu" && !names_gpu(options.device))
    throw UsageError("{}", no_such_device(options.device));
  std::vector<std::optional<GpuInfo>> devices;
  if (options.device == "auto") std::ranges::copy(real_gpus(), std::back_inserter(devices));
  for (const std::string_view id : split(options.device, ',')) {
    if (names_gpu(id)) devices.emplace_back(find_gpu(id));
  }
  if (devices.empty()) devices.emplace_back();
  if (!name.empty()) fetch_model(name);
  print(str("infer {}; the CPU has {} with {}\n", INFER_VERSION, count_of(usable_cores(), "thread"),
            choose_instruction_set(options.isa)));
  size_t failed = 0;
  for (const std::optional<GpuInfo>& device : devices) {
    try {
      report_on(device, name, options, plan);
    } catch (const Error& error) {
      print(str("It failed: {}\n", error.what()));
      ++failed;
    }
  }
  if (failed > 0) throw Error("{} failed; please send us this report", count_of(failed, "device"));
}

}  // namespace

void bench_command(Flags& flags) {
  std::string name;
  std::string prompts = "512";
  std::string generated = "128";
  std::string depths;
  bool is_report = false;
  BenchPlan plan;
  EngineOptions options{.speculate = false};
  add_model_flag(flags, name);
  flags.add("-p,--n-prompt N,...", prompts, "Prompt tokens to evaluate; 0 skips the test (512)");
  flags.add("-n,--n-gen N,...", generated, "Tokens to generate; 0 skips the test (128)");
  flags.add("-d,--n-depth N,...", depths, "Tokens in the cache before each test (0, and in a report also 4096)");
  flags.add("-r,--repetitions N", plan.repetitions, "Runs of each test (5)");
  flags.add("--all-logits", plan.all_logits, "Compute logits for every prompt token, as when checking a draft");
  flags.add("--profile", plan.profile, "Show where the time of a step goes, by op");
  flags.add("--json", plan.json, "Print one JSON array");
  flags.add("--report", is_report, "For each GPU, its self-test and its speeds, to paste. It needs no model");
  add_machine_flags(flags, options, plan.residence);
  if (!flags.parse("infer bench -m model.gguf -p 512 -n 128 -d 0,4096")) return;
  if (plan.repetitions == 0) throw UsageError("-r must be at least 1");
  if (depths.empty()) depths = is_report ? "0,4096" : "0";

  std::vector<BenchTest>& tests = plan.tests;
  for (const size_t depth : parse_list("-d", depths)) {
    for (const size_t count : parse_list("-p", prompts)) tests.push_back({count, 0, depth});
    for (const size_t count : parse_list("-n", generated)) tests.push_back({0, count, depth});
  }
  std::erase_if(tests, [](const BenchTest& test) { return test.prompt + test.generated == 0; });
  if (tests.empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure");
  if (is_report) return report(name, options, plan);
  const Json results = run_bench(ModelSource(name).fetch().open_to_run(), options, plan);
  if (plan.json) print_json(results);
}

}  // namespace infer::cli
