// Matrix products on the CPU: prepare the input once, then share strips of rows among the threads.
#include <memory>
#include <optional>

#include "backend/cpu/matrix.h"

namespace infer::cpu {
namespace {

/// output = activation(matrix) * factor + residual
struct Result {
  Matrix matrix;
  std::optional<Matrix> factor;
  Activation activation;
  std::optional<Value> residual;
  Value output;
};

class Products {
 public:
  Products(Context& context, Value input) : context_(context), input_(input), forms_(context.graph.width(input)) {}

  void add(Result result) {
    forms_.add(result.matrix);
    if (result.factor) forms_.add(*result.factor);
    strips_ += divide_up(result.matrix.rows, kStripRows);
    results_.push_back(std::move(result));
  }

  void run() {
    const size_t tokens = context_.rows(input_);
    if (tokens == 0) return;
    const size_t band = band_tokens(tokens);
    const auto size_of = [&](size_t first) { return std::min(band, tokens - first); };
    auto* prepared = context_.shared.get<std::byte>(tokens * forms_.bytes());
    context_.for_each_row(input_, [&](size_t t) {
      const size_t first = t - t % band;
      forms_.prepare(context_.row(input_, t), t - first, size_of(first), prepared + first * forms_.bytes());
    });
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * thread_floats(band));
    // Taking a task costs a few percent of a strip for a few tokens.
    const size_t plenty = 2 * kTasksPerThread * context_.pool.size();
    const size_t run = tokens > 32 ? 1 : std::clamp<size_t>(strips_ / plenty, 1, 4);
    const size_t runs = divide_up(strips_, run);
    context_.pool.for_each(divide_up(tokens, band) * runs, [&](size_t task, size_t thread) {
      const size_t first = task / runs * band;
      for (size_t strip = task % runs * run; strip < std::min(strips_, (task % runs + 1) * run); ++strip) {
        multiply(strip, first, size_of(first), prepared + first * forms_.bytes(),
                 floats + thread * thread_floats(band));
      }
    });
  }

 private:
  void multiply(size_t strip, size_t first_token, size_t tokens, const std::byte* prepared, float* own) const {
    if (context_.batch->abandoned()) return;
    const Result* result = results_.data();
    size_t row = strip * kStripRows;
    while (row >= result->matrix.rows) row -= round_up(result++->matrix.rows, kStripRows);
    Epilogue epilogue = multiply_strip(result->matrix, result->factor ? &*result->factor : nullptr, result->activation,
                                       row, prepared, tokens, own, context_.kernels);
    epilogue.residual = result->residual ? context_.row(*result->residual, first_token) + row : nullptr;
    epilogue.output = context_.row(result->output, first_token) + row;
    context_.kernels.finish(epilogue);
  }

  /// If strips alone are too few to keep the threads even, tokens are cut into bands too. Each unpacks the weights
  /// again.
  size_t band_tokens(size_t tokens) const {
    constexpr size_t kLeastInBand = 96;
    constexpr size_t kNarrowWidth = 512;
    const size_t threads = context_.pool.size();
    // With a narrow model, a thread does better to unpack all the weights than to fetch other threads' rows.
    const bool is_narrow = std::min(context_.graph.width(input_), strips_ * kStripRows) <= kNarrowWidth;
    const size_t wanted = std::max(is_narrow ? threads : 1, divide_up(kTasksPerThread * threads, strips_));
    return divide_up(tokens, std::clamp<size_t>(tokens / kLeastInBand, 1, wanted));
  }

  Context& context_;
  Value input_;
  InputForms forms_;
  std::vector<Result> results_;
  size_t strips_ = 0;
};

}  // namespace

Stage plan_stage(const Matmul& op, Context& context) {
  const auto products = std::make_shared<Products>(context, op.input);
  for (const Matmul::Projection& projection : op.projections) {
    products->add({Matrix(projection.linear, op.input, context), std::nullopt, projection.activation,
                   projection.residual, projection.output});
  }
  return [products] { products->run(); };
}

Stage plan_stage(const GatedMatmul& op, Context& context) {
  const auto products = std::make_shared<Products>(context, op.input);
  products->add(
      {Matrix(op.gate, op.input, context), Matrix(op.up, op.input, context), op.activation, std::nullopt, op.output});
  return [products] { products->run(); };
}

}  // namespace infer::cpu
