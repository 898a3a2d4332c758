#include "arch/weights.h"

#include <algorithm>

#include "arch/limits.h"
#include "arch/unread_keys.h"
#include "base/error.h"
#include "formats/tensor_names.h"
#include "formats/transforms.h"

namespace infer {
namespace {

void require_entry(const std::string& key, size_t entries, size_t layer) {
  if (entries <= layer) throw Error("the model's {} has too few entries", key);
  if (entries > kMostLayers)
    throw Error("the model's {} has {} entries, and the limit is {}", key, entries, kMostLayers);
}

}  // namespace

Weights::Weights(const Checkpoint& checkpoint, std::string_view architecture, std::span<const LoadedAdapter> adapters)
    : checkpoint_(checkpoint), architecture_(architecture), adapters_(adapters) {
  for (const Tensor& each : checkpoint.tensors) tensors_[each.name] = {&each};
}

std::string Weights::key(std::string_view name) const {
  read_keys_.emplace(name);
  return str("{}.{}", architecture_, name);
}

Activation activation_named(std::string_view name) {
  if (name == "gelu") return Activation::exact_gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu;
  if (name == "silu" || name == "swish") return Activation::silu;
  throw Error("the activation {} is not supported; gelu, gelu_new, gelu_pytorch_tanh and silu are", quote(name));
}

size_t count_in(const Metadata& metadata, const std::string& key, std::optional<size_t> layer,
                std::optional<size_t> otherwise) {
  std::optional<int64_t> value;
  if (metadata.is_array(key)) {
    const std::vector<int64_t> by_layer = metadata.integers(key);
    require_entry(key, by_layer.size(), layer.value_or(0));
    if (!layer && std::ranges::min(by_layer) != std::ranges::max(by_layer)) {
      throw Error("the model's {} differs from layer to layer, which is not supported", key);
    }
    value = by_layer[layer.value_or(0)];
  } else {
    value = metadata.integer(key);
  }
  if (value == 0 && otherwise) return *otherwise;  // how some converters write "not set"
  if (!value && !otherwise) throw Error("the model lacks the key {}", key);
  if (value && (*value < 1 || *value > INT32_MAX)) throw Error("the model's {} is {}, which cannot be", key, *value);
  return value ? *value : *otherwise;
}

size_t Weights::count(std::string_view name, std::optional<size_t> otherwise) const {
  return count_in(metadata(), key(name), layer_, otherwise);
}

double Weights::number(std::string_view name, std::optional<double> otherwise) const {
  const std::optional<double> value = metadata().number(key(name));
  if (!value && !otherwise) throw Error("the model lacks the key {}", key(name));
  if (value && !(*value >= 0 && *value < 1e30)) throw Error("the model's {} is {}, which cannot be", key(name), *value);
  return value ? *value : *otherwise;
}

double Weights::number_for_layer(std::string_view name) const {
  if (!metadata().is_array(key(name))) return number(name);
  const std::vector<float> by_layer = metadata().numbers(key(name));
  require_entry(key(name), by_layer.size(), layer());
  return by_layer[layer()];
}

size_t Weights::layers() const {
  const size_t drafting = count("nextn_predict_layers", 0);
  const size_t all = count("block_count");
  if (all > kMostLayers) throw Error("the model has {} layers, and the limit is {}", all, kMostLayers);
  if (drafting >= all) throw Error("the model has only MTP heads; give the whole model's file");
  return all - drafting;
}

bool Weights::is_set_for_layer(std::string_view name, size_t usual_period) const {
  if (!metadata().is_array(key(name))) return (layer() + 1) % count(name, usual_period) != 0;
  const std::vector<bool> flags = metadata().flags(key(name));
  require_entry(key(name), flags.size(), layer());
  return flags[layer()];
}

std::string Weights::scoped(std::string_view name) const {
  return layer_ ? str("blk.{}.{}", *layer_, name) : std::string(name);
}

const Tensor& Weights::find(std::string_view name) {
  const auto found = tensors_.find(scoped(name));
  if (found == tensors_.end() && layer_ == 0U && tensors_.contains(str("blk.{}.nextn.eh_proj.weight", layers())) &&
      !tensors_.contains("blk.0.attn_norm.weight") && !tensors_.contains("blk.0.hc_attn_norm.weight"))
    throw Error("the file holds only an MTP head; give the whole model with -m, and this file with -md");
  if (found == tensors_.end()) throw Error("the model lacks the tensor {}", scoped(name));
  found->second.used = true;
  return *found->second.tensor;
}

const Tensor& Weights::find(std::string_view name, const Shape& shape) {
  const Tensor& found = find(name);
  if (found.shape != shape) {
    throw Error("tensor {} is {}, but the model's sizes call for {}", found.name, join(found.shape, " x "),
                join(shape, " x "));
  }
  return found;
}

Tensor Weights::tensor(std::string_view name, const Shape& shape) {
  const Tensor& found = find(name, shape);
  if (info(found.encoding).decode == nullptr) {
    throw Error("tensor {} has the encoding {}, which is not supported; get another quantization, such as Q4_K_M",
                found.name, info(found.encoding).name);
  }
  return found;
}

std::vector<float> Weights::flat(std::string_view name, size_t count) {
  const Tensor& found = find(name);
  return floats(name, found.weights() == count ? found.shape : Shape{count});
}

std::vector<int64_t> Weights::integers(std::string_view name, const Shape& shape) {
  return integers_of(find(name, shape));
}

std::vector<float> Weights::optional_floats(std::string_view name, const Shape& shape) {
  return has(name) ? floats(name, shape) : std::vector<float>();
}

Linear Weights::row(std::string_view name, size_t columns) {
  const Tensor stored = tensor(name, find(name).shape.size() == 1 ? Shape{columns} : Shape{1, columns});
  return {.weight = slice_rows(stored, 0, 1), .low_rank = low_rank(name)};
}

void Weights::ignore(std::string_view name) {
  if (has(name)) ignored_.insert(find(name).name);
}

// NVFP4 files have both scales. The input's is for engines that round their inputs to four bits.
Linear Weights::matrix(std::string_view name, size_t rows, size_t columns) {
  const std::vector<float> scale = optional_floats(str("{}.scale", name), {1});
  ignore(str("{}.input_scale", name));
  return {tensor(str("{}.weight", name), {rows, columns}), optional_floats(str("{}.bias", name), {rows}),
          scale.empty() ? 1 : scale[0], low_rank(str("{}.weight", name))};
}

std::vector<Linear> Weights::pair(std::string_view both, const std::array<std::string_view, 2>& names,
                                  const std::vector<size_t>& rows, size_t columns) {
  if (has(str("{}.weight", both))) return split_rows(matrix(both, rows[0] + rows[1], columns), rows);
  return {matrix(names[0], rows[0], columns), matrix(names[1], rows[1], columns)};
}

std::optional<LowRank> Weights::low_rank(std::string_view name) {
  std::vector<const LoadedAdapter::Factors*> all;
  std::vector<uint32_t> owners;
  std::vector<float> a;
  for (size_t number = 0; number < adapters_.size(); ++number) {
    const auto found = adapters_[number].factors.find(scoped(name));
    if (found == adapters_[number].factors.end()) continue;
    all.push_back(&found->second);
    owners.insert(owners.end(), found->second.a.rows(), number);
    std::ranges::copy(found->second.a.decode_all(), std::back_inserter(a));
  }
  if (all.empty()) return std::nullopt;
  adapted_.insert(scoped(name));
  const size_t rank = owners.size();
  std::vector<float> b(all[0]->b.rows() * rank);
  for (size_t first = 0; const LoadedAdapter::Factors* factors : all) {
    const std::vector<float> own = factors->b.decode_all();
    const size_t width = factors->b.columns();
    for (size_t row = 0; row < factors->b.rows(); ++row) std::copy_n(&own[row * width], width, &b[row * rank + first]);
    first += width;
  }
  return LowRank{Tensor::of_floats(all[0]->a.name, {rank, all[0]->a.columns()}, std::move(a)),
                 Tensor::of_floats(all[0]->b.name, {all[0]->b.rows(), rank}, std::move(b)), std::move(owners)};
}

std::vector<Linear> Weights::stack(std::string_view name, size_t count, size_t rows, size_t columns) {
  const Tensor all = tensor(str("{}.weight", name), {count, rows, columns});
  const std::vector<float> bias = optional_floats(str("{}.bias", name), {count, rows});
  const std::vector<float> scales = optional_floats(str("{}.scale", name), {count});
  ignore(str("{}.input_scale", name));
  std::vector<Linear> matrices;
  for (size_t i = 0; i < count; ++i) {
    matrices.push_back({.weight = matrix_at(all, i), .scale = scales.empty() ? 1 : scales[i]});
    if (!bias.empty()) matrices.back().bias.assign(bias.data() + i * rows, bias.data() + (i + 1) * rows);
  }
  return matrices;
}

void Weights::refuse_unused() const {
  for (const LoadedAdapter& adapter : adapters_) {
    for (const auto& [name, factors] : adapter.factors) {
      if (adapted_.contains(name) || ignored_.contains(name)) continue;
      throw cannot_be_adapted(adapter.path, name);
    }
  }
  for (const auto& [name, entry] : tensors_) {
    const size_t number = layer_in(name).value_or(0);
    if (entry.used || (number >= layers() && number < count("block_count"))) continue;  // drafting may be left out
    throw Error("tensor {} has no place in a {} model, which would run wrongly without it", quote(name), architecture_);
  }
  refuse_unread_keys(metadata(), architecture_, read_keys_);
}

std::vector<Linear> split_rows(const Linear& whole, const std::vector<size_t>& counts) {
  std::vector<Linear> parts;
  size_t first = 0;
  for (const size_t count : counts) {
    parts.push_back({.weight = slice_rows(whole.weight, first, count), .scale = whole.scale});
    if (!whole.bias.empty()) parts.back().bias.assign(whole.bias.data() + first, whole.bias.data() + first + count);
    if (whole.low_rank) parts.back().low_rank.emplace(*whole.low_rank).b = slice_rows(whole.low_rank->b, first, count);
    first += count;
  }
  return parts;
}

std::vector<Linear> split_each_head(const Linear& whole, size_t heads, const std::vector<size_t>& counts) {
  std::vector<size_t> order;
  for (size_t first = 0; const size_t count : counts) {
    const size_t share = count / heads;
    if (count % heads != 0) throw Error("tensor {} does not divide into {} heads", quote(whole.weight.name), heads);
    for (size_t i = 0; i < count; ++i) order.push_back(i / share * (whole.weight.rows() / heads) + first + i % share);
    first += share;
  }
  Linear ordered = {.weight = picked_rows(whole.weight, order), .scale = whole.scale, .low_rank = whole.low_rank};
  for (size_t i = 0; i < whole.bias.size(); ++i) ordered.bias.push_back(whole.bias[order[i]]);
  if (ordered.low_rank) ordered.low_rank->b = picked_rows(ordered.low_rank->b, order);
  return split_rows(ordered, counts);
}

Linear scaled(Linear linear, double factor) {
  linear.scale *= factor;
  if (linear.low_rank) linear.low_rank->scale *= factor;
  for (float& each : linear.bias) each *= factor;
  return linear;
}

}  // namespace infer
