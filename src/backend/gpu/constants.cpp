#include "backend/gpu/constants.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/memory.h"
#include "kernels/blocks/code_books.h"

namespace infer::gpu {

/// It lasts as long as any backend that has added to it.
struct HeldConstants {
  std::vector<Memory> memory;
  /// With the tensors, so that their addresses are not used again.
  std::map<std::tuple<const std::byte*, Shape, Encoding>, std::pair<Tensor, Weights>> tensors;
  std::map<Encoding, Address> code_books;
  Address block = 0;  ///< the free end of one that small constants share
  size_t block_left = 0;
};

namespace {

/// Drivers round large allocations to about this, and limit the number of small ones.
constexpr size_t kBlockBytes = 2 << 20;
constexpr size_t kAlignment = 256;

/// Fills in where the planes start, and gives the bytes of all.
size_t add_planes(Encoding kind, Weights& weights) {
  const auto encoding = static_cast<uint>(kind);
  const size_t groups = weights.rows * divide_up(weights.columns, kGroup);
  size_t words = 0;
  const auto add_plane = [&](size_t size) {
    return static_cast<uint>(std::exchange(words, round_up(words + size, 32)));
  };
  add_plane(groups * main_words(encoding));
  weights.extra_codes = add_plane(groups * (weight_bits(encoding) - main_words(encoding)));
  weights.group_bytes = add_plane(has_group_bytes(encoding) ? divide_up(groups, 2) : 0);
  weights.block_words = add_plane(has_long_blocks(encoding) ? groups / 8 : has_block_word(encoding) ? groups : 0);
  return 4 * words;
}

Weights sizes_of(const Tensor& tensor) {
  return {0, static_cast<uint>(tensor.rows()), static_cast<uint>(tensor.columns())};
}

const blocks::CodeBook& book_of(Encoding encoding) {
  switch (encoding) {
    case Encoding::iq2_xxs: return blocks::kIq2XxsBook;
    case Encoding::iq2_xs: return blocks::kIq2XsBook;
    case Encoding::iq2_s: return blocks::kIq2SBook;
    case Encoding::iq3_xxs: return blocks::kIq3XxsBook;
    case Encoding::iq3_s: return blocks::kIq3SBook;
    default: return blocks::kIq1Book;
  }
}

}  // namespace

uint64_t device_bytes(const Tensor& tensor) {
  Weights weights = sizes_of(tensor);
  return has_planes(static_cast<uint>(tensor.encoding)) ? add_planes(tensor.encoding, weights) : tensor.bytes();
}

Constants::Constants(Device* device)
    : device_(device), uploader_(device, nullptr), held_(device != nullptr ? device->constants.lock() : nullptr) {
  if (!held_) held_ = std::make_shared<HeldConstants>();
  if (device != nullptr) device->constants = held_;
}

Constants::Constants(Device& device, size_t room_bytes, std::shared_ptr<ThreadPool> pool) : Constants(&device) {
  uploader_ = {&device, std::move(pool)};
  room_ = device.allocate(std::max(room_bytes, kAlignment), Place::device);
}

void Constants::start_node() {
  in_room_.emplace_back();
  node_bytes_ = 0;
}

Weights Constants::add(const Tensor& tensor) {
  Weights weights = layout_of(tensor);
  const uint64_t offset = std::exchange(node_bytes_, node_bytes_ + round_up(device_bytes(tensor), kAlignment));
  largest_node_bytes_ = std::max(largest_node_bytes_, node_bytes_);
  if (room_.owner) {
    weights.data = room_.address + offset;
    return in_room_.back().emplace_back(tensor, weights).second;
  }
  const std::tuple key(tensor.view.get(), tensor.shape, tensor.encoding);
  if (const auto found = held_->tensors.find(key); found != held_->tensors.end()) return found->second.second;
  weights.data = hold(tensor, weights);
  if (tensor.view) held_->tensors[key] = {tensor, weights};
  return weights;
}

Address Constants::add(std::span<const float> floats) {
  if (floats.empty()) return 0;
  float_bytes_ += round_up(floats.size_bytes(), kAlignment);
  const Address address = reserve(floats.size_bytes());
  if (device_ != nullptr)
    uploader_.copy(Tensor::of_floats("", {floats.size()}, {floats.begin(), floats.end()}), address);
  return address;
}

void Constants::finish() {
  uploader_.flush();
  uploader_.free_buffers();
}

void Constants::upload_node(size_t node) {
  for (const auto& [tensor, weights] : in_room_[node]) upload(tensor, weights);
  uploader_.flush();
}

uint64_t Constants::offloading_bytes() const { return round_up(float_bytes_ + largest_node_bytes_, kBlockBytes); }

bool Constants::is_packed(const Tensor& tensor) const {
  return has_planes(static_cast<uint>(tensor.encoding)) && (device_ == nullptr || !device_->traits.reads_in_place);
}

Weights Constants::layout_of(const Tensor& tensor) {
  Weights weights = sizes_of(tensor);
  if (is_packed(tensor)) add_planes(tensor.encoding, weights);
  if (has_code_book(static_cast<uint>(tensor.encoding))) weights.book = code_book(tensor.encoding);
  return weights;
}

void Constants::upload(const Tensor& tensor, const Weights& weights) {
  is_packed(tensor) ? uploader_.pack(tensor, weights) : uploader_.copy(tensor, weights.data);
}

Address Constants::hold(const Tensor& tensor, Weights weights) {
  // The kernels read whole words.
  if (device_ != nullptr && !is_packed(tensor) && tensor.view &&
      reinterpret_cast<uintptr_t>(tensor.view.get()) % 4 == 0 && tensor.bytes() >= kBlockBytes / 2) {
    if (Memory memory = device_->borrow({tensor.view.get(), tensor.bytes()}); memory.address != 0)
      return held_->memory.emplace_back(std::move(memory)).address;
  }
  weights.data = reserve(is_packed(tensor) ? device_bytes(tensor) : tensor.bytes());
  if (device_ != nullptr) upload(tensor, weights);
  return weights.data;
}

/// IQ1's levels are raised by eight, so that none is negative.
Address Constants::code_book(Encoding encoding) {
  if (const auto found = held_->code_books.find(encoding); found != held_->code_books.end()) return found->second;
  const blocks::CodeBook& book = book_of(encoding);
  std::vector<float> words(book.size * book.width / sizeof(float));
  const std::span<std::byte> levels = std::as_writable_bytes(std::span(words));
  for (size_t i = 0; i < levels.size(); ++i)
    levels[i] = static_cast<std::byte>(book.level(i / book.width, i % book.width) - std::min<int>(book.levels[0], 0));
  const Address address = add(words);
  return held_->code_books[encoding] = address;
}

Address Constants::reserve(size_t bytes) {
  const auto allocate = [&](size_t size) {
    bytes_ += round_up(size, kBlockBytes);
    return device_ == nullptr ? 0 : held_->memory.emplace_back(device_->allocate(size, Place::device)).address;
  };
  bytes = round_up(bytes, kAlignment);
  if (bytes > kBlockBytes / 2) return allocate(bytes);
  if (bytes > held_->block_left)
    std::tie(held_->block, held_->block_left) = std::pair(allocate(kBlockBytes), kBlockBytes);
  held_->block_left -= bytes;
  return std::exchange(held_->block, held_->block + bytes);
}

}  // namespace infer::gpu
