// Mixtures of experts on the CPU. Tokens are grouped by expert, so a step reads each chosen expert once, and no other.
#include "backend/cpu/expert_stream.h"
#include "backend/cpu/matrix.h"

namespace infer::cpu {
namespace {

class ExpertStage {
 public:
  ExpertStage(const ExpertMatmul& op, Context& context)
      : op_(op), context_(context), columns_(op.matrices[0].weight.columns()), forms_(columns_) {
    for (const Linear& linear : op.matrices) forms_.add(matrices_.emplace_back(linear, op.input, context));
    for (const Linear& linear : op.factors) forms_.add(factors_.emplace_back(linear, op.input, context));
  }

  void run() {
    const size_t tokens = context_.rows(op_.input);
    if (tokens == 0) return;
    ExpertStream* const stream = op_.routes ? context_.stream : nullptr;
    if (stream != nullptr) stream->start(op_);
    group(tokens);
    const size_t rows = matrices_[0].rows;
    const size_t prepared_bytes = places_.size() * forms_.bytes();
    prepared_ = context_.shared.get<std::byte>(prepared_bytes + (op_.sums ? places_.size() * rows * sizeof(float) : 0));
    float* results = op_.sums ? reinterpret_cast<float*>(prepared_ + prepared_bytes) : context_.row(op_.output);
    context_.for_each_run(groups_.size(), places_.size() / groups_.size() * columns_,
                          [&](size_t number) { prepare(groups_[number]); });
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * thread_floats(tokens));
    const size_t strips = divide_up(rows, kStripRows);
    for (std::span<Group> left = groups_; !left.empty() && !context_.batch->abandoned();) {
      const size_t ready = stream != nullptr ? take_arrived(left, stream->cache()) : left.size();
      context_.pool.for_each(ready * strips, [&](size_t task, size_t thread) {
        multiply(left[task / strips], task % strips * kStripRows, floats + thread * thread_floats(tokens), results);
      });
      left = left.subspan(ready);
    }
    if (op_.sums && !context_.batch->abandoned()) context_.for_each_row(op_.output, [&](size_t t) { sum(t, results); });
  }

 private:
  /// The slots that chose an expert.
  struct Group {
    size_t expert;
    size_t first;
    size_t count;
  };

  size_t expert_at(size_t t, size_t slot) const {
    return op_.routes ? static_cast<size_t>(context_.row(*op_.routes, t)[slot]) : slot;
  }

  void group(size_t tokens) {
    next_.assign(matrices_.size(), 0);
    for (size_t t = 0; t < tokens; ++t) {
      for (size_t slot = 0; slot < op_.slots; ++slot) ++next_[expert_at(t, slot)];
    }
    groups_.clear();
    for (size_t expert = 0, first = 0; expert < next_.size(); ++expert) {
      if (next_[expert] > 0) groups_.push_back({expert, first, next_[expert]});
      first += std::exchange(next_[expert], first);
    }
    inputs_.resize(tokens * op_.slots);
    places_.resize(tokens * op_.slots);
    const bool shares_input = context_.graph.width(op_.input) == columns_;
    for (size_t t = 0; t < tokens; ++t) {
      for (size_t slot = 0; slot < op_.slots; ++slot) {
        const size_t at = next_[expert_at(t, slot)]++;
        inputs_[at] = context_.row(op_.input, t) + (shares_input ? 0 : slot * columns_);
        places_[at] = t * op_.slots + slot;
      }
    }
  }

  std::byte* prepared(const Group& group) const { return prepared_ + group.first * forms_.bytes(); }

  void prepare(const Group& group) const {
    for (size_t i = 0; i < group.count; ++i) forms_.prepare(inputs_[group.first + i], i, group.count, prepared(group));
  }

  /// Puts first the groups whose matrices are in memory, and counts them. If there is none, it waits for one.
  size_t take_arrived(std::span<Group> groups, WeightCache& cache) {
    const auto has_arrived = [&](const Group& group) {
      return !cache.is_on_its_way(op_.matrices[group.expert].weight) &&
             (factors_.empty() || !cache.is_on_its_way(op_.factors[group.expert].weight));
    };
    const size_t count =
        std::max<size_t>(1, std::stable_partition(groups.begin(), groups.end(), has_arrived) - groups.begin());
    for (const Group& group : groups.first(count)) {
      matrices_[group.expert].view = cache.wait_for(op_.matrices[group.expert].weight);
      if (!factors_.empty()) factors_[group.expert].view = cache.wait_for(op_.factors[group.expert].weight);
    }
    return count;
  }

  void multiply(const Group& group, size_t row, float* own, float* results) const {
    if (context_.batch->abandoned()) return;
    Epilogue epilogue = multiply_strip(matrices_[group.expert], factors_.empty() ? nullptr : &factors_[group.expert],
                                       op_.activation, row, prepared(group), group.count, own, context_.kernels);
    epilogue.output = results + row;
    epilogue.places = &places_[group.first];
    context_.kernels.finish(epilogue);
  }

  /// Adds up a token's results in the order of its slots.
  void sum(size_t t, const float* results) const {
    const size_t width = matrices_[0].rows;
    float* output = context_.row(op_.output, t);
    const float* so_far = op_.residual ? context_.row(*op_.residual, t) : nullptr;
    for (size_t slot = 0; slot < op_.slots; ++slot, so_far = output) {
      context_.kernels.combine({results + (t * op_.slots + slot) * width, false, Nonlinearity::none,
                                context_.row(*op_.routes, t)[op_.slots + slot], nullptr, so_far, output, width});
    }
  }

  const ExpertMatmul& op_;
  Context& context_;
  size_t columns_;
  InputForms forms_;
  std::vector<Matrix> matrices_;
  std::vector<Matrix> factors_;

  std::vector<size_t> next_;  ///< by expert
  std::vector<Group> groups_;
  // These two go by group, and then by token.
  std::vector<const float*> inputs_;
  std::vector<uint32_t> places_;
  std::byte* prepared_ = nullptr;
};

}  // namespace

Stage plan_stage(const ExpertMatmul& op, Context& context) {
  return [stage = std::make_shared<ExpertStage>(op, context)] { stage->run(); };
}

}  // namespace infer::cpu
