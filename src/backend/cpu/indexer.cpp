// The indexer of a sparse attention on the CPU. A few tokens at a time score the cached keys, and each keeps its best.
#include <array>
#include <bit>
#include <memory>
#include <numeric>

#include "backend/cpu/cached_rows.h"

namespace infer::cpu {
namespace {

/// An integer in the order of the floats, with one zero.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

/// Lists the numbers of the largest scores, rising. A histogram narrows down where the last of them lies.
/// `candidates` has room for one more than there are scores.
void list_largest(std::span<const float> scores, std::span<float> chosen, uint32_t* candidates) {
  constexpr size_t kShift = 20;
  std::array<uint32_t, size_t{1} << (32 - kShift)> counts{};
  for (const float score : scores) ++counts[rank_of(score) >> kShift];
  size_t bin = counts.size() - 1;
  size_t wanted = chosen.size();
  for (; counts[bin] < wanted; --bin) wanted -= counts[bin];

  uint32_t* end = candidates;
  for (const float score : scores) {
    *end = rank_of(score);
    end += *end >> kShift == bin ? 1 : 0;
  }
  std::nth_element(candidates, candidates + wanted - 1, end, std::greater());
  const uint32_t least = candidates[wanted - 1];
  auto ties = std::count(candidates, candidates + wanted, least);
  for (size_t number = 0, listed = 0; listed < chosen.size(); ++number) {
    const uint32_t rank = rank_of(scores[number]);
    chosen[listed] = static_cast<float>(number);
    listed += rank > least || (rank == least && ties-- > 0) ? 1 : 0;
  }
}

class IndexerStage {
 public:
  IndexerStage(const Indexer& op, Context& context)
      : op_(op),
        context_(context),
        heads_(context.graph.width(op.queries) / context.graph.width(op.keys)),
        padded_heads_(round_up(heads_, kQueryStep)),
        most_tokens_(divide_up(kQueriesInTask, padded_heads_)),
        keys_(context, kFullPages, context.options.index_cache(), 1, context.graph.width(op.keys), op.group) {}

  void run() {
    keys_.store(op_.keys);
    for (const Segment& segment : context_.batch->segments) {
      const size_t end = segment.first_row + segment.count;
      size_t row = segment.first_row;
      for (; row < end && whole_groups(row) <= op_.count; ++row) list_all(row);
      const size_t at_once = kTasksPerThread * most_tokens_;
      for (; row < end && !context_.batch->abandoned(); row += at_once)
        choose(segment, row, std::min(at_once, end - row));
    }
  }

 private:
  /// They share the keys that a task reads.
  static constexpr size_t kQueriesInTask = 32;
  static constexpr size_t kKeysInTask = 2 * kChunkRows;

  size_t whole_groups(size_t row) const { return (context_.positions[row] + 1) / op_.group; }

  void list_all(size_t row) const {
    float* const chosen = context_.row(op_.output, row);
    std::iota(chosen, chosen + whole_groups(row), 0.0F);
    std::fill(chosen + whole_groups(row), chosen + op_.count, 0.0F);
  }

  void choose(const Segment& segment, size_t first_row, size_t tokens) {
    const size_t groups = whole_groups(first_row + tokens - 1);
    const size_t query_floats = padded_heads_ * keys_.format.size;
    auto* queries = context_.shared.get<float>(tokens * (query_floats + groups));
    float* const scores = queries + tokens * query_floats;
    std::fill(queries, scores, 0.0F);
    for (size_t i = 0; i < tokens * heads_; ++i) {
      keys_.load(op_.queries, first_row + i / heads_, i % heads_, 1,
                 queries + i / heads_ * query_floats + i % heads_ * keys_.format.size);
    }

    const size_t own = round_up(std::max(most_tokens_ * padded_heads_ * kChunkRows, groups + 1), 1024);
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * own);
    const size_t runs = divide_up(tokens, most_tokens_);
    context_.pool.for_each(divide_up(groups, kKeysInTask) * runs, [&](size_t task, size_t thread) {
      const size_t first = task % runs * most_tokens_;
      const size_t count = std::min(most_tokens_, tokens - first);
      float* const products = floats + thread * own;
      for (size_t key = task / runs * kKeysInTask; key < std::min(groups, (task / runs + 1) * kKeysInTask);
           key += kChunkRows) {
        RowList list;
        while (list.count < std::min(kChunkRows, groups - key)) list.add(keys_.at(segment, 0, key + list.count));
        context_.kernels.rows.score(
            {keys_.format, list.finish(), list.count, queries + first * query_floats, count * padded_heads_, products});
        for (size_t t = first; t < first + count; ++t) {
          context_.kernels.rows.sum_positive(products + (t - first) * padded_heads_ * kChunkRows,
                                             op_.weights ? context_.row(*op_.weights, first_row + t) : nullptr, heads_,
                                             list.count, scores + t * groups + key);
        }
      }
    });
    auto* ranks = context_.per_thread.get<uint32_t>(context_.pool.size() * own);
    context_.pool.for_each(tokens, [&](size_t t, size_t thread) {
      list_largest({scores + t * groups, whole_groups(first_row + t)},
                   {context_.row(op_.output, first_row + t), op_.count}, ranks + thread * own);
    });
  }

  const Indexer& op_;
  Context& context_;
  size_t heads_, padded_heads_;
  size_t most_tokens_;  ///< of a task
  CachedRows keys_;
};

}  // namespace

Stage plan_stage(const Indexer& op, Context& context) {
  return [stage = std::make_shared<IndexerStage>(op, context)] { stage->run(); };
}

}  // namespace infer::cpu
