// The part of the cache's pages that an indexer or a sparse attention owns: a row for each head and group of positions.
#pragma once

#include "backend/cpu/cached_head.h"
#include "backend/cpu/context.h"

namespace infer::cpu {

class CachedRows {
 public:
  CachedRows(Context& context, PageKind kind, CacheEncoding encoding, size_t heads, size_t head_size, size_t group = 1)
      : format(row_format(encoding, round_up(head_size, kHeadStep))),
        is_mixed(format.element <= CacheElement::int8),
        context_(context),
        kind_(kind),
        head_size_(head_size),
        group_(group),
        row_bytes_(format.code_bytes + (is_mixed ? sizeof(float) : 0)),
        head_bytes_(groups_in_page(group) * row_bytes_),
        offset_(context.add_to_page(kind, heads * head_bytes_)) {}

  /// Of the group with this number.
  std::byte* at(const Segment& segment, size_t head, size_t number) const {
    const size_t last = number * group_ + group_ - 1;
    const size_t slot = group_ == 1 ? last % kPageTokens : last % kPageTokens / group_;
    return context_.pages[kind_][segment.table(kind_)[last / kPageTokens]] + offset_ + head * head_bytes_ +
           slot * row_bytes_;
  }

  /// Copies one head, times `factor`, and brings it into the rows' size and basis.
  void load(Value value, size_t row, size_t head, float factor, float* padded) const {
    context_.kernels.scale(context_.row(value, row) + head * head_size_, head_size_, factor, padded);
    std::fill(padded + head_size_, padded + format.size, 0.0F);
    if (is_mixed) context_.kernels.mix(padded, format.size);
  }

  /// Stores each row of the step that ends a group.
  void store(Value value) const {
    const size_t heads = context_.graph.width(value) / head_size_;
    const size_t rows = context_.rows(value);
    const size_t own = round_up(format.size, 1024);
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * own);
    constexpr size_t kRowsInTask = 32;
    context_.pool.for_each(divide_up(rows, kRowsInTask), [&](size_t task, size_t thread) {
      for (size_t t = task * kRowsInTask; t < std::min(rows, (task + 1) * kRowsInTask); ++t) {
        const size_t position = context_.positions[t];
        for (size_t head = 0; head < heads && (position + 1) % group_ == 0; ++head) {
          load(value, t, head, 1, floats + thread * own);
          context_.kernels.rows.store(format, floats + thread * own,
                                      at(context_.batch->segment_of(t), head, position / group_));
        }
      }
    });
  }

  const RowFormat format;
  const bool is_mixed;  ///< as integers are, by Kernels::mix

 private:
  Context& context_;
  PageKind kind_;
  size_t head_size_, group_, row_bytes_, head_bytes_, offset_;
};

/// Up to kChunkRows, as the kernels take them.
struct RowList {
  const std::byte* rows[kChunkRows + kRowsAhead];
  size_t count = 0;

  void add(const std::byte* row) { rows[count++] = row; }
  const std::byte* const* finish() {
    std::fill_n(rows + count, kRowsAhead, rows[count - 1]);
    return rows;
  }
};

}  // namespace infer::cpu
