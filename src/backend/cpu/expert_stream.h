// Reading experts from the disk for a model that does not fit in memory: those that a layer has chosen, and those that
// the next layer is likely to choose.
#pragma once

#include "backend/cpu/matrix.h"
#include "backend/cpu/weight_cache.h"

namespace infer::cpu {

class ExpertStream {
 public:
  explicit ExpertStream(Context& context);

  /// Before each op with routes. The first of a layer starts the reads for all of them.
  void start(const ExpertMatmul& op);

  WeightCache& cache() { return cache_; }

 private:
  /// The ops that share routes.
  struct Layer {
    std::vector<const ExpertMatmul*> ops;
    /// If the choice can be guessed from the input of the layer before, which resembles its own.
    const Route* route = nullptr;
    std::optional<Matrix> router;
  };

  /// Of the missing experts that a guess put in one place of its order, the share that was then chosen.
  struct Record {
    double hits = 0;
    double guesses = 1;
  };

  void each_matrix(const Layer& layer, size_t expert, const auto& work) const;
  void take_routes(const Layer& layer);
  const float* guessed_logits(Layer& next, Value input);
  void guess(Layer& next, Value input);

  Context& context_;
  WeightCache cache_;
  std::vector<Layer> layers_;
  std::map<const ExpertMatmul*, size_t> layer_of_first_op_;

  std::vector<size_t> uses_;     ///< by expert, of the present layer
  std::vector<size_t> guessed_;  ///< by missing expert of the next layer, its best place in a guess
  std::vector<Record> records_;  ///< by place
  std::vector<float> logits_;
};

}  // namespace infer::cpu
