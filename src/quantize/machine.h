// What the quantizer computes with.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "backend/cpu.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/gpu.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace infer {

/// No result depends on the number of threads.
struct Machine {
  explicit Machine(size_t threads, std::string_view instruction_set = "auto")
      : isa(choose_instruction_set(instruction_set)),
        kernels(cpu::kernels_for(isa)),
        pool(std::make_shared<ThreadPool>(threads)) {}

  void for_each(size_t count, const auto& work) const {
    pool->for_each(count, [&](size_t item, size_t /*thread*/) { work(item); });
  }

  /// Gives false, for the CPU to do the work, if there is no GPU or if it runs out of memory or is lost.
  bool try_on_gpu(const auto& work) {
    if (!gpu) return false;
    try {
      return has_memory_for([&] { work(*gpu); });
    } catch (const GpuLost& loss) {
      log::warning("{}, so the CPU goes on", loss.what());
      gpu.reset();
      return false;
    }
  }

  std::string_view isa;
  const cpu::Kernels& kernels;
  std::shared_ptr<ThreadPool> pool;
  std::optional<Gpu> gpu;  ///< for the passes through the model and the large products
  /// Statistics need little precision, so their products round both sides to 8 bits unless this is set.
  bool is_exact = false;
};

}  // namespace infer
