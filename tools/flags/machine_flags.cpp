#include "tools/flags/machine_flags.h"

#include <array>

#include "backend/cpu.h"
#include "base/error.h"
#include "base/strings.h"
#include "tools/flags/expert_flags.h"

namespace infer::cli {
namespace {

/// It also takes llama.cpp's names: "none", "CUDA0" and "MTL0".
std::string device_named(std::string_view typed) {
  const std::string name = lower_case(typed);
  if (name == "none") return "cpu";
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const std::string api = name.substr(0, digits) == "mtl" ? "metal" : name.substr(0, digits);
  const bool is_numbered = digits < name.size() && (api == "cuda" || api == "vulkan" || api == "metal");
  return is_numbered ? str("{}:{}", api, name.substr(digits)) : name;
}

std::string devices_named(const std::string& typed) {
  std::vector<std::string> names;
  for (const std::string_view name : split(typed, ',')) names.push_back(device_named(name));
  return join(names, ",");
}

/// llama.cpp also takes slashes between them.
std::vector<float> shares_named(std::string_view flag, const std::string& typed) {
  const std::string text = replaced(typed, "/", ",");
  std::vector<float> shares;
  for (const std::string_view share : split(text, ',')) parse_value(flag, std::string(share), shares.emplace_back());
  return shares;
}

/// Nothing stands for as many as fit. llama.cpp also spells auto and all as -1 and -2.
std::optional<size_t> gpu_layers_named(std::string_view flag, const std::string& text) {
  if (text == "auto") return std::nullopt;
  if (text == "all" || text == "-2") return INT32_MAX;
  int layers = 0;
  parse_value(flag, text, layers);
  return layers < 0 ? std::nullopt : std::optional<size_t>(layers);
}

/// llama.cpp has more types. Each gets our smallest that is as exact.
std::string cache_type_named(Flags& flags, const std::string& text) {
  static constexpr std::array<std::string_view, 5> kOurs = {"auto", "f16", "q8_0", "q4_0", "f32"};
  static constexpr std::array<std::string_view, 4> kBelow8Bits = {"q4_1", "iq4_nl", "q5_0", "q5_1"};
  const std::string asked = lower_case(text);
  std::string ours = asked == "bf16" ? "f32" : std::ranges::count(kBelow8Bits, asked) > 0 ? "q8_0" : asked;
  if (std::ranges::count(kOurs, ours) == 0)
    throw UsageError("the cache type {} is not supported; choose auto, f16, q8_0, q4_0 or f32", quote(text));
  if (ours != asked) flags.warn(str("there is no {} cache, so the larger {} is used", asked, ours));
  return ours;
}

/// CLI11 reads flags in the order of their declaration, so those for keys or values alone win.
void add_cache_type_flags(Flags& flags, EngineOptions& options) {
  options.value_cache_type = options.cache_type;
  flags.add_reader("--cache-type auto|f16|q8_0|q4_0|f32", "How keys and values are kept; auto has 16 bits",
                   [&](auto /*flag*/, const std::string& text) {
                     options.value_cache_type = options.cache_type = cache_type_named(flags, text);
                   });
  const auto add_one = [&](const char* spellings, const char* help, std::string& type) {
    flags.add_reader(str("{} auto|f16|q8_0|q4_0|f32", spellings), help,
                     [&](auto /*flag*/, const std::string& text) { type = cache_type_named(flags, text); });
  };
  add_one("--cache-type-k,-ctk", "The same for the keys alone", options.cache_type);
  add_one("--cache-type-v,-ctv", "The same for the values alone", options.value_cache_type);
}

}  // namespace

void add_isa_flag(Flags& flags, std::string& isa) {
  std::vector<std::string_view> names = known_instruction_sets();
  names.insert(names.begin(), "auto");
  flags.add_choice("--isa NAME", isa, "The CPU's instruction set; see `infer devices`", names);
}

void add_device_flag(Flags& flags, std::string& device) {
  flags.add_reader("--device auto|cpu|reference|cuda|vulkan|metal",
                   "Or one from `infer devices`, such as cuda:1, or a list",
                   [&](auto /*flag*/, const std::string& text) { device = devices_named(text); });
}

void add_machine_flags(Flags& flags, EngineOptions& options, Residence& residence) {
  flags.group("Machine");
  flags.add("-t,--threads N", options.threads, "Default: the physical cores");
  flags.add("-b,--batch-size N", options.batch_size, "Tokens in a step (512)");
  add_device_flag(flags, options.device);
  add_isa_flag(flags, options.isa);
  add_cache_type_flags(flags, options);
  flags.add_reader("--gpu-layers,--n-gpu-layers,-ngl N",
                   "Layers to put on a GPU, or all. Default, or auto: as many as fit",
                   [&](auto flag, const std::string& text) { options.gpu_layers = gpu_layers_named(flag, text); });
  flags.add_reader("--tensor-split,-ts N,...",
                   "Each GPU's share of the layers. Default: by free memory, if one is too small",
                   [&](auto flag, const std::string& text) { options.tensor_split = shares_named(flag, text); });
  add_expert_flags(flags, options);
  flags.add_switch("--no-op-offload", options.offloads_prompts,
                   "Never pass the CPU's weights through a GPU for a long prompt", false);
  flags.add_reader("--cache-size SIZE",
                   "The most for the cache, such as 4GB. Default: half of what is free, or a GPU's rest",
                   [&options](auto flag, const std::string& text) { options.cache_size = parse_size(flag, text); });
  flags.add("--no-mmap", residence.is_copied, "Read the weights into memory, instead of mapping their file");
  flags.add("--mlock", residence.is_locked, "Lock the weights in memory, so that they are never paged out");
}

std::string backend_name(const EngineOptions& resolved) {
  return resolved.device == "cpu" ? str("cpu ({})", resolved.isa) : resolved.device;
}

}  // namespace infer::cli
