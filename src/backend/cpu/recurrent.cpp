// The ops with a state, on the CPU. A task takes some features, or a head, through all the tokens of one sequence.
#include <cstring>
#include <memory>

#include "backend/cpu/context.h"
#include "base/files.h"
#include "base/rounded_math.h"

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

/// The state holds the latest inputs, the oldest first. If tokens have taps of their own, a task is a head.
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
    const size_t features = op_.own_taps ? width_ / (context_.graph.width(*op_.own_taps) / length_)
                                         : round_up(divide_up(width_, context_.pool.size()), 64);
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
                                 nonlinearity(op_.activation), context_.row(op_.output, t) + first, count,
                                 op_.own_taps ? context_.row(*op_.own_taps, t) + first / count * length_ : nullptr});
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
class LinearStage {
 public:
  LinearStage(const LinearAttention& op, Context& context)
      : op_(op),
        context_(context),
        heads_(op.rates.size()),
        size_(context.graph.width(op.values) / heads_),
        head_floats_(round_up(size_, kStateBand) * op.key_size),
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
      const float time = softplus(context_.row(op_.decays, first_row + t)[head]);
      gates[2 * t] = math::exp(op_.rates[head] * time);
      gates[2 * t + 1] = op_.strengths ? 1 / (1 + math::exp(-context_.row(*op_.strengths, first_row + t)[head])) : time;
    }
    const size_t key_width = context_.graph.width(op_.keys);
    const size_t key_start = op_.key_head_of(head, key_width / op_.key_size) * op_.key_size;
    for (size_t feature = 0; feature < size_; feature += kStateBand) {
      const size_t band = head * head_floats_ + feature * op_.key_size;
      context_.kernels.linear_attention({.from = from + band,
                                         .to = to + band,
                                         .key_size = op_.key_size,
                                         .tokens = tokens,
                                         .queries = context_.row(op_.queries, first_row) + key_start,
                                         .keys = context_.row(op_.keys, first_row) + key_start,
                                         .key_stride = key_width,
                                         .values = context_.row(op_.values, first_row) + head * size_ + feature,
                                         .output = context_.row(op_.output, first_row) + head * size_ + feature,
                                         .value_stride = heads_ * size_,
                                         .features = std::min(kStateBand, size_ - feature),
                                         .gates = gates,
                                         .is_delta_rule = op_.strengths.has_value(),
                                         .skip = op_.skips.empty() ? 0 : op_.skips[head]});
    }
  }

  const LinearAttention& op_;
  Context& context_;
  size_t heads_;
  size_t size_;  ///< of a value head
  size_t head_floats_;
  States states_;
};

/// The state has the peaks, the totals and the sums of all features' running softmaxes.
class PoolStage {
 public:
  PoolStage(const Pool& op, Context& context)
      : op_(op), context_(context), width_(context.graph.width(op.input)), states_(context, 3 * width_) {}

  void run() {
    const std::vector<Segment>& segments = context_.batch->segments;
    const size_t own = round_up(3 * width_, 1024);
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * own);
    context_.pool.for_each(segments.size(), [&](size_t task, size_t thread) {
      const Segment& segment = segments[task];
      float* const state = floats + thread * own;
      std::copy_n(states_.start_of(segment), 3 * width_, state);
      for (size_t t = segment.first_row; t < segment.first_row + segment.count; ++t) {
        advance(t, state);
        const uint32_t save = context_.batch->save_at(segment, t);
        if (save != kUnsaved) std::copy_n(state, 3 * width_, states_.at(save));
      }
    });
  }

 private:
  void advance(size_t t, float* state) const {
    const size_t features = context_.graph.width(op_.output);
    const size_t carried = width_ - features;
    const size_t place = context_.positions[t] % op_.group;
    for (float* part = state; place == 0 && part != state + 3 * width_; part += width_) {
      std::copy_n(part, carried, part + carried);
      std::fill_n(part, features, 0.0F);
    }
    float* const totals = state + width_;
    float* const sums = totals + width_;
    context_.kernels.pool({context_.row(op_.input, t), op_.gates ? context_.row(*op_.gates, t) : nullptr,
                           data_or_null(op_.bias, place * width_), state, totals, sums, width_});
    float* const output = context_.row(op_.output, t);
    if (place + 1 < op_.group) return static_cast<void>(std::fill_n(output, features, 0.0F));
    std::transform(sums + carried, sums + width_, totals + carried, output, std::divides());
  }

  const Pool& op_;
  Context& context_;
  size_t width_;
  States states_;
};

/// The state holds the latest tokens, the newest first. The table is far larger than memory, so a step asks for all its
/// rows before it waits for any.
class NgramStage {
 public:
  NgramStage(const NgramEmbed& op, Context& context)
      : op_(op), context_(context), latest_(op.multipliers.size()), states_(context, latest_.size() - 1) {
    expect_scattered_reads({op.table.view.get(), op.table.view ? op.table.bytes() : 0});
  }

  void run() {
    const Tensor& table = op_.table;
    rows_.clear();
    for (const Segment& segment : context_.batch->segments) list_rows(segment);
    auto* stored = context_.shared.get<std::byte>(rows_.size() * table.row_bytes());
    if (table.view) {
      context_.for_each_run(rows_.size(), table.columns(), [&](size_t i) {
        request_pages({table.view.get() + rows_[i] * table.row_bytes(), table.row_bytes()});
      });
    }
    context_.for_each_run(rows_.size(), table.columns(), [&](size_t i) {
      float* output = context_.row(op_.output) + i * table.columns();
      table.read_rows(rows_[i], 1, stored + i * table.row_bytes());
      decode(table.encoding, stored + i * table.row_bytes(), {output, table.columns()});
      context_.kernels.scale(output, table.columns(), op_.scale, output);
    });
  }

 private:
  void list_rows(const Segment& segment) {
    const size_t kept_bytes = (latest_.size() - 1) * sizeof(int32_t);
    std::ranges::fill(latest_, op_.boundary);
    if (segment.position > 0) std::memcpy(latest_.data(), states_.start_of(segment), kept_bytes);
    for (size_t t = segment.first_row; t < segment.first_row + segment.count; ++t) {
      std::shift_right(latest_.begin(), latest_.end(), 1);
      latest_[0] = context_.batch->tokens[t];
      for (const NgramEmbed::Hash& hash : op_.hashes) rows_.push_back(op_.row_for(hash, latest_.data()));
      const uint32_t save = context_.batch->save_at(segment, t);
      if (save != kUnsaved) std::memcpy(states_.at(save), latest_.data(), kept_bytes);
    }
  }

  const NgramEmbed& op_;
  Context& context_;
  std::vector<int32_t> latest_;
  States states_;
  std::vector<uint64_t> rows_;  ///< of the table, by token and hash
};

}  // namespace

Stage plan_stage(const Pool& op, Context& context) {
  return [stage = std::make_shared<PoolStage>(op, context)] { stage->run(); };
}

Stage plan_stage(const NgramEmbed& op, Context& context) {
  return [stage = std::make_shared<NgramStage>(op, context)] { stage->run(); };
}

Stage plan_stage(const Convolution& op, Context& context) {
  return [stage = std::make_shared<ConvolutionStage>(op, context)] { stage->run(); };
}

Stage plan_stage(const LinearAttention& op, Context& context) {
  return [stage = std::make_shared<LinearStage>(op, context)] { stage->run(); };
}

}  // namespace infer::cpu
