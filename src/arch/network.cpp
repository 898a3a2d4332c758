#include "arch/network.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "arch/family.h"
#include "arch/towers/tower.h"
#include "base/error.h"
#include "formats/transforms.h"

namespace infer {

ModelGraph build_graph(const Checkpoint& checkpoint, std::span<const LoadedAdapter> adapters, const Tower* tower) {
  if (checkpoint.metadata.text("general.architecture") == "clip")
    throw Error("the file is an mmproj file, not a model; give the model with -m, and this file with --mmproj");
  if (const std::string type = checkpoint.metadata.text("general.type").value_or("model"); type != "model") {
    throw Error("the file's general.type is {}; it is not a model", quote(type));
  }
  if (checkpoint.tensors.empty()) throw Error("the file holds no weights, so it can only tokenize");
  const Family& family = family_named(checkpoint.metadata);
  const bool is_bidirectional = family.use == Family::Use::vectors;
  Network network(checkpoint, family.name, adapters,
                  {.is_bidirectional = is_bidirectional, .is_encoder = is_encoder(checkpoint), .tower = tower});
  if (network.flag("attention.causal") == false && !is_bidirectional)
    throw Error("attention that is not causal is not supported");
  const Value logits = family.build(network);
  return std::move(network).finish(logits);
}

std::vector<uint32_t> columns_of_each(size_t width, size_t stride, size_t first, size_t count) {
  std::vector<uint32_t> columns;
  for (size_t start = first; start < width; start += stride) {
    for (size_t i = 0; i < count; ++i) columns.push_back(start + i);
  }
  return columns;
}

Network::Network(const Checkpoint& checkpoint, std::string_view architecture, std::span<const LoadedAdapter> adapters,
                 const NetworkOptions& options)
    : Weights(checkpoint, architecture, adapters), options_(options) {
  if (!adapters.empty() && options.is_encoder)
    throw Error("adapters are not supported for embedding models and rerankers");
  if (!adapters.empty()) graph_.add_adapter_scales(adapters.size());
  if (options.is_encoder) options_.keeps_all_rows = pooling_of(*this) == Pooling::mean;
  if (options.tower == nullptr) return;
  const size_t given = options.tower->width() / (1 + options.tower->deepstack_layers);
  if (given != count("embedding_length"))
    throw Error("it gives rows of {} features, but the model takes {}", given, count("embedding_length"));
  images_ = {add_given(1), add_given(options.tower->width())};
}

Heads Network::heads() const {
  const size_t queries = count("attention.head_count");
  const size_t size = count("attention.key_length", count("embedding_length") / queries);
  if (size == 0) throw Error("the model has more heads than features");
  if (count("attention.value_length", size) != size) throw Error("keys and values of two sizes are not supported");
  return {queries, count("attention.head_count_kv", queries), size};
}

void Network::for_each_layer(const std::function<void()>& add_layer) {
  std::vector<size_t> order(layers());
  std::iota(order.begin(), order.end(), 0);
  visit_layers(order, add_layer);
}

void Network::visit_layers(std::span<const size_t> order, const std::function<void()>& add_layer) {
  for (const size_t number : order) {
    layer_ = number;
    graph_.start_layer();
    add_layer();
  }
  layer_.reset();
  graph_.start_layer();
}

Value Network::rows_like(Value x, Value other) {
  return graph_.shape(other).selected && !graph_.shape(x).selected ? graph_.add(SelectRows{x}) : x;
}

Value Network::wanted_rows(Value mixed) {
  return layer() + (options_.keeps_all_rows ? 0 : 1) >= layers() ? graph_.add(SelectRows{mixed}) : mixed;
}

Value Network::add(Elementwise op) {
  if (op.factor) op.input = rows_like(op.input, *op.factor);
  if (op.factor) op.factor = rows_like(*op.factor, op.input);
  if (op.residual) op.residual = rows_like(*op.residual, op.input);
  return graph_.add(op);
}

Value Network::add(MixStreams op) {
  const Value last = op.input.rest.value_or(op.input.first);
  op.input.first = rows_like(op.input.first, last);
  for (std::optional<Value>* other : {&op.weights, &op.gates, &op.residual}) {
    if (*other) *other = rows_like(**other, last);
  }
  return graph_.add(std::move(op));
}

Value Network::add(Route op) {
  if (op.preset) op.preset = rows_like(*op.preset, op.logits);
  return graph_.add(std::move(op));
}

Value Network::side_by_side(Value left, Value right) {
  return graph_.add(SelectColumns{left, right, columns_of_each(1, 1, 0, width(left) + width(right))});
}

Value Network::embed_tokens(double scale) {
  const std::optional<size_t> within = std::exchange(layer_, std::nullopt);
  const Tensor table = tensor("token_embd.weight", {vocabulary_size(), count("embedding_length")});
  const std::optional<LowRank> change = low_rank("token_embd.weight");
  layer_ = within;
  const Value tokens = graph_.add(Embed{.table = table, .scale = static_cast<float>(scale)}, change);
  if (!images_) return tokens;
  Value rows = image_part(0);
  if (!embedding_scale_) embedding_scale_ = scale;
  if (scale != embedding_scale_)
    rows = add(Elementwise{.input = rows, .scale = static_cast<float>(scale / *embedding_scale_)});
  return add(Elementwise{.input = images_->is_token, .factor = tokens, .residual = rows});
}

Value Network::image_part(size_t number) {
  const size_t size = count("embedding_length");
  image_parts_used_ = std::max(image_parts_used_, number + 1);
  return width(images_->rows) == size ? images_->rows : columns(images_->rows, number * size, size);
}

Value Network::add_image_features(Value x) {
  return images_ && layer() < options_.tower->deepstack_layers ? sum(x, image_part(layer() + 1)) : x;
}

bool Network::wants_coordinates() { return images_ && (images_->has_coordinates = true); }

Value Network::add_token_types(Value x) {
  if (!has("token_types.weight")) return x;
  const size_t types = rows_of("token_types.weight");
  const Tensor table = reshaped(tensor("token_types.weight", find("token_types.weight").shape), {types, width(x)});
  token_types_ = add_given(types);
  return graph_.add(Matmul{*token_types_, {{{transposed(table)}, Activation::none, x}}}).front();
}

Value Network::add_positions(Value x) {
  learned_positions_ = true;
  return graph_.add(Embed{.table = tensor("position_embd.weight", {count("context_length"), graph_.width(x)}),
                          .by_position = true,
                          .residual = x},
                    low_rank("position_embd.weight"));
}

Value Network::rms_norm(std::string_view name, Value x, std::optional<size_t> size) {
  return graph_.add(Norm{.input = x,
                         .gain = tensor(str("{}.weight", name), {size.value_or(graph_.width(x))}).decode_all(),
                         .epsilon = static_cast<float>(number("attention.layer_norm_rms_epsilon")),
                         .name = scoped(name)});
}

Value Network::rms_norm(Value x, std::vector<float> gain, std::optional<double> epsilon) {
  return graph_.add(Norm{
      x, std::move(gain), {}, static_cast<float>(epsilon ? *epsilon : number("attention.layer_norm_rms_epsilon"))});
}

Value Network::grouped_norm(std::string_view name, Value x, size_t size) {
  return graph_.add(Norm{.input = x,
                         .gain = flat(str("{}.weight", name), width(x)),
                         .epsilon = static_cast<float>(number("attention.layer_norm_rms_epsilon")),
                         .size = size});
}

Value Network::layer_norm(std::string_view name, Value x, std::optional<double> epsilon, bool needs_bias) {
  const std::string bias = str("{}.bias", name);
  return graph_.add(Norm{.input = x,
                         .gain = tensor(str("{}.weight", name), {graph_.width(x)}).decode_all(),
                         .bias = needs_bias ? floats(bias, {width(x)}) : optional_floats(bias, {width(x)}),
                         .epsilon = static_cast<float>(epsilon ? *epsilon : number("attention.layer_norm_epsilon")),
                         .centered = true,
                         .name = scoped(name)});
}

std::vector<Value> Network::project(Value x, std::vector<Linear> matrices) {
  Matmul op{x};
  for (Linear& each : matrices) op.projections.push_back({std::move(each)});
  return graph_.add(std::move(op));
}

Value Network::linear(std::string_view name, Value x, size_t outputs, Activation activation) {
  return graph_.add(Matmul{x, {{matrix(name, outputs, width(x)), activation}}}).front();
}

Value Network::add_linear(std::string_view name, Value x, Value residual, double scale) {
  const Linear weights = scaled(matrix(name, width(residual), width(x)), scale);
  return graph_.add(Matmul{x, {{weights, Activation::none, rows_like(residual, x)}}}).front();
}

QueryKeyValue Network::project_heads(Value x, const Heads& heads) {
  const size_t queries = heads.queries * heads.size;
  const size_t keys = heads.keys * heads.size;
  std::vector<Linear> matrices;
  if (has("attn_qkv.weight")) {
    matrices = split_rows(matrix("attn_qkv", queries + 2 * keys, width(x)), {queries, keys, keys});
  } else {
    matrices = {matrix("attn_q", queries, width(x)), matrix("attn_k", keys, width(x)),
                matrix("attn_v", keys, width(x))};
  }
  const std::vector<Value> outputs = project(x, std::move(matrices));
  return {outputs[0], outputs[1], outputs[2]};
}

QueryKeyValue Network::norm_heads(QueryKeyValue projected, const Heads& heads) {
  projected.queries = rms_norm("attn_q_norm", projected.queries, heads.size);
  projected.keys = rms_norm("attn_k_norm", projected.keys, heads.size);
  return projected;
}

QueryKeyValue Network::rotate(QueryKeyValue projected, const Heads& heads,
                              const std::shared_ptr<const RopeParameters>& rope) {
  projected.queries = graph_.add(Rope{projected.queries, heads.size, rope});
  projected.keys = graph_.add(Rope{projected.keys, heads.size, rope});
  return projected;
}

Value Network::attend(const QueryKeyValue& projected, const Heads& heads, AttentionOptions options) {
  const auto& [queries, keys, values] = projected;
  const auto scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(heads.size)));
  Value attended{};
  if (const std::optional<Sparsity>& sparsity = options.sparsity) {
    attended = graph_.add(SparseAttention{queries, keys, values, heads.size, scale, sparsity->group, sparsity->chosen,
                                          sparsity->summaries, options.window, std::move(options.sinks)});
  } else if (is_bidirectional()) {
    const size_t reach = options.window / 2;
    attended = graph_.add(Attention{.queries = queries,
                                    .keys = keys,
                                    .values = values,
                                    .head_size = heads.size,
                                    .scale = scale,
                                    .window = options.window == 0 ? 0 : reach + 1,
                                    .lookahead = options.window == 0 ? Attention::kWholeSegment : reach});
  } else {
    const bool looks_ahead = images_ && options.sees_whole_images;
    if (looks_ahead) images_->is_bidirectional = true;
    // A window that nothing falls out of would only make the cache harder to reuse.
    const size_t window = options.window < count("context_length") ? options.window : 0;
    attended = graph_.add(Attention{queries, keys, values, heads.size, scale, window,
                                    static_cast<float>(options.softcap), std::move(options.sinks), options.own_sinks,
                                    std::move(options.relative), looks_ahead ? Attention::kWholeSegment : 0});
  }
  return options.keeps_rows ? attended : wanted_rows(attended);
}

Value Network::convolve(const Tensor& taps, Value x, Activation activation, std::vector<float> bias) {
  return graph_.add(Convolution{x, transposed(taps).decode_all(), std::move(bias), activation});
}

Value Network::gated(Value x, Activation activation) {
  const size_t inner = count("feed_forward_length");
  const bool is_fused = !has("ffn_gate.weight") && find("ffn_up.weight").rows() == 2 * inner;
  // Not with ?:, where GCC 12 destroys a list's elements out of their scope if one throws.
  std::vector<Linear> both;
  if (is_fused) {
    both = split_rows(matrix("ffn_up", 2 * inner, width(x)), {inner, inner});
  } else {
    both = {matrix("ffn_gate", inner, width(x)), matrix("ffn_up", inner, width(x))};
  }
  return graph_.add(GatedMatmul{x, both[0], both[1], activation});
}

Linear Network::head(Value x) {
  const size_t size = vocabulary_size();
  // The rows that only pad the vocabulary get no logits, if the model says how many are real.
  if (has("output.weight"))
    return split_rows(matrix("output", size, width(x)), {std::min(size, count("vocab_size_unpadded", size))}).front();
  return {tensor("token_embd.weight", {size, width(x)}), optional_floats("output.bias", {size}), 1,
          low_rank("output.weight")};
}

Value Network::logits(Value x, double scale, double softcap) {
  if (options_.is_encoder) {
    ignore("output.weight");
    return x;
  }
  const Value plain = project(output_rows(x), {scaled(head(x), softcap == 0 ? scale : scale / softcap)}).front();
  return softcap == 0 ? plain : add(Elementwise{plain, Activation::tanh, static_cast<float>(softcap)});
}

bool Network::expect_mtp_head() {
  return options_.keeps_all_rows = layers() < count("block_count") && has(str("blk.{}.nextn.eh_proj.weight", layers()));
}

void Network::add_mtp_head(Value source, const std::function<Value(Value)>& add_layer,
                           const std::function<Value(Value)>& read_out) {
  graph_.keep(source);
  ModelGraph::MtpHead mtp{.source = source};
  mtp.graph = build_apart([&, given_width = width(source)] {
    mtp.given = add_given(given_width);
    const size_t size = vocabulary_size();
    layer_ = layers();
    mtp.hidden = add_layer(mtp.given);
    const Value last = read_out(mtp.hidden);
    const auto own_head = has("nextn.shared_head_head.weight")
                              ? std::optional(matrix("nextn.shared_head_head", size, width(last)))
                              : std::nullopt;
    layer_.reset();
    mtp.logits = project(last, {own_head ? *own_head : head(last)}).front();
    return std::vector{mtp.hidden, mtp.logits};
  });
  mtp_head_ = std::move(mtp);
}

Graph Network::build_apart(const std::function<std::vector<Value>()>& build) {
  Graph model = std::exchange(graph_, {});
  const std::optional<ModelGraph::ImageInputs> images = std::exchange(images_, std::nullopt);
  for (const Value value : build()) graph_.keep(value);
  images_ = images;
  return std::exchange(graph_, std::move(model));
}

Graph Network::finish(std::span<const Value> kept) && {
  refuse_unused();
  for (const Value value : kept) graph_.keep(value);
  return std::move(graph_);
}

ModelGraph Network::finish(Value logits) && {
  const Tower* tower = options_.tower;
  if (tower != nullptr &&
      (images_->has_coordinates != tower->has_coordinates || image_parts_used_ != 1 + tower->deepstack_layers ||
       (images_->is_bidirectional && tower->bidirectional_rows == 0)))
    throw Error("it belongs to another family of models");
  ModelGraph model{.logits = logits,
                   .context_length = count("context_length"),
                   .learned_positions = learned_positions_,
                   .mtp_head = std::move(mtp_head_),
                   .images = images_};
  if (options_.is_encoder) model.encoder = build_encoder(*this, width(logits));
  model.graph = std::move(*this).finish(std::span(&logits, 1));
  return model;
}

}  // namespace infer
