#include "quantize/backward.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "quantize/attention_backward.h"

namespace infer {
namespace {

struct Activated {
  float value, slope;
};

/// The rest are x times a sigmoid.
Activated activate(Activation activation, float x) {
  if (activation == Activation::none) return {x, 1};
  if (activation == Activation::tanh) {
    const float value = std::tanh(x);
    return {value, 1 - value * value};
  }
  if (activation == Activation::sigmoid) {
    const float value = 1 / (1 + std::exp(-x));
    return {value, value * (1 - value)};
  }
  const bool is_gelu = activation == Activation::gelu;
  const float linear = is_gelu ? 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float> : 1;
  const float cubic = is_gelu ? 0.044715F * linear : 0;
  const float gate = 1 / (1 + std::exp(-x * (linear + cubic * x * x)));
  return {x * gate, gate * (1 + x * (1 - gate) * (linear + 3 * cubic * x * x))};
}

class Rules {
 public:
  Rules(const StageRun& values, size_t length, const GradientWatcher& watch, Machine& machine)
      : values_(values), length_(length), watch_(watch), machine_(machine) {}

  /// Zeros until something is added.
  Matrix& gradient(Value value) {
    Matrix& sum = gradients_[value];
    if (sum.rows == 0) sum = Matrix(values_[value].rows, values_[value].columns);
    return sum;
  }

  Matrix take(Value value) { return std::exchange(gradient(value), {}); }
  void seed(Value value, Matrix given) { gradients_[value] = std::move(given); }

  void apply(const Embed& op) {
    Matrix given = take(op.output);
    if (op.residual) add(given, *op.residual);
    for (float& each : given.values) each *= op.scale;
    watch_(op.table, true, given.view());
  }

  /// Every row is selected here.
  void apply(const SelectRows& op) { add(take(op.output), op.input); }

  void apply(const Norm& op) {
    const Matrix given = take(op.output);
    const View input = values_[op.input];
    Matrix& result = gradient(op.input);
    const size_t size = op.gain.size();
    for_each(given.values.size() / size, [&](size_t run) {
      const float* x = input.first + run * size;
      const float* outer = &given.values[run * size];
      double mean = 0;
      for (size_t i = 0; op.centered && i < size; ++i) mean += x[i] / static_cast<double>(size);
      double squares = 0;
      double along = 0;
      double total = 0;
      for (size_t i = 0; i < size; ++i) {
        squares += (x[i] - mean) * (x[i] - mean);
        along += outer[i] * op.gain[i] * (x[i] - mean);
        total += op.centered ? outer[i] * op.gain[i] : 0;
      }
      const double factor = 1 / std::sqrt(squares / size + op.epsilon);
      const double slope = along * factor * factor / size;
      const double shift = total / size;
      for (size_t i = 0; i < size; ++i)
        result.values[run * size + i] += factor * (outer[i] * op.gain[i] - shift - slope * (x[i] - mean));
    });
  }

  void apply(const Matmul& op) {
    for (const Matmul::Projection& projection : op.projections) {
      Matrix given = take(projection.output);
      if (projection.residual) add(given, *projection.residual);
      if (projection.activation != Activation::none) {
        const Matrix before = product(projection.linear, op.input);
        for_each(given.rows, [&](size_t t) {
          for (size_t i = 0; i < given.columns; ++i) given[t][i] *= activate(projection.activation, before[t][i]).slope;
        });
      }
      pass_back(projection.linear, std::move(given), op.input);
    }
  }

  void apply(const GatedMatmul& op) {
    const Matrix given = take(op.output);
    Matrix gate = product(op.gate, op.input);
    Matrix up = product(op.up, op.input);
    for_each(given.rows, [&](size_t t) {  // each becomes its own gradient
      for (size_t i = 0; i < given.columns; ++i) {
        const Activated activated = activate(op.activation, gate[t][i]);
        gate[t][i] = given[t][i] * up[t][i] * activated.slope;
        up[t][i] = given[t][i] * activated.value;
      }
    });
    pass_back(op.gate, std::move(gate), op.input);
    pass_back(op.up, std::move(up), op.input);
  }

  void apply(const Elementwise& op) {
    const Matrix given = take(op.output);
    if (op.residual) add(given, *op.residual);
    const View input = values_[op.input];
    const View factor = op.factor ? values_[*op.factor] : View();
    Matrix& at_input = gradient(op.input);
    Matrix* at_factor = op.factor ? &gradient(*op.factor) : nullptr;
    for_each(given.rows, [&](size_t t) {
      for (size_t i = 0; i < given.columns; ++i) {
        const size_t own = i / (given.columns / input.columns);
        const Activated activated = activate(op.activation, input(t, own));
        at_input[t][own] += given[t][i] * op.scale * activated.slope * (op.factor ? factor(t, i) : 1);
        if (op.factor) (*at_factor)[t][i] += given[t][i] * op.scale * activated.value;
      }
    });
  }

  void apply(const Rope& op) {
    Matrix given = take(op.output);
    const RopeParameters& rope = *op.parameters;
    const Segment segment = {.is_long = length_ > rope.original_context};
    const size_t pairs = rope.frequencies.size();
    for_each(given.rows, [&](size_t t) {
      const float magnitude = rope.magnitude_at(t % length_);
      for (size_t i = 0; i < pairs; ++i) {
        const float angle = segment.angle(rope, t % length_, i);
        const float cosine = magnitude * std::cos(angle);
        const float sine = magnitude * std::sin(angle);
        for (size_t head = 0; head < given.columns; head += op.head_size) {
          float& a = given[t][head + (rope.neighbours ? 2 * i : i)];
          float& b = (&a)[rope.neighbours ? 1 : pairs];
          const float rotated = a * cosine + b * sine;
          b = b * cosine - a * sine;
          a = rotated;
        }
      }
    });
    add(given, op.input);
  }

  void apply(const Attention& op) {
    const Matrix given = take(op.output);
    attention_backward(op, length_, {values_[op.queries], values_[op.keys], values_[op.values]}, given.view(),
                       {gradient(op.queries).view(), gradient(op.keys).view(), gradient(op.values).view()}, machine_);
  }

 private:
  void for_each(size_t count, const auto& work) {
    machine_.pool.for_each(count, [&](size_t item, size_t /*thread*/) { work(item); });
  }

  void add(const Matrix& term, Value value) {
    std::vector<float>& sum = gradient(value).values;
    std::ranges::transform(sum, term.values, sum.begin(), std::plus());
  }

  /// Calls work(first, rows) for the matrix as floats, some rows at a time.
  static void for_each_piece(const Tensor& matrix, const auto& work) {
    constexpr size_t kRows = 2048;
    for (size_t first = 0; first < matrix.rows(); first += kRows) {
      const size_t count = std::min(kRows, matrix.rows() - first);
      work(first, View{matrix.decode_rows(first, count).data(), count, matrix.columns(), matrix.columns()});
    }
  }

  /// The forward pass does not keep what goes into an activation.
  Matrix product(const Linear& linear, Value input) {
    Matrix result(values_[input].rows, linear.weight.rows());
    for (size_t t = 0; t < result.rows; ++t) std::ranges::copy(linear.bias, result[t]);
    for_each_piece(linear.weight, [&](size_t first, View rows) {
      add_products(values_[input], rows, linear.scale, result.view().columns_from(first, rows.rows), Part::whole,
                   machine_.kernels, &machine_.pool);
    });
    return result;
  }

  void pass_back(const Linear& linear, Matrix given, Value input) {
    if (linear.scale != 1) std::ranges::for_each(given.values, [&](float& each) { each *= linear.scale; });
    watch_(linear.weight, false, given.view());
    for_each_piece(linear.weight, [&](size_t first, View rows) {
      add_products(given.view().columns_from(first, rows.rows), rows.transposed(), 1, gradient(input).view(),
                   Part::whole, machine_.kernels, &machine_.pool);
    });
  }

  const StageRun& values_;
  size_t length_;
  const GradientWatcher& watch_;
  Machine& machine_;
  std::map<Value, Matrix> gradients_;
};

template <class AnyOp>
concept HasRule = requires(Rules rules, AnyOp op) {
  rules.apply(op);
};

}  // namespace

bool is_differentiable(const Graph& graph) {
  return std::ranges::all_of(graph.nodes(), [](const Graph::Node& node) {
    const auto* attention = std::get_if<Attention>(&node.op);
    const auto* each = std::get_if<Elementwise>(&node.op);
    const auto* norm = std::get_if<Norm>(&node.op);
    if (attention != nullptr &&
        (attention->softcap != 0 || !attention->sinks.empty() || attention->own_sinks || attention->relative))
      return false;
    if (each != nullptr && (each->activation > Activation::tanh || each->activation == Activation::exact_gelu))
      return false;
    if (norm != nullptr && !norm->is_plain()) return false;
    return std::visit([]<class AnyOp>(const AnyOp& /*op*/) { return HasRule<AnyOp>; }, node.op);
  });
}

Matrix backward(const Graph& graph, const Stage& stage, const StageRun& values, size_t sequence_length, Matrix gradient,
                const GradientWatcher& watch, Machine& machine) {
  Rules rules(values, sequence_length, watch, machine);
  rules.seed(stage.output, std::move(gradient));
  for (size_t n = stage.end; n-- > stage.first;) {
    std::visit(
        [&]<class AnyOp>(const AnyOp& op) {
          if constexpr (HasRule<AnyOp>) rules.apply(op);
        },
        graph.nodes()[n].op);
  }
  return stage.input ? rules.take(*stage.input) : Matrix();
}

}  // namespace infer
