// infer selftest: a device's ops against the reference, as a table for a bug report.
#include "tools/commands/selftest.h"

#include "backend/cpu.h"
#include "backend/tested_gpu.h"
#include "base/error.h"
#include "base/machine.h"
#include "tools/commands/commands.h"
#include "tools/flags/machine_flags.h"
#include "tools/terminal/console.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

std::string check_line(const Check& check) {
  std::string line = str("{:38}", check.name);
  for (const double error : check.errors) line += str("{:9.1e}", error);
  return line + str("{:9.1e}  {}\n", check.tolerance,
                    !check.passed()  ? "WRONG"
                    : check.is_exact ? "ok"
                                     : "ok, but inexact");
}

/// `run` reports each check. Throws if any fails.
void print_checks(std::string_view device, bool is_brief, const auto& run) {
  std::string heading = str("\n{:38}", "Error with this many tokens");
  for (const size_t step : kCheckedSteps) heading += str("{:9}", step);
  heading += "  allowed\n";
  ProgressBar bar(ProgressBar::Unit::items);
  size_t checks = 0;
  size_t passed = 0;
  size_t exact = 0;
  run([&](const Check& check) {
    passed += check.passed() ? 1 : 0;
    exact += check.is_exact ? 1 : 0;
    ++checks;
    if (is_brief && check.passed() && check.is_exact) return bar.update("checks", checks, ProgressBar::kUnknown);
    bar.erase();
    print(std::exchange(heading, "") + check_line(check));
  });
  bar.erase();
  print(
      str("Self-test: {} of {} checks pass, and {} give the same bits in steps of any size.\n", passed, checks, exact));
  if (passed < checks) throw Error("{} gives wrong results; please report this table", device);
}

}  // namespace

std::optional<double> print_selftest(const std::optional<GpuInfo>& gpu, const std::string& isa, bool is_brief) {
  if (!gpu) {
    const auto make = [&](const Graph& graph, const BackendOptions& options) {
      return make_cpu_backend(graph, options, choose_instruction_set(isa), threads_or_default(0));
    };
    print_checks("the CPU", is_brief, [&](const auto& on_check) { SelfTest{make, on_check}.run(); });
    return std::nullopt;
  }
  std::optional<double> copy_rate;
  const auto print_with = [&](bool is_plain) {
    const auto on_rate = [&](double rate) {
      print(str("A copy within it reads and writes {:.0f} GB/s.\n", *(copy_rate = rate) / 1e9));
    };
    print_checks(gpu->name, is_brief || is_plain,
                 [&](const auto& on_check) { run_whole_selftest(*gpu, is_plain, on_rate, on_check); });
  };
  try {
    print_with(false);
  } catch (const Error& error) {
    print(str("\n{}.\nNow without its dot product and matrix instructions:\n", error.what()));
    print_with(true);
    throw;
  }
  return copy_rate;
}

void selftest_command(Flags& flags) {
  std::string device = "auto";
  std::string isa = "auto";
  flags.add("--device auto|cpu|cuda|vulkan|metal", device, "Or one from `infer devices`, such as cuda:1");
  add_isa_flag(flags, isa);
  if (!flags.parse("infer selftest --device vulkan")) return;
  if (device != "auto" && device != "cpu" && !names_gpu(device)) throw UsageError("{}", no_such_device(device));
  if (device != "cpu") forget_gpus();
  const std::optional<GpuInfo> gpu = device == "cpu"    ? std::nullopt
                                     : device == "auto" ? best_real_gpu()
                                                        : find_gpu(device);
  print(gpu ? str("infer {} on {}, {}, {}\n", INFER_VERSION, gpu->id(), gpu->name, gpu->driver)
            : str("infer {} on the CPU, {}\n", INFER_VERSION, choose_instruction_set(isa)));
  print_selftest(gpu, isa, false);
}

}  // namespace infer::cli
