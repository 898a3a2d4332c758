// Running a graph over whole sequences, of which nothing is kept: an encoder's texts, or a tower's patches.
#pragma once

#include <map>

#include "backend/gpu.h"
#include "engine/resources.h"
#include "infer/engine.h"

namespace infer {

/// Its backend is made at the first run, and anew when a run has more rows than any before. Whoever runs it has the
/// runtime's turn.
class Pass {
 public:
  using Given = std::map<Value, std::span<const float>>;

  /// The graph outlives it. The options are as an engine was given them. A GPU is used for the runs that fit it whole.
  Pass(const Graph& graph, EngineOptions options, Runtime runtime);

  /// The segments need no pages. False if it was abandoned.
  bool run(Batch& batch, const Given& given);
  std::span<const float> read(Value value) const { return backend_->read(value); }

  /// As `--device` and `--isa` name them, after a run.
  const std::string& device() const { return device_; }
  const std::string& isa() const { return isa_; }

 private:
  void make_backend(size_t rows, size_t pages);
  void evaluate(Batch& batch, const Given& given);

  const Graph& graph_;
  EngineOptions options_;
  Runtime runtime_;
  std::string isa_;
  std::string device_;
  BackendOptions limits_;
  std::optional<Gpu> gpu_;
  std::unique_ptr<Backend> backend_;
  std::vector<uint32_t> pages_;
};

}  // namespace infer
