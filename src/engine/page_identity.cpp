#include "engine/page_identity.h"

#include "base/files.h"
#include "base/loaded_code.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "graph/costs.h"

namespace infer {
namespace {

class Description {
 public:
  explicit Description(bool trusts_files) : trusts_files_(trusts_files) {}

  template <class T>
  void add(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      text_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      add(value.size());
      for (const typename T::value_type& item : value) add(item);
    }
  }

  void add(const Metadata& metadata) {
    for (const auto& [key, value] : metadata.entries()) {
      add(key);
      add(value.index());
      std::visit([&](const auto& content) { add(content); }, value);
    }
  }

  /// As it is stored, where it is made of other tensors.
  void add(const Tensor& tensor) {
    add(tensor.name);
    add(tensor.shape);
    add(tensor.encoding);
    if (tensor.parts) {
      for (const Tensor::Part& part : *tensor.parts) {
        add(part.columns);
        add(part.factors);
        add(part.weights);
      }
    } else if (tensor.items) {
      for (const Tensor& item : *tensor.items) add(item);
    } else if (const MappedFile* file = trusts_files_ ? file_of(tensor.view) : nullptr) {
      add(file->id());
      add(tensor.view.get() - file->bytes().data());
    } else if (tensor.bytes() > 0) {
      constexpr size_t kRunBytes = 4 << 20;
      const size_t step = divide_up(kRunBytes, tensor.row_bytes());
      for (size_t first = 0; first < tensor.rows(); first += step)
        runs_.push_back({&tensor, first, std::min(step, tensor.rows() - first)});
    }
  }

  Digest digest(size_t threads) const {
    std::vector<Checksum> checksums(runs_.size());
    ThreadPool(threads).for_each(runs_.size(),
                                 [&](size_t i, size_t /*thread*/) { checksums[i] = runs_[i].checksum(); });
    return chained(chained({}, text_), std::span(checksums));
  }

 private:
  struct Run {
    const Tensor* tensor;
    size_t first, rows;

    Checksum checksum() const {
      const size_t bytes = rows * tensor->row_bytes();
      if (tensor->view) return checksum_of({tensor->view.get() + first * tensor->row_bytes(), bytes});
      std::vector<std::byte> computed(bytes);
      tensor->read_rows(first, rows, computed.data());
      return checksum_of(computed);
    }
  };

  bool trusts_files_;  ///< a tensor's place in its file stands for its content
  std::string text_;
  std::vector<Run> runs_;
};

}  // namespace

Digest page_identity(const LoadedModel& model, const EngineOptions& options, std::string_view gpu_arithmetic,
                     uint64_t most_read) {
  const bool trusts_files = model.checkpoint.tensor_bytes() > most_read;
  Description all(trusts_files);
  if (trusts_files) all.add(model.checkpoint.watch.stamps());
  for (const std::span<const std::byte> segment : loaded_code()) all.add(checksum_of(segment));
  all.add(cpu_features());
  all.add(std::string(gpu_arithmetic));
  for (const std::string& name : {options.isa, options.cache_type, options.value_cache_type}) all.add(name);
  all.add(options.round_to_bf16);
  all.add(model.checkpoint.metadata);
  if (model.tower) {
    all.add(model.tower->checkpoint.metadata);
    all.add(model.tower->checkpoint.tensors);
  }
  const std::vector<const Tensor*> tables = tables_on_disk(model.network.graph);
  for (const Tensor& tensor : model.checkpoint.tensors) {
    // Such a table may be joined from several files, but holds their bytes unchanged.
    if (!trusts_files || std::ranges::count(tables, tensor.name, &Tensor::name) == 0) all.add(tensor);
  }
  for (const LoadedAdapter& adapter : model.adapters) {
    all.add(adapter.factors.size());
    for (const auto& [name, factors] : adapter.factors) {
      all.add(name);
      all.add(factors.a);
      all.add(factors.b);
    }
  }
  const Digest digest = all.digest(std::max<size_t>(options.threads, 1));
  model.checkpoint.watch.check();
  return digest;
}

}  // namespace infer
