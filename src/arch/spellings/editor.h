// Changing the keys and tensor names of a GGUF file that has been read.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"

namespace infer::spellings {

/// A `name` is one of the family's keys, without the family's prefix.
class Editor {
 public:
  explicit Editor(Checkpoint& file) : file_(file), family_(file.metadata.text("general.architecture").value_or("")) {}

  const std::string& family() const { return family_; }
  Metadata& metadata() { return file_.metadata; }
  std::vector<Tensor>& tensors() { return file_.tensors; }
  /// Null if there is none.
  const Tensor* tensor(std::string_view name) const { return file_.find(name); }

  std::string key(std::string_view name) const { return str("{}.{}", family_, name); }
  bool has(std::string_view name) const { return file_.metadata.contains(key(name)); }
  /// 0 if it is absent, which is also how Ollama writes a setting that the model lacks.
  double number(std::string_view name) const { return file_.metadata.number(key(name)).value_or(0); }

  void set(std::string_view name, MetadataValue value) { file_.metadata.set(key(name), std::move(value)); }
  /// Sets it unless the file does.
  void assume(std::string_view name, MetadataValue value);
  void erase(std::string_view name) { file_.metadata.erase(key(name)); }
  /// A key that has the new name already keeps its value.
  void rename(std::string_view name, std::string_view new_name);
  /// Erases each key whose name starts so.
  void erase_all(std::initializer_list<std::string_view> starts);
  void rename_family(std::string family);

  /// Changes the ending of the layers' tensors that have it.
  void rename_tensors(std::string_view ending, std::string_view new_ending);
  /// Replaces the matrices named LAYER + `before` + NUMBER + `after` by one tensor LAYER + `ending`, in each layer
  /// where they are all there and alike.
  void stack_experts(std::string_view before, std::string_view after, std::string_view ending);
  /// Drops the tensors whose names start so, as `part` of the model.
  void leave_out(std::string_view start, std::string_view part);

 private:
  /// An empty result drops the key.
  void rewrite_keys(const std::function<std::string(const std::string&)>& new_key);

  Checkpoint& file_;
  std::string family_;
};

/// Whether a byte-level tokenizer does not say how it cuts text into words.
bool lacks_pre_tokenizer(const Metadata& metadata);

/// Nothing if the file has no tensor of one. Throws if it is not understood.
std::optional<Checkpoint> tower_within(Editor& file);

void respell_inkling2(Editor& file);
void respell_qwen35(Editor& file);
void respell_vocabulary(Editor& file);

}  // namespace infer::spellings
