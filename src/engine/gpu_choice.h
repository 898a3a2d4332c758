// Which GPU an engine uses, if any.
#pragma once

#include <optional>

#include "backend/gpu.h"
#include "backend/selftest.h"
#include "infer/engine.h"

namespace infer {

SelfTest selftest_of(const Gpu& gpu);

/// The first use of a device with a driver runs the short self-test. A named device that is absent or fails it is an
/// Error; with "auto" it is a warning, and the CPU is used.
std::optional<Gpu> choose_gpu(const EngineOptions& options);

}  // namespace infer
