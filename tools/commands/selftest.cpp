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

}  // namespace

bool print_selftest(const std::string& device, const std::string& isa, bool is_brief) {
  SelfTest test;
  if (device == "cpu") {
    test.make_backend = [&](const Graph& graph, const BackendOptions& options) {
      return make_cpu_backend(graph, options, choose_instruction_set(isa), threads_or_default(0));
    };
  } else {
    test = selftest_of(find_gpu(device));
  }
  std::string heading = str("\n{:38}", "Error with this many tokens");
  for (const size_t step : kCheckedSteps) heading += str("{:9}", step);
  heading += "  allowed\n";
  ProgressBar bar(ProgressBar::Unit::items);
  size_t checks = 0;
  size_t passed = 0;
  size_t exact = 0;
  test.on_check = [&](const Check& check) {
    passed += check.passed() ? 1 : 0;
    exact += check.is_exact ? 1 : 0;
    ++checks;
    if (is_brief && check.passed() && check.is_exact) return bar.update("checks", checks, ProgressBar::kUnknown);
    bar.erase();
    print(std::exchange(heading, "") + check_line(check));
  };
  test.run();
  bar.erase();
  print(
      str("Self-test: {} of {} checks pass, and {} give the same bits in steps of any size.\n", passed, checks, exact));
  return passed == checks;
}

void selftest_command(Flags& flags) {
  std::string device = "auto";
  std::string isa = "auto";
  flags.add("--device auto|cpu|cuda|vulkan|metal", device, "Or one from `infer devices`, such as cuda:1");
  add_isa_flag(flags, isa);
  if (!flags.parse("infer selftest --device vulkan")) return;
  if (device != "auto" && device != "cpu" && !names_gpu(device)) throw UsageError("{}", no_such_device(device));
  if (device != "cpu") forget_gpus();
  if (device == "auto") {
    const std::optional<GpuInfo> best = best_real_gpu();
    device = best ? best->id() : "cpu";
  }

  if (device == "cpu") {
    print(str("infer {} on the CPU, {}\n", INFER_VERSION, choose_instruction_set(isa)));
  } else {
    const Gpu gpu(find_gpu(device));
    print(str("infer {} on {}, {}, {}\n", INFER_VERSION, gpu.info().id(), gpu.info().name, gpu.info().driver));
    print(str("A copy within it reads and writes {:.0f} GB/s.\n", gpu.copy_rate() / 1e9));
  }
  if (!print_selftest(device, isa, false)) throw Error("{} gives wrong results; please report this table", device);
}

}  // namespace infer::cli
