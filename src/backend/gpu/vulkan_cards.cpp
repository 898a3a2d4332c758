#if INFER_HAS_VULKAN
#include "backend/gpu/vulkan_cards.h"

#include <algorithm>

#include "base/error.h"

namespace infer::gpu {
namespace {

/// For a card that does not tell.
constexpr uint32_t kUsualMultiprocessors = 32;
constexpr uint32_t kLeastSharedBytes = 32768;
/// A driver may work out an offset in 32 bits.
constexpr uint64_t kLargestIndexed = uint64_t{1} << 32;

template <class Item>
std::vector<Item> listed(const auto& list, const Item& blank = {}) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count, blank);
  list(&count, items.data());
  items.resize(count);
  return items;
}

GpuInfo::Kind kind_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return GpuInfo::Kind::discrete;
  const bool is_real = type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || type == VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU;
  return is_real ? GpuInfo::Kind::integrated : GpuInfo::Kind::software;
}

}  // namespace

void check_vulkan(VkResult result, const GpuInfo& gpu) {
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) throw_out_of_memory(gpu);
  if (result != VK_SUCCESS) throw_lost(gpu, str("Vulkan error {}", static_cast<int>(result)));
}

std::optional<uint32_t> compute_family(std::span<const VkQueueFamilyProperties> families) {
  for (const VkQueueFlags unwanted : {VkQueueFlags{VK_QUEUE_GRAPHICS_BIT}, VkQueueFlags{0}}) {
    for (uint32_t i = 0; i < families.size(); ++i) {
      if ((families[i].queueFlags & (VK_QUEUE_COMPUTE_BIT | unwanted)) == VK_QUEUE_COMPUTE_BIT) return i;
    }
  }
  return std::nullopt;
}

uint32_t native_subgroup_size(uint32_t vendor, uint32_t least, uint32_t most) {
  constexpr uint32_t kIntel = 0x8086;
  return std::clamp(vendor == kIntel ? 16U : 32U, least, most);
}

VulkanInstance::VulkanInstance() {
  const VkApplicationInfo application{INFER_TYPE(APPLICATION_INFO), .pApplicationName = "infer",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{INFER_TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
  if (api.vkCreateInstance(&info, nullptr, &handle_) != VK_SUCCESS) throw Error("no Vulkan driver is installed");
}

std::vector<VulkanCard> VulkanInstance::cards() const {
  const auto handles =
      listed<VkPhysicalDevice>([&](auto... rest) { api.vkEnumeratePhysicalDevices(handle_, rest...); });
  std::vector<VulkanCard> usable;
  for (size_t number = 0; number < handles.size(); ++number) {
    if (std::optional<VulkanCard> card = describe(handles[number], number)) usable.push_back(*std::move(card));
  }
  if (usable.empty() && !handles.empty())
    throw Error("no device has Vulkan 1.3 with 64-bit integers and subgroup shuffles; update the driver");
  return usable;
}

std::optional<VulkanCard> VulkanInstance::describe(VkPhysicalDevice handle, size_t number) const {
  VkPhysicalDeviceProperties2 all{INFER_TYPE(PHYSICAL_DEVICE_PROPERTIES_2)};
  api.vkGetPhysicalDeviceProperties2(handle, &all);
  if (all.properties.apiVersion < VK_API_VERSION_1_3) return std::nullopt;
  const auto extensions = listed<VkExtensionProperties>(
      [&](auto... rest) { api.vkEnumerateDeviceExtensionProperties(handle, nullptr, rest...); });
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(extensions, [&](const auto& extension) { return name == extension.extensionName; });
  };

  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{INFER_TYPE(PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{INFER_TYPE(PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD)};
  VkPhysicalDeviceVulkan13Properties v13{INFER_TYPE(PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES)};
  if (has("VK_NV_shader_sm_builtins")) v13.pNext = &nvidia;
  if (has("VK_AMD_shader_core_properties2")) v13.pNext = &amd;
  VkPhysicalDeviceVulkan12Properties v12{INFER_TYPE(PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES), .pNext = &v13};
  VkPhysicalDeviceVulkan11Properties v11{INFER_TYPE(PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES), .pNext = &v12};
  all.pNext = &v11;
  api.vkGetPhysicalDeviceProperties2(handle, &all);
  VkPhysicalDeviceVulkan12Features newer{INFER_TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)};
  VkPhysicalDeviceFeatures2 features{INFER_TYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &newer};
  api.vkGetPhysicalDeviceFeatures2(handle, &features);

  const auto families = listed<VkQueueFamilyProperties>(
      [&](auto... rest) { api.vkGetPhysicalDeviceQueueFamilyProperties(handle, rest...); });
  const std::optional<uint32_t> family = compute_family(families);
  const VkPhysicalDeviceLimits& limits = all.properties.limits;
  if (!family || features.features.shaderInt64 == VK_FALSE || v13.minSubgroupSize < 4 || v13.minSubgroupSize > 64 ||
      (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0 ||
      limits.maxComputeSharedMemorySize < kLeastSharedBytes || limits.maxComputeWorkGroupSize[0] < kStreamThreads) {
    return std::nullopt;
  }

  VkPhysicalDeviceMemoryProperties2 memory{INFER_TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2)};
  api.vkGetPhysicalDeviceMemoryProperties2(handle, &memory);
  uint64_t bytes = 0;
  for (const VkMemoryHeap& heap :
       std::span(memory.memoryProperties.memoryHeaps, memory.memoryProperties.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max<uint64_t>(bytes, heap.size);
  }
  const GpuInfo::Kind kind = kind_of(all.properties.deviceType);
  const uint32_t told = nvidia.shaderSMCount + amd.activeComputeUnitCount;
  const uint32_t wanted_size = native_subgroup_size(all.properties.vendorID, v13.minSubgroupSize, v13.maxSubgroupSize);
  const bool can_fix = (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                       wanted_size * v13.maxComputeWorkgroupSubgroups >= kStreamThreads;
  const uint32_t subgroup_size = can_fix ? wanted_size : v13.minSubgroupSize;
  // AMD's own drivers offer matrices on cards that only emulate them, and Intel's are slower before Xe2.
  const bool is_intel =
      v12.driverID == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA || v12.driverID == VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS;
  const bool is_doubtful = v12.driverID == VK_DRIVER_ID_AMD_PROPRIETARY ||
                           v12.driverID == VK_DRIVER_ID_AMD_OPEN_SOURCE || (is_intel && v13.minSubgroupSize < 16);
  const bool may_cooperate = !is_doubtful && has("VK_KHR_cooperative_matrix") && newer.shaderFloat16 == VK_TRUE &&
                             (can_fix || v13.minSubgroupSize == v13.maxSubgroupSize);
  return VulkanCard{
      .handle = handle,
      .info = {"vulkan", number, all.properties.deviceName, str("{} {}", v12.driverName, v12.driverInfo), kind, bytes,
               std::min<uint64_t>({v11.maxMemoryAllocationSize, v13.maxBufferSize, kLargestIndexed})},
      .queue_family = *family,
      .multiprocessors = told > 0                          ? told
                         : kind == GpuInfo::Kind::software ? 2
                                                           : kUsualMultiprocessors,
      .shared_bytes = limits.maxComputeSharedMemorySize,
      .subgroup_size = subgroup_size,
      .can_fix_subgroup_size = can_fix,
      .has_memory_budget = has("VK_EXT_memory_budget"),
      .matrix_shape = may_cooperate ? matrix_shape(handle, subgroup_size) : std::nullopt};
}

std::optional<std::array<uint32_t, 3>> VulkanInstance::matrix_shape([[maybe_unused]] VkPhysicalDevice handle,
                                                                    [[maybe_unused]] uint32_t subgroup_size) const {
  std::optional<std::array<uint32_t, 3>> largest;
#ifdef VK_KHR_cooperative_matrix
  const auto list = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      api.vkGetInstanceProcAddr(handle_, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr || embedded_file("cooperative.spv").empty()) return std::nullopt;
  const VkCooperativeMatrixPropertiesKHR blank{INFER_TYPE(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
  for (const auto& kind : listed([&](auto... rest) { list(handle, rest...); }, blank)) {
    const std::array shape = {kind.MSize, kind.NSize, kind.KSize};
    const bool fits = kind.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && kind.BType == kind.AType &&
                      kind.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && kind.ResultType == kind.CType &&
                      kind.scope == VK_SCOPE_SUBGROUP_KHR && subgroup_size >= kind.MSize &&
                      subgroup_size <= 4 * kind.MSize &&
                      std::ranges::all_of(shape, [](uint32_t size) { return size == 8 || size == 16; });
    if (fits && shape > largest) largest = shape;
  }
#endif
  return largest;
}

}  // namespace infer::gpu
#endif
