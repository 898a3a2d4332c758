// infer selftest: a device's ops against the reference, as a table for a bug report.
#include "backend/selftest.h"

#include "backend/cpu.h"
#include "backend/tested_gpu.h"
#include "base/error.h"
#include "base/machine.h"
#include "tools/commands/commands.h"
#include "tools/flags/machine_flags.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

void print_check(const Check& check) {
  std::string line = str("{:38}", check.name);
  for (const double error : check.errors) line += str("{:9.1e}", error);
  print(line + (check.errors.empty() ? "  runs on the CPU\n"
                                     : str("{:9.1e}  {}\n", check.tolerance, check.passed() ? "ok" : "WRONG")));
}

}  // namespace

void selftest_command(Flags& flags) {
  std::string device = "auto";
  std::string isa = "auto";
  flags.add("--device auto|cpu|cuda|vulkan|metal", device, "Or one from `infer devices`, such as cuda:1");
  add_isa_flag(flags, isa);
  if (!flags.parse("infer selftest --device vulkan")) return;
  if (device == "auto") {
    const std::optional<GpuInfo> best = best_real_gpu();
    device = best ? best->id() : "cpu";
  }
  if (device != "cpu" && !names_gpu(device)) throw UsageError("{}", no_such_device(device));

  SelfTest test;
  if (device == "cpu") {
    isa = choose_instruction_set(isa);
    print(str("infer {} on the CPU, {}\n", INFER_VERSION, isa));
    test.make_backend = [&](const Graph& graph, const BackendOptions& options) {
      return make_cpu_backend(graph, options, isa, threads_or_default(0));
    };
  } else {
    const Gpu gpu(find_gpu(device));
    print(str("infer {} on {}, {}, {}\n", INFER_VERSION, gpu.info().id(), gpu.info().name, gpu.info().driver));
    print(str("A copy within it reads and writes {:.0f} GB/s.\n", gpu.copy_rate() / 1e9));
    test = selftest_of(gpu);
  }
  std::string heading = str("\n{:38}", "Error with this many tokens");
  for (const size_t step : kCheckedSteps) heading += str("{:9}", step);
  print(heading + "  allowed\n");
  test.on_check = print_check;
  if (test.run()) return;
  forget_gpu_passes();
  throw Error("{} gives wrong results; please report this table", device);
}

}  // namespace infer::cli
