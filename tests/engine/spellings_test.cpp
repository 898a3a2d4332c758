// The tiny models as Ollama's converter, and old ones of llama.cpp, would have written them, against transformers.
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/json.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "formats/transforms.h"
#include "formats/weight_files.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "tests/support/encoders.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

std::string with_replaced(std::string text, std::string_view from, std::string_view to) {
  const size_t place = text.find(from);
  return place == std::string::npos ? text : text.replace(place, from.size(), to);
}

/// A fixture on its way to another spelling. Keys are named without the family's prefix.
struct Respelling {
  explicit Respelling(const std::string& folder) : model(open_checkpoint(folder)), source(read_weight_files(folder)) {}

  std::string key(std::string_view name) const {
    return str("{}.{}", model.metadata.text("general.architecture").value(), name);
  }
  void set(std::string_view name, MetadataValue value) { model.metadata.set(key(name), std::move(value)); }
  void erase(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) model.metadata.erase(key(name));
  }
  void rename(std::string_view name, std::string_view new_name) {
    ASSERT_TRUE(model.metadata.contains(key(name))) << name;
    set(new_name, *model.metadata.find(key(name)));
    erase({name});
  }
  void rename_family(const std::string& family) {
    Metadata renamed;
    for (const auto& [name, value] : model.metadata.entries())
      renamed.set(name.starts_with(key("")) ? with_replaced(name, key(""), family + ".") : name, value);
    renamed.set("general.architecture", family);
    model.metadata = renamed;
  }
  void rename_tensors(std::string_view from, std::string_view to) {
    for (Tensor& each : model.tensors) each.name = with_replaced(each.name, from, to);
  }
  void erase_tensors(std::string_view part) {
    std::erase_if(model.tensors, [&](const Tensor& each) { return each.name.find(part) != std::string::npos; });
  }
  void add(const std::string& name, Tensor added) {
    added.name = name;
    model.tensors.push_back(added);
  }
  void add_towers(std::initializer_list<const char*> names) {
    for (const char* name : names) add(name, Tensor::of_floats("", {2, 2}, {1, 2, 3, 4}));
    set("vision.block_count", 1U);
    set("vision.attention.head_count", 1U);
  }

  Checkpoint model;
  Checkpoint source;  ///< under Hugging Face's names
};

void as_ollamas_gemma3(Respelling& file) {
  file.rename("rope.freq_base", "rope.global.freq_base");
  file.rename("rope.freq_base_swa", "rope.local.freq_base");
  file.erase({"attention.layer_norm_rms_epsilon", "rope.scaling.type", "rope.scaling.factor"});
  file.set("context_length", 131072U);
  file.set("final_logit_softcapping", 30.0F);
  file.add_towers({"v.blk.0.attn_q.weight", "mm.mm_input_projection.weight"});
  const std::span<const std::string> own = file.model.metadata.texts("tokenizer.ggml.tokens");
  std::vector<std::string> tokens(own.begin(), own.end());
  auto types = std::get<std::vector<int32_t>>(*file.model.metadata.find("tokenizer.ggml.token_type"));
  tokens.emplace_back("<image_soft_token>");
  types.push_back(4);
  file.model.metadata.set("tokenizer.ggml.tokens", tokens);
  file.model.metadata.set("tokenizer.ggml.token_type", types);
}

void as_ollamas_gemma4(Respelling& file) {
  file.rename("rope.freq_base_swa", "rope.local.freq_base");
  file.erase({"rope.freq_base"});
  file.rename_tensors("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale");
  file.add_towers({"v.clamp_data", "a.blk.0.attn_q.weight", "mm.a.fc.weight", "model.vision_tower.std_bias"});
}

void as_ollamas_gpt_oss(Respelling& file) {
  file.erase({"rope.scaling.type", "rope.scaling.yarn_truncate", "expert_feed_forward_length"});
  file.rename_family("gptoss");
  file.rename_tensors("attn_output", "attn_out");
  file.rename_tensors("attn_sinks.weight", "attn_sinks");
  file.rename_tensors("post_attention_norm", "ffn_norm");
}

/// Each block is the exponent and then the codes as they lie in the folder.
Tensor early_mxfp4(const Tensor& codes, const Tensor& exponents) {
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  for (size_t block = 0; block < exponents.weights(); ++block) {
    bytes->push_back(exponents.view.get()[block]);
    bytes->insert(bytes->end(), codes.view.get() + 16 * block, codes.view.get() + 16 * (block + 1));
  }
  return {"", {codes.shape[0], codes.shape[1], 32 * codes.shape[2]}, Encoding::mxfp4, {bytes, bytes->data()}};
}

void as_ollamas_first_gpt_oss(Respelling& file) {
  as_ollamas_gpt_oss(file);
  file.erase_tensors("_exps");
  for (const int layer : {0, 1}) {
    for (const char* part : {"gate_up", "down"}) {
      const auto stored = [&](const char* ending) {
        return tensor(file.source, str("model.layers.{}.mlp.experts.{}_proj_{}", layer, part, ending));
      };
      file.add(str("blk.{}.ffn_{}_exps.weight", layer, part), early_mxfp4(stored("blocks"), stored("scales")));
      file.add(str("blk.{}.ffn_{}_exps.bias", layer, part), stored("bias"));
    }
  }
}

void as_ollamas_first_mistral3(Respelling& file) {
  file.erase({"rope.scaling.type", "rope.scaling.factor", "rope.scaling.attn_factor"});
  file.rename("attention.temperature_scale", "rope.scaling_beta");
  file.add_towers({"v.blk.0.attn_q.weight", "mm.norm.weight"});
}

void as_ollamas_mistral3(Respelling& file) {
  as_ollamas_first_mistral3(file);
  file.set("rope.scaling.type", std::string("yarn"));
  for (const auto& [name, value] :
       {std::pair{"factor", 4.0F}, {"beta_fast", 32}, {"beta_slow", 1}, {"mscale", 1}, {"mscale_all_dim", 1}})
    file.set(str("rope.scaling.{}", name), value);
}

/// Mistral Small 3 is a Llama, which Ollama files under this family with its scaling unset.
void as_ollamas_mistral_small(Respelling& file) {
  file.rename_family("mistral3");
  file.set("rope.scaling.type", std::string());
  for (const char* name : {"factor", "beta_fast", "beta_slow"}) file.set(str("rope.scaling.{}", name), 0.0F);
}

void as_ollamas_glm(Respelling& file) {
  file.rename_family("glm4moelite");
  file.set("attention.head_count_kv", 2U);
  file.set("attention.key_length", 20U);
  file.set("attention.value_length", 16U);
  file.set("attention.key_length_mla", 40U);
  file.set("attention.value_length_mla", 32U);
}

void as_ollamas_lfm2(Respelling& file) {
  file.rename_tensors("token_embd_norm", "output_norm");
  file.set("feed_forward_length", 60U);
}

void as_ollamas_qwen35(Respelling& file) {
  std::vector<uint32_t> kv_heads;
  for (const bool is_recurrent : file.model.metadata.flags(file.key("attention.recurrent_layers")))
    kv_heads.push_back(is_recurrent ? 0 : 1);
  if (file.model.metadata.contains(file.key("nextn_predict_layers"))) kv_heads.pop_back();
  file.erase_tensors(str("blk.{}.", kv_heads.size()));
  file.erase({"attention.recurrent_layers", "nextn_predict_layers"});
  file.set("block_count", static_cast<uint32_t>(kv_heads.size()));
  file.set("attention.head_count_kv", kv_heads);
  for (const char* name : {"rope.dimension_sections", "rope.mrope_section", "mrope_sections"})
    file.set(name, std::vector<int32_t>{2, 1, 1});
  for (const char* name : {"rope.mrope_interleaved", "ssm.v_head_reordered"}) file.set(name, true);
  file.rename_tensors("ssm_dt.bias", "ssm_dt");
  for (const Tensor& each : file.source.tensors) {
    std::string name = each.name;
    for (const auto& [from, to] : {std::pair{"input_layernorm", "attn_norm"},
                                   {"post_attention_layernorm", "post_attention_norm"},
                                   {"self_attn.o_proj", "attn_output"},
                                   {"self_attn.", "attn_"},
                                   {"mlp.", "ffn_"},
                                   {"_proj", ""}})
      name = with_replaced(name, from, to);
    if (name.starts_with("mtp.")) file.add(name, each);
  }
  file.add_towers({"v.blk.0.attn_q.weight"});
}

void as_ollamas_llama(Respelling& file) {
  file.set("attention.head_dim", *file.model.metadata.find(file.key("attention.key_length")));
  file.set("rope.dimension_count", 2U);
}

void as_first_mixtral(Respelling& file) {
  for (const Tensor& stack : std::vector(file.model.tensors)) {
    for (size_t expert = 0; stack.shape.size() == 3 && expert < stack.shape[0]; ++expert)
      file.add(with_replaced(stack.name, "_exps", str(".{}", expert)), matrix_at(stack, expert));
  }
  file.erase_tensors("_exps");
}

/// Layers 2 to 5 of the 7 are visited three times.
void as_unsloths_inkling2(Respelling& file) {
  file.rename("loop.start", "loop.core_start");
  file.rename("loop.end", "loop.core_end");
  file.rename("loop.count", "num_loops");
  file.set("block_count", 15U);
  std::vector<bool> windows(15);
  std::vector<int32_t> heads(15);
  for (size_t visit = 0; visit < windows.size(); ++visit) {
    windows[visit] = visit % 2 == 0;
    heads[visit] = visit % 2 == 0 ? 4 : 2;
  }
  file.set("attention.sliding_window_pattern", windows);
  file.set("attention.head_count", heads);
  file.set("attention.head_count_kv", std::vector<int32_t>(15, 2));
  std::vector<Tensor> outer;
  std::vector<Tensor> inner;
  for (const int layer : {2, 3, 4, 5}) {
    const Tensor queries = tensor(file.model, str("blk.{}.loop_msg_query.weight", layer));
    outer.push_back(picked_rows(queries, {0, 3}));
    inner.push_back(picked_rows(queries, {1, 2}));
  }
  file.erase_tensors("loop_msg_query");
  file.add("loop_res_query.weight", joined_rows(outer));
  file.add("loop_kv_res_query.weight", joined_rows(inner));
  for (const auto& [ours, theirs] : {std::pair{"q", "attn"}, {"k", "k"}, {"v", "v"}, {"ffn", "mlp"}})
    file.rename_tensors(str("loop_{}_ctrl_", ours), str("loop_{}_", theirs));
  file.rename_family("inkling2");
}

struct OtherSpelling {
  const char* name;
  const char* fixture_case;
  void (*respell)(Respelling& file);
};

constexpr OtherSpelling kOtherSpellings[] = {
    {"gemma3", "gemma3", as_ollamas_gemma3},
    {"gemma4", "gemma4", as_ollamas_gemma4},
    {"gemma4moe", "gemma4moe", as_ollamas_gemma4},
    {"gptoss", "gpt_oss", as_ollamas_gpt_oss},
    {"first_gptoss", "gpt_oss_mxfp4", as_ollamas_first_gpt_oss},
    {"mistral3", "mistral3", as_ollamas_mistral3},
    {"first_mistral3", "mistral3", as_ollamas_first_mistral3},
    {"mistral_small", "llama", as_ollamas_mistral_small},
    {"glm4moelite", "deepseek3", as_ollamas_glm},
    {"lfm2", "lfm2", as_ollamas_lfm2},
    {"inkling2", "inkling2_loop", as_unsloths_inkling2},
    {"qwen35", "qwen35", as_ollamas_qwen35},
    {"qwen35moe", "qwen35moe", as_ollamas_qwen35},
    {"llama", "llama", as_ollamas_llama},
    {"first_mixtral", "mixtral", as_first_mixtral},
    {"qwen3moe", "qwen3moe_plain_weights",
     [](Respelling& file) { file.rename("expert_weights_norm", "norm_top_k_prob"); }},
    {"yarn", "yarn_tuned",
     [](Respelling& file) {
       file.rename("rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast");
       file.set("rope.scaling.extrapolation_factor", 1.0F);
     }},
    {"inverse_magnitude", "yarn", [](Respelling& file) { file.set("rope.scaling.yarn_attn_factor", 0.87824886F); }},
    {"smollm3", "smollm3",
     [](Respelling& file) {
       file.set("attention.rope_pattern", std::vector{true, true, true, false});
     }},
};

class Spellings : public ::testing::TestWithParam<OtherSpelling> {
 protected:
  /// Gives the file's path.
  std::string written(const Respelling& file) const {
    write_gguf(file.model, scratch_ / "other.gguf");
    std::string bytes = read_file(scratch_ / "other.gguf");
    for (const Tensor& each : file.model.tensors) {
      // The type follows the name, the rank and three sizes.
      if (each.encoding == Encoding::mxfp4) bytes[bytes.find(each.name) + each.name.size() + 4 + 24] = 4;
    }
    return scratch_.write("other.gguf", bytes);
  }

  float distance_from_transformers(const std::string& path, const std::string& name) const {
    const Model model(path);
    const Request request = {.prompt = cases_["tokens"].get<std::vector<Token>>(), .max_tokens = 0};
    const char* device = name.ends_with("mxfp4") ? "reference" : "cpu";
    const std::vector<float> all =
        run_alone(model, request, {.context_size = 512, .threads = 1, .cache_type = "f32", .device = device}).logits;
    std::vector<float> kept;
    for (const size_t position : cases_["positions"]) {
      const auto row = std::span(all).subspan(position * model.vocabulary_size(), model.vocabulary_size());
      kept.insert(kept.end(), row.begin(), row.end());
    }
    return largest_difference(kept, tensor(read_gguf(fixture("models/cases.gguf")), name).decode_all());
  }

  const Json cases_ = read_json(fixture("models/cases.json"));
  Scratch scratch_;
};

TEST_P(Spellings, MatchTransformersAndAreConvertedToLlamaCpps) {
  const Json& description = cases_["cases"][GetParam().fixture_case];
  Respelling file(
      changed_model(scratch_, description["folder"], dump_json(description.value("changes", Json::object()))));
  const Checkpoint usual = file.model;
  GetParam().respell(file);
  const std::string path = written(file);
  EXPECT_LT(distance_from_transformers(path, GetParam().fixture_case), 2e-4);

  write_gguf(converted(open_checkpoint(path), ""), scratch_ / "converted.gguf");
  const Checkpoint result = read_gguf(scratch_ / "converted.gguf");
  EXPECT_NO_THROW(build_graph(result));
  EXPECT_EQ(result.tensors.size(), usual.tensors.size());
  for (const Tensor& each : usual.tensors)
    EXPECT_TRUE(tensor(result, each.name).decode_all() == each.decode_all()) << each.name;
  EXPECT_LT(distance_from_transformers(scratch_ / "converted.gguf", GetParam().fixture_case), 2e-4);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Spellings, ::testing::ValuesIn(kOtherSpellings),
                         [](const auto& tested) { return tested.param.name; });

/// Its MTP layer is a copy of the first, with a tensor for each expert.
Respelling qwen35moe_with_mtp_head() {
  Respelling file(fixture("models/qwen35moe"));
  as_ollamas_qwen35(file);
  for (const Tensor& each : std::vector(file.model.tensors)) {
    if (!each.name.starts_with("blk.0.")) continue;
    const std::string name = with_replaced(each.name, "blk.0.", "mtp.layers.0.");
    if (each.shape.size() < 3) file.add(name, each);
    for (size_t expert = 0; each.shape.size() == 3 && expert < each.shape[0]; ++expert) {
      file.add(with_replaced(with_replaced(name, "ffn_", str("mlp.experts.{}.", expert)), "_exps", "_proj"),
               matrix_at(each, expert));
    }
  }
  for (const char* name : {"norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"})
    file.add(str("mtp.{}.weight", name), Tensor::of_floats("", {32}, std::vector<float>(32, 0.5)));
  file.add("mtp.fc.weight", Tensor::of_floats("", {32, 64}, std::vector<float>(2048, 0.25)));
  return file;
}

TEST_F(Spellings, AnMtpHeadsExpertsAreStacked) {
  const LoadedModel model(open_checkpoint(written(qwen35moe_with_mtp_head())));
  EXPECT_TRUE(model.network.mtp_head.has_value());
  for (const char* part : {"gate", "up", "down"}) {
    EXPECT_TRUE(tensor(model.checkpoint, str("blk.2.ffn_{}_exps.weight", part)).decode_all() ==
                tensor(model.checkpoint, str("blk.0.ffn_{}_exps.weight", part)).decode_all());
  }
  EXPECT_EQ(tensor(model.checkpoint, "blk.2.nextn.enorm.weight").decode_all(), std::vector<float>(32, 1.5));
}

TEST_F(Spellings, AnIncompleteMtpHeadIsLeftOut) {
  Respelling file = qwen35moe_with_mtp_head();
  file.erase_tensors("mtp.layers.0.attn_k.weight");
  const std::string path = written(file);
  EXPECT_TRUE(open_checkpoint(path).left_out.contains("the MTP layers that infer cannot use"));
  EXPECT_LT(distance_from_transformers(path, "qwen35moe"), 2e-4);
}

TEST_F(Spellings, TowersAreLeftOutByName) {
  Respelling file(fixture("models/gemma4"));
  as_ollamas_gemma4(file);
  const std::map<std::string, uint64_t> expected = {{"the audio tower", 32}, {"the vision tower", 32}};
  EXPECT_EQ(open_checkpoint(written(file)).left_out, expected);
}

TEST_F(Spellings, OllamasEmbeddingGemmaIsAGemma3WithDenseLayers) {
  Respelling file(fixture("encoders/gemma"));
  file.erase({"attention.causal", "dense_2_feat_in", "dense_2_feat_out", "dense_3_feat_in", "dense_3_feat_out"});
  file.rename_family("gemma3");
  file.rename_tensors("dense_2", "dense.0");
  file.rename_tensors("dense_3", "dense.1");
  tensor(file.model, "output_norm.weight").name = "norm.weight";
  EXPECT_LT(encoder_error(written(file), "gemma", {.cache_type = "f32"}), 2e-5);
}

TEST_F(Spellings, OllamasCharacterMapIsInBase64) {
  Respelling file(fixture("encoders/xlm_roberta"));
  const std::string map =
      read_json(fixture("encoders/xlm_roberta/tokenizer.json"))["normalizer"]["precompiled_charsmap"];
  std::vector<std::string> letters(map.size());
  std::ranges::copy(map, letters.begin());
  file.model.metadata.set("tokenizer.ggml.precompiled_charsmap", letters);
  EXPECT_LT(encoder_error(written(file), "xlm_roberta", {.cache_type = "f32"}), 2e-5);
}

}  // namespace
}  // namespace infer::test
