// How a family moves Hugging Face's settings and tensors to GGUF's keys and names.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "formats/config.h"

namespace infer {

/// In names, a "#" stands for each layer's number.
class Importer {
 public:
  using Transform = std::function<Tensor(const Tensor&)>;

  Importer(Config config, std::string_view architecture, Checkpoint source);

  const Config& config() const { return config_; }
  Metadata& metadata() { return result_.metadata; }
  /// Whether it was trained with a head that scores a whole text.
  bool is_classifier() const;
  bool has_tower() const { return result_.tower != nullptr; }
  /// MLX stores some tensors in its own way, whether it packs them or not.
  bool is_mlx() const { return is_mlx_; }
  /// Of a tensor as it was extracted. The plain ones are views.
  bool was_packed(const Tensor& tensor) const { return !result_.packing.empty() && !tensor.view; }

  /// For the keys that config.json leaves to the defaults of transformers, as a JSON object.
  void assume(std::string_view defaults) { config_ = config_.assuming(defaults); }
  /// For the other names that transformers accepts for keys.
  void alias(std::initializer_list<std::pair<std::string_view, std::string_view>> aliases) {
    config_ = config_.with_aliases(aliases);
  }

  /// Sets one of the family's keys. Counts are uint32_t and other numbers float, as llama.cpp requires.
  void set(std::string_view key, MetadataValue value);
  /// The same, from a key of config.json. A number that is absent is left out.
  void copy_count(std::string_view theirs, std::string_view key) { set(key, config_.count(theirs)); }
  void copy_number(std::string_view theirs, std::string_view key);
  /// Only if it is not the usual one. Throws if it is unknown.
  void copy_activation(std::string_view theirs, std::string_view key, std::string_view usual);
  /// One that has been set.
  size_t count(std::string_view key, std::optional<size_t> otherwise = {}) const;
  void set_layers(uint32_t count);
  uint32_t layers() const { return layers_; }

  /// Takes the module's weight and bias, or an adapter's factors for it, where it has them. `weight` applies to B too.
  void take(std::string_view module, std::string_view gguf_name, const Transform& weight = {},
            const Transform& bias = {});
  /// The same for a tensor's whole name.
  void take_tensor(std::string_view name, std::string_view gguf_name, const Transform& transform = {});
  /// For what is made of several tensors, or becomes several. Throws if it is absent.
  Tensor extract(const std::string& name, bool is_weights = true);
  bool has(const std::string& name) const { return waiting_.contains(name); }
  /// Null if none has that name yet.
  const Tensor* taken(std::string_view gguf_name) const { return result_.find(gguf_name); }
  /// Of a tensor that is yet to be taken, if it is there.
  void rename(std::string_view name, std::string_view new_name);
  /// Changes the tensors that were taken, whose new name ends in `suffix`.
  void change(std::string_view suffix, const Transform& transform);
  /// The output matrix, which a model with tied embeddings need not have.
  void take_head(bool tied_by_default);
  /// For a model that gives no logits.
  void excuse_head() { needs_head_ = false; }
  /// For a family whose files must have an output matrix, for llama.cpp.
  void repeat_tied_head();
  void require(std::string_view tensor) const;
  void ignore(std::string_view tensor);
  void ignore_all(std::string_view prefix);
  /// Drops the tensors whose names start so, as `part` of the model.
  void leave_out(std::string_view prefix, std::string_view part);
  void add(Tensor tensor);
  void add(std::string gguf_name, Tensor tensor);
  void replace_prefix(std::string_view prefix, std::string_view replacement = "");
  /// Drops the parts for images and sound, and the prefixes that they cause.
  void keep_text_model();

  std::optional<std::string> first_left() const;
  /// Throws if a tensor was neither taken nor ignored.
  Checkpoint finish() &&;

 private:
  void for_each_layer(std::string_view pattern, const std::function<void(const std::string& number)>& work) const;

  Config config_;
  std::string architecture_;
  std::map<std::string, Tensor> waiting_;
  Checkpoint result_;
  uint32_t layers_ = 0;
  bool is_mlx_ = false;
  bool needs_head_ = true;
};

}  // namespace infer
