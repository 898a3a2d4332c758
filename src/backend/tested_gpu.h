// A GPU is used only once it has passed the self-test, and its passes are remembered.
#pragma once

#include "backend/gpu.h"
#include "backend/selftest.h"

namespace infer {

SelfTest selftest_of(const Gpu& gpu);

/// The first use of a device with a driver runs the checks of the subjects. Throws if it fails them.
Gpu open_tested(const GpuInfo& info, const std::set<std::string>& subjects);
/// So that the next use is tested again.
void forget_gpu_passes();

}  // namespace infer
