// The kernels as a Vulkan driver has compiled them, which are kept for the next run.
#pragma once

#include <map>

#include "backend/gpu/vulkan_cards.h"

namespace infer::gpu {

class VulkanPipelines {
 public:
  /// All that it is given outlives it.
  VulkanPipelines(const VulkanApi& vk, const VulkanCard& card, VkDevice device, VkPipelineLayout layout,
                  const GpuOptions& options);
  VulkanPipelines(const VulkanPipelines&) = delete;
  VulkanPipelines& operator=(const VulkanPipelines&) = delete;
  ~VulkanPipelines();

  /// Those that it lacks, on all cores.
  void compile(std::span<const Launch> launches);
  VkPipeline at(const Variant& variant) const { return pipelines_.at(variant); }
  /// Leaves them undestroyed.
  void abandon();

 private:
  VkPipeline compiled(const Variant& variant) const;
  void save();

  const VulkanApi& vk_;
  const VulkanCard& card_;
  VkDevice device_;
  VkPipelineLayout layout_;
  bool is_plain_;
  std::string key_;  ///< of the record
  size_t saved_bytes_ = 0;
  VkPipelineCache cache_ = nullptr;
  std::map<Variant, VkPipeline> pipelines_;
};

}  // namespace infer::gpu
