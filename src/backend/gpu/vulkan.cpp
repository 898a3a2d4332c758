// The Vulkan driver. Kernels reach all memory by its address, so the only descriptor is for their parameters.
#include "backend/gpu/device.h"
#include "base/error.h"

#if INFER_HAS_VULKAN
#include <algorithm>

#include "backend/gpu/vulkan_cards.h"
#include "backend/gpu/vulkan_pipelines.h"
#include "base/memory.h"

namespace infer::gpu {
namespace {

/// For a launch's parameters: a multiple of any device's alignment.
constexpr size_t kSlotBytes = 512;

class VulkanDevice final : public Device {
 public:
  VulkanDevice(const GpuInfo& gpu, const GpuOptions& options) {
    const std::vector<VulkanCard> cards = instance_.cards();
    const auto found = std::ranges::find(cards, gpu.number, [](const VulkanCard& card) { return card.info.number; });
    if (found == cards.end()) throw_lost(gpu, "it is gone");
    card_ = *found;
    if (options.is_plain) card_.matrix_shape.reset();
    open();
    const VkDescriptorSetLayoutBinding binding{0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1,
                                               VK_SHADER_STAGE_COMPUTE_BIT};
    set_layout_ = make(vk_.vkCreateDescriptorSetLayout, vk_.vkDestroyDescriptorSetLayout,
                       {INFER_TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = 1, .pBindings = &binding});
    VkDescriptorSetLayout set_layout = set_layout_.get();
    layout_ = make(vk_.vkCreatePipelineLayout, vk_.vkDestroyPipelineLayout,
                   {INFER_TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &set_layout});
    pipelines_.emplace(vk_, card_, device_.get(), layout_.get(), options);
    traits = {.multiprocessors = card_.multiprocessors,
              .matrices = card_.matrix_shape ? Traits::Matrices::cooperative : Traits::Matrices::none,
              .overlaps = true};
  }

  uint64_t free_bytes() const override {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{INFER_TYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)};
    VkPhysicalDeviceMemoryProperties2 memory{INFER_TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2),
                                             .pNext = card_.has_memory_budget ? &budget : nullptr};
    vk_.vkGetPhysicalDeviceMemoryProperties2(card_.handle, &memory);
    const uint32_t heap = memory_.memoryTypes[*memory_type(~0U, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)].heapIndex;
    const uint64_t most = card_.has_memory_budget ? budget.heapBudget[heap] : memory_.memoryHeaps[heap].size;
    return left_after(most, card_.has_memory_budget ? budget.heapUsage[heap] : allocated_);
  }

  Memory allocate(size_t bytes, Place place) override {
    const Buffer buffer = place == Place::device
                              ? make_buffer(bytes, {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT})
                              : make_buffer(bytes, {kMappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kMappable});
    const VkBufferDeviceAddressInfo info{INFER_TYPE(BUFFER_DEVICE_ADDRESS_INFO), .buffer = buffer.handle.get()};
    return {vk_.vkGetBufferDeviceAddress(device_.get(), &info), buffer.host, std::make_shared<Buffer>(buffer)};
  }

  void compile(std::span<const Launch> launches) override { pipelines_->compile(launches); }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    auto recording = std::make_unique<VulkanRecording>(*this);
    const size_t bytes = launches.size() * kSlotBytes;
    recording->parameters = make_buffer(bytes, {kMappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, kMappable});
    VkDescriptorSet set = describe_parameters(*recording);
    recording->commands = make(vk_.vkCreateCommandPool, vk_.vkDestroyCommandPool,
                               {INFER_TYPE(COMMAND_POOL_CREATE_INFO), .queueFamilyIndex = card_.queue_family});
    const std::vector<std::span<const Launch>> submissions = submissions_of(launches, traits.submission_work);
    recording->parts.resize(submissions.size());
    const VkCommandBufferAllocateInfo request{INFER_TYPE(COMMAND_BUFFER_ALLOCATE_INFO),
                                              .commandPool = recording->commands.get(),
                                              .commandBufferCount = static_cast<uint32_t>(recording->parts.size())};
    check(vk_.vkAllocateCommandBuffers(device_.get(), &request, recording->parts.data()));
    compile(launches);
    uint32_t offset = 0;
    for (size_t i = 0; i < submissions.size(); ++i) {
      VkCommandBuffer part = recording->parts[i];
      const VkCommandBufferBeginInfo begin{INFER_TYPE(COMMAND_BUFFER_BEGIN_INFO)};
      check(vk_.vkBeginCommandBuffer(part, &begin));
      for (const Launch& launch : submissions[i]) {
        std::ranges::copy(launch.parameters, recording->parameters.host + offset);
        if (!launch.is_beside)
          await_writes(part, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                       VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
        vk_.vkCmdBindPipeline(part, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_->at(launch.variant));
        vk_.vkCmdBindDescriptorSets(part, VK_PIPELINE_BIND_POINT_COMPUTE, layout_.get(), 0, 1, &set, 1, &offset);
        vk_.vkCmdDispatch(part, launch.workgroups[0], launch.workgroups[1], launch.workgroups[2]);
        offset += kSlotBytes;
      }
      if (i + 1 == submissions.size()) await_writes(part, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
      check(vk_.vkEndCommandBuffer(part));
    }
    return recording;
  }

 private:
  static constexpr VkFlags kMappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

  struct Buffer {
    VulkanHandle<VkDeviceMemory> memory;
    VulkanHandle<VkBuffer> handle;
    std::byte* host = nullptr;
  };

  struct VulkanRecording final : Recording {
    explicit VulkanRecording(VulkanDevice& owner) : device(owner) {}

    void run() override { device.submit_and_wait(parts); }

    VulkanDevice& device;
    Buffer parameters;
    VulkanHandle<VkDescriptorPool> descriptors;
    VulkanHandle<VkCommandPool> commands;
    std::vector<VkCommandBuffer> parts;
  };

  void check(VkResult result) const { check_vulkan(result, card_.info); }

  void submit_and_wait(std::span<const VkCommandBuffer> parts) {
    if (!fence_) fence_ = make(vk_.vkCreateFence, vk_.vkDestroyFence, {INFER_TYPE(FENCE_CREATE_INFO)});
    VkResult submitted = VK_SUCCESS;
    for (size_t i = 0; i < parts.size() && submitted == VK_SUCCESS; ++i) {
      const VkSubmitInfo info{INFER_TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &parts[i]};
      submitted = vk_.vkQueueSubmit(queue_, 1, &info, nullptr);
    }
    // Even after a failure, those before it must end.
    VkFence fence = fence_.get();
    check(vk_.vkQueueSubmit(queue_, 0, nullptr, fence));
    const auto nanoseconds = static_cast<uint64_t>(1e9 * time_limit_of(card_.info, parts.size()));
    const VkResult ended = vk_.vkWaitForFences(device_.get(), 1, &fence, VK_TRUE, nanoseconds);
    if (ended == VK_TIMEOUT) {
      is_stuck_ = true;
      pipelines_->abandon();
      instance_.abandon();
      throw_lost(card_.info, "it does not answer");
    }
    check(ended);
    check(vk_.vkResetFences(device_.get(), 1, &fence));
    check(submitted);
  }

  template <class Info, class Handle>
  VulkanHandle<Handle> make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                            void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                            const std::type_identity_t<Info>& info) {
    Handle handle = nullptr;
    check(create(device_.get(), &info, nullptr, &handle));
    return {handle, [this, destroy](Handle released) {
              if (!is_stuck_) destroy(device_.get(), released, nullptr);
            }};
  }

  void open() {
    const bool cooperates = card_.matrix_shape.has_value();
    VkPhysicalDeviceVulkan13Features v13{INFER_TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
                                         .subgroupSizeControl = VK_TRUE, .computeFullSubgroups = VK_TRUE,
                                         .shaderIntegerDotProduct = VK_TRUE, .maintenance4 = VK_TRUE};
    VkPhysicalDeviceVulkan12Features v12{INFER_TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
                                         .pNext = &v13,
                                         .shaderFloat16 = cooperates,
                                         .bufferDeviceAddress = VK_TRUE,
                                         .vulkanMemoryModel = cooperates,
                                         .vulkanMemoryModelDeviceScope = cooperates};
    const VkPhysicalDeviceFeatures features{.shaderInt64 = VK_TRUE};
    std::vector<const char*> extensions;
#ifdef VK_KHR_cooperative_matrix
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{INFER_TYPE(PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR),
                                                          .cooperativeMatrix = VK_TRUE};
    if (cooperates) v13.pNext = &matrices;
    if (cooperates) extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
#endif
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{INFER_TYPE(DEVICE_QUEUE_CREATE_INFO), .queueFamilyIndex = card_.queue_family,
                                        .queueCount = 1, .pQueuePriorities = &priority};
    const VkDeviceCreateInfo info{INFER_TYPE(DEVICE_CREATE_INFO),
                                  .pNext = &v12,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                  .ppEnabledExtensionNames = extensions.data(),
                                  .pEnabledFeatures = &features};
    VkDevice device = nullptr;
    check(vk_.vkCreateDevice(card_.handle, &info, nullptr, &device));
    device_.reset(device, [this](VkDevice released) {
      if (!is_stuck_) vk_.vkDestroyDevice(released, nullptr);
    });
    vk_.vkGetDeviceQueue(device, card_.queue_family, 0, &queue_);
    VkPhysicalDeviceMemoryProperties2 memory{INFER_TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2)};
    vk_.vkGetPhysicalDeviceMemoryProperties2(card_.handle, &memory);
    memory_ = memory.memoryProperties;
  }

  std::optional<uint32_t> memory_type(uint32_t allowed, VkFlags wanted) const {
    for (uint32_t i = 0; i < memory_.memoryTypeCount; ++i) {
      if ((allowed >> i & 1) != 0 && (memory_.memoryTypes[i].propertyFlags & wanted) == wanted) return i;
    }
    return std::nullopt;
  }

  /// In the first kind of memory that has room.
  Buffer make_buffer(size_t bytes, std::initializer_list<VkFlags> kinds) {
    Buffer buffer;
    buffer.handle = make(vk_.vkCreateBuffer, vk_.vkDestroyBuffer,
                         {INFER_TYPE(BUFFER_CREATE_INFO), .size = bytes,
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                   VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT});
    VkMemoryRequirements needs{};
    vk_.vkGetBufferMemoryRequirements(device_.get(), buffer.handle.get(), &needs);
    const VkMemoryAllocateFlagsInfo flags{INFER_TYPE(MEMORY_ALLOCATE_FLAGS_INFO),
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkDeviceMemory memory = nullptr;
    for (const VkFlags kind : kinds) {
      const std::optional<uint32_t> type = memory_type(needs.memoryTypeBits, kind);
      if (!type || result == VK_SUCCESS || needs.size > memory_.memoryHeaps[memory_.memoryTypes[*type].heapIndex].size)
        continue;
      const VkMemoryAllocateInfo info{INFER_TYPE(MEMORY_ALLOCATE_INFO), .pNext = &flags, .allocationSize = needs.size,
                                      .memoryTypeIndex = *type};
      result = vk_.vkAllocateMemory(device_.get(), &info, nullptr, &memory);
    }
    check(result);
    allocated_ += bytes;
    buffer.memory.reset(memory, [this, bytes](VkDeviceMemory released) {
      if (!is_stuck_) vk_.vkFreeMemory(device_.get(), released, nullptr);
      allocated_ -= bytes;
    });
    check(vk_.vkBindBufferMemory(device_.get(), buffer.handle.get(), memory, 0));
    if ((*kinds.begin() & kMappable) != 0)
      check(vk_.vkMapMemory(device_.get(), memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&buffer.host)));
    return buffer;
  }

  VkDescriptorSet describe_parameters(VulkanRecording& recording) {
    const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
    recording.descriptors =
        make(vk_.vkCreateDescriptorPool, vk_.vkDestroyDescriptorPool,
             {INFER_TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &size});
    VkDescriptorSetLayout set_layout = set_layout_.get();
    const VkDescriptorSetAllocateInfo request{INFER_TYPE(DESCRIPTOR_SET_ALLOCATE_INFO),
                                              .descriptorPool = recording.descriptors.get(), .descriptorSetCount = 1,
                                              .pSetLayouts = &set_layout};
    VkDescriptorSet set = nullptr;
    check(vk_.vkAllocateDescriptorSets(device_.get(), &request, &set));
    const VkDescriptorBufferInfo slot{recording.parameters.handle.get(), 0, kSlotBytes};
    const VkWriteDescriptorSet write{INFER_TYPE(WRITE_DESCRIPTOR_SET), .dstSet = set, .descriptorCount = 1,
                                     .descriptorType = size.type, .pBufferInfo = &slot};
    vk_.vkUpdateDescriptorSets(device_.get(), 1, &write, 0, nullptr);
    return set;
  }

  void await_writes(VkCommandBuffer commands, VkFlags stage, VkFlags uses) const {
    const VkMemoryBarrier barrier{INFER_TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                  .dstAccessMask = uses};
    vk_.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, stage, 0, 1, &barrier, 0, nullptr, 0,
                             nullptr);
  }

  bool is_stuck_ = false;  ///< so that freeing anything would wait for ever
  VulkanInstance instance_;
  const VulkanApi& vk_ = instance_.api;
  VulkanCard card_{};
  VulkanHandle<VkDevice> device_;
  VkQueue queue_ = nullptr;
  VkPhysicalDeviceMemoryProperties memory_{};
  uint64_t allocated_ = 0;
  VulkanHandle<VkDescriptorSetLayout> set_layout_;
  VulkanHandle<VkPipelineLayout> layout_;
  VulkanHandle<VkFence> fence_;
  std::optional<VulkanPipelines> pipelines_;
};

}  // namespace

std::vector<GpuInfo> list_vulkan() {
  std::vector<GpuInfo> gpus;
  for (const VulkanCard& card : VulkanInstance().cards()) gpus.push_back(card.info);
  return gpus;
}

std::unique_ptr<Device> open_vulkan(const GpuInfo& gpu, const GpuOptions& options) {
  return std::make_unique<VulkanDevice>(gpu, options);
}

}  // namespace infer::gpu
#else
namespace infer::gpu {

std::vector<GpuInfo> list_vulkan() { throw Error("this build was made without glslc or the Vulkan headers"); }
std::unique_ptr<Device> open_vulkan(const GpuInfo& /*gpu*/, const GpuOptions& /*options*/) { return nullptr; }

}  // namespace infer::gpu
#endif
