#if INFER_HAS_VULKAN
#include "backend/gpu/vulkan_pipelines.h"

#include <set>

#include "backend/gpu/records.h"
#include "base/at_exit.h"
#include "base/log.h"
#include "base/machine.h"

namespace infer::gpu {
namespace {

/// Decorates all arithmetic on floats with NoContraction, which GLSL can only do variable by variable.
std::vector<uint32_t> without_contraction(std::string_view module) {
  // From the SPIR-V specification.
  constexpr uint32_t kExtInst = 12, kDecorate = 71, kFAdd = 129, kFSub = 131, kFMul = 133, kVectorTimesScalar = 142;
  constexpr uint32_t kFma = 50, kNoContraction = 42;
  constexpr size_t kHeaderWords = 5;
  const auto* const first = reinterpret_cast<const uint32_t*>(module.data());
  std::vector<uint32_t> words(first, first + module.size() / 4);
  std::vector<uint32_t> decorations;
  size_t place = 0;
  for (size_t at = kHeaderWords; at < words.size(); at += words[at] >> 16) {
    const uint32_t code = words[at] & 0xffff;
    if (code == kDecorate) place = at;
    if (code == kFAdd || code == kFSub || code == kFMul || code == kVectorTimesScalar ||
        (code == kExtInst && words[at + 4] == kFma))
      decorations.insert(decorations.end(), {3 << 16 | kDecorate, words[at + 2], kNoContraction});
  }
  words.insert(words.begin() + place, decorations.begin(), decorations.end());
  return words;
}

}  // namespace

VulkanPipelines::VulkanPipelines(const VulkanApi& vk, const VulkanCard& card, VkDevice device, VkPipelineLayout layout,
                                 const GpuOptions& options)
    : vk_(vk),
      card_(card),
      device_(device),
      layout_(layout),
      is_plain_(options.is_plain),
      key_("pipelines of " + arithmetic_of(card.info, options)) {
  const std::string saved = recall(key_).value_or("");
  saved_bytes_ = saved.size();
  const VkPipelineCacheCreateInfo info{INFER_TYPE(PIPELINE_CACHE_CREATE_INFO), .initialDataSize = saved.size(),
                                       .pInitialData = saved.data()};
  check_vulkan(vk_.vkCreatePipelineCache(device_, &info, nullptr, &cache_), card_.info);
}

VulkanPipelines::~VulkanPipelines() {
  for (const auto& [variant, pipeline] : pipelines_) vk_.vkDestroyPipeline(device_, pipeline, nullptr);
  vk_.vkDestroyPipelineCache(device_, cache_, nullptr);
}

void VulkanPipelines::abandon() {
  pipelines_.clear();
  cache_ = nullptr;
}

void VulkanPipelines::compile(std::span<const Launch> launches) {
  std::set<Variant> wanted;
  for (const Launch& launch : launches) {
    if (!pipelines_.contains(launch.variant)) wanted.insert(launch.variant);
  }
  if (wanted.empty()) return;
  const std::vector<Variant> missing(wanted.begin(), wanted.end());
  const Stopwatch stopwatch;
  std::mutex mutex;
  ThreadPool(std::min<size_t>(missing.size(), usable_cores()))
      .for_each(missing.size(), [&](size_t i, size_t /*thread*/) {
        VkPipeline made = compiled(missing[i]);
        const std::scoped_lock lock(mutex);
        pipelines_[missing[i]] = made;
      });
  log::debug("{} for {} took {:.2f} s", count_of(missing.size(), "kernel"), card_.info.name, stopwatch.seconds());
  save();
}

void VulkanPipelines::save() {
  size_t bytes = 0;
  if (vk_.vkGetPipelineCacheData(device_, cache_, &bytes, nullptr) != VK_SUCCESS || bytes <= saved_bytes_) return;
  std::string data(bytes, '\0');
  if (vk_.vkGetPipelineCacheData(device_, cache_, &bytes, data.data()) != VK_SUCCESS) return;
  remember(key_, std::string_view(data).substr(0, saved_bytes_ = bytes));
}

VkPipeline VulkanPipelines::compiled(const Variant& variant) const {
  std::string_view file = is_plain_ ? "" : embedded_file(str("{}_dot.spv", variant.name()));
  if (file.empty()) file = embedded_file(str("{}.spv", variant.name()));
  const std::vector<uint32_t> code = without_contraction(file);
  const VkShaderModuleCreateInfo source{INFER_TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = code.size() * sizeof code[0],
                                        .pCode = code.data()};
  VkShaderModule module = nullptr;
  check_vulkan(vk_.vkCreateShaderModule(device_, &source, nullptr, &module), card_.info);
  const AtExit destroy([&] { vk_.vkDestroyShaderModule(device_, module, nullptr); });
  // By the ids in prelude.glsl and the cooperative kernels.
  const auto [m, n, k] = card_.matrix_shape.value_or(std::array<uint32_t, 3>{});
  constexpr uint32_t kPaddedTileBytes = 4 * kLargeTile * 5 * 16;
  const uint32_t pitch = card_.shared_bytes >= kPaddedTileBytes ? 5 : 4;
  const uint32_t lanes = std::min(card_.subgroup_size, 32U);
  const uint32_t tile_threads = 8 * card_.subgroup_size;
  const uint32_t flash_threads = kFlashRows / std::max(m, 1U) * card_.subgroup_size;
  const std::array<uint32_t, 10> values = {variant.a, variant.b, lanes, VK_FALSE, tile_threads,
                                           m,         n,         k,     pitch,    flash_threads};
  std::array<VkSpecializationMapEntry, values.size()> entries{};
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, 4 * id, 4};
  const VkSpecializationInfo constants{entries.size(), entries.data(), sizeof values, values.data()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      INFER_TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
      .requiredSubgroupSize = card_.subgroup_size};
  const VkComputePipelineCreateInfo info{
      INFER_TYPE(COMPUTE_PIPELINE_CREATE_INFO),
      .stage = {INFER_TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .pNext = card_.can_fix_subgroup_size ? &size : nullptr,
                .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout_};
  VkPipeline made = nullptr;
  check_vulkan(vk_.vkCreateComputePipelines(device_, cache_, 1, &info, nullptr, &made), card_.info);
  return made;
}

}  // namespace infer::gpu
#endif
