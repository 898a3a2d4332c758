#include "quantize/gpu_for_passes.h"

#include "engine/gpu_choice.h"
#include "quantize/sequences.h"

namespace infer {

std::optional<Gpu> gpu_for_passes(const LoadedModel& model, const EngineOptions& options, const Machine& machine) {
  refuse_unknown_device(options.device);
  const GpuSample sample(model.network.graph, {kBatchTokens, 1}, std::string(machine.isa), machine.pool->size());
  const std::optional<GpuChoice> choice = choose_gpu(options, sample);
  return choice && choice->takes_layers ? std::optional(choice->tested.gpu) : std::nullopt;
}

}  // namespace infer
