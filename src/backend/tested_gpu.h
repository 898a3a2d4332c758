// A GPU is used only once it has passed the self-test and has run the model's first layers. Verdicts are remembered.
#pragma once

#include <filesystem>

#include "backend/gpu_sample.h"
#include "backend/selftest.h"
#include "base/progress.h"

namespace infer {

/// It opens the device for itself.
SelfTest selftest_of(const GpuInfo& info, GpuOptions options = {});

struct TestedGpu {
  Gpu gpu;
  bool is_exact;  ///< a token's bits do not depend on the rest of its step
};

/// The first use of a device with a driver runs the checks that the model needs. Throws if it fails them.
TestedGpu open_tested(const GpuInfo& info, const GpuSample& sample);

/// As a trial. Throws if that does not come to its end.
void run_whole_selftest(const GpuInfo& info, bool is_plain, const std::function<void(double)>& on_copy_rate,
                        const std::function<void(const Check&)>& on_check);

/// From now on, drivers are first started and tested by this program, whose main() calls serve_gpu_trial().
void run_gpu_trials_in(std::filesystem::path program, std::function<Progress()> make_progress = {});
/// If the arguments ask for a trial, it runs that and ends the process.
void serve_gpu_trial(const std::vector<std::string>& arguments);

}  // namespace infer
