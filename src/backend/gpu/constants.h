// A graph's weights on a device.
#pragma once

#include "backend/gpu/uploader.h"

namespace infer::gpu {

/// The most that the tensor takes on any device.
uint64_t device_bytes(const Tensor& tensor);

class Constants {
 public:
  /// Without a device, it only counts bytes.
  explicit Constants(Device* device);
  /// The nodes take turns in one room for their matrices, which upload_node() fills.
  Constants(Device& device, size_t room_bytes, std::shared_ptr<ThreadPool> pool);

  /// What is added next belongs to the next node.
  void start_node();
  /// A tensor that is given twice is held once.
  Weights add(const Tensor& tensor);
  /// Zero if there are none.
  Address add(std::span<const float> floats);
  /// Completes the uploads, and frees their buffers.
  void finish();

  void upload_node(size_t node);

  uint64_t bytes() const { return bytes_; }
  uint64_t largest_node_bytes() const { return largest_node_bytes_; }
  /// What they would take with one room for the matrices.
  uint64_t offloading_bytes() const;

 private:
  bool is_packed(const Tensor& tensor) const;
  /// Without its address.
  Weights layout_of(const Tensor& tensor);
  void upload(const Tensor& tensor, const Weights& weights);
  Address hold(const Tensor& tensor, Weights weights);
  Address code_book(Encoding encoding);
  Address reserve(size_t bytes);

  Device* device_;
  Uploader uploader_;
  std::shared_ptr<HeldConstants> held_;
  uint64_t bytes_ = 0;
  uint64_t float_bytes_ = 0;
  uint64_t node_bytes_ = 0;
  uint64_t largest_node_bytes_ = 0;
  Memory room_;
  std::vector<std::vector<std::pair<Tensor, Weights>>> in_room_;  ///< by node
};

}  // namespace infer::gpu
