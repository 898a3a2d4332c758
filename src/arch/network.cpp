#include "arch/network.h"

#include <algorithm>
#include <cmath>

#include "arch/family.h"
#include "base/error.h"
#include "formats/transforms.h"

namespace infer {

ModelGraph build_graph(const Checkpoint& checkpoint) {
  if (const std::string type = checkpoint.metadata.text("general.type").value_or("model"); type != "model") {
    throw Error("the file's general.type is {}; it is not a model", quote(type));
  }
  if (checkpoint.tensors.empty()) throw Error("the file holds no weights, so it can only tokenize");
  const std::string name = checkpoint.metadata.text("general.architecture").value_or("");
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    known.push_back(family.name);
    if (family.name != name) continue;
    Network network(checkpoint, name);
    const Value logits = family.build(network);
    return std::move(network).finish(logits);
  }
  throw Error("the model family {} is not supported; these are: {}", quote(name), join(known, ", "));
}

Network::Network(const Checkpoint& checkpoint, std::string_view architecture)
    : checkpoint_(checkpoint), architecture_(architecture) {
  for (const Tensor& each : checkpoint.tensors) tensors_[each.name] = {&each};
  if (number("expert_count", 0) > 0) throw Error("mixtures of experts are not supported");
  if (metadata().flag(key("attention.causal")) == false) throw Error("attention that is not causal is not supported");
}

std::string Network::key(std::string_view name) const { return str("{}.{}", architecture_, name); }

size_t Network::count(std::string_view name, std::optional<size_t> otherwise) const {
  std::optional<int64_t> value;
  if (metadata().is_array(key(name))) {
    const std::vector<int64_t> by_layer = metadata().integers(key(name));
    if (by_layer.empty() || std::ranges::min(by_layer) != std::ranges::max(by_layer)) {
      throw Error("the model's {} differs from layer to layer, which is not supported", key(name));
    }
    value = by_layer.front();
  } else {
    value = metadata().integer(key(name));
  }
  if (value == 0 && otherwise) return *otherwise;  // how some converters write "not set"
  if (!value && !otherwise) throw Error("the model lacks the key {}", key(name));
  if (value && (*value < 1 || *value > INT32_MAX))
    throw Error("the model's {} is {}, which cannot be", key(name), *value);
  return value ? *value : *otherwise;
}

double Network::number(std::string_view name, std::optional<double> otherwise) const {
  const std::optional<double> value = metadata().number(key(name));
  if (!value && !otherwise) throw Error("the model lacks the key {}", key(name));
  if (value && !(*value >= 0 && *value < 1e30)) throw Error("the model's {} is {}, which cannot be", key(name), *value);
  return value ? *value : *otherwise;
}

Heads Network::heads() const {
  const size_t queries = count("attention.head_count");
  const size_t size = count("attention.key_length", count("embedding_length") / queries);
  if (size == 0) throw Error("the model has more heads than features");
  if (count("attention.value_length", size) != size) throw Error("keys and values of two sizes are not supported");
  return {queries, count("attention.head_count_kv", queries), size};
}

std::string Network::scoped(std::string_view name) const {
  return layer_ ? str("blk.{}.{}", *layer_, name) : std::string(name);
}

const Tensor& Network::find(std::string_view name) {
  const auto found = tensors_.find(scoped(name));
  if (found == tensors_.end()) throw Error("the model lacks the tensor {}", scoped(name));
  found->second.used = true;
  return *found->second.tensor;
}

Tensor Network::tensor(std::string_view name, const Shape& shape) {
  const Tensor& found = find(name);
  if (found.shape != shape) {
    throw Error("tensor {} is {}, but the model's sizes call for {}", found.name, join(found.shape, " x "),
                join(shape, " x "));
  }
  if (info(found.encoding).decode == nullptr) {
    throw Error("tensor {} has the encoding {}, which is not supported; get another quantization, such as Q4_K_M",
                found.name, info(found.encoding).name);
  }
  return found;
}

std::vector<float> Network::optional_floats(std::string_view name, size_t size) {
  return has(name) ? tensor(name, {size}).decode_all() : std::vector<float>();
}

Linear Network::weights(std::string_view name, size_t outputs, Value input) {
  // NVFP4 files have these two. The second is for engines that round their inputs to four bits.
  const std::vector<float> scale = optional_floats(str("{}.scale", name), 1);
  optional_floats(str("{}.input_scale", name), 1);
  return {tensor(str("{}.weight", name), {outputs, graph_.width(input)}),
          optional_floats(str("{}.bias", name), outputs), scale.empty() ? 1 : scale[0]};
}

Value Network::project(Value x, Matmul::Projection projection) {
  return graph_.add(Matmul{x, {std::move(projection)}}).front();
}

size_t Network::vocabulary_size() { return find("token_embd.weight").rows(); }

Value Network::embed_tokens() {
  return graph_.add(Embed{tensor("token_embd.weight", {vocabulary_size(), count("embedding_length")})});
}

Value Network::add_positions(Value x) {
  learned_positions_ = true;
  return graph_.add(Embed{.table = tensor("position_embd.weight", {count("context_length"), graph_.width(x)}),
                          .by_position = true,
                          .residual = x});
}

Value Network::rms_norm(std::string_view name, Value x, std::optional<size_t> size) {
  return graph_.add(Norm{.input = x,
                         .gain = tensor(str("{}.weight", name), {size.value_or(graph_.width(x))}).decode_all(),
                         .epsilon = static_cast<float>(number("attention.layer_norm_rms_epsilon")),
                         .name = scoped(name)});
}

Value Network::layer_norm(std::string_view name, Value x) {
  return graph_.add(Norm{.input = x,
                         .gain = tensor(str("{}.weight", name), {graph_.width(x)}).decode_all(),
                         .bias = tensor(str("{}.bias", name), {graph_.width(x)}).decode_all(),
                         .epsilon = static_cast<float>(number("attention.layer_norm_epsilon")),
                         .centered = true,
                         .name = scoped(name)});
}

Value Network::linear(std::string_view name, Value x, size_t outputs, Activation activation) {
  return project(x, {.linear = weights(name, outputs, x), .activation = activation});
}

Value Network::add_linear(std::string_view name, Value x, Value residual) {
  if (graph_.shape(x).selected && !graph_.shape(residual).selected) residual = graph_.add(SelectRows{residual});
  return project(x, {.linear = weights(name, graph_.width(residual), x), .residual = residual});
}

QueryKeyValue Network::project_heads(Value x, const Heads& heads) {
  const size_t widths[] = {heads.queries * heads.size, heads.keys * heads.size, heads.keys * heads.size};
  Matmul op{x};
  if (has("attn_qkv.weight")) {
    const Linear stacked = weights("attn_qkv", widths[0] + widths[1] + widths[2], x);
    size_t first = 0;
    for (const size_t width : widths) {
      Linear part{.weight = slice_rows(stacked.weight, first, width), .scale = stacked.scale};
      if (!stacked.bias.empty()) part.bias.assign(stacked.bias.data() + first, stacked.bias.data() + first + width);
      op.projections.push_back({std::move(part)});
      first += width;
    }
  } else {
    for (size_t i = 0; i < 3; ++i) op.projections.push_back({weights(str("attn_{}", "qkv"[i]), widths[i], x)});
  }
  const std::vector<Value> outputs = graph_.add(std::move(op));
  return {outputs[0], outputs[1], outputs[2]};
}

QueryKeyValue Network::rotate(QueryKeyValue projected, const Heads& heads,
                              const std::shared_ptr<const Rotation>& rotation) {
  projected.queries = graph_.add(Rope{projected.queries, heads.size, rotation});
  projected.keys = graph_.add(Rope{projected.keys, heads.size, rotation});
  return projected;
}

Value Network::attend(const QueryKeyValue& projected, const Heads& heads, size_t window) {
  const auto scale = static_cast<float>(1 / std::sqrt(heads.size));
  const Value attended =
      graph_.add(Attention{projected.queries, projected.keys, projected.values, heads.size, scale, window});
  return *layer_ + 1 == count("block_count") ? graph_.add(SelectRows{attended}) : attended;
}

Value Network::gated(Value x, Activation activation) {
  const size_t width = count("feed_forward_length");
  return graph_.add(GatedMatmul{x, weights("ffn_gate", width, x), weights("ffn_up", width, x), activation});
}

Value Network::logits(Value x) {
  const size_t size = vocabulary_size();
  if (has("output.weight")) return project(x, {weights("output", size, x)});
  return project(x, {{tensor("token_embd.weight", {size, graph_.width(x)}), optional_floats("output.bias", size)}});
}

ModelGraph Network::finish(Value logits) && {
  for (const auto& [name, entry] : tensors_) {
    if (entry.used) continue;
    throw Error("tensor {} has no place in a {} model, which would run wrongly without it", quote(name), architecture_);
  }
  graph_.keep(logits);
  return {std::move(graph_), logits, count("context_length"), learned_positions_};
}

}  // namespace infer
