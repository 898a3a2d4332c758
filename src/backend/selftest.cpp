#include "backend/selftest.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/random_weights.h"
#include "backend/reference.h"
#include "base/format.h"
#include "base/memory.h"
#include "graph/costs.h"

namespace infer {
namespace {

// The largest of some thousand errors is about five times their deviation. Rounding normal inputs to bytes has a
// deviation of 0.6% (0.7% in long blocks), rounding both sides to halves 0.03%, and a sum of floats 0.0001%. A product
// of two products, and attention's peaks, stand some ten times above their own root mean square.
constexpr double kByteTolerance = 0.05;
constexpr double kHalfTolerance = 0.003;
constexpr double kBFloatTolerance = 4 * kHalfTolerance;
constexpr double kFloatTolerance = 0.00002;
constexpr double kPeaks = 10;

/// A feature that is about halfway between two numbers of the cache may round the other way.
double attention_tolerance(CacheEncoding cache) {
  return kPeaks / 2 *
         (cache == CacheEncoding::q8    ? kByteTolerance
          : cache == CacheEncoding::f32 ? kFloatTolerance
                                        : kHalfTolerance);
}

constexpr size_t kTokens = std::ranges::max(kCheckedSteps);

/// A small graph, whose inputs are rows of tables.
class Case {
 public:
  Tensor matrix(size_t rows, size_t columns, Encoding encoding) {
    return random_tensor("", {rows, columns}, encoding, 1 / std::sqrt(static_cast<float>(columns)), ++seed_);
  }

  std::vector<float> vector(size_t size) {
    return random_tensor("", {1, size}, Encoding::f32, 1, ++seed_).decode_all();
  }

  std::vector<Linear> stack(size_t experts, size_t rows, size_t columns, Encoding encoding) {
    std::vector<Linear> all;
    while (all.size() < experts) all.push_back({matrix(rows, columns, encoding), vector(rows), 1 + 0.1F * all.size()});
    return all;
  }

  Value input(size_t width) { return graph.add(Embed{random_tensor("", {kTokens, width}, Encoding::f32, 1, ++seed_)}); }

  Value whole_input(size_t width) {
    std::vector<float> numbers = vector(kTokens * width);
    for (float& each : numbers) each = std::round(each);
    return graph.add(Embed{Tensor::of_floats("", {kTokens, width}, std::move(numbers))});
  }

  /// One sequence whose pages are in reverse order, in steps of `step` tokens from position `start` on.
  std::vector<float> run(Backend& backend, size_t start, size_t step, size_t end) const {
    std::vector<uint32_t> pages(divide_up(kTokens, kPageTokens));
    std::iota(pages.rbegin(), pages.rend(), 0);
    backend.reserve_pages({pages.size(), pages.size(), kTokens + 1});
    std::vector<float> results;
    for (size_t first = start; first < end; first += step) {
      Batch batch{
          .tokens = std::vector<int32_t>(std::min(step, end - first)), .top_k = top_k, .phase = phase_for(step)};
      std::iota(batch.tokens.begin(), batch.tokens.end(), first);
      batch.segments = {{0, batch.tokens.size(), first, pages, {}, static_cast<uint32_t>(first)}};
      batch.segments[0].is_bidirectional = true;
      batch.saves.resize(batch.tokens.size());  // every state is kept, so that any token can be run again
      std::iota(batch.saves.begin(), batch.saves.end(), first + 1);
      batch.outputs.assign(batch.tokens.begin(), batch.tokens.end());
      for (size_t& row : batch.outputs) row -= first;
      backend.step(batch);
      const std::span<const float> rows = backend.read(graph.kept().front());
      results.insert(results.end(), rows.begin(), rows.end());
    }
    return results;
  }

  Graph graph;
  CacheEncoding cache = CacheEncoding::f32;
  bool may_round_to_bf16 = false;
  bool looks_ahead = false;  ///< so that its results depend on where the steps end
  Batch::TopK top_k;
  std::optional<size_t> checked;  ///< the node that the case is about, unless that is the last

 private:
  uint64_t seed_ = 0;
};

double error_of(std::span<const float> found, std::span<const float> all_expected) {
  const std::span<const float> expected = all_expected.last(found.size());
  double largest = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!std::isfinite(found[i])) return INFINITY;
    largest = std::max<double>(largest, std::abs(found[i] - expected[i]));
  }
  const double squares = std::inner_product(all_expected.begin(), all_expected.end(), all_expected.begin(), 0.0);
  return largest / std::sqrt(squares / all_expected.size());
}

std::set<std::string> subjects_of(const Op& op, CacheEncoding cache) {
  if (cache == CacheEncoding::any_16_bits) cache = CacheEncoding::f16;
  std::set<std::string> subjects;
  for (const Tensor* matrix : matrices_of(op)) subjects.insert(str("product {}", info(matrix->encoding).name));
  for (const std::span<const Linear> stack : stacks_of(op))
    subjects.insert(str("experts {}", info(stack[0].weight.encoding).name));
  if (const auto* embed = std::get_if<Embed>(&op))
    subjects.insert(str("embedding {}", info(embed->table.encoding).name));
  if (std::holds_alternative<Attention>(op)) subjects.insert(str("attention {}", static_cast<int>(cache)));
  if (const auto* experts = std::get_if<ExpertMatmul>(&op); experts != nullptr && experts->sums)
    subjects.insert("sums");
  if (std::holds_alternative<SparseAttention>(op)) subjects.insert(str("sparse attention {}", static_cast<int>(cache)));
  if (subjects.empty()) subjects.insert(str("op {}", op.index()));
  return subjects;
}

class Checker {
 public:
  explicit Checker(const SelfTest& test) : test_(test) {}

  bool run() {
    for (const EncodingInfo& each : encodings()) {
      if (each.decode != nullptr) check_encoding(each);
    }
    check_feed_forward(Encoding::q4_k, Encoding::q4_k);
    check_feed_forward(Encoding::q8_0, Encoding::f16);
    check_shared_input();
    check_attention("F16", CacheEncoding::f16, 128, 0);
    check_attention("F16", CacheEncoding::f16, 64, 50);
    check_attention("F16", CacheEncoding::f16, 256, 0);
    check_attention("F32", CacheEncoding::f32, 20, 0);
    check_attention("Q8_0", CacheEncoding::q8, 48, 0);
    check_lookahead();
    if (!test_.subjects) check_defaults();
    check_rows();
    check_activations();
    check_experts();
    check_recurrence();
    check_relative_bias();
    check_sparse_attention();
    check_streams();
    check_top_k();
    return passed_;
  }

 private:
  /// The last tokens are run again in steps of each size, so that attention has a past.
  void check(std::string name, double tolerance, const std::function<Value(Case&)>& build) {
    Case each;
    each.graph.keep(build(each));
    const auto is_wanted = [&](const std::string& subject) {
      return !test_.subjects || test_.subjects->contains(subject);
    };
    if (std::ranges::none_of(
            subjects_of(each.graph.nodes()[each.checked.value_or(each.graph.nodes().size() - 1)].op, each.cache),
            is_wanted))
      return;
    Check result{std::move(name), {}, tolerance};
    const BackendOptions options = {kTokens, kTokens, each.cache, each.may_round_to_bf16};
    const std::unique_ptr<Backend> reference = make_reference_backend(each.graph, options);
    std::vector<float> expected = each.run(*reference, 0, kTokens, kTokens);
    const std::unique_ptr<Backend> backend = test_.make_backend(each.graph, options);
    std::vector<float> larger;
    for (size_t i = std::size(kCheckedSteps); i-- > 0;) {
      const size_t step = kCheckedSteps[i];
      const size_t start = left_after(kTokens, 2 * step);
      if (each.looks_ahead && start > 0) expected = each.run(*reference, start, step, kTokens);
      std::vector<float> found = each.run(*backend, start, step, kTokens);
      result.errors.insert(result.errors.begin(), error_of(found, expected));
      if (i % 2 == 0 && !each.looks_ahead && !std::ranges::equal(found, std::span(larger).last(found.size())))
        result.is_exact = false;
      larger = std::move(found);
    }
    report(result);
  }

  void check_encoding(const EncodingInfo& each) {
    // No multiple of a tile, and for floats not even of a group.
    const size_t columns = each.is_float() ? 307 : each.block_weights == 256 ? 1280 : 1024 + each.block_weights;
    const double tolerance = !each.is_float()                 ? kByteTolerance
                             : each.encoding == Encoding::f32 ? kFloatTolerance
                                                              : kHalfTolerance;
    check(str("product {}", each.name), tolerance, [&](Case& c) {
      return c.graph.add(Matmul{c.input(columns), {{{c.matrix(37, columns, each.encoding)}}}}).front();
    });
    check(str("experts {}", each.name), tolerance, [&](Case& c) {
      const size_t narrow = std::min<size_t>(columns, each.block_weights == 256 ? 256 : 7 * each.block_weights);
      const Value routes = c.graph.add(Route{c.input(7), 2});
      return c.graph.add(ExpertMatmul{c.input(narrow), routes, c.stack(7, 19, narrow, each.encoding)});
    });
    check(str("embedding {}", each.name), kFloatTolerance, [&](Case& c) {
      return c.graph.add(Embed{c.matrix(kTokens, columns, each.encoding), true, {}, 1.5F});
    });
  }

  /// What a CPU rounds only by default.
  void check_defaults() {
    check_attention("16 bits", CacheEncoding::any_16_bits, 128, 0);
    check("product BF16, input rounded", kBFloatTolerance, [](Case& c) {
      c.may_round_to_bf16 = true;
      return c.graph.add(Matmul{c.input(307), {{{c.matrix(37, 307, Encoding::bf16)}}}}).front();
    });
  }

  void check_feed_forward(Encoding gate, Encoding up) {
    check(str("feed-forward {} and {}", info(gate).name, info(up).name), kPeaks * kByteTolerance / 2, [&](Case& c) {
      const Value x = c.input(256);
      const Value normed = c.graph.add(Norm{x, c.vector(256), {}, 1e-5F});
      const Value inner = c.graph.add(GatedMatmul{
          normed, {c.matrix(256, 256, gate)}, {c.matrix(256, 256, up), c.vector(256), 0.5F}, Activation::silu});
      return c.graph.add(Matmul{inner, {{{c.matrix(256, 256, up), c.vector(256)}, Activation::gelu, x}}}).front();
    });
  }

  void check_shared_input() {
    check("products of one input", kByteTolerance, [](Case& c) {
      const auto of = [&](size_t rows, Encoding encoding) {
        return Matmul::Projection{{c.matrix(rows, 512, encoding)}};
      };
      const std::vector<Value> all =
          c.graph.add(Matmul{c.input(512), {of(24, Encoding::q4_k), of(8, Encoding::q4_k), of(8, Encoding::q6_k)}});
      c.checked = c.graph.nodes().size() - 1;
      return c.graph.add(SelectColumns{
          all[0], c.graph.add(Elementwise{all[1], Activation::none, 1, {}, all[2]}), {0, 11, 23, 24, 28, 31}});
    });
  }

  void check_attention(std::string_view cache_name, CacheEncoding cache, size_t size, size_t window) {
    check(str("attention {}, heads of {}{}", cache_name, size, window == 0 ? "" : ", window"),
          attention_tolerance(cache), [&](Case& c) {
            c.cache = cache;
            const auto rope = std::make_shared<RopeParameters>(RopeParameters{c.vector(size / 2), 1, window == 0});
            const auto rotated = [&](size_t heads) {
              const Value x = c.input(heads * size);
              return c.graph.add(Rope{size == 64 ? x : c.graph.add(Norm{x, c.vector(size), {}, 1e-5F}), size, rope});
            };
            const float scale = 1 / std::sqrt(static_cast<float>(size));
            return c.graph.add(Attention{rotated(6), rotated(2), c.input(2 * size), size, scale, window,
                                         size == 20 ? 1.5F : 0, window == 0 ? std::vector<float>() : c.vector(6)});
          });
  }

  void check_lookahead() {
    for (const size_t window : {0, 30}) {
      check(str("bidirectional attention{}", window == 0 ? "" : ", window"), attention_tolerance(CacheEncoding::f16),
            [&](Case& c) {
              c.cache = CacheEncoding::f16;
              c.looks_ahead = true;
              return c.graph.add(Attention{.queries = c.input(4 * 64),
                                           .keys = c.input(2 * 64),
                                           .values = c.input(2 * 64),
                                           .head_size = 64,
                                           .scale = 0.125F,
                                           .window = window,
                                           .lookahead = window == 0 ? Attention::kWholeSegment : window - 1});
            });
    }
  }

  void check_rows() {
    check("RMSNorm", kFloatTolerance, [](Case& c) {
      return c.graph.add(Norm{c.input(3 * 100), c.vector(100), {}, 1e-5F});
    });
    check("LayerNorm", kFloatTolerance, [](Case& c) {
      return c.graph.add(Norm{c.input(2307), c.vector(2307), c.vector(2307), 1e-5F, true});
    });
    check("RMSNorm by groups", kFloatTolerance, [](Case& c) {
      return c.graph.add(Norm{.input = c.input(3 * 100), .gain = c.vector(3 * 100), .epsilon = 1e-5F, .size = 100});
    });
    check("clipped lengths", kFloatTolerance, [](Case& c) {
      return c.graph.add(
          Norm{.input = c.input(3 * 50), .gain = c.vector(3 * 50), .epsilon = 1e-6F, .size = 50, .clip = 7});
    });
    check("rotary positions", kFloatTolerance, [](Case& c) {
      return c.graph.add(
          Rope{c.input(2 * 26), 26, std::make_shared<RopeParameters>(RopeParameters{c.vector(9), 1.25F})});
    });
    check("row selection", kFloatTolerance, [](Case& c) { return c.graph.add(SelectRows{c.input(301)}); });
    check("column selection", kFloatTolerance, [](Case& c) {
      return c.graph.add(SelectColumns{c.input(5), c.input(300), {4, 5, 6, 304, 0}, {1, -2, 0.5F, 3, 1}});
    });
    check("activations", kFloatTolerance, [](Case& c) {
      const Value x = c.graph.add(Elementwise{c.input(1), Activation::sigmoid, 9, c.input(301), c.input(301)});
      return c.graph.add(
          Elementwise{c.graph.add(Elementwise{c.input(301), Activation::tanh, 9}), Activation::clamped, 1, x});
    });
  }

  /// The limits lie within the range of the inputs.
  void check_activations() {
    check("activations with limits", kPeaks * kFloatTolerance, [](Case& c) {
      std::optional<Value> sum = c.graph.add(Elementwise{c.input(301), Activation::bounded, 1, {}, {}, 0.5F, 1.25F});
      for (const Activation each : {Activation::exact_gelu, Activation::squared_relu, Activation::positive_gelu,
                                    Activation::root_sigmoid, Activation::limited_silu, Activation::softcapped})
        sum = c.graph.add(
            Elementwise{c.input(each == Activation::root_sigmoid ? 7 : 301), each, 1, c.input(301), sum, 0.5F, 1.25F});
      return *sum;
    });
  }

  void check_relative_bias() {
    for (const auto& [name, type] :
         {std::pair{"F16", CacheEncoding::f16}, {"F32", CacheEncoding::f32}, {"Q8_0", CacheEncoding::q8}}) {
      const auto cache = type;  // older compilers capture no structured binding
      check(str("attention {}, relative bias", name), attention_tolerance(cache), [cache](Case& c) {
        c.cache = cache;
        return c.graph.add(Attention{.queries = c.input(6 * 32),
                                     .keys = c.input(2 * 32),
                                     .values = c.input(2 * 32),
                                     .head_size = 32,
                                     .scale = 0.2F,
                                     .own_sinks = c.input(6),
                                     .relative = RelativeBias{c.input(6 * 3), c.vector(3 * 40), 40, 0.3F, 30}});
      });
    }
  }

  void check_sparse_attention() {
    check("pooled groups", kFloatTolerance, [](Case& c) {
      const Value mean = c.graph.add(Pool{c.input(2 * 150), 3});
      return c.graph.add(Pool{mean, 6, c.input(2 * 150), c.vector(6 * 2 * 150), true});
    });
    // Small whole numbers, so that the scores are exact and many are equal.
    const auto choose = [](Case& c, size_t group) {
      return c.graph.add(Indexer{c.whole_input(5 * 20), c.whole_input(20), c.whole_input(5), group, 9});
    };
    check("indexer", 0, [&](Case& c) { return choose(c, 1); });
    for (const auto& [name, type] :
         {std::pair{"F16", CacheEncoding::f16}, {"F32", CacheEncoding::f32}, {"Q8_0", CacheEncoding::q8}}) {
      const auto cache = type;  // older compilers capture no structured binding
      check(str("sparse attention {}", name), attention_tolerance(cache), [&, cache](Case& c) {
        c.cache = cache;
        return c.graph.add(
            SparseAttention{c.input(10 * 40), c.input(2 * 40), c.input(2 * 40), 40, 0.2F, 3, choose(c, 3)});
      });
      check(str("sparse attention {}, summaries", name), attention_tolerance(cache), [&, cache](Case& c) {
        c.cache = cache;
        const Value keys = c.input(32);
        return c.graph.add(
            SparseAttention{c.input(3 * 32), keys, keys, 32, 0.2F, 4, choose(c, 4), c.input(32), 20, c.vector(3)});
      });
    }
  }

  void check_streams() {
    check("mixed streams", kFloatTolerance, [](Case& c) {
      return c.graph.add(MixStreams{
          {150, c.input(2 * 150), c.input(150)}, c.input(2 * 3), c.vector(2 * 3), c.input(3 * 150), c.input(2 * 150)});
    });
    check("products of streams", kFloatTolerance, [](Case& c) {
      const Value of_queries =
          c.graph.add(DotStreams{{300, c.input(2 * 300), c.input(300)}, {}, c.vector(2 * 300), 0.1F});
      return c.graph.add(DotStreams{{2, of_queries}, c.input(6)});
    });
    check("softmax and Sinkhorn's iteration", kFloatTolerance, [](Case& c) {
      const Value weights = c.graph.add(Elementwise{.input = c.graph.add(Softmax{c.input(16), 8}), .scale = 9});
      return c.graph.add(Softmax{weights, 4, 5, 1e-3F});
    });
  }

  void check_experts() {
    check("preset routes", kFloatTolerance, [](Case& c) {
      const Value preset = c.graph.add(Route{c.input(20), 3});
      return c.graph.add(
          Route{.logits = c.input(20), .count = 3, .scoring = Scoring::root_softplus, .scale = 30, .preset = preset});
    });
    check("routes", kFloatTolerance, [](Case& c) {
      return c.graph.add(Route{c.input(150), 5, Scoring::softmax, false, 70});
    });
    check("routes by groups", kFloatTolerance, [](Case& c) {
      return c.graph.add(Route{c.input(24), 3, Scoring::sigmoid, true, 2.5F, c.vector(24), 6, 2});
    });
    check_mixture(Encoding::f32, Encoding::f32, kFloatTolerance);
    check_mixture(Encoding::f16, Encoding::f16, kHalfTolerance);
    check_mixture(Encoding::f16, Encoding::bf16, kHalfTolerance);
  }

  void check_mixture(Encoding gate, Encoding up, double tolerance) {
    check(str("a mixture of experts, {} and {}", info(gate).name, info(up).name), kPeaks * tolerance, [&](Case& c) {
      const Value x = c.input(40);
      const Value routes = c.graph.add(Route{c.input(20), 3});
      const Value inner =
          c.graph.add(ExpertMatmul{x, routes, c.stack(20, 33, 40, gate), c.stack(20, 33, 40, up), Activation::clamped});
      return c.graph.add(ExpertMatmul{inner, routes, c.stack(20, 40, 33, up), {}, Activation::none, true, x});
    });
  }

  void check_recurrence() {
    check("convolution", kFloatTolerance, [](Case& c) {
      return c.graph.add(Convolution{c.input(150), c.vector(4 * 150), c.vector(150), Activation::silu});
    });
    check("convolution with each token's taps", kFloatTolerance, [](Case& c) {
      return c.graph.add(Convolution{c.input(150), c.vector(10 * 150), {}, Activation::none, c.input(3 * 10)});
    });
    check("Mamba-2", kPeaks * kFloatTolerance, [](Case& c) {
      return c.graph.add(LinearAttention{c.input(2 * 20),
                                         c.input(2 * 20),
                                         c.input(4 * 37),
                                         c.input(4),
                                         {},
                                         20,
                                         {-0.01F, -0.1F, -1, -9},
                                         c.vector(4),
                                         true});
    });
    for (const size_t size : {20, 128}) {
      check(str("delta rule, keys of {}", size), kPeaks * kFloatTolerance, [&](Case& c) {
        const auto unit = [&] {
          return c.graph.add(Norm{c.input(2 * size), std::vector<float>(size, 1 / std::sqrt(size))});
        };
        return c.graph.add(
            LinearAttention{unit(), unit(), c.input(4 * 37), c.input(4), c.input(4), size, {-0.01F, -0.1F, -1, -9}});
      });
    }
  }

  /// The error is the share of rows whose largest number is missing.
  void check_top_k() {
    constexpr size_t kWidth = 3000;
    if (test_.subjects && !test_.subjects->contains("top_k")) return;
    Case each;
    const Value value = each.graph.add(SelectRows{each.input(kWidth)});
    each.graph.keep(value);
    const std::unique_ptr<Backend> backend = test_.make_backend(each.graph, {kTokens, kTokens});
    if (backend->largest_top_k() == 0) return;
    Check result{"top-k", {}, 0};
    for (const size_t step : kCheckedSteps) {
      const std::vector<float> all = each.run(*backend, 0, step, step);
      each.top_k = {value, kWidth, 2};
      each.run(*backend, 0, step, step);
      each.top_k = {};
      double missing = 0;
      Backend::Entries entries;
      for (size_t row = 0; row < step; ++row) {
        backend->read_top_k(row, entries);
        const auto numbers = std::span(all).subspan(row * kWidth, kWidth);
        const auto found = std::ranges::find(entries.columns, std::ranges::max_element(numbers) - numbers.begin());
        missing += found != entries.columns.end() && entries.numbers[found - entries.columns.begin()] == numbers[*found]
                       ? 0
                       : 1;
      }
      result.errors.push_back(missing / step);
    }
    report(result);
  }

  void report(const Check& result) {
    passed_ = passed_ && result.passed();
    test_.on_check(result);
  }

  const SelfTest& test_;
  bool passed_ = true;
};

}  // namespace

std::set<std::string> subjects_of(const Graph& graph, CacheEncoding cache) {
  std::set<std::string> subjects = {"top_k"};
  for (const Graph::Node& node : graph.nodes()) subjects.merge(subjects_of(node.op, cache));
  return subjects;
}

bool Check::passed() const {
  return std::ranges::all_of(errors, [&](double error) { return error <= tolerance; });
}

bool SelfTest::run() const { return Checker(*this).run(); }

}  // namespace infer
