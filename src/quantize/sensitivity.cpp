#include "quantize/sensitivity.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/memory.h"
#include "quantize/matrix_tensors.h"
#include "quantize/packed_operand.h"

namespace infer {
namespace {

/// Rows that stand for a matrix when its costs are estimated, and experts that stand for a stack.
constexpr size_t kSampledRows = 32;
constexpr size_t kSampledExperts = 4;

constexpr size_t kSmallBlock = 32;
constexpr size_t kLargeBlock = 256;

/// Evenly through the weights' running sum, so that each is taken in proportion to its weight.
std::vector<size_t> sample_by(std::span<const float> weights, size_t count) {
  const double total = sum_of(weights);
  std::vector<size_t> taken;
  double sum = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    sum += weights[i];
    while (taken.size() < count && sum * count >= total * (taken.size() + 0.5)) taken.push_back(i);
  }
  return taken;
}

}  // namespace

void Sensitivity::save(const SavedWork& saved, const std::string& name) const {
  std::vector<Tensor> tensors;
  tensors.reserve(bands.size() + 3);
  for (const Matrix& band : bands)
    tensors.push_back(tensor_over(str("band{}", tensors.size()), band.view(), Encoding::bf16));
  if (!tokens.empty()) tensors.push_back(tensor_over("tokens", tokens));
  if (hessian.rows > 0) tensors.push_back(tensor_over("hessian", hessian.view()));
  if (!costs.empty()) tensors.push_back(tensor_over(kCostsName, costs));
  saved.save(name, std::move(tensors));
}

Sensitivity Sensitivity::load(const SavedWork& saved, const std::string& name) {
  Sensitivity result;
  for (const Tensor& tensor : saved.load(name).tensors) {
    if (tensor.name.starts_with("band")) result.bands.push_back(matrix_from(tensor));
    if (tensor.name == "tokens") result.tokens = tensor.decode_all();
    if (tensor.name == "hessian") result.hessian = matrix_from(tensor);
    if (tensor.name == kCostsName) result.costs = tensor.decode_all();
  }
  return result;
}

std::vector<BandLoss> Sensitivity::band_losses(Machine& machine) const {
  std::vector<BandLoss> losses;
  const size_t runs[] = {1};
  size_t first_row = 0;
  for (const Matrix& band : bands) {
    losses.push_back({first_row, Loss::of_hessian(band, runs, Damping::for_sample(band.rows, tokens.size()), machine)});
    first_row += band.rows;
  }
  return losses;
}

std::vector<float> token_shares(std::span<const float> sensitivities, size_t tokens) {
  constexpr float kOutlier = 30;
  std::vector<float> sorted(sensitivities.begin(), sensitivities.end());
  std::ranges::sort(sorted);
  const size_t usual = sorted.size() - sorted.size() / 100;
  const auto mean = usual == 0 ? 1 : static_cast<float>(sum_of(std::span(sorted).first(usual)) / usual);
  std::vector<float> shares(tokens, mean);
  // An outlier also stands for those among the tokens that were not measured.
  for (size_t t = 0; t < sensitivities.size(); ++t)
    shares[t] += std::max(0.0F, sensitivities[t] - kOutlier * mean) * tokens / sensitivities.size();
  return shares;
}

float cost_of_eight_bits(std::span<const float> inputs, const float* gradient, size_t block,
                         const cpu::Kernels& kernels) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves no fraction
  std::array<float, kLargeBlock> changes;
  float effect = 0;
  for (size_t first = 0; first < inputs.size(); first += block) {
    const float* x = &inputs[first];
    const float step = std::max(peak_of({x, block}) / 127, 1e-30F);
    const float inverse = 1 / step;
    for (size_t i = 0; i < block; ++i) changes[i] = x[i] - (x[i] * inverse + kRounder - kRounder) * step;
    effect += kernels.dot(changes.data(), gradient + first, block);
  }
  return effect * effect / 2;
}

std::vector<size_t> band_sizes(const Use& use, const Graph& graph) {
  constexpr size_t kMostRows = 2048;
  if (use.table != nullptr || (use.experts != nullptr && !use.is_summed())) return {};
  // The gradients of a feed-forward layer's neurons hardly depend on each other.
  const Value output = use.pieces[0].output;
  const auto is_neuron = [&](const Graph::Node& node) {
    const auto* each = std::get_if<Elementwise>(&node.op);
    return each != nullptr && each->activation != Activation::none && (each->input == output || each->factor == output);
  };
  if (std::ranges::any_of(graph.nodes(), is_neuron)) return {};
  std::vector<size_t> sizes;
  for (const Use::Piece& piece : use.pieces) {
    const size_t rows = piece.rows->rows();
    const size_t step = divide_up(rows, divide_up(rows, kMostRows));
    for (size_t first = 0; first < rows; first += step) sizes.push_back(std::min(step, rows - first));
  }
  return sizes;
}

SensitivitySums::SensitivitySums(const Use& use, const Graph& graph, const Options& options, Machine& machine)
    : use_(use), options_(options), machine_(machine), rows_(use.matrices() * use.rows()) {
  if (options.estimates_costs || options.is_head || use.table != nullptr) moments_.emplace(use, graph, options.tokens);
  if (options.is_head) return;
  for (const size_t rows : band_sizes(use, graph)) result_.bands.emplace_back(rows, rows);
}

void SensitivitySums::add(const Sequences& batch, const StageRunner& values, const Backward& backward,
                          const BatchValues& gradients) {
  std::vector<View> pieces;
  pieces.reserve(use_.pieces.size());
  for (const Use::Piece& piece : use_.pieces) pieces.push_back(gradients.at(piece.output).view());
  if (use_.table != nullptr) return add_table(batch, pieces[0]);
  const Inputs inputs(use_, values);
  const std::vector<float> lengths = squared_lengths(inputs, machine_);
  std::vector<float> squares(lengths.size());
  machine_.for_each(squares.size(), [&](size_t t) {
    for (const View& piece : pieces) squares[t] += machine_.kernels.dot(&piece(t, 0), &piece(t, 0), piece.columns);
  });
  // The slots of a token are taken to have gradients of one length, unless they also have one input.
  const float scale =
      use_.pieces[0].scale * use_.pieces[0].scale / (inputs.is_shared || inputs.is_summed ? 1 : inputs.slots);
  std::vector<float> sensitivities(squares.size());
  for (size_t t = 0; t < squares.size(); ++t) sensitivities[t] = lengths[t] * squares[t] * scale;
  result_.tokens.insert(result_.tokens.end(), sensitivities.begin(), sensitivities.end());
  add_bands(pieces, squares);
  if (moments_) {
    std::vector<float> shares = token_shares(sensitivities, sensitivities.size());
    for (float& share : shares) share /= static_cast<float>(options_.tokens);
    moments_->add(inputs, shares, {}, machine_);
  }
  if (!options_.estimates_costs) return;
  add_rows(inputs, pieces);
  for (const Use::Piece& piece : use_.pieces) add_noise(inputs.rows, backward.through(piece.output));
}

void SensitivitySums::add_table(const Sequences& batch, View gradient) {
  const Inputs inputs(gradient);
  std::vector<float> shares = token_shares(squared_lengths(inputs, machine_), gradient.rows);
  for (float& share : shares) share *= use_.table->scale * use_.table->scale / options_.tokens;
  moments_->add(inputs, shares, {}, machine_);
  for (size_t t = 0; t < gradient.rows; ++t) ++rows_[use_.table->by_position ? t % batch.length : batch.tokens[t]];
}

void SensitivitySums::add_bands(std::span<const View> gradients, std::span<const float> squares) {
  if (result_.bands.empty()) return;
  std::vector<float> roots(squares.size());
  for (size_t t = 0; t < roots.size(); ++t) roots[t] = squares[t] > kNegligibleSquare ? 1 / std::sqrt(squares[t]) : 0;
  auto band = result_.bands.begin();
  for (const View& gradient : gradients) {
    for (size_t first = 0; first < gradient.columns; first += band++->rows) {
      const Matrix features = transposed(gradient.columns_from(first, band->rows), roots, machine_);
      PackedOperand(features.view(), machine_).add_products(features.view(), band->view(), Part::lower);
    }
  }
}

void SensitivitySums::add_rows(const Inputs& inputs, std::span<const View> gradients) {
  constexpr size_t kRowsInTask = 512;
  std::vector<float> lengths(inputs.rows.rows);
  machine_.for_each(lengths.size(), [&](size_t i) {
    lengths[i] = machine_.kernels.dot(&inputs.rows(i, 0), &inputs.rows(i, 0), inputs.rows.columns);
  });
  const size_t all_rows = use_.rows();
  size_t top = 0;
  for (const View& gradient : gradients) {
    const size_t rows = gradient.columns / (inputs.is_summed ? 1 : inputs.slots);
    machine_.for_each(divide_up(rows, kRowsInTask), [&](size_t task) {
      const size_t first = task * kRowsInTask;
      const size_t count = std::min(kRowsInTask, rows - first);
      for (size_t t = 0; t < gradient.rows; ++t) {
        for (size_t slot = 0; slot < inputs.slots; ++slot) {
          const float weight = inputs.weight(t, slot) * inputs.weight(t, slot) * lengths[inputs.row_of(t, slot)];
          const float* own = &gradient(t, slot * rows % gradient.columns + first);
          float* sums = &rows_[inputs.expert(t, slot) * all_rows + top + first];
          for (size_t i = 0; i < count; ++i) sums[i] += weight * own[i] * own[i];
        }
      }
    });
    top += rows;
  }
}

void SensitivitySums::add_noise(View inputs, View gradient) {
  const size_t columns = inputs.columns;
  for (const size_t block : {kSmallBlock, kLargeBlock}) {
    if (columns % block != 0) continue;
    std::vector<float> costs(inputs.rows);
    machine_.for_each(inputs.rows, [&](size_t row) {
      costs[row] =
          cost_of_eight_bits({&inputs(row, 0), columns}, gradient.first + row * columns, block, machine_.kernels);
    });
    noise_[block] += sum_of(costs) / options_.tokens;
  }
}

std::vector<double> SensitivitySums::rounding_costs(const Tensor& tensor,
                                                    std::span<const Writable* const> targets) const {
  const size_t rows_each = use_.rows();
  std::vector<float> experts(use_.matrices());
  double total = 0;  // the sum of the Hessians' traces
  for (size_t i = 0; i < experts.size(); ++i) {
    experts[i] = static_cast<float>(sum_of({&rows_[i * rows_each], rows_each}));
    if (i == 0 || !moments_->is_shared()) total += moments_->trace(i);
  }
  std::vector<double> estimates(targets.size());
  if (total == 0 || (options_.is_tied && options_.is_head)) return estimates;

  double left = 0;  // of the rows' errors, once they make up for each other
  double before = 0;
  for (const BandLoss& band : result_.band_losses(machine_)) {
    left += band.loss.unit * band.loss.order.size();
    before += band.loss.damped_trace;
  }
  if (before > 0) total *= left / before;
  // One order serves for all targets. The codes are not kept, so it need not keep a code book's runs together.
  const size_t runs[] = {tensor.columns() % kLargeBlock == 0 ? kLargeBlock : kSmallBlock, kSmallBlock, 16, 1};
  const std::vector<size_t> sampled = sample_by(experts, std::min(experts.size(), kSampledExperts));
  std::optional<Loss> loss;
  for (const size_t expert : sampled) {
    std::vector<size_t> rows = sample_by({&rows_[expert * rows_each], rows_each}, kSampledRows);
    for (size_t& row : rows) row += expert * rows_each;
    if (!loss || !moments_->is_shared()) loss = moments_->loss(expert, runs, machine_);
    const std::vector<double> losses = mean_losses(tensor, rows, targets, *loss, machine_);
    for (size_t i = 0; loss->damped_trace > 0 && i < targets.size(); ++i)
      estimates[i] += total * losses[i] / loss->damped_trace / 2 / sampled.size();
  }
  return estimates;
}

Sensitivity SensitivitySums::finish(const Tensor& tensor, const Matrix& of_head) && {
  if (moments_) moments_->check(tensor.name);
  for (size_t i = 0; i < of_head.values.size(); ++i) moments_->hessian().values[i] += of_head.values[i];
  if (const std::vector<const Writable*> targets = targets_for(tensor); options_.estimates_costs && !targets.empty()) {
    const std::vector<double> costs = rounding_costs(tensor, targets);
    for (size_t i = 0; i < costs.size(); ++i)
      result_.costs.push_back(static_cast<float>(costs[i] + noise_[targets[i]->grid.block]));
  }
  if (options_.is_head || use_.table != nullptr) result_.hessian = std::move(moments_->hessian());
  return std::move(result_);
}

}  // namespace infer
