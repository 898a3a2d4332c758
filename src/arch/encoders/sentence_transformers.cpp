#include "arch/encoders/sentence_transformers.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

#include "arch/encoders/pooling.h"
#include "arch/family.h"
#include "base/strings.h"
#include "formats/config.h"
#include "formats/tensor_names.h"
#include "formats/transforms.h"
#include "formats/weight_files.h"

namespace infer {
namespace {

/// As the model card of Qwen3-Reranker has it, with the slots that llama.cpp fills.
constexpr const char* kQwenRerankPrompt =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    "provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a "
    "web "
    "search query, retrieve relevant passages that answer the query\n<Query>: {query}\n<Document>: "
    "{document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

class ModuleImporter {
 public:
  ModuleImporter(const std::string& folder, Checkpoint& checkpoint)
      : folder_(folder), checkpoint_(checkpoint), metadata_(checkpoint.metadata), family_(family_named(metadata_)) {}

  void run() {
    if (has_modules(folder_)) read_modules();
    const bool is_named_reranker = contains(lower_case(metadata_.text("general.name").value_or("")), "qwen3-reranker");
    if (family_.name == "qwen3" && !metadata_.contains(key("pooling_type")) &&
        (is_named_reranker || scores_by_logits_ || checkpoint_.find(kScoreMatrix) != nullptr))
      rank_by_answer();
    if (checkpoint_.find(kScoreMatrix) != nullptr) set("pooling_type", static_cast<uint32_t>(Pooling::rank));
    if (!is_encoder(checkpoint_)) return;
    if (!metadata_.contains(key("pooling_type"))) set("pooling_type", static_cast<uint32_t>(Pooling::mean));
    std::erase_if(checkpoint_.tensors, [](const Tensor& tensor) { return tensor.name == kHeadName; });
    metadata_.set(embedding_key::kNormalizes, normalizes_);
    read_length();
    read_settings();
  }

 private:
  std::string key(std::string_view name) const { return str("{}.{}", family_.name, name); }
  void set(std::string_view name, MetadataValue value) { metadata_.set(key(name), std::move(value)); }

  void read_modules() {
    const std::string path = folder_ + "/modules.json";
    const auto modules = std::make_shared<const Json>(read_json(path));
    for (const Json& each : *modules) {
      if (!modules->is_array() || !each.is_object()) throw damaged_file(path, "it is no list of modules");
      const Config module(path, {modules, &each});
      const std::string type(split(module.text("type").value_or(""), '.').back());
      const std::string own = module.text("path").value_or("");
      if (type == "Pooling" || type == "Dense") refuse_subfolder_outside(path, own);
      if (type == "Pooling") {
        read_pooling(Config(str("{}/{}/config.json", folder_, own)));
      } else if (type == "Dense" && !normalizes_ && metadata_.contains(key("pooling_type"))) {
        read_dense(str("{}/{}", folder_, own));
      } else if (type == "Normalize" || type == "LogitScore") {
        (type == "Normalize" ? normalizes_ : scores_by_logits_) = true;
      } else if (type != "Transformer") {
        throw Error("{} has a module {} that is not supported in its place", path, quote(type));
      }
    }
  }

  static void refuse_subfolder_outside(const std::string& path, const std::string& name) {
    if (name == ".." || std::filesystem::path(name).has_parent_path())
      throw Error("{} is refused: its module {} lies outside its folder", path, quote(name));
  }

  void read_pooling(const Config& config) {
    if (family_.use == Family::Use::text) throw Error("embeddings from a {} model are not supported", family_.name);
    std::vector<std::string> modes =
        config.is_text("pooling_mode") ? std::vector{*config.text("pooling_mode")} : config.texts("pooling_mode");
    for (const std::string& name : config.keys()) {  // the older form has a flag for each
      if (name.starts_with("pooling_mode_") && config.flag(name) == true)
        modes.emplace_back(after(name, "pooling_mode_"));
    }
    const std::string mode = modes.empty() ? "mean" : join(modes, "+");
    const Pooling pooling = mode == "mean" || mode == "mean_tokens" ? Pooling::mean
                            : mode == "cls" || mode == "cls_token"  ? Pooling::first
                            : mode == "lasttoken"                   ? Pooling::last
                                                                    : Pooling::none;
    if (pooling == Pooling::none)
      throw Error("the pooling {} is not supported; mean, cls and lasttoken are", quote(mode));
    if (pooling != Pooling::last && config.flag("include_prompt") == false)
      throw config.unsupported("include_prompt", "true");
    set("pooling_type", static_cast<uint32_t>(pooling));
  }

  void read_dense(const std::string& own) {
    const Config config(own + "/config.json");
    const std::string activation = config.text("activation_function").value_or(".Tanh");
    if (!activation.ends_with(".Tanh") && !activation.ends_with(".Identity"))
      throw config.unsupported("activation_function", "Identity, Tanh");
    const std::string name = str("dense_{}", next_dense_);
    if (activation.ends_with(".Tanh")) {
      tanh_layers_.push_back(next_dense_);
      metadata_.set(embedding_key::kTanhLayers, tanh_layers_);
    }
    ++next_dense_;
    if (config.flag("use_residual") == true) throw config.unsupported("use_residual", "false");
    set(name + "_feat_in", config.count("in_features"));
    set(name + "_feat_out", config.count("out_features"));
    Checkpoint layer = read_weight_files(own);
    for (Tensor& tensor : layer.tensors) {
      tensor.name = str("{}.{}", name, after(tensor.name, "linear."));
      checkpoint_.tensors.push_back(std::move(tensor));
    }
    checkpoint_.files.insert(checkpoint_.files.end(), layer.files.begin(), layer.files.end());
  }

  void rank_by_answer() {
    metadata_.set("tokenizer.chat_template.rerank", std::string(kQwenRerankPrompt));
    if (checkpoint_.find(kScoreMatrix) != nullptr) return;
    const std::vector<std::string> labels = {"yes", "no"};
    const std::span<const std::string> tokens = metadata_.texts("tokenizer.ggml.tokens");
    const Tensor* head = checkpoint_.find(checkpoint_.find(kHeadName) != nullptr ? kHeadName : kEmbeddingName);
    std::vector<size_t> rows;
    for (const std::string& label : labels) {
      rows.push_back(std::ranges::find(tokens, label) - tokens.begin());
      if (head == nullptr || rows.back() >= std::min(tokens.size(), head->rows()))
        throw Error("the reranker has no logit for the answer {}", quote(label));
    }
    checkpoint_.tensors.push_back(
        Tensor::of_floats(kScoreMatrix, {rows.size(), head->columns()}, picked_rows(*head, rows).decode_all()));
    set("classifier.output_labels", labels);
  }

  void read_length() {
    const Config own = Config::if_present(folder_ + "/sentence_bert_config.json");
    const std::optional<double> length =
        own.number("max_seq_length")
            ? own.number("max_seq_length")
            : Config::if_present(folder_ + "/tokenizer_config.json").number("model_max_length");
    if (length >= 1 && length < INT32_MAX) metadata_.set(embedding_key::kMaxTokens, static_cast<uint32_t>(*length));
    if (own.flag("do_lower_case") == true) metadata_.set("tokenizer.ggml.normalizer.lowercase", true);
  }

  void read_settings() {
    const Config settings = Config::if_present(folder_ + "/config_sentence_transformers.json");
    if (const std::optional<Config> prompts = settings.section("prompts"); prompts && !prompts->keys().empty()) {
      std::vector<std::string> texts;
      std::ranges::transform(prompts->keys(), std::back_inserter(texts),
                             [&](const std::string& name) { return prompts->text(name).value_or(""); });
      metadata_.set(embedding_key::kPromptNames, prompts->keys());
      metadata_.set(embedding_key::kPrompts, texts);
    }
    if (const auto name = settings.text("default_prompt_name")) metadata_.set(embedding_key::kDefaultPrompt, *name);

    // A reranker's activation has had three homes.
    const Config model(folder_ + "/config.json");
    std::optional<std::string> activation = settings.text("activation_fn");
    if (const auto own = model.section("sentence_transformers"); own && !activation)
      activation = own->text("activation_fn");
    if (!activation) activation = model.text("sbert_ce_default_activation_function");
    if (activation && activation->ends_with(".Identity")) metadata_.set(embedding_key::kRawScore, true);
  }

  const std::string& folder_;
  Checkpoint& checkpoint_;
  Metadata& metadata_;
  const Family& family_;
  bool normalizes_ = false;
  bool scores_by_logits_ = false;
  uint32_t next_dense_ = kFirstDenseLayer;
  std::vector<uint32_t> tanh_layers_;
};

}  // namespace

bool has_modules(const std::string& folder) { return std::filesystem::exists(folder + "/modules.json"); }

void import_modules(const std::string& folder, Checkpoint& checkpoint) { ModuleImporter(folder, checkpoint).run(); }

}  // namespace infer
