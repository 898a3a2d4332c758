// EXL2: a matrix's columns are permuted, and each run of groups has its own number of bits.
#include <algorithm>

#include "base/memory.h"
#include "formats/packed/unpacker.h"
#include "formats/transforms.h"
#include "kernels/blocks/half.h"

namespace infer::packed {
namespace {

/// Consecutive groups with the same bits and size, but for a shorter last one.
struct Run {
  size_t bits, first_group, first_word, group, columns;
};

std::vector<Run> read_runs(const Unpacker& unpacker, const Tensor& groups, size_t words) {
  std::vector<Run> runs;
  const size_t count = groups.weights() / 2;
  for (size_t number = 0; number < count; ++number) {
    const size_t bits = element_at<uint16_t>(groups, 2 * number);
    const size_t start = element_at<uint16_t>(groups, 2 * number + 1);
    const size_t end = number + 1 < count ? element_at<uint16_t>(groups, 2 * number + 3) : words;
    if (bits < 1 || bits > 8 || start >= end || end > words || (end - start) * 32 % bits != 0)
      throw unpacker.damaged(str("tensor {} has a group whose bits or rows are out of range", quote(groups.name)));
    const size_t size = (end - start) * 32 / bits;
    if (runs.empty() || runs.back().bits != bits || size > runs.back().group ||
        runs.back().columns % runs.back().group != 0)
      runs.push_back({bits, number, start, size, 0});
    runs.back().columns += size;
  }
  return runs;
}

/// For each stored column, the input that it belongs to.
std::vector<uint32_t> take_order(Unpacker& unpacker, size_t columns) {
  const bool is_short = unpacker.has("q_invperm", Unpacker::shorts);
  const Tensor places = unpacker.take("q_invperm", is_short ? Unpacker::shorts : Unpacker::words, Shape{columns});
  unpacker.drop("q_perm");
  std::vector<uint32_t> order(columns, UINT32_MAX);
  for (size_t input = 0; input < columns; ++input) {
    const size_t place = is_short ? element_at<uint16_t>(places, input) : element_at<uint32_t>(places, input);
    if (place >= columns || order[place] != UINT32_MAX)
      throw unpacker.damaged(str("tensor {} is not a permutation", quote(places.name)));
    order[place] = input;
  }
  return order;
}

}  // namespace

void unpack_exl2(Unpacker& unpacker, std::optional<uint32_t> vocabulary) {
  unpacker.for_each_module("q_weight", [&] {
    const Tensor words = unpacker.take_matrix("q_weight", Unpacker::words);
    const Tensor peaks = unpacker.take("q_scale_max", Unpacker::floats);
    const Tensor steps =
        unpacker.take("q_scale", Unpacker::words, Shape{peaks.weights(), divide_up(words.columns(), 8)});
    const std::vector<Run> runs =
        read_runs(unpacker, unpacker.take("q_groups", Unpacker::shorts, Shape{2 * peaks.weights()}), words.rows());
    size_t columns = 0;
    for (const Run& run : runs) columns += run.columns;
    const std::vector<uint32_t> order = take_order(unpacker, columns);
    // The outputs are padded to a multiple of 32, which only a vocabulary may not be.
    const size_t rows =
        unpacker.module() == "lm_head" && vocabulary ? std::min<size_t>(*vocabulary, words.columns()) : words.columns();

    std::vector<std::pair<CodeMatrix, std::vector<uint32_t>>> parts;
    const uint32_t* next = order.data();
    for (const Run& run : runs) {
      const auto terms = [=](size_t row, size_t group) {
        const size_t number = run.first_group + group;
        const float step = static_cast<float>(field_at(steps.view.get() + number * steps.row_bytes(), row, 4) + 1);
        // ExLlamaV2 holds this scale as a half too.
        return Terms{static_cast<float>(Half::from(step * step * float_at(peaks, number) / 256)), 1U << (run.bits - 1)};
      };
      const Tensor own = slice_rows(words, run.first_word, run.columns * run.bits / 32);
      parts.emplace_back(
          CodeMatrix{
              "", {rows, run.columns}, run.bits, run.group, streams_down_columns(own, run.bits, run.columns), terms},
          std::vector(next, next + run.columns));
      next += run.columns;
    }
    unpacker.add(std::move(parts));
  });
}

}  // namespace infer::packed
