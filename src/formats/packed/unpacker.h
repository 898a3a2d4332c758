// What each packed format's reader works with: it takes a module's stored tensors, and gives back one weight.
#pragma once

#include <cstring>
#include <map>
#include <set>

#include "formats/checkpoint.h"
#include "formats/config.h"
#include "formats/packed/code_matrix.h"

namespace infer::packed {

class Unpacker {
 public:
  /// For integers, it is their bytes.
  enum Kind : size_t { floats = 0, bytes = 1, shorts = 2, words = 4, longs = 8 };

  /// Errors name `place`.
  Unpacker(Checkpoint source, std::string place);

  /// Calls `work` in the scope of each module that has this tensor. Names are within the scope.
  void for_each_module(std::string_view tensor, const std::function<void()>& work);
  const std::string& module() const { return module_; }
  const std::string& place() const { return place_; }

  bool has(std::string_view name) const { return stored_.contains(scoped(name)); }
  bool has(std::string_view name, Kind kind) const;
  /// As a view that is not empty. Throws if it is absent, or of another kind, or not of a `shape` that is given.
  Tensor take(std::string_view name, Kind kind, const std::optional<Shape>& shape = {});
  Tensor take_matrix(std::string_view name, Kind kind);
  const Tensor& peek(std::string_view name) const { return stored_.at(scoped(name)); }
  void drop(std::string_view name) { stored_.erase(scoped(name)); }
  void require_shape(const Tensor& tensor, const Shape& shape) const;
  Error damaged(std::string_view what) const;

  // Each gives the module's weight.
  void add(CodeMatrix matrix);
  void add(Tensor tensor, size_t bits);
  /// With the columns of the whole matrix that each part has.
  void add(std::vector<std::pair<CodeMatrix, std::vector<uint32_t>>> parts);
  /// Takes a tensor with a factor for each column of the module's weight.
  void scale_columns(std::string_view name);

  Checkpoint finish(std::string format, std::string_view title) &&;

 private:
  struct Waiting {
    CodeMatrix matrix;
    std::vector<Tensor> sources;
  };

  std::string scoped(std::string_view name) const { return str("{}.{}", module_, name); }
  void put(Tensor tensor);
  Tensor make(CodeMatrix matrix, Room room, std::vector<Tensor> sources);

  Checkpoint result_;
  std::string place_;
  std::map<std::string, Tensor> stored_;
  std::string module_;
  std::vector<Tensor> taken_;  ///< from this module
  /// By their names without the expert's number, since a layer's experts must have one encoding.
  std::map<std::string, std::vector<Waiting>> waiting_;
  std::map<std::string, Tensor> column_factors_;  ///< by the name of their weight
  std::set<size_t> widths_;
  bool has_expanded_ = false;
};

/// For a matrix whose tensor `name` gives each column's group. The columns are sorted, so that a block has one scale.
void add_by_groups(Unpacker& unpacker, CodeMatrix matrix, std::string_view name, size_t group_count);

template <class T>
T element_at(const Tensor& tensor, size_t i) {
  T element;
  std::memcpy(&element, tensor.view.get() + i * sizeof element, sizeof element);
  return element;
}

float float_at(const Tensor& tensor, size_t i);

/// The first of the sizes that cuts `count` into this many groups, or zero. One group is all of it.
size_t group_size(size_t count, size_t groups, std::span<const uint32_t> sizes);

// The readers, with their section of config.json where the tensors do not say all.
void unpack_mlx(Unpacker& unpacker, const Config& settings);
void unpack_gptq(Unpacker& unpacker, const Config& settings, bool stores_zeros_less_one);
void unpack_awq(Unpacker& unpacker, const Config& settings);
void unpack_compressed_tensors(Unpacker& unpacker, const Config& settings);
void unpack_fp8(Unpacker& unpacker, const Config& settings);
void unpack_modelopt(Unpacker& unpacker);
void unpack_bitsandbytes(Unpacker& unpacker);
void unpack_exl2(Unpacker& unpacker, std::optional<uint32_t> vocabulary);

}  // namespace infer::packed
