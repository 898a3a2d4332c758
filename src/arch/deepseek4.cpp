// DeepSeek V4: attention over a short window and over summaries of groups of positions, of which an indexer may choose
// some; hyper-connections whose mixing of the residual streams is doubly stochastic; and experts that the first layers
// take from a table by token.
#include <cmath>
#include <map>
#include <numeric>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

/// For the layers that have summaries.
constexpr RotaryOptions kSummaryRotary = {.may_be_partial = true,
                                          .yarn_keeps_magnitude = true,
                                          .section = "compress",
                                          .base_key = "attention.compress_rope_freq_base"};

void take_deepseek4_matrices(Importer& importer) {
  importer.take("embed", "token_embd");
  importer.take("head", "output");
  for (const auto& [module, name] : {std::pair{"attn.wq_a", "attn_q_a"},
                                     {"attn.wq_b", "attn_q_b"},
                                     {"attn.wkv", "attn_kv"},
                                     {"attn.wo_a", "attn_output_a"},
                                     {"attn.wo_b", "attn_output_b"},
                                     {"attn.compressor.wkv", "attn_compressor_kv"},
                                     {"attn.compressor.wgate", "attn_compressor_gate"},
                                     {"attn.indexer.compressor.wkv", "indexer_compressor_kv"},
                                     {"attn.indexer.compressor.wgate", "indexer_compressor_gate"},
                                     {"attn.indexer.wq_b", "indexer.attn_q_b"},
                                     {"attn.indexer.weights_proj", "indexer.proj"},
                                     {"ffn.gate", "ffn_gate_inp"},
                                     {"ffn.shared_experts.w1", "ffn_gate_shexp"},
                                     {"ffn.shared_experts.w3", "ffn_up_shexp"},
                                     {"ffn.shared_experts.w2", "ffn_down_shexp"}})
    importer.take(str("layers.#.{}", module), str("blk.#.{}", name));
}

/// How many positions each layer's summaries stand for, or 0.
std::vector<uint32_t> summary_groups(const Importer& importer) {
  constexpr std::string_view kSparse = "compressed_sparse_attention", kHeavy = "heavily_compressed_attention";
  const Config& config = importer.config();
  const Config rates =
      config.section("compress_rates").value_or(config).assuming(str(R"({{"{}": 4, "{}": 128}})", kSparse, kHeavy));
  std::vector<uint32_t> groups;
  for (const std::string& type : layer_types(importer, {"sliding_attention", kSparse, kHeavy}))
    groups.push_back(type == "sliding_attention" ? 0 : rates.count(type));
  if (!groups.empty()) return groups;
  for (const float ratio : config.numbers("compress_ratios")) {
    if (ratio != 0 && ratio != 4 && ratio != 128)
      throw config.unsupported("compress_ratios", "0, 4 or 128 for each layer");
    groups.push_back(ratio == 0 ? 0 : rates.count(ratio == 4 ? kSparse : kHeavy));
  }
  if (groups.size() < importer.layers()) throw config.unsupported("compress_ratios", "0, 4 or 128 for each layer");
  groups.resize(importer.layers());
  return groups;
}

void import_deepseek4_rope(Importer& importer) {
  const Config& config = importer.config();
  const double share = config.number("qk_rope_head_dim").value_or(64) / config.count("head_dim");
  importer.assume(str(R"({{"partial_rotary_factor": {}, "rope_theta": 10000}})", share));
  import_rope(importer, config.count("head_dim"), kSummaryRotary);
  const std::optional<Config> both = config.section("rope_parameters");
  const bool is_nested = both && both->is_section("main") && both->is_section("compress");
  const Config plain = is_nested ? *both->section("main") : config;
  plain.require("rope_type", R"("default")");
  importer.set("rope.freq_base", static_cast<float>(plain.required_number("rope_theta")));
  if (!is_nested)
    importer.set(kSummaryRotary.base_key, static_cast<float>(config.required_number("compress_rope_theta")));
}

void import_deepseek4_experts(Importer& importer) {
  const Config& config = importer.config();
  config.require("scoring_func", R"("sqrtsoftplus")");
  config.require("norm_topk_prob", "true");
  import_routing(importer, Scoring::root_softplus, false);
  importer.set("expert_shared_count", uint32_t{1});
  const std::vector limits(importer.layers(), static_cast<float>(config.required_number("swiglu_limit")));
  for (const char* key : {"swiglu_clamp_exp", "swiglu_clamp_shexp"}) importer.set(key, limits);
  uint32_t layer = 0;
  for (; importer.has(str("layers.{}.ffn.gate.tid2eid", layer)); ++layer) {
    importer.add(str("blk.{}.ffn_gate_tid2eid.weight", layer),
                 as_i32(importer.extract(str("layers.{}.ffn.gate.tid2eid", layer), false)));
    importer.ignore(str("layers.{}.ffn.gate.bias", layer));
  }
  importer.set("hash_layer_count", layer);
  importer.take_tensor("layers.#.ffn.gate.bias", "blk.#.exp_probs_b.bias");
  import_experts(importer, config.count("n_routed_experts"), {"ffn.experts", "w1", "w3", "w2"});
}

void import_deepseek4(Importer& importer) {
  importer.alias({{"num_local_experts", "n_routed_experts"},
                  {"intermediate_size", "moe_intermediate_size"},
                  {"compress_rate_csa", "compressed_sparse_attention"},
                  {"compress_rate_hca", "heavily_compressed_attention"}});
  importer.assume(R"({"norm_topk_prob": true, "hc_mult": 4, "hc_sinkhorn_iters": 20, "hc_eps": 1e-6,
                      "routed_scaling_factor": 1.5})");
  const Config& config = importer.config();
  require_silu(config);
  config.require("num_key_value_heads", "1");
  import_sizes(importer);
  import_deepseek4_rope(importer);
  importer.set("attention.compress_ratios", summary_groups(importer));
  for (const auto& [theirs, key] : {std::pair{"q_lora_rank", "attention.q_lora_rank"},
                                    {"sliding_window", "attention.sliding_window"},
                                    {"index_n_heads", "attention.indexer.head_count"},
                                    {"index_head_dim", "attention.indexer.key_length"},
                                    {"index_topk", "attention.indexer.top_k"},
                                    {"o_groups", "attention.output_group_count"},
                                    {"o_lora_rank", "attention.output_lora_rank"},
                                    {"hc_mult", "hyper_connection.count"},
                                    {"hc_sinkhorn_iters", "hyper_connection.sinkhorn_iterations"}})
    importer.copy_count(theirs, key);
  importer.copy_number("hc_eps", "hyper_connection.epsilon");

  import_deepseek4_experts(importer);
  take_deepseek4_matrices(importer);
  importer.take("embed_tokens", "token_embd");
  importer.repeat_tied_head();
  importer.take("norm", "output_norm");
  for (const auto& [module, name] : {std::pair{"attn_norm.weight", "attn_norm"},
                                     {"ffn_norm.weight", "ffn_norm"},
                                     {"attn.q_norm.weight", "attn_q_a_norm"},
                                     {"attn.kv_norm.weight", "attn_kv_a_norm"},
                                     {"attn.norm.weight", "attn_kv_a_norm"},
                                     {"attn.attn_sink", "attn_sinks"},
                                     {"attn.compressor.norm.weight", "attn_compressor_norm"},
                                     {"attn.compressor.ape", "attn_compressor_ape"},
                                     {"attn.indexer.compressor.norm.weight", "indexer_compressor_norm"},
                                     {"attn.indexer.compressor.ape", "indexer_compressor_ape"}})
    importer.take_tensor(str("layers.#.{}", module), str("blk.#.{}.weight", name));
  for (const char* part : {"fn", "base", "scale"}) {
    for (const char* half : {"attn", "ffn"})
      importer.take_tensor(str("layers.#.hc_{}_{}", half, part), str("blk.#.hc_{}_{}.weight", half, part));
    for (const char* module : {"hc_head", "hc_head.hc"})
      importer.take_tensor(str("{}_{}", module, part), str("output_hc_{}.weight", part));
  }
  importer.leave_out("mtp.", kUnusedMtpLayers);
}

/// RoPE on the last features of a head, and its inverse.
struct Rotation {
  Rotation(RopeParameters rope, size_t head_size) {
    if (2 * rope.frequencies.size() > head_size || head_size % 2 != 0 || rope.magnitude != 1)
      throw Error("RoPE cannot rotate the last {} features of heads of {}", 2 * rope.frequencies.size(), head_size);
    rope.frequencies.insert(rope.frequencies.begin(), head_size / 2 - rope.frequencies.size(), 0);
    forward = std::make_shared<const RopeParameters>(rope);
    std::ranges::transform(rope.frequencies, rope.frequencies.begin(), std::negate());
    backward = std::make_shared<const RopeParameters>(rope);
  }

  /// Each layer with groups of this size shares it, so that its angles are computed once a step.
  std::shared_ptr<const RopeParameters> of_groups(size_t group) {
    if (!delayed.contains(group)) delayed[group] = for_groups(*forward, group);
    return delayed[group];
  }

  std::shared_ptr<const RopeParameters> forward, backward;
  std::map<size_t, std::shared_ptr<const RopeParameters>> delayed;
};

class DeepSeek4 {
 public:
  explicit DeepSeek4(Network& net)
      : net_(net),
        width_(net.count("embedding_length")),
        count_(net.count("hyper_connection.count")),
        epsilon_(static_cast<float>(net.number("hyper_connection.epsilon"))),
        heads_(net.heads()),
        index_heads_{net.count("attention.indexer.head_count"), 1, net.count("attention.indexer.key_length")},
        budget_(net.count("attention.indexer.top_k")),
        plain_(plain_rope(net.number("rope.freq_base"), net.count("rope.dimension_count"), Pairing::neighbours),
               bounded(heads_.size)),
        summarized_(*read_rope(net, heads_.size, Pairing::neighbours, kSummaryRotary), heads_.size),
        indexed_(*read_rope(net, index_heads_.size, Pairing::neighbours, kSummaryRotary), bounded(index_heads_.size)) {
    net.number(kSummaryRotary.base_key);  // required
  }

  Value embed() {
    const Value token = net_.embed_tokens();
    net_.floats("output_hc_base.weight", {count_});  // so that a false count asks for no memory
    return net_.add(MixStreams{.input = {width_, token}, .bias = std::vector<float>(count_, 1)});
  }

  Value add_layer(Value streams) {
    streams = connect("hc_attn", streams, [&](Value x) { return attend(net_.rms_norm("attn_norm", x)); });
    return connect("hc_ffn", streams, [&](Value x) { return feed_forward(net_.rms_norm("ffn_norm", x)); });
  }

  Value read_out(Value streams) { return weighted_sum(streams, mixing_logits("output_hc", streams, {count_}).front()); }

 private:
  static size_t bounded(size_t head_size) {
    constexpr size_t kLargest = 1 << 16;
    if (head_size > kLargest)
      throw Error("the model has heads of {} features, and the limit is {}", head_size, kLargest);
    return head_size;
  }

  /// Parts of these sizes, from all streams together.
  std::vector<Value> mixing_logits(const std::string& name, Value streams, const std::vector<size_t>& sizes) {
    const size_t rows = std::accumulate(sizes.begin(), sizes.end(), size_t{0});
    std::vector<Linear> parts = split_rows(net_.matrix(name + "_fn", rows, count_ * width_), sizes);
    const std::vector<float> scales = net_.floats(name + "_scale.weight", {sizes.size()});
    const std::vector<float> bias = net_.floats(name + "_base.weight", {rows});
    for (size_t i = 0, first = 0; i < sizes.size(); first += sizes[i++]) {
      parts[i] = scaled(parts[i], scales[i]);
      parts[i].bias.assign(bias.begin() + first, bias.begin() + first + sizes[i]);
    }
    return net_.project(net_.unit_norm(streams, count_ * width_), std::move(parts));
  }

  Value weighted_sum(Value streams, Value logits) {
    return net_.add(MixStreams{
        {width_, streams}, net_.add(Elementwise{logits, Activation::sigmoid}), std::vector(count_, epsilon_)});
  }

  /// Each new stream is a mix of the old ones and the branch's result.
  Value connect(const std::string& name, Value streams, const std::function<Value(Value)>& branch) {
    constexpr size_t kMostRounds = 1000;
    const size_t rounds = net_.count("hyper_connection.sinkhorn_iterations");
    if (rounds > kMostRounds)
      throw Error("the model has {} Sinkhorn iterations, and the limit is {}", rounds, kMostRounds);
    const std::vector<Value> logits = mixing_logits(name, streams, {count_, count_, count_ * count_});
    const Value of_streams = net_.add(Softmax{logits[2], count_, rounds, epsilon_});  // by old stream, then new
    const Value of_branch = net_.add(Elementwise{logits[1], Activation::sigmoid, 2});
    std::vector<uint32_t> by_new(count_ * (count_ + 1));
    for (size_t i = 0; i < by_new.size(); ++i) by_new[i] = i % (count_ + 1) * count_ + i / (count_ + 1);
    const Value weights = net_.add(SelectColumns{of_streams, of_branch, std::move(by_new)});
    return net_.add(MixStreams{{width_, streams, branch(weighted_sum(streams, logits[0]))}, weights});
  }

  /// The summaries of a layer with an indexer overlap with the group before.
  Value summarize(const std::string& name, Value x, size_t size, Rotation& rotation) {
    const size_t group = net_.count("attention.compress_ratios");
    const bool overlaps = net_.has("indexer.proj.weight");
    const size_t features = overlaps ? 2 * size : size;
    const std::vector<Value> both =
        net_.project(x, {net_.matrix(name + "_kv", features, width_), net_.matrix(name + "_gate", features, width_)});
    const Value pooled =
        net_.add(Pool{both[0], group, both[1], net_.floats(name + "_ape.weight", {group, features}), overlaps});
    return net_.add(Rope{net_.rms_norm(name + "_norm", pooled), size, rotation.of_groups(group)});
  }

  Sparsity choose_summaries(Value x, Value narrow) {
    Sparsity sparsity = {.group = net_.count("attention.compress_ratios"),
                         .summaries = summarize("attn_compressor", x, heads_.size, summarized_)};
    if (!net_.has("indexer.proj.weight")) return sparsity;
    const Value queries = net_.linear("indexer.attn_q_b", narrow, index_heads_.queries * index_heads_.size);
    sparsity.chosen = net_.add(Indexer{.queries = net_.add(Rope{queries, index_heads_.size, indexed_.forward}),
                                       .keys = summarize("indexer_compressor", x, index_heads_.size, indexed_),
                                       .weights = net_.linear("indexer.proj", x, index_heads_.queries),
                                       .group = sparsity.group,
                                       .count = budget_});
    return sparsity;
  }

  /// One head serves as key and value for all, so its rotation is taken out of the result again.
  Value attend(Value x) {
    const bool has_summaries = net_.count("attention.compress_ratios", 0) != 0;
    const Rotation& rotation = has_summaries ? summarized_ : plain_;
    const std::vector<Value> projected =
        net_.project(x, {net_.matrix("attn_q_a", net_.count("attention.q_lora_rank"), width_),
                         net_.matrix("attn_kv", heads_.size, width_)});
    const Value narrow = net_.rms_norm("attn_q_a_norm", projected[0]);
    const Value queries = net_.unit_norm(net_.linear("attn_q_b", narrow, heads_.queries * heads_.size), heads_.size);
    QueryKeyValue rotated =
        net_.rotate({queries, net_.rms_norm("attn_kv_a_norm", projected[1])}, heads_, rotation.forward);
    rotated.values = rotated.keys;
    AttentionOptions options = {.window = net_.count("attention.sliding_window"),
                                .sinks = net_.floats("attn_sinks.weight", {heads_.queries}),
                                .keeps_rows = true};
    if (has_summaries) options.sparsity = choose_summaries(x, narrow);
    const Value attended =
        net_.wanted_rows(net_.add(Rope{net_.attend(rotated, heads_, options), heads_.size, rotation.backward}));

    const size_t groups = net_.count("attention.output_group_count");
    const size_t rank = net_.count("attention.output_lora_rank");
    const Linear all = net_.matrix("attn_output_a", groups * rank, net_.width(attended) / groups);
    const Value grouped =
        net_.add(ExpertMatmul{.input = attended, .matrices = split_rows(all, std::vector(groups, rank))});
    return net_.linear("attn_output_b", grouped, width_);
  }

  /// An expert that a token names again counts again in its first slot, and leaves this one to another that counts for
  /// nothing.
  Value preset_routes() {
    const size_t slots = net_.count("expert_used_count");
    constexpr size_t kMostSlots = 64;
    if (slots > kMostSlots)
      throw Error("the model gives each token {} experts, and the limit is {}", slots, kMostSlots);
    const size_t experts = net_.rows_of("ffn_gate_inp.weight");
    const std::vector<int64_t> named = net_.integers("ffn_gate_tid2eid.weight", {tokens_, slots});
    if (std::ranges::min(named) < 0 || std::ranges::max(named) >= static_cast<int64_t>(experts) || slots > experts)
      throw Error("layer {} gives tokens to experts that it does not have", net_.layer());
    std::vector<float> table(2 * named.size());
    for (size_t token = 0; token < tokens_; ++token) {
      const std::span<float> numbers(&table[2 * token * slots], slots);
      std::copy_n(&named[token * slots], slots, numbers.begin());
      for (size_t slot = 0; slot < slots; ++slot) {
        const size_t first = std::ranges::find(numbers, numbers[slot]) - numbers.begin();
        ++table[(2 * token + 1) * slots + first];
        for (size_t other = 0; first != slot && std::ranges::count(numbers, numbers[slot]) > 1; ++other)
          numbers[slot] = static_cast<float>(other);
      }
    }
    return net_.add(Embed{Tensor::of_floats("routes", {tokens_, 2 * slots}, std::move(table))});
  }

  Value feed_forward(Value x) {
    const auto gating = [&](std::string_view key) {
      const auto limit =
          static_cast<float>(net_.number_for_layer(net_.metadata().contains(net_.key(key)) ? key : "swiglu_clamp_exp"));
      return limit == 0 ? Gating{} : Gating{Activation::limited_silu, limit, limit};
    };
    const size_t inner = net_.count("expert_feed_forward_length") * net_.count("expert_shared_count");
    const Value shared =
        net_.linear("ffn_down_shexp", shared_expert(net_, x, inner, gating("swiglu_clamp_shexp")), width_);
    Mixture mixture = {.gating = gating("swiglu_clamp_exp"), .scoring = Scoring::root_softplus};
    if (net_.layer() < net_.count("hash_layer_count", 0)) mixture.preset = preset_routes();
    net_.ignore("exp_probs_b_vl.bias");  // for the tokens of images
    return mix_experts(net_, x, shared, mixture);
  }

  Network& net_;
  size_t tokens_ = net_.vocabulary_size();
  size_t width_;
  size_t count_;  ///< of the streams
  float epsilon_;
  Heads heads_, index_heads_;
  size_t budget_;
  Rotation plain_, summarized_, indexed_;
};

Value build_deepseek4(Network& net) {
  DeepSeek4 model(net);
  Value streams = model.embed();
  net.for_each_layer([&] { streams = model.add_layer(streams); });
  return net.logits(net.rms_norm("output_norm", model.read_out(streams)));
}

}  // namespace

Family deepseek4_family() {
  return {"deepseek4", {"deepseek_v4"}, import_deepseek4, build_deepseek4, take_deepseek4_matrices};
}

}  // namespace infer
