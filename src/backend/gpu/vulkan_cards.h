// The Vulkan loader, and what each card offers.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <optional>

#include "backend/gpu/device.h"
#include "base/shared_library.h"

namespace infer::gpu {

#define INFER_FUNCTION(name) PFN_##name name = library[#name]  // NOLINT(bugprone-macro-parentheses)
#define INFER_TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

struct VulkanApi {
  SharedLibrary library{kVulkanLibrary, "no Vulkan loader is installed, or it is too old"};
  INFER_FUNCTION(vkCreateInstance);
  INFER_FUNCTION(vkDestroyInstance);
  INFER_FUNCTION(vkGetInstanceProcAddr);
  INFER_FUNCTION(vkEnumeratePhysicalDevices);
  INFER_FUNCTION(vkEnumerateDeviceExtensionProperties);
  INFER_FUNCTION(vkGetPhysicalDeviceProperties2);
  INFER_FUNCTION(vkGetPhysicalDeviceFeatures2);
  INFER_FUNCTION(vkGetPhysicalDeviceMemoryProperties2);
  INFER_FUNCTION(vkGetPhysicalDeviceQueueFamilyProperties);
  INFER_FUNCTION(vkCreateDevice);
  INFER_FUNCTION(vkDestroyDevice);
  INFER_FUNCTION(vkGetDeviceQueue);
  INFER_FUNCTION(vkCreateBuffer);
  INFER_FUNCTION(vkDestroyBuffer);
  INFER_FUNCTION(vkGetBufferMemoryRequirements);
  INFER_FUNCTION(vkGetBufferDeviceAddress);
  INFER_FUNCTION(vkAllocateMemory);
  INFER_FUNCTION(vkFreeMemory);
  INFER_FUNCTION(vkBindBufferMemory);
  INFER_FUNCTION(vkMapMemory);
  INFER_FUNCTION(vkCreateShaderModule);
  INFER_FUNCTION(vkDestroyShaderModule);
  INFER_FUNCTION(vkCreateDescriptorSetLayout);
  INFER_FUNCTION(vkDestroyDescriptorSetLayout);
  INFER_FUNCTION(vkCreateDescriptorPool);
  INFER_FUNCTION(vkDestroyDescriptorPool);
  INFER_FUNCTION(vkAllocateDescriptorSets);
  INFER_FUNCTION(vkUpdateDescriptorSets);
  INFER_FUNCTION(vkCreatePipelineLayout);
  INFER_FUNCTION(vkDestroyPipelineLayout);
  INFER_FUNCTION(vkCreateComputePipelines);
  INFER_FUNCTION(vkDestroyPipeline);
  INFER_FUNCTION(vkCreateCommandPool);
  INFER_FUNCTION(vkDestroyCommandPool);
  INFER_FUNCTION(vkAllocateCommandBuffers);
  INFER_FUNCTION(vkBeginCommandBuffer);
  INFER_FUNCTION(vkEndCommandBuffer);
  INFER_FUNCTION(vkCmdBindPipeline);
  INFER_FUNCTION(vkCmdBindDescriptorSets);
  INFER_FUNCTION(vkCmdDispatch);
  INFER_FUNCTION(vkCmdPipelineBarrier);
  INFER_FUNCTION(vkQueueSubmit);
  INFER_FUNCTION(vkCreateFence);
  INFER_FUNCTION(vkDestroyFence);
  INFER_FUNCTION(vkResetFences);
  INFER_FUNCTION(vkWaitForFences);
  INFER_FUNCTION(vkCreatePipelineCache);
  INFER_FUNCTION(vkDestroyPipelineCache);
  INFER_FUNCTION(vkGetPipelineCacheData);
};

template <class Handle>
using VulkanHandle = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Throws OutOfMemory or GpuLost unless it is a success.
void check_vulkan(VkResult result, const GpuInfo& gpu);

/// One without graphics if there is one, since that does not hold up the display.
std::optional<uint32_t> compute_family(std::span<const VkQueueFamilyProperties> families);

/// The kernels shuffle among at most 32 threads. Intel's GPUs report that many, but have registers for 16.
uint32_t native_subgroup_size(uint32_t vendor, uint32_t least, uint32_t most);

struct VulkanCard {
  VkPhysicalDevice handle;
  GpuInfo info;
  uint32_t queue_family;
  uint32_t multiprocessors;
  uint32_t shared_bytes;   ///< of a workgroup
  uint32_t subgroup_size;  ///< the least that a kernel may get
  bool can_fix_subgroup_size;
  bool has_memory_budget;
  std::optional<std::array<uint32_t, 3>> matrix_shape;  ///< M, N and K of a cooperative product of halves
};

class VulkanInstance {
 public:
  VulkanInstance();
  VulkanInstance(const VulkanInstance&) = delete;
  VulkanInstance& operator=(const VulkanInstance&) = delete;
  ~VulkanInstance() { api.vkDestroyInstance(handle_, nullptr); }

  /// Leaves it undestroyed.
  void abandon() { handle_ = nullptr; }

  /// Those that can run the kernels. Throws if there are only others.
  std::vector<VulkanCard> cards() const;

  const VulkanApi api;

 private:
  std::optional<VulkanCard> describe(VkPhysicalDevice handle, size_t number) const;
  std::optional<std::array<uint32_t, 3>> matrix_shape(VkPhysicalDevice handle, uint32_t subgroup_size) const;

  VkInstance handle_ = nullptr;
};

}  // namespace infer::gpu
