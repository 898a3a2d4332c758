// Running a graph whose nodes lie on several devices.
#pragma once

#include "backend/placement.h"

namespace infer {

/// For the offloaded nodes it is asked twice: with kOnCpu, and with kOffloaded.
using BackendMaker = std::function<std::unique_ptr<Backend>(const Graph& part, size_t device)>;

/// Each device gets one backend. They take turns, and the values that cross pass through the host's memory.
std::unique_ptr<Backend> make_split_backend(const Graph& graph, const Placement& placement, const BackendMaker& make);

}  // namespace infer
