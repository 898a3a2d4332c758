#include "quantize/calibration.h"

#include "quantize/encode.h"

#include "base/machine.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "quantize/backward.h"
#include "quantize/tensor_kinds.h"
#include "sample/sampler.h"

namespace infer {
namespace {

/// Rows that stand for a matrix when its costs are estimated.
constexpr size_t kSampledRows = 32;

constexpr size_t kSmallBlock = 32;
constexpr size_t kLargeBlock = 256;

/// A wider model has a larger Hessian to estimate from the same text. The ends were tuned on widths of 576 and 2,048.
Calibration::Trust trust_for(const ModelGraph& network) {
  const auto width = static_cast<float>(network.graph.width(network.graph.nodes().front().outputs[0]));
  const float wideness = std::clamp(width / 1024 - 1, 0.0F, 1.0F);
  const auto between = [&](float narrow, float wide) { return std::lerp(narrow, wide, wideness); };
  const float damping = between(0.2F, 1);
  return {.input_damping = {between(0.05F, 0.5F), damping},
          .gradient_damping = {between(2.5F, 8), damping},
          .gradient_share = between(0.5F, 0.85F)};
}

/// Rounding to 8 bits with one scale for each run of peaks.
void add_noise(const Matrix& peaks, size_t run, std::vector<double>& variances) {
  variances.resize(peaks.columns / run);
  for (size_t t = 0; t < peaks.rows; ++t) {
    for (size_t i = 0; i < variances.size(); ++i) {
      const double step = *std::max_element(peaks[t] + i * run, peaks[t] + (i + 1) * run) / 127;
      variances[i] += step * step / 12;
    }
  }
}

/// Evenly through the weights' running sum, so that each row is taken in proportion to its weight.
std::vector<size_t> sample_rows(const std::vector<double>& weights, double total) {
  std::vector<size_t> rows;
  double sum = 0;
  for (size_t row = 0; row < weights.size(); ++row) {
    sum += weights[row];
    while (rows.size() < kSampledRows && sum * kSampledRows >= total * (rows.size() + 0.5)) rows.push_back(row);
  }
  return rows;
}

/// Without gradients, an error counts by its share of the matrix's output, times `reach`.
std::vector<double> relative_row_weights(const Tensor& matrix, const Matrix& hessian, double reach) {
  double energy = 0;
  for (size_t i = 0; i < kSampledRows; ++i) {
    const std::vector<float> row = matrix.decode_rows(i * matrix.rows() / kSampledRows, 1);
    for (size_t j = 0; j < row.size(); ++j) energy += row[j] * row[j] * hessian[j][j] * matrix.rows() / kSampledRows;
  }
  std::vector<double> weights(matrix.rows(), energy > 0 ? reach / energy : 0);
  return weights;
}

}  // namespace

std::vector<std::string> calibrated_names(const LoadedModel& model) {
  const Graph& graph = model.network.graph;
  std::vector<std::string> names;
  for (const Use& use : uses_in(graph, {0, graph.nodes().size()})) names.push_back(use.matrix->name);
  for (const Graph::Node& node : graph.nodes()) {
    const auto* embed = std::get_if<Embed>(&node.op);
    if (embed == nullptr || std::ranges::count(names, embed->table.name) > 0) continue;
    // Not a table that the family has computed, or whose columns it cuts up.
    const Tensor* whole = model.checkpoint.find(embed->table.name);
    if (whole != nullptr && whole->shape == embed->table.shape) names.insert(names.begin(), whole->name);
  }
  return names;
}

void check_for_calibration(const Model& model) {
  const LoadedModel& loaded = *internals(model);
  if (!model.generates_text())
    throw Error("calibrating needs a model that generates text; give this one a type, such as Q8_0");
  if (is_differentiable(loaded.network.graph))
    warn_if_memory_is_short("calibrating", sensitivity_bytes(loaded.network));
  for (const Tensor& tensor : loaded.checkpoint.tensors)
    if (!is_table_of_experts(tensor)) refuse_not_finite(tensor);
}

Calibration::Calibration(const LoadedModel& model, Sequences text, Machine& machine, Options options,
                         const Progress& progress)
    : model_(model),
      text_(text),
      machine_(machine),
      progress_(progress),
      trust_(trust_for(model.network)),
      order_(calibrated_names(model)) {
  const Graph& graph = model.network.graph;
  if (!is_differentiable(graph)) {
    log::warning("this model has an op with no backward rule, so it is calibrated from its inputs alone");
  } else if (options.uses_gradients) {
    sensitivities_ = measure_sensitivities(model.network, text, machine, progress);
  }
  uint64_t bytes = 0;
  std::set<std::string> multiplied;
  for (const Use& use : uses_in(graph, {0, graph.nodes().size()})) {
    multiplied.insert(use.matrix->name);
    bytes += use.matrix->columns() * use.matrix->columns() * sizeof(float);
  }
  keeps_all_ = bytes <= options.kept_bytes;
  for (const Graph::Node& node : graph.nodes()) {
    const auto* embed = std::get_if<Embed>(&node.op);
    if (embed == nullptr || multiplied.contains(embed->table.name)) continue;
    Matrix& hessian = sensitivities_[embed->table.name].table_hessian;
    if (hessian.rows > 0) continue;
    hessian = Matrix(embed->table.columns(), embed->table.columns());  // without gradients, all its errors count alike
    for (size_t i = 0; i < hessian.rows; ++i) hessian[i][i] = 1;
  }
}

void Calibration::add_inputs(const std::string& name, const Inputs& given) {
  const View inputs = given.rows;
  const size_t first_token = given.first_token;
  Matrix& sums = inputs_[name].hessian;
  if (sums.rows == 0) sums = Matrix(inputs.columns, inputs.columns);
  // Some of the weight is spread evenly, because few tokens would carry it all otherwise.
  const std::vector<float> none;
  const std::vector<float>& squares = sensitivities_.contains(name) ? sensitivities_.at(name).tokens : none;
  const double total = std::accumulate(squares.begin(), squares.end(), 0.0);
  const double even = 1.0 / text_.tokens.size() / (given.is_shared ? 1 : given.experts->slots);
  Matrix weighted(inputs.rows, inputs.columns);
  Matrix peaks(inputs.rows, inputs.columns / kSmallBlock);
  machine_.pool.for_each(inputs.rows, [&](size_t t, size_t /*thread*/) {
    const double weight =
        total > 0 ? (1.0 - trust_.gradient_share) * even + trust_.gradient_share * (squares[first_token + t] / total)
                  : even;
    machine_.kernels.scale(&inputs(t, 0), inputs.columns, static_cast<float>(std::sqrt(weight)), weighted[t]);
    for (size_t i = 0; i < peaks.columns * kSmallBlock; ++i)
      peaks[t][i / kSmallBlock] = std::max(peaks[t][i / kSmallBlock], std::abs(weighted[t][i]));
  });
  for (const size_t block : {kSmallBlock, kLargeBlock})
    add_noise(peaks, block / kSmallBlock, inputs_[name].noise[block]);
  if (!given.is_shared) {
    std::optional<SquareSums>& by_expert = inputs_[name].by_expert;
    (by_expert ? *by_expert : by_expert.emplace()).add(given);
    for (size_t t = 0; t < weighted.rows; ++t) {
      for (size_t i = 0; i < weighted.columns; ++i) sums[i][i] += weighted[t][i] * weighted[t][i];
    }
    return;
  }
  const View columns = weighted.view().transposed();
  add_products(columns, columns, 1, sums.view(), Part::lower, machine_.kernels, &machine_.pool);
}

void Calibration::advance() {
  if (!keeps_all_) inputs_.clear();
  std::set<std::string> names;
  walk_->advance([&](const std::string& matrix, const Inputs& inputs) {
    progress_(matrix, 0, 0);
    add_inputs(*names.insert(matrix).first, inputs);
  });
  for (const std::string& name : names) {
    Matrix& sums = inputs_.at(name).hessian;
    if (!all_finite(sums.values)) {
      throw Error("the inputs of {} are not finite; the model's weights are damaged", name);
    }
    // A head that is also the embedding must serve both. Its rows matter to each about as often as their tokens occur.
    const auto found = sensitivities_.find(name);
    if (found == sensitivities_.end() || found->second.table_hessian.rows == 0) continue;
    const double total = std::accumulate(found->second.rows.begin(), found->second.rows.end(), 0.0);
    for (size_t i = 0; total > 0 && i < sums.values.size(); ++i)
      sums.values[i] += found->second.table_hessian.values[i] / total;
  }
  walked_.merge(names);
}

const Matrix& Calibration::hessian(const std::string& name) {
  if (const auto table = sensitivities_.find(name); table != sensitivities_.end() && table->second.tokens.empty()) {
    return table->second.table_hessian;
  }
  if (!walk_ || (walked_.contains(name) && !inputs_.contains(name))) {
    walk_.emplace(model_.network.graph, text_, machine_);
    walked_.clear();
    inputs_.clear();
  }
  while (!inputs_.contains(name)) advance();
  return inputs_.at(name).hessian;
}

std::vector<double> Calibration::costs(const Tensor& matrix, std::span<const Writable* const> targets) {
  const Matrix& inputs = hessian(matrix.name);
  const auto found = sensitivities_.find(matrix.name);
  // The head's error reaches the logits whole. By the gradients of SmolLM2-135M, it costs about three times as much as
  // the same relative error in all the other matrices together; in GPT-2 it costs far more.
  const double reach = matrix.name == order_.back() ? 3.0 * order_.size() : 1;
  const std::vector<double> weights = found != sensitivities_.end() && !found->second.rows.empty()
                                          ? found->second.rows
                                          : relative_row_weights(matrix, inputs, reach);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  // One order serves for all targets. The codes are not kept, so it need not keep a code book's runs together.
  const size_t runs[] = {matrix.columns() % kLargeBlock == 0 ? kLargeBlock : kSmallBlock, kSmallBlock, 16, 1};
  const std::vector<size_t> rows = sample_rows(weights, total);
  std::vector<double> estimates =
      mean_losses(matrix, rows, targets, Loss::of_hessian(inputs, runs, trust_.input_damping, machine_), machine_);
  if (const std::vector<BandLoss> bands = band_losses(matrix.name); !bands.empty() && total > 0) {
    double left = 0;  // of the rows' weights, once they make up for each other
    for (const BandLoss& band : bands)
      left += band.loss.unit * band.loss.order.size() / (1 + trust_.gradient_damping.own);
    for (double& estimate : estimates) estimate *= left / total;
  }
  for (size_t r = 0; inputs_.contains(matrix.name) && r < rows.size(); ++r) {
    const std::vector<float> row = matrix.decode_rows(rows[r], 1);
    for (size_t i = 0; i < targets.size(); ++i) {
      const size_t block = targets[i]->grid.block;
      const std::vector<double>& noise = inputs_.at(matrix.name).noise.at(block);
      for (size_t j = 0; j < row.size(); ++j) estimates[i] += row[j] * row[j] * noise[j / block] / rows.size();
    }
  }
  for (double& estimate : estimates) estimate *= total / 2;
  return estimates;
}

std::vector<BandLoss> Calibration::band_losses(const std::string& name) {
  std::vector<BandLoss> losses;
  if (!sensitivities_.contains(name)) return losses;
  const size_t runs[] = {1};
  for (const Band& band : sensitivities_.at(name).bands)
    losses.push_back({band.first_row, Loss::of_hessian(band.hessian, runs, trust_.gradient_damping, machine_)});
  return losses;
}

Tensor Calibration::rounded(const Tensor& matrix, const Writable& target) {
  const Matrix& known = hessian(matrix.name);
  if (const auto found = inputs_.find(matrix.name); found != inputs_.end() && found->second.by_expert)
    return rounded_by_squares(matrix, target, found->second.by_expert->means(matrix.name), machine_);
  Loss loss = Loss::of_hessian(known, runs_of(target.grid), trust_.input_damping, machine_);
  const std::vector<BandLoss> bands = band_losses(matrix.name);
  if (bands.empty()) return infer::rounded(matrix, target, std::make_shared<Loss>(std::move(loss)), machine_);
  const auto bytes = std::make_shared<std::vector<std::byte>>(round_bands(matrix, target, loss, bands, machine_));
  return {matrix.name, matrix.shape, target.encoding, {bytes, bytes->data()}};
}

}  // namespace infer
