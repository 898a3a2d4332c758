// A graph's weights on a device.
#pragma once

#include <map>
#include <tuple>

#include "backend/gpu/device.h"

namespace infer::gpu {

bool has_kernels_for(Encoding encoding);
/// Kernels count a tensor's bytes in 31 bits.
constexpr size_t kLargestTensorBytes = size_t{1} << 31;

class Constants {
 public:
  /// Without a device, it only counts bytes.
  explicit Constants(Device* device) : device_(device) {}

  /// A tensor that is given twice is held once.
  Weights add(const Tensor& tensor);
  /// Zero if there are none.
  Address add(std::span<const float> floats);
  /// Completes the uploads, and frees their buffers.
  void finish();

  uint64_t bytes() const { return bytes_; }

 private:
  Weights pack(const Tensor& tensor);
  Weights place(const Tensor& tensor);
  Address reserve(size_t bytes);
  /// Fills the next part of the host's buffer with rows, and gives its offset.
  size_t stage(const Tensor& tensor, size_t first, size_t count);
  void flush();

  Device* device_;
  std::vector<Memory> held_;
  std::vector<Tensor> borrowed_;
  std::map<std::tuple<const std::byte*, Shape, Encoding>, Weights> known_;
  uint64_t bytes_ = 0;
  Address shared_ = 0;  ///< the free end of the block that small constants share
  size_t shared_left_ = 0;

  Memory host_buffer_;
  Memory device_buffer_;
  size_t buffer_bytes_ = 0;
  size_t staged_ = 0;
  std::vector<Launch> pending_;
};

}  // namespace infer::gpu
