#include "formats/packed/unpacker.h"

#include <algorithm>
#include <numeric>

#include "base/files.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "formats/transforms.h"
#include "kernels/blocks/half.h"

namespace infer::packed {
namespace {

std::string without_expert_number(std::string name) {
  constexpr std::string_view kExperts = ".experts.";
  const size_t found = name.find(kExperts);
  if (found == std::string::npos) return name;
  const size_t start = found + kExperts.size();
  return name.erase(start, name.find_first_not_of("0123456789", start) - start);
}

}  // namespace

Unpacker::Unpacker(Checkpoint source, std::string place) : result_(std::move(source)), place_(std::move(place)) {
  for (Tensor& tensor : std::exchange(result_.tensors, {})) put(std::move(tensor));
}

void Unpacker::put(Tensor tensor) {
  const std::string name = tensor.name;
  if (!stored_.emplace(name, std::move(tensor)).second)
    throw damaged(str("{} is there both packed and plain", quote(name)));
}

void Unpacker::for_each_module(std::string_view tensor, const std::function<void()>& work) {
  const std::string suffix = str(".{}", tensor);
  std::vector<std::string> modules;
  for (const auto& entry : stored_) {
    if (entry.first.ends_with(suffix)) modules.push_back(entry.first.substr(0, entry.first.size() - suffix.size()));
  }
  for (std::string& each : modules) {
    module_ = std::move(each);
    taken_.clear();
    work();
  }
}

Error Unpacker::damaged(std::string_view what) const { return damaged_file(place_, what); }

void Unpacker::require_shape(const Tensor& tensor, const Shape& shape) const {
  if (tensor.shape == shape) return;
  throw damaged(str("tensor {} is {}, but its packing calls for {}", quote(tensor.name), join(tensor.shape, " x "),
                    join(shape, " x ")));
}

bool Unpacker::has(std::string_view name, Kind kind) const {
  if (!has(name)) return false;
  const EncodingInfo& layout = info(stored_.at(scoped(name)).encoding);
  return (layout.is_float() ? floats : layout.block_bytes) == kind;
}

Tensor Unpacker::take(std::string_view name, Kind kind, const std::optional<Shape>& shape) {
  if (!has(name)) throw damaged(str("it lacks the tensor {}", quote(scoped(name))));
  const bool is_right = has(name, kind);
  const Tensor tensor = std::move(stored_.extract(scoped(name)).mapped());
  if (!is_right || tensor.weights() == 0)
    throw damaged(str("tensor {} is empty, or has the wrong type {}", quote(tensor.name), info(tensor.encoding).name));
  if (shape) require_shape(tensor, *shape);
  return taken_.emplace_back(tensor.in_memory());
}

Tensor Unpacker::take_matrix(std::string_view name, Kind kind) {
  Tensor tensor = take(name, kind);
  require_shape(tensor, {tensor.rows(), tensor.columns()});
  return tensor;
}

void Unpacker::add(CodeMatrix matrix) {
  matrix.name = scoped("weight");
  waiting_[without_expert_number(module_)].push_back({std::move(matrix), taken_});
}

void Unpacker::add(Tensor tensor, size_t bits) {
  widths_.insert(bits);
  has_expanded_ |= info(tensor.encoding).is_float();
  tensor.name = scoped("weight");
  put(forgetting(std::move(tensor), taken_));
}

void Unpacker::add(std::vector<std::pair<CodeMatrix, std::vector<uint32_t>>> parts) {
  std::vector<Tensor::Part> made;
  for (auto& part : parts) {
    CodeMatrix matrix = std::move(part.first);
    matrix.name = scoped("weight");
    const Room room = room_for(matrix);
    made.push_back({make(std::move(matrix), room, taken_), std::move(part.second)});
  }
  put(Tensor::of_parts(std::move(made)));
}

void Unpacker::scale_columns(std::string_view name) { column_factors_[scoped("weight")] = take(name, floats); }

Tensor Unpacker::make(CodeMatrix matrix, Room room, std::vector<Tensor> sources) {
  widths_.insert(matrix.bits);
  for (const Tensor& source : sources) forget_pages(source.view, source.bytes());  // its terms were read for the room
  has_expanded_ |= room == Room::floats;
  return forgetting(tensor_of(std::move(matrix), room), std::move(sources));
}

Checkpoint Unpacker::finish(std::string format, std::string_view title) && {
  std::vector<std::pair<const Waiting*, Room>> rooms;
  for (const auto& entry : waiting_) {
    for (const Waiting& each : entry.second) rooms.emplace_back(&each, Room::q4_0);
  }
  ThreadPool(rooms.empty() ? 1 : usable_cores()).for_each(rooms.size(), [&](size_t i, size_t /*thread*/) {
    rooms[i].second = room_for(rooms[i].first->matrix);
  });
  for (auto next = rooms.begin(); auto& [name, alike] : waiting_) {
    Room room = Room::q4_0;
    for (size_t i = 0; i < alike.size(); ++i) room = std::max(room, next++->second);
    for (Waiting& each : alike) put(make(std::move(each.matrix), room, std::move(each.sources)));
  }
  for (const auto& [name, factors] : column_factors_) {
    const auto weight = stored_.find(name);
    if (weight == stored_.end() || weight->second.shape != Shape{weight->second.rows(), factors.weights()} ||
        info(weight->second.encoding).decode == nullptr)
      throw damaged(str("tensor {} is not as wide as a matrix {}", quote(factors.name), quote(name)));
    std::vector<uint32_t> columns(factors.weights());
    std::iota(columns.begin(), columns.end(), 0);
    weight->second = Tensor::of_parts({{weight->second, std::move(columns), factors.decode_all()}});
  }
  for (auto& entry : stored_) result_.tensors.push_back(std::move(entry.second));
  if (widths_.empty()) return std::move(result_);
  if (has_expanded_) warn_of_floats();
  result_.format = std::move(format);
  result_.packing = str("{} with {} bits", title, join(widths_, ", "));
  return std::move(result_);
}

void add_by_groups(Unpacker& unpacker, CodeMatrix matrix, std::string_view name, size_t group_count) {
  const size_t columns = matrix.shape[1];
  const Tensor indices = unpacker.take(name, Unpacker::words, Shape{columns});
  const auto group_at = [&](uint32_t column) { return element_at<uint32_t>(indices, column); };
  std::vector<uint32_t> order(columns);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, group_at);
  if (group_at(order.back()) >= group_count)
    throw unpacker.damaged(str("tensor {} names a group that has no scale", quote(indices.name)));

  matrix.group = 0;
  for (size_t i = 1; i < columns; ++i) {
    if (group_at(order[i]) != group_at(order[i - 1])) matrix.group = std::gcd(matrix.group, i);
  }
  if (matrix.group == 0) matrix.group = columns;
  std::vector<uint32_t> groups;
  for (size_t i = 0; i < columns; i += matrix.group) groups.push_back(group_at(order[i]));
  matrix.terms = [groups, terms = std::move(matrix.terms)](size_t row, size_t run) { return terms(row, groups[run]); };
  if (std::ranges::is_sorted(order)) return unpacker.add(std::move(matrix));

  matrix.read_codes = [order, read = std::move(matrix.read_codes)](size_t first, size_t count, uint8_t* codes) {
    std::vector<uint8_t> stored(count * order.size());
    read(first, count, stored.data());
    for (size_t row = 0; row < count; ++row) {
      for (const uint32_t column : order) *codes++ = stored[row * order.size() + column];
    }
  };
  unpacker.add({{std::move(matrix), std::move(order)}});
}

float float_at(const Tensor& tensor, size_t i) {
  if (tensor.encoding == Encoding::f16) return static_cast<float>(element_at<Half>(tensor, i));
  if (tensor.encoding == Encoding::bf16) return static_cast<float>(element_at<BFloat>(tensor, i));
  return element_at<float>(tensor, i);
}

size_t group_size(size_t count, size_t groups, std::span<const uint32_t> sizes) {
  if (groups == 1) return count;
  const auto found =
      std::ranges::find_if(sizes, [&](size_t size) { return size > 0 && divide_up(count, size) == groups; });
  return found != sizes.end() ? *found : 0;
}

}  // namespace infer::packed
