// Sparse attention on the CPU. A task is one token and all the query heads of one key head, and reads only the rows
// that the token sees. Chunks of its list are merged in order, whichever thread computed them.
#include <memory>

#include "backend/cpu/cached_rows.h"

namespace infer::cpu {
namespace {

class SparseStage {
 public:
  SparseStage(const SparseAttention& op, Context& context)
      : op_(op),
        context_(context),
        key_heads_(context.graph.width(op.keys) / op.head_size),
        sharing_(context.graph.width(op.queries) / context.graph.width(op.keys)),
        queries_(round_up(sharing_, kQueryStep)),
        keys_(context, op.page_kind(), context.options.cache, key_heads_, op.head_size),
        softmax_floats_(kSoftmaxHeader + keys_.format.size),
        result_floats_(round_up(queries_ * softmax_floats_, 16)) {
    if (op.values != op.keys)
      own_values_.emplace(context, op.page_kind(), context.options.values(), key_heads_, op.head_size);
    if (op.summaries)
      summaries_.emplace(context, kFullPages, context.options.cache, key_heads_, op.head_size, op.group);
  }

  void run() {
    keys_.store(op_.keys);
    if (own_values_) own_values_->store(op_.values);
    if (summaries_) summaries_->store(*op_.summaries);

    const size_t tokens = context_.rows(op_.output);
    const size_t tasks = tokens * key_heads_;
    const size_t own = round_up(queries_ * (keys_.format.size + kChunkRows) + 2 * result_floats_, 1024);
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * own);
    const auto for_each = [&](size_t count, const auto& work) {
      context_.pool.for_each(count, [&](size_t item, size_t thread) {
        if (!context_.batch->abandoned()) work(item, parts_of(floats + thread * own));
      });
    };
    const auto task_at = [&](size_t number) { return task_of(number % tokens, number / tokens); };

    size_t chunks = 0;
    for (size_t t = 0; t < tokens; ++t) chunks = std::max(chunks, task_of(t, 0).chunks());
    if (tasks >= 2 * context_.pool.size() || chunks == 1) {
      for_each(tasks, [&](size_t number, const Parts& parts) {
        const Task task = task_at(number);
        load_queries(task, parts);
        merge(task, parts.whole, [&](size_t chunk) { return attend(task, chunk, parts, parts.chunk); });
      });
      return;
    }
    auto* results = context_.shared.get<float>(tasks * chunks * result_floats_);
    for_each(tasks * chunks, [&](size_t item, const Parts& parts) {
      const Task task = task_at(item / chunks);
      if (item % chunks >= task.chunks()) return;
      load_queries(task, parts);
      attend(task, item % chunks, parts, results + item * result_floats_);
    });
    for_each(tasks, [&](size_t number, const Parts& parts) {
      merge(task_at(number), parts.whole,
            [&](size_t chunk) { return results + (number * chunks + chunk) * result_floats_; });
    });
  }

 private:
  /// Its list has the rows of the chosen groups, and then the latest positions.
  struct Task {
    const Segment& segment;
    size_t row, key_head;
    size_t of_groups, latest;

    size_t chunks() const { return divide_up(of_groups + latest, kChunkRows); }
  };

  /// Of a thread's own memory.
  struct Parts {
    float *queries, *scores, *chunk, *whole;
  };

  const CachedRows& values() const { return own_values_ ? *own_values_ : keys_; }
  size_t rows_in_group() const { return summaries_ ? 1 : op_.group; }

  Task task_of(size_t row, size_t key_head) const {
    const size_t position = context_.positions[row];
    const size_t whole = (position + 1) / op_.group;
    const size_t groups = op_.chosen ? std::min(whole, context_.graph.width(*op_.chosen)) : whole;
    return {context_.batch->segment_of(row), row, key_head, groups * rows_in_group(), op_.latest_seen(position)};
  }

  Parts parts_of(float* own) const {
    float* scores = own + queries_ * keys_.format.size;
    float* chunk = scores + queries_ * kChunkRows;
    return {own, scores, chunk, chunk + result_floats_};
  }

  void load_queries(const Task& task, const Parts& parts) const {
    const size_t size = keys_.format.size;
    for (size_t q = 0; q < sharing_; ++q)
      keys_.load(op_.queries, task.row, task.key_head * sharing_ + q, op_.scale, parts.queries + q * size);
    std::fill(parts.queries + sharing_ * size, parts.queries + queries_ * size, 0.0F);
  }

  const float* attend(const Task& task, size_t chunk, const Parts& parts, float* softmaxes) const {
    RowList keys;
    RowList values;
    const auto add = [&](const CachedRows& rows, size_t number) {
      keys.add(rows.at(task.segment, task.key_head, number));
      values.add(own_values_ ? own_values_->at(task.segment, task.key_head, number) : keys.rows[values.count]);
    };
    const size_t end = std::min((chunk + 1) * kChunkRows, task.of_groups + task.latest);
    const size_t each = rows_in_group();
    const float* chosen = op_.chosen ? context_.row(*op_.chosen, task.row) : nullptr;
    size_t i = chunk * kChunkRows;
    for (size_t group = i / each, place = i % each; i < std::min(end, task.of_groups); ++i) {
      add(summaries_ ? *summaries_ : keys_,
          (chosen != nullptr ? static_cast<size_t>(chosen[group]) : group) * each + place);
      if (++place < each) continue;
      place = 0;
      ++group;
    }
    for (; i < end; ++i) add(keys_, context_.positions[task.row] + 1 - task.latest + i - task.of_groups);
    context_.kernels.rows.attend({{keys_.format, keys.finish(), keys.count, parts.queries, queries_, parts.scores},
                                  this->values().format,
                                  values.finish(),
                                  softmaxes});
    return softmaxes;
  }

  /// Merges softmaxes_of(chunk) over the task's chunks, and writes the op's output.
  void merge(const Task& task, float* whole, const auto& softmaxes_of) const {
    const size_t size = keys_.format.size;
    const size_t first_head = task.key_head * sharing_;
    std::fill_n(whole, sharing_ * softmax_floats_, 0.0F);
    for (size_t q = 0; !op_.sinks.empty() && q < sharing_; ++q) {
      whole[q * softmax_floats_] = op_.sinks[first_head + q];
      whole[q * softmax_floats_ + 1] = 1;
    }
    for (size_t chunk = 0; chunk < task.chunks(); ++chunk) {
      const float* part = softmaxes_of(chunk);
      for (size_t q = 0; q < sharing_; ++q)
        context_.kernels.merge_softmax(part + q * softmax_floats_, size, whole + q * softmax_floats_);
    }
    for (size_t q = 0; q < sharing_; ++q) {
      float* softmax = whole + q * softmax_floats_;
      if (values().is_mixed) context_.kernels.mix(softmax + kSoftmaxHeader, size);
      context_.kernels.scale(softmax + kSoftmaxHeader, op_.head_size, 1 / softmax[1],
                             context_.row(op_.output, task.row) + (first_head + q) * op_.head_size);
    }
  }

  const SparseAttention& op_;
  Context& context_;
  size_t key_heads_;
  size_t sharing_;  ///< query heads for each key head
  size_t queries_;  ///< the same, padded
  CachedRows keys_;
  std::optional<CachedRows> own_values_;
  std::optional<CachedRows> summaries_;
  size_t softmax_floats_;
  size_t result_floats_;  ///< of a chunk
};

}  // namespace

Stage plan_stage(const SparseAttention& op, Context& context) {
  return [stage = std::make_shared<SparseStage>(op, context)] { stage->run(); };
}

}  // namespace infer::cpu
