// Attention on the CPU. A task is a few tokens of one sequence and all the query heads of one key head, so each key and
// value is read once for all of them. Chunks are merged in order, whichever thread computed them.
#include <atomic>
#include <memory>

#include "backend/cpu/cached_head.h"
#include "backend/cpu/context.h"
#include "backend/cpu/relative_bias.h"
#include "backend/cpu/short_texts.h"

namespace infer::cpu {
namespace {

static_assert(kPagePositions == kPageTokens);

/// Query rows in a task, unless one token has more.
constexpr size_t kTaskRows = 96;
constexpr size_t kLeastTaskRows = 18;
constexpr size_t kResultBytesPerThread = 4 << 20;

class AttentionStage {
 public:
  AttentionStage(const Attention& op, Context& context)
      : op_(op),
        context_(context),
        key_heads_(context.graph.width(op.keys) / op.head_size),
        group_(context.graph.width(op.queries) / context.graph.width(op.keys)),
        size_(round_up(op.head_size, kHeadStep)),
        softmax_floats_(kSoftmaxHeader + size_),
        plan_(plan_head(context.kernels, size_, context.options.cache, context.options.values(), op.values == op.keys)),
        stores_(!context.cached_keys.contains(op.keys)),
        short_texts_(op, context) {
    if (stores_) context.cached_keys[op.keys] = context.add_to_page(op.page_kind(), key_heads_ * plan_.bytes);
    page_offset_ = context.cached_keys.at(op.keys);
    if (op.relative) bias_.emplace(*op.relative);
  }

  void run() {
    short_texts_.run();
    const bool shares_chunks = divide();
    if (pieces_.empty()) return;
    const size_t tasks = key_heads_ * pieces_.size();
    const size_t thread_floats =
        round_up(scratch_floats() + bias_floats() + most_rows_ * (2 + size_ + 2 * softmax_floats_) + 2 * size_, 1024);
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * thread_floats);
    const auto for_each = [&](size_t count, const auto& work) {
      context_.pool.for_each(count, [&](size_t item, size_t thread) {
        if (!context_.batch->abandoned()) work(item, thread, floats + thread * thread_floats);
      });
    };

    // If no segment is cut, tasks read no positions of one another, and each stores its own on the way.
    const bool stores_first =
        stores_ && std::ranges::any_of(pieces_, [](const Piece& piece) { return piece.tokens < piece.segment->count; });
    stores_on_the_way_ = stores_ && !stores_first;
    if (stores_first)
      for_each(tasks, [&](size_t task, size_t /*thread*/, float* own) {
        store(pages_begun_by(task_at(task)), 0, SIZE_MAX, own);
      });

    if (!shares_chunks) {
      for_each(tasks, [&](size_t number, size_t /*thread*/, float* own) {
        const Task task = task_at(number);
        const Parts parts = parts_of(own);
        load_queries(task, parts);
        merge(task, parts.whole, [&](size_t chunk) { return attend(task, chunk, parts, parts.chunk); });
      });
      return;
    }
    // Whoever finishes a task's last chunk merges them.
    const size_t chunk_floats = floats_of_chunk();
    auto* results = context_.shared.get<float>(tasks * most_chunks_ * chunk_floats);
    std::vector<Counter> finished(tasks);
    std::vector<size_t> loaded(context_.pool.size(), SIZE_MAX);  // by thread, the task whose queries it holds
    for_each(tasks * most_chunks_, [&](size_t item, size_t thread, float* own) {
      const size_t number = item / most_chunks_;
      const Task task = task_at(number);
      if (item % most_chunks_ >= task.chunks) return;
      const Parts parts = parts_of(own);
      if (loaded[thread] != number) {
        loaded[thread] = number;
        load_queries(task, parts);
      }
      attend(task, item % most_chunks_, parts, results + item * chunk_floats);
      if (++finished[number].chunks < task.chunks) return;
      merge(task, parts.whole, [&](size_t chunk) { return results + (number * most_chunks_ + chunk) * chunk_floats; });
    });
  }

 private:
  /// Consecutive tokens of one segment.
  struct Piece {
    const Segment* segment;
    size_t first_row;
    size_t tokens;
    size_t first_chunk;
    size_t chunks;  ///< that any of its tokens sees
  };

  struct Task : Piece {
    size_t key_head;
  };

  /// Of a thread's own memory.
  struct Parts {
    float* scratch;
    float* biases;
    float* queries;
    float* chunk;
    float* whole;
    Visible* visible;
    float* heads;  ///< a key and a value
  };

  struct alignas(128) Counter {
    std::atomic<size_t> chunks;
  };

  size_t first_seen(size_t position) const {
    return op_.window == 0 || position < op_.window ? 0 : position + 1 - op_.window;
  }

  size_t scratch_floats() const { return plan_.head.values_are_keys ? kChunkPositions * size_ : 0; }
  /// The terms of each row, and then one row's weights and their pointers.
  size_t bias_floats() const {
    return bias_ ? most_rows_ * kChunkPositions + 3 * round_up(op_.relative->rank(), 16) : 0;
  }
  size_t floats_of_chunk() const { return round_up(most_rows_ * softmax_floats_, 16); }

  /// Makes the tasks, and says whether their chunks are shared out too. If tasks are too few to keep the threads even,
  /// that helps as long as all the chunks' results are small. Otherwise the tasks are made smaller.
  bool divide() {
    cut_segments(kTaskRows);
    const size_t threads = context_.pool.size();
    const size_t tasks = key_heads_ * pieces_.size();
    if (threads == 1 || tasks >= kTasksPerThread * threads || most_chunks_ == 1) return false;
    if (tasks * most_chunks_ * floats_of_chunk() * sizeof(float) <= threads * kResultBytesPerThread) return true;
    cut_segments(std::max(kLeastTaskRows, kTaskRows * tasks / (kTasksPerThread * threads)));
    return false;
  }

  void cut_segments(size_t rows) {
    pieces_.clear();
    most_rows_ = most_chunks_ = 0;
    const size_t step = std::max<size_t>(1, rows / group_);
    for (const Segment& segment : context_.batch->segments) {
      if (short_texts_.takes(segment)) continue;
      for (size_t done = 0; done < segment.count; done += step) {
        const size_t tokens = std::min(step, segment.count - done);
        const size_t first_chunk = first_seen(segment.position + done) / kChunkPositions;
        const size_t last = segment.last_seen(segment.position + done + tokens - 1, op_.lookahead);
        const size_t chunks = last / kChunkPositions + 1 - first_chunk;
        pieces_.push_back({&segment, segment.first_row + done, tokens, first_chunk, chunks});
        most_rows_ = std::max(most_rows_, tokens * group_);
        most_chunks_ = std::max(most_chunks_, chunks);
      }
    }
  }

  Task task_at(size_t number) const { return {pieces_[number % pieces_.size()], number / pieces_.size()}; }

  /// The segment's rows in the pages whose first row is the task's, so that one thread stores all of a page.
  static Task pages_begun_by(Task task) {
    const Segment& segment = *task.segment;
    const auto page_start_from = [&](size_t row) {
      const size_t done = row - segment.first_row;
      const size_t skipped = done == 0 ? 0 : round_up(segment.position + done, kPagePositions) - segment.position;
      return segment.first_row + std::min(skipped, segment.count);
    };
    const size_t end = page_start_from(task.first_row + task.tokens);
    task.first_row = page_start_from(task.first_row);
    task.tokens = end - task.first_row;
    return task;
  }

  std::byte* page(const Task& task, size_t number) const {
    const PageKind kind = op_.page_kind();
    return context_.pages[kind][task.segment->table(kind)[number]] + page_offset_ + task.key_head * plan_.bytes;
  }

  /// Copies one head, times `factor`, and brings it into the cache's size and basis.
  const float* load_head(Value value, size_t row, size_t head, float factor, bool mixes, float* padded) const {
    const float* features = context_.row(value, row) + head * op_.head_size;
    context_.kernels.scale(features, op_.head_size, factor, padded);
    std::fill(padded + op_.head_size, padded + size_, 0.0F);
    if (mixes) context_.kernels.mix(padded, size_);
    return padded;
  }

  /// Those of the task's positions that are in [begin, end).
  void store(const Task& task, size_t begin, size_t end, float* own) const {
    for (size_t row = task.first_row; row < task.first_row + task.tokens; ++row) {
      const size_t position = context_.positions[row];
      if (position < begin || position >= end) continue;
      plan_.kernel.store(plan_.head, load_head(op_.keys, row, task.key_head, 1, plan_.mixes_keys, own),
                         load_head(op_.values, row, task.key_head, 1, plan_.mixes_values, own + size_),
                         position % kPagePositions, page(task, position / kPagePositions));
    }
  }

  Parts parts_of(float* own) const {
    float* queries = own + scratch_floats() + bias_floats();
    float* chunk = queries + most_rows_ * size_;
    float* whole = chunk + most_rows_ * softmax_floats_;
    float* visible = whole + most_rows_ * softmax_floats_;
    return {own,
            own + scratch_floats(),
            queries,
            chunk,
            whole,
            reinterpret_cast<Visible*>(visible),
            visible + 2 * most_rows_};
  }

  void load_queries(const Task& task, const Parts& parts) const {
    for (size_t r = 0; r < task.tokens * group_; ++r) {
      float* query = parts.queries + r * size_;
      const size_t row = task.first_row + r / group_;
      const float magnitude = bias_ ? op_.relative->magnitude_at(context_.positions[row]) : 1;
      load_head(op_.queries, row, task.key_head * group_ + r % group_, op_.scale * magnitude, plan_.mixes_keys, query);
      if (plan_.kernel.round_query != nullptr) plan_.kernel.round_query(query, size_);
    }
  }

  /// Null if the chunk is too far back.
  const float* biases_for(const Task& task, size_t start, const Parts& parts) const {
    if (!bias_ || !bias_->reaches(context_.positions[task.first_row], start)) return nullptr;
    const size_t rank = op_.relative->rank();
    float* weights = parts.biases + most_rows_ * kChunkPositions;
    auto** inputs = reinterpret_cast<const float**>(weights + round_up(rank, 16));
    for (size_t r = 0; r < task.tokens * group_; ++r) {
      const size_t row = task.first_row + r / group_;
      std::copy_n(context_.row(op_.relative->weights, row) + (task.key_head * group_ + r % group_) * rank, rank,
                  weights);
      bias_->fill(context_.kernels, context_.positions[row], start, weights, inputs,
                  parts.biases + r * kChunkPositions);
    }
    return parts.biases;
  }

  const float* attend(const Task& task, size_t chunk, const Parts& parts, float* softmaxes) const {
    const size_t start = (task.first_chunk + chunk) * kChunkPositions;
    if (stores_on_the_way_) store(task, start, start + kChunkPositions, parts.heads);
    const auto within = [&](size_t position) {
      return static_cast<uint32_t>(std::clamp(position, start, start + kChunkPositions) - start);
    };
    const size_t first_position = context_.positions[task.first_row];
    const auto last_seen = [&](size_t t) { return task.segment->last_seen(first_position + t, op_.lookahead); };
    for (size_t t = 0; t < task.tokens; ++t) {
      std::fill_n(parts.visible + t * group_, group_,
                  Visible{within(first_seen(first_position + t)), within(last_seen(t) + 1)});
    }
    AttentionChunk work = {
        {},          plan_.head,    task.tokens * group_,          parts.queries, parts.visible, softmaxes,
        op_.softcap, parts.scratch, biases_for(task, start, parts)};
    const size_t first_page = first_seen(first_position) / kPagePositions;
    const size_t last_page = last_seen(task.tokens - 1) / kPagePositions;
    for (size_t i = 0; i < std::size(work.pages); ++i)
      work.pages[i] = page(task, std::clamp(start / kPagePositions + i, first_page, last_page));
    plan_.kernel.attend(work);
    return softmaxes;
  }

  /// Merges softmaxes_of(chunk) over the task's chunks, and writes the op's output.
  void merge(const Task& task, float* whole, const auto& softmaxes_of) const {
    const size_t rows = task.tokens * group_;
    std::fill_n(whole, rows * softmax_floats_, 0.0F);
    for (size_t r = 0; (op_.own_sinks || !op_.sinks.empty()) && r < rows; ++r) {
      const float* sinks = op_.own_sinks ? context_.row(*op_.own_sinks, task.first_row + r / group_) : op_.sinks.data();
      whole[r * softmax_floats_] = sinks[task.key_head * group_ + r % group_];
      whole[r * softmax_floats_ + 1] = 1;
    }
    for (size_t chunk = 0; chunk < task.chunks; ++chunk) {
      const float* part = softmaxes_of(chunk);
      for (size_t r = 0; r < rows; ++r) {
        context_.kernels.merge_softmax(part + r * softmax_floats_, size_, whole + r * softmax_floats_);
      }
    }
    for (size_t r = 0; r < rows; ++r) {
      float* softmax = whole + r * softmax_floats_;
      if (plan_.mixes_values) context_.kernels.mix(softmax + kSoftmaxHeader, size_);
      float* output = context_.row(op_.output, task.first_row + r / group_);
      context_.kernels.scale(softmax + kSoftmaxHeader, op_.head_size, 1 / softmax[1],
                             output + (task.key_head * group_ + r % group_) * op_.head_size);
    }
  }

  const Attention& op_;
  Context& context_;
  size_t key_heads_;
  size_t group_;  ///< query heads for each key head
  size_t size_;   ///< of a padded head
  size_t softmax_floats_;
  HeadPlan plan_;
  bool stores_;  ///< or else an earlier layer has
  ShortTexts short_texts_;
  size_t page_offset_ = 0;
  std::optional<BiasTable> bias_;

  std::vector<Piece> pieces_;
  size_t most_rows_ = 0;
  size_t most_chunks_ = 0;
  bool stores_on_the_way_ = false;
};

}  // namespace

Stage plan_stage(const Attention& op, Context& context) {
  return [stage = std::make_shared<AttentionStage>(op, context)] { stage->run(); };
}

}  // namespace infer::cpu
