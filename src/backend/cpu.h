// The backend of vector kernels on all cores.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "graph/backend.h"

namespace infer {

/// For any CPU.
std::vector<std::string_view> known_instruction_sets();

/// Those that this CPU runs, best first.
std::vector<std::string_view> usable_instruction_sets();

/// Resolves "auto". Throws for a name that is unknown, or that this CPU lacks.
std::string_view choose_instruction_set(std::string_view name);

std::unique_ptr<Backend> make_cpu_backend(const Graph& graph, const BackendOptions& options,
                                          std::string_view instruction_set, size_t threads);
/// Backends that share a pool must not take steps at the same time.
std::unique_ptr<Backend> make_cpu_backend(const Graph& graph, const BackendOptions& options,
                                          std::string_view instruction_set, std::shared_ptr<ThreadPool> pool);

}  // namespace infer
