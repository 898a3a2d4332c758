// Qwen4: Qwen3.5's layers between hyper-connections, with sparse attention, and perhaps with n-gram embeddings.
// Several residual streams take the place of one. Each half of a layer reads a gated mean of them, and adds its result
// to each with a weight of its own.
#include <cmath>
#include <map>

#include "arch/family.h"
#include "arch/qwen_layers.h"
#include "arch/rotary.h"
#include "base/files.h"
#include "formats/transforms.h"

namespace infer {
namespace {

/// Of the delta layers' outputs; SiLU if it is false. llama.cpp knows only sigmoid.
constexpr std::string_view kSigmoidGate = "ssm.sigmoid_gate";
constexpr std::string_view kNgramTable = "per_layer_token_embd.weight";

void take_hyper_connection(Importer& importer, const std::string& module, const std::string& name) {
  importer.take(module + ".hc_norm", name + "_norm");
  importer.take(module + ".input_mix_weight_down", name + "_down");
  importer.take(module + ".input_mix_weight_up", name + "_up");
  importer.take(module + ".block_inject_weight", name + "_inject");
}

void take_qwen4_matrices(Importer& importer) {
  take_qwen_matrices(importer);
  take_hyper_connection(importer, "layers.#.attn_hyper_connection", "blk.#.hc_attn");
  take_hyper_connection(importer, "layers.#.mlp_hyper_connection", "blk.#.hc_ffn");
  take_hyper_connection(importer, "hyper_connection_mixer", "output_hc");
  importer.take("layers.#.ple.key_proj", "blk.#.ple_key");
  importer.take("layers.#.ple.value_proj", "blk.#.ple_value");
}

void import_indexers(Importer& importer) {
  const Config& config = importer.config();
  config.require("indexer_kv_heads", "1");
  const uint32_t size = config.count("indexer_head_dim");
  importer.copy_count("indexer_n_heads", "attention.indexer.head_count");
  importer.set("attention.indexer.key_length", size);
  importer.copy_count("indexer_budget", "attention.indexer.top_k");
  std::vector<uint32_t> groups(importer.layers());
  for (uint32_t layer = 0; layer < importer.layers(); ++layer) {
    const std::string name = str("layers.{}.self_attn.indexer.index_qk_proj.weight", layer);
    if (!importer.has(name)) continue;
    const Tensor both = importer.extract(name);
    if (both.rows() <= size) throw Error("tensor {} has no rows for the queries", quote(both.name));
    importer.add(str("blk.{}.indexer.q_proj.weight", layer), slice_rows(both, 0, both.rows() - size));
    importer.add(str("blk.{}.indexer.k_proj.weight", layer), slice_rows(both, both.rows() - size, size));
    groups[layer] = config.count("indexer_compress_ratio");
  }
  importer.set("attention.compress_ratios", groups);
  importer.take("layers.#.self_attn.indexer.q_layernorm", "blk.#.indexer.q_norm");
  importer.take("layers.#.self_attn.indexer.k_layernorm", "blk.#.indexer.k_norm");
}

/// The system reads nothing around the single rows that a token needs, and many rows in one request.
Tensor for_scattered_reads(const Tensor& shard) {
  if (!shard.view) return shard;
  expect_scattered_reads({shard.view.get(), shard.bytes()});
  Tensor result{shard.name, shard.shape, shard.encoding};
  result.reader = [shard](size_t first, size_t count, std::byte* out) {
    if (count > 1) request_pages({shard.view.get() + first * shard.row_bytes(), count * shard.row_bytes()});
    shard.read_rows(first, count, out);
  };
  return result;
}

/// The tables of all layers become one, and their lists of numbers follow one another.
void import_ngrams(Importer& importer) {
  const Config& config = importer.config();
  const std::vector<uint32_t> given = config.counts("ple_layer_ids");
  if (given.empty()) return;
  std::vector<uint32_t> layers;
  std::vector<Tensor> shards;
  std::vector<uint64_t> multipliers, offsets, sizes;
  uint64_t rows = 0;
  for (const uint32_t from_one : std::set(given.begin(), given.end())) {
    const std::string module = str("layers.{}.ple.ple_embedding.", layers.emplace_back(from_one - 1));
    const auto append = [&](const char* name, uint64_t added, std::vector<uint64_t>& list) {
      for (const int64_t each : integers_of(importer.extract(module + name, false))) list.push_back(each + added);
    };
    append("layer_multipliers", 0, multipliers);
    append("ngram_heads_offsets", rows, offsets);
    append("ngram_heads_vocab_sizes", 0, sizes);
    importer.rename(module + "ngram_embedding.weight", module + "ngram_embedding.shard_0.weight");
    const auto shard = [&](size_t number) { return str("{}ngram_embedding.shard_{}.weight", module, number); };
    for (size_t number = 0; number == 0 || importer.has(shard(number)); ++number) {
      rows += shards.emplace_back(for_scattered_reads(importer.extract(shard(number)))).rows();
    }
  }
  const std::vector<float> ends = config.one_or_more("eos_token_id");
  if (ends.empty() || !(ends[0] >= 0 && ends[0] < 1e9F)) throw config.unsupported("eos_token_id", "a token");
  importer.set("ple.layers", layers);
  importer.copy_count("ngram_size", "ple.ngram_size");
  importer.copy_count("heads_per_ngram", "ple.heads_per_ngram");
  importer.copy_count("ple_conv_kernel_size", "ple.conv_kernel");
  importer.set("ple.eos_token_id", static_cast<uint32_t>(ends[0]));
  importer.set("ple.layer_multipliers", multipliers);
  importer.set("ple.head_offsets", offsets);
  importer.set("ple.head_vocab_sizes", sizes);
  importer.set("embedding_length_per_layer_input", static_cast<uint32_t>(shards[0].columns()));
  importer.add(std::string(kNgramTable), joined_rows(std::move(shards)));
  importer.take("layers.#.ple.conv1d", "blk.#.ple_conv1d", as_matrix);
  for (const char* part : {"key", "query", "conv"})
    importer.take(str("layers.#.ple.norm_{}", part), str("blk.#.ple_norm_{}", part), plus_one);
}

template <bool HasExperts>
void import_qwen4(Importer& importer) {
  importer.assume(R"({"head_dim": 256, "hc_count": 4, "hc_lowrank": 320, "ngram_size": 3,
                      "heads_per_ngram": 8, "ple_conv_kernel_size": 4})");
  const Config& config = importer.config();
  if (const std::optional<uint32_t> layer = import_qwen_hybrid(importer)) {
    const Tensor of_token = importer.extract("mtp.fc_embedding.weight");
    importer.add(str("blk.{}.nextn.eh_proj.weight", *layer),
                 joined_columns(of_token, importer.extract("mtp.fc_hidden.weight")));
    take_hyper_connection(importer, "mtp.hyper_connection_mixer", str("blk.{}.nextn.hc_head", *layer));
  }
  import_rope_sections(importer, {11, 11, 10, 0});
  const std::string gate = config.text("output_gate_type").value_or("silu");
  if (gate != "silu" && gate != "sigmoid") throw config.unsupported("output_gate_type", "silu, sigmoid");
  if (gate == "silu" || !HasExperts) importer.set(kSigmoidGate, gate == "sigmoid");
  importer.copy_count("hc_count", "hyper_connection.count");
  importer.copy_count("hc_lowrank", "hyper_connection.low_rank");
  import_indexers(importer);
  import_ngrams(importer);
  take_qwen4_matrices(importer);
  import_qwen_tensors(importer, ValueHeads::tiled);
  if (HasExperts) import_qwen_experts(importer);
}

class Qwen4 {
 public:
  Qwen4(Network& net, bool has_sigmoid_gate)
      : net_(net),
        layers_(net, ValueHeads::tiled, has_sigmoid_gate ? Activation::sigmoid : Activation::silu),
        width_(net.count("embedding_length")),
        count_(net.count("hyper_connection.count")) {}

  /// The n-grams come first, so that the CPU can look them up before a GPU starts.
  Value embed() {
    look_up_ngrams();
    const Value token = net_.embed_tokens();
    net_.flat("output_hc_norm.weight", count_ * width_);  // so that a false count asks for no memory
    return net_.add(MixStreams{.input = {width_, token}, .bias = std::vector<float>(count_, 1)});
  }

  Value add_layer(Value streams) {
    if (const auto found = ngrams_.find(net_.layer()); found != ngrams_.end())
      streams = add_ngrams(streams, found->second);
    return add_halves(streams, layers_.is_recurrent());
  }

  /// Each stream starts from the next token and the model's last value of that stream.
  Value add_mtp_layer(Value given) {
    const Value token = net_.rms_norm("nextn.enorm", net_.embed_tokens());
    std::vector<uint32_t> pairs(2 * count_ * width_);
    for (size_t i = 0; i < pairs.size(); ++i)
      pairs[i] = i % width_ + (i / width_ % 2 == 0 ? 0 : (i / width_ / 2 + 1) * width_);
    const Value both =
        net_.add(SelectColumns{token, net_.grouped_norm("nextn.hnorm", given, width_), std::move(pairs)});
    const std::vector<Linear> each(count_, net_.matrix("nextn.eh_proj", width_, 2 * width_));
    return add_halves(net_.add(ExpertMatmul{.input = both, .matrices = each}), false);
  }

  /// What the output matrix takes.
  Value read_out(const std::string& name, Value streams) {
    const Value normed = net_.grouped_norm(name + "_norm", net_.output_rows(streams), width_);
    const Linear down = scaled(net_.matrix(name + "_down", rank(), count_ * width_), 1.0 / count_);
    return gated_mean(name, normed, net_.add(Matmul{normed, {{down, Activation::silu}}}).front());
  }

 private:
  size_t rank() const { return net_.count("hyper_connection.low_rank"); }

  Value gated_mean(const std::string& name, Value normed, Value narrow) {
    return net_.add(MixStreams{.input = {width_, normed},
                               .bias = std::vector(count_, 1 / static_cast<float>(count_)),
                               .gates = net_.linear(name + "_up", narrow, count_ * width_)});
  }

  Value connect(const std::string& name, Value streams, const std::function<Value(Value)>& branch) {
    const Value normed = net_.grouped_norm(name + "_norm", streams, width_);
    const std::vector<Linear> both =
        net_.pair(name + "_down_inject", {name + "_down", name + "_inject"}, {rank(), count_}, count_ * width_);
    const std::vector<Value> narrow =
        net_.add(Matmul{normed, {{scaled(both[0], 1.0 / count_), Activation::silu}, {scaled(both[1], 1.0 / count_)}}});
    const Value weights = net_.add(Elementwise{narrow[1], Activation::sigmoid, 2});
    const Value result = branch(gated_mean(name, normed, narrow[0]));
    return net_.add(MixStreams{.input = {width_, result}, .weights = weights, .residual = streams});
  }

  Value add_halves(Value streams, bool is_recurrent) {
    streams = connect("hc_attn", streams, [&](Value x) {
      return is_recurrent ? net_.linear("ssm_out", layers_.delta_rule(x), width_)
                          : net_.linear("attn_output", layers_.gated_attention(x, choose_groups(x)), width_);
    });
    return connect("hc_ffn", streams, [&](Value x) { return layers_.feed_forward(x, {}); });
  }

  /// A group's key is the mean of its tokens' keys.
  Sparsity choose_groups(Value x) {
    const size_t group = net_.count("attention.compress_ratios");
    const size_t size = net_.count("attention.indexer.key_length");
    const std::vector<Value> projected =
        net_.project(x, {net_.matrix("indexer.q_proj", net_.count("attention.indexer.head_count") * size, width_),
                         net_.matrix("indexer.k_proj", size, width_)});
    const Value queries = net_.rms_norm("indexer.q_norm", projected[0], size);
    const Value keys = net_.rms_norm("indexer.k_norm", net_.add(Pool{projected[1], group}));
    return {group, net_.add(Indexer{.queries = net_.add(Rope{queries, size, layers_.rope()}),
                                    .keys = net_.add(Rope{keys, size, for_groups(*layers_.rope(), group)}),
                                    .group = group,
                                    .count = net_.count("attention.indexer.top_k") / group})};
  }

  void look_up_ngrams() {
    const auto list = [&](std::string_view name) { return net_.metadata().integers(net_.key(name)); };
    const std::vector<int64_t> layers = list("ple.layers");
    if (layers.empty()) return;
    const size_t longest = net_.count("ple.ngram_size");
    const size_t heads = net_.count("ple.heads_per_ngram");
    const size_t hashes = (longest - 1) * heads;
    const std::vector<int64_t> multipliers = list("ple.layer_multipliers");
    const std::vector<int64_t> offsets = list("ple.head_offsets");
    const std::vector<int64_t> sizes = list("ple.head_vocab_sizes");
    if (multipliers.size() / layers.size() < longest || std::min(offsets.size(), sizes.size()) / layers.size() < hashes)
      throw Error("the model has too few numbers for its n-grams' hashes");
    const std::vector<float> scale = net_.optional_floats("per_layer_token_embd.scale", {1});
    for (size_t i = 0; i < layers.size(); ++i) {
      NgramEmbed op = {.table = net_.tensor(
                           kNgramTable, {net_.rows_of(kNgramTable), net_.count("embedding_length_per_layer_input")}),
                       .scale = scale.empty() ? 1 : scale[0],
                       .multipliers = {multipliers.begin() + i * longest, multipliers.begin() + (i + 1) * longest},
                       .boundary = static_cast<int32_t>(std::min(net_.number("ple.eos_token_id"), 1e9))};
      for (size_t h = 0; h < hashes; ++h)
        op.hashes.push_back({2 + h / heads, static_cast<uint64_t>(offsets[i * hashes + h]),
                             static_cast<uint64_t>(sizes[i * hashes + h])});
      ngrams_[layers[i]] = net_.add(std::move(op));
    }
  }

  /// Each stream takes the n-grams' value as far as it agrees with their key, and a convolution of that.
  Value add_ngrams(Value streams, Value ngrams) {
    const size_t all = count_ * width_;
    const std::vector<Value> projected = net_.project(ngrams, {net_.matrix("ple_key", all, net_.width(ngrams)),
                                                               net_.matrix("ple_value", width_, net_.width(ngrams))});
    const Value agreement = net_.add(DotStreams{.input = {width_, net_.grouped_norm("ple_norm_query", streams, width_)},
                                                .other = net_.grouped_norm("ple_norm_key", projected[0], width_),
                                                .scale = 1 / std::sqrt(static_cast<float>(width_))});
    const Value gated =
        net_.add(MixStreams{{width_, projected[1]}, net_.add(Elementwise{agreement, Activation::root_sigmoid})});
    // The taps are as far apart as the longest n-gram is long.
    const size_t length = net_.count("ple.conv_kernel");
    const size_t spacing = net_.count("ple.ngram_size");
    const std::vector<float> given = net_.floats("ple_conv1d.weight", {all, length});
    if (spacing > kLongestNgram)
      throw Error("the model has n-grams of {} tokens, and the limit is {}", spacing, kLongestNgram);
    std::vector<float> taps(((length - 1) * spacing + 1) * all);
    for (size_t i = 0; i < given.size(); ++i) taps[i % length * spacing * all + i / length] = given[i];
    const Value mixed =
        net_.add(Convolution{net_.grouped_norm("ple_norm_conv", gated, width_), std::move(taps), {}, Activation::silu});
    return net_.sum(mixed, net_.sum(gated, streams));
  }

  static constexpr size_t kLongestNgram = 16;

  Network& net_;
  QwenLayers layers_;
  size_t width_;
  size_t count_;                    ///< of the streams
  std::map<size_t, Value> ngrams_;  ///< by the layer that takes them
};

Value build_qwen4(Network& net, bool has_sigmoid_gate) {
  Qwen4 model(net, has_sigmoid_gate);
  const bool has_mtp_head = net.expect_mtp_head();
  Value streams = model.embed();
  net.for_each_layer([&] { streams = model.add_layer(streams); });
  if (has_mtp_head) {
    net.add_mtp_head(
        streams, [&](Value given) { return model.add_mtp_layer(given); },
        [&](Value hidden) { return model.read_out("nextn.hc_head", hidden); });
  }
  return net.logits(model.read_out("output_hc", streams));
}

Value build_dense_qwen4(Network& net) {
  if (!net.flag(kSigmoidGate)) throw Error("the model lacks the key {}", net.key(kSigmoidGate));
  return build_qwen4(net, *net.flag(kSigmoidGate));
}

}  // namespace

Family qwen4_family() {
  return {.name = "qwen4",
          .model_types = {"qwen4_text"},
          .import = import_qwen4<false>,
          .build = build_dense_qwen4,
          .take_matrices = take_qwen4_matrices,
          .multimodal_types = {"qwen4"}};
}

Family qwen4exp_family() {
  return {.name = "qwen4exp",
          .model_types = {"qwen4_exp_text", "qwen4_moe_text"},
          .import = import_qwen4<true>,
          .build = [](Network& net) { return build_qwen4(net, net.flag(kSigmoidGate).value_or(true)); },
          .take_matrices = take_qwen4_matrices,
          .multimodal_types = {"qwen4_exp", "qwen4_moe"},
          .ignored_by_llama_cpp = {kSigmoidGate, "expert_weights_norm"}};
}

}  // namespace infer
