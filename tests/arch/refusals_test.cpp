// What must not run approximately. tests/engine/families_test.cpp checks the models that do run.
#include <fstream>

#include "arch/folder_import.h"
#include "arch/network.h"
#include "arch/unread_keys.h"
#include "base/files.h"
#include "formats/gguf.h"
#include "tests/support/models.h"

namespace infer {
namespace {

void build_folder(const std::string& family, std::string_view changes) {
  const test::Scratch scratch;
  build_graph(import_folder(test::changed_model(scratch, family, changes)));
}

void build_gguf(const std::function<void(Checkpoint&)>& change) {
  Checkpoint checkpoint = read_gguf(test::fixture("models/qwen2.gguf"));
  change(checkpoint);
  build_graph(checkpoint);
}

void build_with(const std::string& key, const MetadataValue& value) {
  build_gguf([&](Checkpoint& checkpoint) { checkpoint.metadata.set(key, value); });
}

TEST(Refusals, AnUnknownFamilyListsTheKnownOnes) {
  EXPECT_REFUSED(build_folder("qwen2", R"({"model_type": "mamba"})"),
                 "'mamba', which is not supported; these are: bert, deepseek_v2");
  EXPECT_REFUSED(build_with("general.architecture", std::string("rwkv6")),
                 "'rwkv6' is not supported; these are: bert, deepseek2");
  EXPECT_REFUSED(build_with("general.type", std::string("adapter")), "not a model");
}

TEST(Refusals, AnOptionThatChangesTheArithmeticIsNamed) {
  EXPECT_REFUSED(build_folder("llama", R"({"hidden_act": "relu"})"), R"(hidden_act = "relu")");
  EXPECT_REFUSED(build_folder("llama", R"({"rope_parameters": {"rope_type": "dynamic"}})"), R"("dynamic")");
  EXPECT_REFUSED(build_folder("llama", R"({"partial_rotary_factor": 0.5})"), "partial_rotary_factor");
  EXPECT_REFUSED(build_folder("llama", R"({"quantization_config": {"quant_method": "hqq"}})"), "hqq");
  EXPECT_REFUSED(build_folder("qwen2", R"({"use_sliding_window": true, "max_window_layers": 1})"),
                 "use_sliding_window");
  EXPECT_REFUSED(build_folder("qwen2", R"({"layer_types": ["sliding_attention", "full_attention"]})"), "layer_types");
  EXPECT_REFUSED(build_folder("llama", R"({"rope_scaling": {"factor": 2}})"), "rope_scaling");
  EXPECT_REFUSED(build_folder("llama", R"({"rope_parameters": {"full_attention": {}}})"), "rope_parameters");
  EXPECT_REFUSED(build_folder("llama", R"({"mlp_bias": true})"), "up_proj.bias");
  EXPECT_REFUSED(build_folder("lfm2", R"({"conv_bias": true})"), "conv.bias");
  EXPECT_REFUSED(build_folder("deepseek3", R"({"attention_bias": true})"), "kv_a_proj_with_mqa.bias");
  EXPECT_REFUSED(build_folder("llama", R"({"is_causal": false})"), "is_causal");
  EXPECT_REFUSED(build_with("qwen2.attention.causal", false), "not causal");
  EXPECT_REFUSED(build_with("qwen2.attention.head_count_kv", std::vector<int32_t>{2, 1}), "from layer to layer");
  EXPECT_REFUSED(build_folder("gpt2", R"({"scale_attn_weights": false})"), "scale_attn_weights");
  EXPECT_REFUSED(build_with("qwen2.rope.scaling.type", std::string("longrope")), "'longrope'");
}

TEST(Refusals, ALaterFamilysOptionIsNamedWithWhatIsSupported) {
  for (const auto& each : {
           std::tuple{"gemma2", R"({"hidden_activation": "gelu"})", "supported: gelu_pytorch_tanh"},
           {"gemma2", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention"},
           {"gemma3", R"({"text_config": null})", "no text_config"},
           {"gemma4", R"({"text_config": {"per_layer_config": {"1": {"sliding_window": 3}}}})", "per_layer_config"},
           {"gemma4", R"({"text_config": {"num_kv_shared_layers": 3}})", "no earlier layer"},
           {"gpt_oss", R"({"swiglu_limit": 10})", "swiglu_limit = 10 is not supported; supported: 7"},
           {"qwen3moe", R"({"mlp_only_layers": [0]})", "mlp_only_layers"},
           {"qwen3moe", R"({"num_experts_per_tok": 7})", "more experts are chosen than there are"},
           {"qwen35moe", R"({"layer_types": ["mamba", "full_attention"]})", "linear_attention or full_attention"},
           {"qwen35moe", R"({"linear_num_value_heads": 6})", "should have"},
           {"smollm3", R"({"no_rope_layers": [0, 1, 1, 1]})", "every fourth layer"},
           {"phi3", R"({"rope_parameters": {"long_factor": [1]}})", "rope_factors_long"},
           {"phi3", R"({"rope_parameters": {"long_factor": [1, 0, 1]}})", "a rotary factor of 0"},
           {"deepseek2", R"({"topk_method": "noaux_tc"})", "supported: greedy, group_limited_greedy"},
           {"deepseek3", R"({"rope_interleave": false})", "rope_interleave"},
           {"deepseek3", R"({"n_group": 4})", "the experts and their groups"},
           {"qwen4exp", R"({"text_config": {"output_gate_type": "tanh"}})", "supported: silu, sigmoid"},
           {"qwen4exp", R"({"text_config": {"indexer_kv_heads": 2}})", "indexer_kv_heads"},
           {"inkling2_loop", R"({"scoring_func": "softmax"})", "scoring_func"},
           {"inkling2_loop", R"({"loop_num_passes": 100000})", "through its layers"},
           {"inkling2_loop", R"({"loop_num_passes": 1})", "num_passes"},
           {"inkling2_loop", R"({"conv_kernel_size": 1})", "conv_kernel_size"},
           {"granite_hybrid", R"({"shared_intermediate_size": 0})", "shared_intermediate_size"},
           {"qwen3next", R"({"mlp_only_layers": [0]})", "mlp_only_layers"},
           {"granite_hybrid", R"({"time_step_limit": [0, 1]})", "time_step_limit"},
           {"nemotron_h", R"({"mlp_hidden_act": "silu"})", "mlp_hidden_act"},
           {"minimax_m2", R"({"qk_norm_type": "per_head"})", "qk_norm_type"},
           {"deepseek4", R"({"scoring_func": "softmax"})", "scoring_func"},
           {"deepseek4", R"({"hc_sinkhorn_iters": 1000000})", "Sinkhorn"},
           {"glm5", R"({"indexer_rope_interleave": false})", "indexer_rope_interleave"},
       }) {
    EXPECT_REFUSED(build_folder(std::get<0>(each), std::get<1>(each)), std::get<2>(each));
  }
}

TEST(Refusals, SpareOtherSpellingsOfTheSameModel) {
  EXPECT_NO_THROW(build_with("qwen2.attention.head_count_kv", std::vector<int32_t>{2, 2}));
  EXPECT_NO_THROW(build_with("qwen2.attention.key_length", 0U));
  EXPECT_NO_THROW(build_folder("qwen2", R"({"use_sliding_window": true, "max_window_layers": 2})"));
}

// Qwen3.5 then rotates a quarter. The expected number is from transformers' modeling_qwen4_exp.py.
TEST(Defaults, Qwen4RotatesWholeHeadsUnlessItSaysOtherwise) {
  const test::Scratch scratch;
  const Checkpoint model = import_folder(test::changed_model(
      scratch, "qwen4exp", R"({"text_config": {"rope_parameters": {"partial_rotary_factor": null}}})"));
  EXPECT_EQ(model.metadata.integer("qwen4exp.rope.dimension_count").value_or(16), 16);
}

TEST(Refusals, SpareAnInfinityAsPythonWritesIt) {
  const test::Scratch scratch;
  const std::string folder = test::changed_model(scratch, "granite_hybrid", R"({"time_step_limit": "LIMITS"})");
  std::string config = read_file(folder + "/config.json");
  std::ofstream(folder + "/config.json") << config.replace(config.find(R"("LIMITS")"), 8, "[0.0, Infinity]");
  EXPECT_NO_THROW(build_graph(import_folder(folder)));
}

TEST(Refusals, SizesMustMatchTheTensors) {
  EXPECT_REFUSED(build_folder("qwen2", R"({"intermediate_size": 65})"),
                 "is 64 x 32, but the model's sizes call for 65 x 32");
  EXPECT_REFUSED(build_folder("qwen2", R"({"hidden_size": "wide"})"), "hidden_size should be a number");
  EXPECT_REFUSED(build_folder("qwen2", R"({"num_attention_heads": 0})"), "positive whole number");
  EXPECT_REFUSED(build_folder("qwen2", R"({"num_hidden_layers": null})"), "lacks num_hidden_layers");
  EXPECT_REFUSED(build_folder("qwen2", R"({"num_hidden_layers": 4096})"), "4096 layers, but there are");
  EXPECT_REFUSED(build_folder("qwen2", R"({"tie_word_embeddings": false})"), "no lm_head.weight");
  EXPECT_REFUSED(build_with("qwen2.block_count", 4096U), "lacks the tensor blk.2.attn_norm.weight");
  const char* largest = R"({"linear_num_key_heads": 4096, "linear_num_value_heads": 4096,
                            "linear_key_head_dim": 4096, "linear_value_head_dim": 4096})";
  EXPECT_REFUSED(build_folder("qwen35moe", largest), "should have 50331648 rows");  // 3 x 4096 x 4096
  EXPECT_REFUSED(build_with("qwen2.attention.head_count", 0U), "head_count is 0");
  EXPECT_REFUSED(build_with("qwen2.attention.head_count", 64U), "more heads than features");
  EXPECT_REFUSED(build_with("qwen2.attention.key_length", 1U << 30), "RoPE cannot rotate");
  EXPECT_REFUSED(build_with("qwen2.rope.freq_base", -1.0F), "freq_base is -1");
}

TEST(Refusals, LayersAreBounded) {
  EXPECT_REFUSED(build_folder("qwen2", R"({"num_hidden_layers": 4097})"), "4097 layers, and the limit is 4096");
  EXPECT_REFUSED(build_with("qwen2.block_count", 4097U), "4097 layers, and the limit is 4096");
  EXPECT_REFUSED(build_with("qwen2.feed_forward_length", std::vector<int32_t>(4097, 64)), "has 4097 entries");
  const auto add_drafts = [](Checkpoint& checkpoint) {
    checkpoint.metadata.set("qwen2.block_count", 2000000002U);
    checkpoint.metadata.set("qwen2.nextn_predict_layers", 2000000000U);
  };
  EXPECT_REFUSED(build_gguf(add_drafts), "2000000002 layers");
}

TEST(Refusals, ATensorThatNobodyAskedForIsAnError) {
  EXPECT_REFUSED(build_folder("qwen2", R"({"num_hidden_layers": 1})"), "'model.layers.1.");
  EXPECT_REFUSED(build_folder("qwen3", R"({"model_type": "qwen2"})"), "k_norm.weight' has no place");
  EXPECT_REFUSED(build_with("qwen2.block_count", 1U), "'blk.1.");
}

TEST(Refusals, SoIsAKeyAboutRopeOrAttention) {
  EXPECT_REFUSED(build_with("qwen2.rope.scaling.novel", 2.0F), "'qwen2.rope.scaling.novel' is not supported");
  EXPECT_REFUSED(build_with("qwen2.attention.max_alibi_bias", 8.0F), "max_alibi_bias' is not supported");
  EXPECT_REFUSED(build_with("qwen2.attention.sliding_window", 24U), "sliding_window' is not supported");
  EXPECT_REFUSED(build_with("qwen2.rope.freq_base_swa", 7.0F), "freq_base_swa' is not supported");
  EXPECT_REFUSED(build_with("prism.hadamard.version", 1U), "Hadamard basis");
}

TEST(Refusals, SpareKeysThatChangeNothing) {
  EXPECT_NO_THROW(build_with("qwen2.attention.max_alibi_bias", 0.0F));
  EXPECT_NO_THROW(build_with("qwen2.attention.sliding_window", 131072U));
  EXPECT_NO_THROW(build_with("qwen2.attention.layer_norm_epsilon", 1e-5F));
  EXPECT_NO_THROW(build_with("qwen2.rope.scaling.original_context_length", 128U));
  EXPECT_NO_THROW(build_with("qwen2.rope.dimension_sections", std::vector<int32_t>{2, 1, 1, 0}));
  EXPECT_NO_THROW(build_with("qwen2.use_parallel_residual", true));
}

TEST(Refusals, AMissingKeyGetsNoDefaultThatCouldBeWrong) {
  for (const auto& [folder, key] : {std::pair{"gpt_oss", "gpt-oss.rope.freq_base"},
                                    {"gpt_oss", "gpt-oss.rope.scaling.original_context_length"},
                                    {"deepseek3", "deepseek2.expert_group_used_count"},
                                    {"smollm3", "smollm3.rope.freq_base"},
                                    {"qwen35", "qwen35.rope.dimension_count"},
                                    {"granite", "granite.embedding_scale"},
                                    {"granite", "granite.attention.scale"}}) {
    Checkpoint checkpoint = import_folder(test::fixture(str("models/{}", folder)));
    checkpoint.metadata.erase(key);
    EXPECT_TRUE(test::refuses([&checkpoint] { build_graph(checkpoint); }, str("lacks the key {}", key)));
  }
  Metadata llama3;
  llama3.set("tokenizer.ggml.tokens", std::vector<std::string>(128256));
  EXPECT_REFUSED(refuse_unread_keys(llama3, "llama", {"rope.freq_base"}), "lacks the key llama.rope.freq_base");
  EXPECT_REFUSED(build_with("qwen2.rope.scaling.type", std::string("yarn")),
                 "lacks the key qwen2.rope.scaling.original_context_length");
  const auto yarn_without_factor = [](Checkpoint& checkpoint) {
    checkpoint.metadata.set("qwen2.rope.scaling.type", std::string("yarn"));
    checkpoint.metadata.set("qwen2.rope.scaling.original_context_length", 128U);
  };
  EXPECT_REFUSED(build_gguf(yarn_without_factor), "lacks the key qwen2.rope.scaling.factor");
  const auto scale_somehow = [](Checkpoint& checkpoint) {
    checkpoint.metadata.set("qwen2.rope.scaling.factor", 4.0F);
    checkpoint.metadata.set("qwen2.rope.scaling.original_context_length", 128U);
  };
  EXPECT_REFUSED(build_gguf(scale_somehow), "lacks the key qwen2.rope.scaling.type");
}

TEST(Refusals, AMissingMagnitudeOfLongRopeFollowsFromTheContexts) {
  Checkpoint checkpoint = import_folder(test::fixture("models/phi3"));
  checkpoint.metadata.erase("phi3.rope.scaling.attn_factor");
  checkpoint.metadata.set("phi3.context_length", 131072U);
  checkpoint.metadata.set("phi3.rope.scaling.original_context_length", 4096U);
  const Graph graph = build_graph(checkpoint).graph;
  const auto rope =
      std::ranges::find_if(graph.nodes(), [](const auto& node) { return std::holds_alternative<Rope>(node.op); });
  ASSERT_NE(rope, graph.nodes().end());
  EXPECT_FLOAT_EQ(std::get<Rope>(rope->op).parameters->magnitude, 1.190238F);  // as in Phi-3.5's published files
}

TEST(Refusals, AnEncodingWithoutKernelsIsNamed) {
  const auto make_integers = [](Checkpoint& checkpoint) {
    test::tensor(checkpoint, "blk.0.ffn_up.weight").encoding = static_cast<Encoding>(24);
  };
  EXPECT_REFUSED(build_gguf(make_integers), "blk.0.ffn_up.weight has the encoding I8");
}

}  // namespace
}  // namespace infer
