#include "library/residence.h"

#include <algorithm>

#include "backend/placement.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/gpu_choice.h"
#include "engine/loaded_model.h"
#include "formats/transforms.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// The engine fits layers to the GPU's free memory, and this to all of it, so a few of the CPU's may be among them.
std::set<std::string> weights_for_gpu(const Graph& graph, const EngineOptions& options) {
  const std::vector<GpuInfo> gpus = wanted_gpus(options);
  if (gpus.empty()) return {};
  uint64_t bytes = 0;
  for (const GpuInfo& gpu : gpus) bytes += gpu.bytes;
  const Placer placer = {graph, {1, 1}, experts_on_cpu(options)};
  return weights_only_on_gpu(graph,
                             options.gpu_layers ? placer.last_layers(*options.gpu_layers) : placer.within({bytes}, {}));
}

Tensor in_own_buffer(const Tensor& tensor) {
  const auto buffer = std::make_shared<const Buffer>(tensor.bytes());
  tensor.read_rows(0, tensor.rows(), buffer->data());
  return {tensor.name, tensor.shape, tensor.encoding, {buffer, buffer->data()}};
}

class WeightKeeper {
 public:
  explicit WeightKeeper(const Residence& residence) : residence_(residence) {}

  Tensor keep(const Tensor& tensor) {
    if (tensor.parts) {
      std::vector<Tensor::Part> parts = *tensor.parts;
      for (Tensor::Part& part : parts) part.weights = keep(part.weights);
      Tensor whole = Tensor::of_parts(std::move(parts));
      whole.name = tensor.name;
      return whole;
    }
    if (tensor.items && std::ranges::any_of(*tensor.items, [](const Tensor& item) { return item.parts != nullptr; }))
      return for_each_matrix(tensor, [&](const Tensor& matrix) { return keep(matrix); });
    // A backend would copy rows that are computed, and its copy would not be locked.
    const bool copies = residence_.is_copied || !tensor.view;
    Tensor kept = copies ? in_own_buffer(tensor) : tensor;
    if (residence_.is_locked && !lock_in_memory({kept.view.get(), kept.bytes()})) {
      log::warning("the weights cannot be locked beyond {}: {}; raise `ulimit -l` if the system has it",
                   human_bytes(bytes_), last_system_error());
      residence_.is_locked = false;
    }
    if (copies || residence_.is_locked) bytes_ += kept.bytes();
    return kept;
  }

  uint64_t bytes() const { return bytes_; }

 private:
  Residence residence_;
  uint64_t bytes_ = 0;
};

}  // namespace

Model made_resident(Model model, const Residence& residence, const EngineOptions& options) {
  if (!residence.is_copied && !residence.is_locked) return model;
  const LoadedModel& mapped = *internals(model);
  std::set<std::string> left_in_file = weights_for_gpu(mapped.network.graph, options);
  for (const Tensor* table : tables_on_disk(mapped.network.graph)) left_in_file.insert(table->name);
  Checkpoint checkpoint = mapped.checkpoint;
  uint64_t needed = 0;
  for (const Tensor& tensor : checkpoint.tensors)
    needed += left_in_file.contains(tensor.name) ? 0 : tensor.packed_bytes();
  if (const uint64_t available = available_memory(); needed > available) {
    log::warning("the weights stay in their file, since they take {} and only {} of memory is available",
                 human_bytes(needed), human_bytes(available));
    return model;
  }

  WeightKeeper keeper(residence);
  for (Tensor& tensor : checkpoint.tensors) {
    if (!left_in_file.contains(tensor.name)) tensor = keeper.keep(tensor);
  }
  if (residence.is_copied && left_in_file.empty() && !mapped.tower)
    checkpoint.watch = {};  // nothing reads the files again
  const auto resident = std::make_shared<LoadedModel>(std::move(checkpoint), mapped.adapters, mapped.tower);
  resident->resident_bytes = std::min(keeper.bytes(), needed);
  mapped.checkpoint.watch.check();
  set_internals(model, resident);
  return model;
}

}  // namespace infer
