#include "arch/gemma_layers.h"

#include <cmath>

#include "arch/rotary.h"
#include "formats/transforms.h"

namespace infer {
namespace {

/// Gemma 3n's tokens for images and sound have no rows, and take the first.
Tensor with_row_for_each(const Tensor& table, size_t tokens) {
  if (table.rows() >= tokens) return table;
  return joined_rows({table, picked_rows(table, std::vector<size_t>(tokens - table.rows()))});
}

}  // namespace

void take_layer_embedding_matrices(Importer& importer) {
  importer.take("per_layer_model_projection", "per_layer_model_proj");
  importer.take("layers.#.per_layer_input_gate", "blk.#.inp_gate");
  importer.take("layers.#.per_layer_projection", "blk.#.proj");
}

void import_layer_embeddings(Importer& importer) {
  const Tensor* embedding = importer.taken("token_embd.weight");
  const size_t tokens = embedding != nullptr ? embedding->rows() : 0;
  importer.set("embedding_length_per_layer_input", importer.config().count_or_zero("hidden_size_per_layer_input"));
  importer.take("embed_tokens_per_layer", "per_layer_token_embd",
                [&](const Tensor& table) { return with_row_for_each(table, tokens); });
  take_layer_embedding_matrices(importer);
  importer.take("per_layer_projection_norm", "per_layer_proj_norm");
  importer.take("layers.#.post_per_layer_input_norm", "blk.#.post_norm");
}

SharedKeyAttention::SharedKeyAttention(Network& net, size_t period, size_t local_head_size)
    : net_(net), period_(period) {
  const size_t head_size = net.count("attention.key_length");
  kinds_[0] = {head_size, read_rope(net, head_size, Pairing::halves)};
  kinds_[1] = {local_head_size, read_local_rope(net, local_head_size), net.count("attention.sliding_window")};
}

Value SharedKeyAttention::operator()(Value x) {
  Kind& kind = kinds_[net_.is_set_for_layer("attention.sliding_window_pattern", period_) ? 1 : 0];
  const Heads heads = {net_.count("attention.head_count"), net_.count("attention.head_count_kv"), kind.head_size};
  if (net_.layer() + net_.count("attention.shared_kv_layers", 0) < net_.layers()) {
    QueryKeyValue projected = project(x, heads);
    projected.values = net_.unit_norm(projected.values, heads.size);
    kind.latest = net_.rotate(net_.norm_heads(projected, heads), heads, kind.rope);
  } else {
    if (!kind.latest) throw Error("layer {} shares its keys, but no earlier layer of its kind has any", net_.layer());
    for (const char* unused : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"}) net_.ignore(unused);
    const Value queries =
        net_.rms_norm("attn_q_norm", net_.linear("attn_q", x, heads.queries * heads.size), heads.size);
    kind.latest->queries = net_.add(Rope{queries, heads.size, kind.rope});
  }
  // llama.cpp's files do not say so, but only the models without embeddings for each layer were trained that way.
  const bool is_usual = net_.count("embedding_length_per_layer_input", 0) == 0;
  const bool sees_whole_images = kind.window != 0 && net_.flag("bidirectional_images").value_or(is_usual);
  return net_.attend(*kind.latest, heads, {.window = kind.window, .scale = 1, .sees_whole_images = sees_whole_images});
}

/// The keys may serve as the values too.
QueryKeyValue SharedKeyAttention::project(Value x, const Heads& heads) {
  if (net_.has("attn_v.weight") || net_.has("attn_qkv.weight")) return net_.project_heads(x, heads);
  const std::vector<Value> both = net_.project(x, {net_.matrix("attn_q", heads.queries * heads.size, net_.width(x)),
                                                   net_.matrix("attn_k", heads.keys * heads.size, net_.width(x))});
  return {both[0], both[1], both[1]};
}

LayerEmbeddings::LayerEmbeddings(Network& net) : net_(net), own_width_(net.count("embedding_length_per_layer_input")) {
  constexpr std::string_view kTable = "per_layer_token_embd.weight";
  const size_t tokens = net.vocabulary_size();
  table_ =
      with_row_for_each(net.tensor(kTable, {std::min(tokens, net.rows_of(kTable)), net.layers() * own_width_}), tokens);
  projections_ = split_rows(net.matrix("per_layer_model_proj", table_.columns(), net.count("embedding_length")),
                            std::vector(net.layers(), own_width_));
  gain_ = net.floats("per_layer_proj_norm.weight", {own_width_});
}

/// Each layer looks up the tokens anew, so that only one value passes from layer to layer.
Value LayerEmbeddings::operator()(Value x) {
  const Value projected = net_.project(net_.embed_tokens(), {projections_[net_.layer()]}).front();
  const Value own = net_.add(Embed{.table = slice_columns(table_, net_.layer() * own_width_, own_width_),
                                   .residual = net_.rms_norm(projected, gain_),
                                   .scale = std::sqrt(static_cast<float>(own_width_))});
  const Value gated =
      net_.add(Elementwise{net_.linear("inp_gate", x, own_width_), Activation::gelu, std::sqrt(0.5F), own});
  return net_.rms_norm("post_norm", net_.linear("proj", gated, net_.width(x)));
}

}  // namespace infer
