// A loaded model with what runs it: a chat loop, or an embedder.
#pragma once

#include "infer/embedder.h"
#include "tools/flags/generator.h"
#include "tools/serve/dispatcher.h"

namespace infer::cli {

class ServedModel {
 public:
  ServedModel(Generator opened, const Dispatcher::Limits& limits, Metrics& metrics);
  ServedModel(const Model& opened, const EngineOptions& options);

  const EngineOptions& options() const { return generator_ ? generator_->chat.options() : embedder_->options(); }

  // Each throws a Refusal that names the right route, if the model is of another kind.
  Generator& generator();
  Dispatcher& dispatcher();
  Embedder& embedder(bool ranks);

  const Model model;
  ModelWatch watch;

 private:
  [[noreturn]] void refuse_route() const;

  std::optional<Generator> generator_;
  std::optional<Dispatcher> dispatcher_;
  std::optional<Embedder> embedder_;
};

}  // namespace infer::cli
