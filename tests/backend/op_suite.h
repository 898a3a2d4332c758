// Runs a small graph on the backend under test and on the reference.
#pragma once

#include <algorithm>
#include <map>
#include <random>
#include <string_view>
#include <vector>

#include "backend/cpu.h"
#include "backend/gpu.h"
#include "backend/reference.h"
#include "base/format.h"
#include "base/strings.h"
#include "tests/support/models.h"

namespace infer::test {

constexpr float kEpsilon = 0x1p-24F;  // the relative error of one rounding

/// The parameter is an instruction set, or a GPU's API.
class OpSuite : public ::testing::TestWithParam<std::string_view> {
 protected:
  static bool is_gpu() { return names_gpu(GetParam()); }

  std::vector<float> normal(size_t count, float deviation = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random_);
    return values;
  }

  /// Token t's row of the value is row t of `rows`.
  Value input(size_t width, const std::vector<float>& rows) {
    tokens_ = rows.size() / width;
    return graph_.add(Embed{Tensor::of_floats("input", {tokens_, width}, rows)});
  }

  std::vector<float> expected(Value output) {
    graph_.keep(output);
    return run(*make_reference_backend(graph_, {tokens_, tokens_, cache_, false, value_cache_}), output, tokens_,
               Phase::prefill);
  }

  std::vector<float> actual(Value output, size_t step = SIZE_MAX, size_t threads = 2, std::optional<Phase> phase = {}) {
    graph_.keep(output);
    const BackendOptions options = {tokens_, tokens_, cache_, may_round_to_bf16_, value_cache_};
    return run(
        is_gpu() ? *gpu().make_backend(graph_, options) : *make_cpu_backend(graph_, options, GetParam(), threads),
        output, step, phase.value_or(phase_for(std::min(step, tokens_))));
  }

  size_t page_bytes() const {
    const BackendOptions options = {tokens_, tokens_, cache_};
    return (is_gpu() ? gpu_needs(graph_, options).page_bytes
                     : make_cpu_backend(graph_, options, GetParam(), 1)->page_bytes())[kFullPages];
  }

  /// A GPU has the same bits within each phase. The two may round inputs to bytes and to halves.
  void expect_same_bits_however_divided(Value output, std::initializer_list<size_t> steps) {
    const std::vector<float> whole = actual(output, SIZE_MAX, 1, Phase::prefill);
    if (is_gpu()) {
      const size_t last = std::rbegin(steps)[0];
      EXPECT_TRUE(actual(output, std::max(last, tokens_ / 3), 1, Phase::prefill) == whole);
      const std::vector<float> decoded = actual(output, kLargestDecodeStep, 1, Phase::decode);
      EXPECT_TRUE(actual(output, tokens_ <= 9 ? 1 : std::min(last, kLargestDecodeStep - 1), 1, Phase::decode) ==
                  decoded);
      EXPECT_LE(largest_difference(decoded, whole),
                largest_difference(whole, std::vector<float>(whole.size())) * 4 / 127);
      return;
    }
    for (const size_t step : steps) EXPECT_TRUE(actual(output, step, 1 + step % 3) == whole) << "steps of " << step;
  }

  Graph graph_;
  CacheEncoding cache_ = CacheEncoding::f32;
  std::optional<CacheEncoding> value_cache_;
  bool may_round_to_bf16_ = false;
  size_t tokens_ = 0;
  std::mt19937 random_;

 private:
  /// It stays open, with the kernels that it has compiled.
  static const Gpu& gpu() {
    static auto& open = *new std::map<std::string_view, Gpu>;
    return open.contains(GetParam()) ? open.at(GetParam())
                                     : open.emplace(GetParam(), find_gpu(GetParam())).first->second;
  }

  /// One sequence, whose pages are in reverse order.
  std::vector<float> run(Backend& backend, Value output, size_t step, Phase phase) const {
    std::vector<uint32_t> pages(tokens_ / kPageTokens + 1);
    for (size_t i = 0; i < pages.size(); ++i) pages[i] = pages.size() - 1 - i;
    backend.reserve_pages({pages.size(), pages.size(), 1});
    std::vector<float> rows;
    for (size_t done = 0; done < tokens_;) {
      Batch batch{.segments = {{0, std::min(step, tokens_ - done), done, pages}}, .phase = phase};
      while (batch.tokens.size() < batch.segments[0].count) batch.tokens.push_back(static_cast<int32_t>(done++));
      backend.step(batch);
      rows.insert(rows.end(), backend.read(output).begin(), backend.read(output).end());
    }
    return rows;
  }
};

inline std::string suite_name(const ::testing::TestParamInfo<std::string_view>& tested) {
  return join(split(tested.param, '-'), "_");
}

#define INSTANTIATE_OP_SUITE(Suite)                                                                 \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, ::testing::ValuesIn(usable_instruction_sets()), suite_name); \
  INSTANTIATE_TEST_SUITE_P(Gpu, Suite, ::testing::Values("vulkan", "cuda", "metal"), suite_name)

}  // namespace infer::test
