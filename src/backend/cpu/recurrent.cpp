// The ops with a state, on the CPU. A task takes some features, or a head, through all the tokens of one sequence.
#include <cmath>
#include <cstring>
#include <memory>

#include "backend/cpu/context.h"

namespace infer::cpu {
namespace {

/// One op's part of each state.
class States {
 public:
  States(Context& context, size_t floats)
      : context_(context),
        offset_(context.add_to_page(kStates, floats * sizeof(float))),
        zeros_(floats * sizeof(float)) {}

  float* at(uint32_t number) const { return reinterpret_cast<float*>(context_.pages[kStates][number] + offset_); }
  const float* start_of(const Segment& segment) const {
    return segment.position == 0 ? zeros_.data<float>() : at(segment.state);
  }

 private:
  const Context& context_;
  size_t offset_;
  Buffer zeros_;
};

/// The state holds the latest inputs, the oldest first.
class ConvolutionStage {
 public:
  ConvolutionStage(const Convolution& op, Context& context)
      : op_(op),
        context_(context),
        width_(context.graph.width(op.input)),
        length_(op.taps.size() / width_),
        states_(context, (length_ - 1) * width_) {}

  void run() {
    const std::vector<Segment>& segments = context_.batch->segments;
    const size_t features = round_up(divide_up(width_, context_.pool.size()), 64);
    const size_t parts = divide_up(width_, features);
    const size_t own = round_up(length_, 512);
    const auto** inputs = context_.per_thread.get<const float*>(context_.pool.size() * own);
    context_.pool.for_each(segments.size() * parts, [&](size_t task, size_t thread) {
      const size_t first = task % parts * features;
      convolve(segments[task / parts], first, std::min(features, width_ - first), inputs + thread * own);
    });
  }

 private:
  void convolve(const Segment& segment, size_t first, size_t count, const float** inputs) const {
    for (size_t k = 1; k < length_; ++k) inputs[k] = states_.start_of(segment) + (k - 1) * width_ + first;
    for (size_t t = segment.first_row; t < segment.first_row + segment.count; ++t) {
      *std::copy(inputs + 1, inputs + length_, inputs) = context_.row(op_.input, t) + first;
      context_.kernels.convolve({inputs, &op_.taps[first], length_, width_, data_or_null(op_.bias, first),
                                 nonlinearity(op_.activation), context_.row(op_.output, t) + first, count});
      const uint32_t save = context_.batch->save_at(segment, t);
      for (size_t k = 1; save != kUnsaved && k < length_; ++k)
        std::copy_n(inputs[k], count, states_.at(save) + (k - 1) * width_ + first);
    }
  }

  const Convolution& op_;
  Context& context_;
  size_t width_;
  size_t length_;
  States states_;
};

/// The state goes by head and band.
class DeltaStage {
 public:
  DeltaStage(const DeltaRule& op, Context& context)
      : op_(op),
        context_(context),
        heads_(op.rates.size()),
        size_(context.graph.width(op.values) / heads_),
        head_floats_(round_up(size_, kDeltaBand) * op.key_size),
        states_(context, heads_ * head_floats_) {}

  void run() {
    const std::vector<Segment>& segments = context_.batch->segments;
    const size_t own = round_up(2 * context_.rows(op_.output), 1024);
    auto* gates = context_.per_thread.get<float>(context_.pool.size() * own);
    context_.pool.for_each(segments.size() * heads_, [&](size_t task, size_t thread) {
      const Segment& segment = segments[task / heads_];
      const float* from = states_.start_of(segment);
      for (size_t first = segment.first_row, t = first; t < segment.first_row + segment.count; ++t) {
        const uint32_t save = context_.batch->save_at(segment, t);
        if (save == kUnsaved) continue;
        advance(task % heads_, first, t + 1 - first, from, states_.at(save), gates + thread * own);
        from = states_.at(save);
        first = t + 1;
      }
    });
  }

 private:
  void advance(size_t head, size_t first_row, size_t tokens, const float* from, float* to, float* gates) const {
    for (size_t t = 0; t < tokens; ++t) {
      const float decay = context_.row(op_.decays, first_row + t)[head];
      gates[2 * t] = std::exp(op_.rates[head] * (std::max(decay, 0.0F) + std::log1p(std::exp(-std::abs(decay)))));
      gates[2 * t + 1] = 1 / (1 + std::exp(-context_.row(op_.strengths, first_row + t)[head]));
    }
    const size_t key_width = context_.graph.width(op_.keys);
    for (size_t feature = 0; feature < size_; feature += kDeltaBand) {
      const size_t band = head * head_floats_ + feature * op_.key_size;
      context_.kernels.delta_rule({.from = from + band,
                                   .to = to + band,
                                   .key_size = op_.key_size,
                                   .tokens = tokens,
                                   .queries = context_.row(op_.queries, first_row) + head * op_.key_size % key_width,
                                   .keys = context_.row(op_.keys, first_row) + head * op_.key_size % key_width,
                                   .key_stride = key_width,
                                   .values = context_.row(op_.values, first_row) + head * size_ + feature,
                                   .output = context_.row(op_.output, first_row) + head * size_ + feature,
                                   .value_stride = heads_ * size_,
                                   .features = std::min(kDeltaBand, size_ - feature),
                                   .gates = gates});
    }
  }

  const DeltaRule& op_;
  Context& context_;
  size_t heads_;
  size_t size_;  ///< of a value head
  size_t head_floats_;
  States states_;
};

}  // namespace

Stage plan_stage(const Convolution& op, Context& context) {
  return [stage = std::make_shared<ConvolutionStage>(op, context)] { stage->run(); };
}

Stage plan_stage(const DeltaRule& op, Context& context) {
  return [stage = std::make_shared<DeltaStage>(op, context)] { stage->run(); };
}

}  // namespace infer::cpu
