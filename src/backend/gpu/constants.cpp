#include "backend/gpu/constants.h"

#include <algorithm>

#include "base/memory.h"
#include "kernels/gpu/list.h"

namespace infer::gpu {
namespace {

/// Drivers round large allocations to about this, and limit the number of small ones.
constexpr size_t kBlockBytes = 2 << 20;
constexpr size_t kAlignment = 256;
constexpr size_t kBufferBytes = 16 << 20;
/// Rows are uploaded in multiples of this, so that each piece starts on 16 bytes.
constexpr size_t kRowStep = 16;

void for_each_piece(const Tensor& tensor, const auto& work) {
  const size_t step = std::max<size_t>(1, kBufferBytes / tensor.row_bytes() / kRowStep) * kRowStep;
  for (size_t first = 0; first < tensor.rows(); first += step) work(first, std::min(step, tensor.rows() - first));
}

}  // namespace

bool has_kernels_for(Encoding encoding) {
#define INFER_IS(name, number, b) \
  || encoding == Encoding { number }
  return false INFER_GPU_ENCODINGS(INFER_IS, , );
#undef INFER_IS
}

Weights Constants::add(const Tensor& tensor) {
  const std::tuple key(tensor.view.get(), tensor.shape, tensor.encoding);
  if (tensor.view && known_.contains(key)) return known_.at(key);
  return known_[key] = device_ != nullptr && device_->traits().reads_in_place ? place(tensor) : pack(tensor);
}

Address Constants::add(std::span<const float> floats) {
  if (floats.empty()) return 0;
  return place(Tensor::of_floats("", {floats.size()}, {floats.begin(), floats.end()})).data;
}

Weights Constants::pack(const Tensor& tensor) {
  const auto encoding = static_cast<uint>(tensor.encoding);
  const size_t row_groups = divide_up(tensor.columns(), kGroup);
  const size_t groups = tensor.rows() * row_groups;
  size_t words = 0;
  const auto add_plane = [&](size_t size) {
    return static_cast<uint>(std::exchange(words, round_up(words + size, 32)));
  };
  add_plane(groups * main_words(encoding));
  Weights packed{.rows = static_cast<uint>(tensor.rows()),
                 .columns = static_cast<uint>(tensor.columns()),
                 .extra_codes = add_plane(groups * (weight_bits(encoding) - main_words(encoding))),
                 .group_bytes = add_plane(has_group_bytes(encoding) ? divide_up(groups, 2) : 0),
                 .block_words = add_plane(has_long_blocks(encoding)  ? groups / 8
                                          : has_block_word(encoding) ? groups
                                                                     : 0)};
  packed.data = reserve(4 * words);
  if (device_ == nullptr) return packed;
  for_each_piece(tensor, [&](size_t first, size_t count) {
    constexpr size_t kWorkgroupGroups = 128;
    const size_t offset = stage(tensor, first, count);
    const Weights rows = {device_buffer_.address + offset, static_cast<uint>(count), packed.columns};
    pending_.push_back(copy_launch(host_buffer_.address + offset, rows.data, count * tensor.row_bytes()));
    pending_.push_back({{Kernel::repack, encoding},
                        {divide_up(count * row_groups, kWorkgroupGroups)},
                        Repack{rows, packed, static_cast<uint>(first)}});
  });
  return packed;
}

Weights Constants::place(const Tensor& tensor) {
  Weights weights{.rows = static_cast<uint>(tensor.rows()), .columns = static_cast<uint>(tensor.columns())};
  // The kernels read whole words.
  if (device_ != nullptr && tensor.view && reinterpret_cast<uintptr_t>(tensor.view.get()) % 4 == 0 &&
      tensor.bytes() >= kBlockBytes / 2) {
    if (Memory memory = device_->borrow({tensor.view.get(), tensor.bytes()}); memory.address != 0) {
      weights.data = held_.emplace_back(std::move(memory)).address;
      borrowed_.push_back(tensor);
      return weights;
    }
  }
  weights.data = reserve(tensor.bytes());
  if (device_ == nullptr) return weights;
  for_each_piece(tensor, [&](size_t first, size_t count) {
    const size_t offset = stage(tensor, first, count);
    pending_.push_back(copy_launch(host_buffer_.address + offset, weights.data + first * tensor.row_bytes(),
                                   count * tensor.row_bytes()));
  });
  return weights;
}

Address Constants::reserve(size_t bytes) {
  const auto allocate = [&](size_t size) {
    bytes_ += round_up(size, kBlockBytes);
    return device_ == nullptr ? 0 : held_.emplace_back(device_->allocate(size, Place::device)).address;
  };
  bytes = round_up(bytes, kAlignment);
  if (bytes > kBlockBytes / 2) return allocate(bytes);
  if (bytes > shared_left_) std::tie(shared_, shared_left_) = std::pair(allocate(kBlockBytes), kBlockBytes);
  shared_left_ -= bytes;
  return std::exchange(shared_, shared_ + bytes);
}

size_t Constants::stage(const Tensor& tensor, size_t first, size_t count) {
  const size_t bytes = round_up(count * tensor.row_bytes(), kAlignment);
  if (staged_ + bytes > buffer_bytes_) flush();
  if (bytes > buffer_bytes_) {
    buffer_bytes_ = std::max(bytes, bytes > kBlockBytes ? kBufferBytes : kBlockBytes);
    host_buffer_ = device_->allocate(buffer_bytes_, Place::host);
    device_buffer_ = device_->allocate(buffer_bytes_, Place::device);
  }
  tensor.read_rows(first, count, host_buffer_.host + staged_);
  return std::exchange(staged_, staged_ + bytes);
}

void Constants::flush() {
  if (!pending_.empty()) device_->run(pending_);
  pending_.clear();
  staged_ = 0;
}

void Constants::finish() {
  flush();
  host_buffer_ = device_buffer_ = {};
  buffer_bytes_ = 0;
}

}  // namespace infer::gpu
