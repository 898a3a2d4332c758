// Bringing tensors to a device, a buffer at a time.
#pragma once

#include "backend/gpu/device.h"

namespace infer::gpu {

class Uploader {
 public:
  /// The pool's threads fill the buffer, if there is one.
  Uploader(Device* device, std::shared_ptr<ThreadPool> pool) : device_(device), pool_(std::move(pool)) {}

  /// As its file has it.
  void copy(const Tensor& tensor, Address to);
  /// Into planes.
  void pack(const Tensor& tensor, const Weights& to);
  /// Completes the uploads.
  void flush();
  void free_buffers();

 private:
  /// Fills the next part of the host's buffer with rows, and gives its offset.
  size_t stage(const Tensor& tensor, size_t first, size_t count);

  Device* device_;
  std::shared_ptr<ThreadPool> pool_;
  Memory host_buffer_;
  Memory device_buffer_;
  size_t buffer_bytes_ = 0;
  size_t staged_ = 0;
  std::vector<Launch> pending_;
};

}  // namespace infer::gpu
