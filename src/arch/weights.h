// Reading a checkpoint's keys and tensors for one family.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "arch/adapter_import.h"
#include "formats/checkpoint.h"
#include "graph/ops.h"

namespace infer {

/// A positive number. A key may have one for each layer, and without a layer those must be equal.
size_t count_in(const Metadata& metadata, const std::string& key, std::optional<size_t> layer,
                std::optional<size_t> otherwise);

/// By its name in transformers. Throws for one that a product cannot have.
Activation activation_named(std::string_view name);

/// Weights are asked for by name and shape, so that building is validating. Within a layer, names are that layer's, and
/// so are the entries of keys that have one for each.
class Weights {
 public:
  Weights(const Checkpoint& checkpoint, std::string_view architecture, std::span<const LoadedAdapter> adapters);

  const Metadata& metadata() const { return checkpoint_.metadata; }
  /// The full name of one of the family's keys, as count() and number() take them. The key then counts as read.
  std::string key(std::string_view name) const;
  size_t count(std::string_view name, std::optional<size_t> otherwise = {}) const;
  double number(std::string_view name, std::optional<double> otherwise = {}) const;
  /// Of a key that has one number, or one for each layer.
  double number_for_layer(std::string_view name) const;
  std::optional<bool> flag(std::string_view name) const { return metadata().flag(key(name)); }
  Activation activation(std::string_view name, const std::string& usual) const {
    return activation_named(metadata().text(key(name)).value_or(usual));
  }
  /// Without those that only draft further tokens.
  size_t layers() const;
  size_t layer() const { return *layer_; }
  /// By a key that is a flag for each layer, or a period whose last layer alone is unset.
  bool is_set_for_layer(std::string_view name, size_t usual_period) const;

  bool has(std::string_view name) const { return tensors_.contains(scoped(name)); }
  Tensor tensor(std::string_view name, const Shape& shape);
  std::vector<float> floats(std::string_view name, const Shape& shape) { return tensor(name, shape).decode_all(); }
  /// Of a tensor that has so many in any shape.
  std::vector<float> flat(std::string_view name, size_t count);
  std::vector<int64_t> integers(std::string_view name, const Shape& shape);
  /// For a size that no key states.
  size_t rows_of(std::string_view name) { return find(name).rows(); }
  size_t columns_of(std::string_view name) { return find(name).columns(); }
  /// Empty if there is no such tensor.
  std::vector<float> optional_floats(std::string_view name, const Shape& shape);
  /// A matrix of one row, which a file may hold as a vector.
  Linear row(std::string_view name, size_t columns);
  /// What the adapters add to a tensor.
  std::optional<LowRank> low_rank(std::string_view name);
  /// With a bias if the checkpoint holds one, and with what the adapters add.
  Linear matrix(std::string_view name, size_t rows, size_t columns);
  /// Two of them, which a file may hold as one.
  std::vector<Linear> pair(std::string_view both, const std::array<std::string_view, 2>& names,
                           const std::vector<size_t>& rows, size_t columns);
  /// As matrix(), for each of the matrices of a tensor with three axes.
  std::vector<Linear> stack(std::string_view name, size_t count, size_t rows, size_t columns);
  /// For one that some converters write, and the model does not use.
  void ignore(std::string_view name);

 protected:
  std::string scoped(std::string_view name) const;
  const Tensor& find(std::string_view name);
  const Tensor& find(std::string_view name, const Shape& shape);
  void refuse_unused() const;

  std::optional<size_t> layer_;

 private:
  struct Entry {
    const Tensor* tensor;
    bool used = false;
  };

  const Checkpoint& checkpoint_;
  std::string architecture_;
  std::span<const LoadedAdapter> adapters_;
  std::map<std::string, Entry> tensors_;
  std::set<std::string> adapted_;
  std::set<std::string> ignored_;
  mutable std::set<std::string> read_keys_;
};

/// Consecutive rows of these counts.
std::vector<Linear> split_rows(const Linear& whole, const std::vector<size_t>& counts);
/// The same counts in all, from a matrix that has each head's share of every part together.
std::vector<Linear> split_each_head(const Linear& whole, size_t heads, const std::vector<size_t>& counts);
Linear scaled(Linear linear, double factor);

}  // namespace infer
