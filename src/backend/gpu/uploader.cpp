#include "backend/gpu/uploader.h"

#include "base/memory.h"

namespace infer::gpu {
namespace {

constexpr size_t kSmallBufferBytes = 2 << 20;
constexpr size_t kBufferBytes = 32 << 20;
/// Rows are uploaded in multiples of this, so that each piece starts on 16 bytes.
constexpr size_t kRowStep = 16;

void for_each_piece(const Tensor& tensor, const auto& work) {
  const size_t step = std::max<size_t>(1, kBufferBytes / tensor.row_bytes() / kRowStep) * kRowStep;
  for (size_t first = 0; first < tensor.rows(); first += step) work(first, std::min(step, tensor.rows() - first));
}

}  // namespace

void Uploader::copy(const Tensor& tensor, Address to) {
  for_each_piece(tensor, [&](size_t first, size_t count) {
    const size_t offset = stage(tensor, first, count);
    pending_.push_back(
        copy_launch(host_buffer_.address + offset, to + first * tensor.row_bytes(), count * tensor.row_bytes()));
  });
}

void Uploader::pack(const Tensor& tensor, const Weights& to) {
  for_each_piece(tensor, [&](size_t first, size_t count) {
    constexpr size_t kWorkgroupGroups = 128;
    const size_t offset = stage(tensor, first, count);
    const Weights rows = {device_buffer_.address + offset, static_cast<uint>(count), to.columns};
    pending_.push_back(copy_launch(host_buffer_.address + offset, rows.data, count * tensor.row_bytes()));
    pending_.push_back({{Kernel::repack, static_cast<uint>(tensor.encoding)},
                        {divide_up(count * divide_up(to.columns, kGroup), kWorkgroupGroups)},
                        Repack{rows, to, static_cast<uint>(first)}});
  });
}

size_t Uploader::stage(const Tensor& tensor, size_t first, size_t count) {
  const size_t bytes = round_up(count * tensor.row_bytes(), 256);
  if (staged_ + bytes > buffer_bytes_) flush();
  if (bytes > buffer_bytes_) {
    const size_t wanted = std::max(bytes, bytes > kSmallBufferBytes ? kBufferBytes : kSmallBufferBytes);
    free_buffers();
    host_buffer_ = device_->allocate(wanted, Place::host);
    device_buffer_ = device_->allocate(wanted, Place::device);
    buffer_bytes_ = wanted;
  }
  std::byte* const start = host_buffer_.host + staged_;
  if (pool_) {
    const size_t share = divide_up(count, pool_->size());
    pool_->for_each(divide_up(count, share), [&](size_t i, size_t /*thread*/) {
      tensor.read_rows(first + i * share, std::min(share, count - i * share), start + i * share * tensor.row_bytes());
    });
  } else {
    tensor.read_rows(first, count, start);
  }
  return std::exchange(staged_, staged_ + bytes);
}

void Uploader::flush() {
  staged_ = 0;
  if (!pending_.empty()) device_->run(std::exchange(pending_, {}));
}

void Uploader::free_buffers() {
  host_buffer_ = device_buffer_ = {};
  buffer_bytes_ = 0;
}

}  // namespace infer::gpu
