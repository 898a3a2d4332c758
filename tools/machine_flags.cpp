#include "tools/machine_flags.h"

#include <memory>
#include <utility>

#include "base/error.h"
#include "base/strings.h"

namespace infer::cli {

void add_isa_flag(Flags& flags, std::string& isa) {
  flags.add_choice("--isa auto|portable|avx2|avx512|neon|neon-i8mm", isa, "For the CPU; see `infer devices`");
}

void add_machine_flags(Flags& flags, EngineOptions& options) {
  flags.group("Machine");
  flags.add("-t,--threads N", options.threads, "Default: the physical cores");
  flags.add("-b,--batch-size N", options.batch_size, "Tokens in a step (512)");
  flags.add("--device auto|cpu|reference|cuda|vulkan|metal", options.device,
            "Or one from `infer devices`, such as cuda:1");
  add_isa_flag(flags, options.isa);
  flags.add_reader("--cache-type,-ctk,-ctv f16|q8_0|f32", "How keys and values are both kept (f16)",
                   [&options, given = std::make_shared<bool>()](auto /*flag*/, const std::string& text) {
                     if (std::exchange(*given, true) && options.cache_type != lower_case(text)) {
                       throw UsageError("keys and values share one cache type, so give only one");
                     }
                     options.cache_type = lower_case(text);
                   });
  flags.add_reader("--gpu-layers,--n-gpu-layers,-ngl N", "Layers to put on a GPU. Default: as many as fit",
                   [&options](auto flag, const std::string& text) {
                     int layers = 0;
                     parse_value(flag, text, layers);
                     options.gpu_layers = layers < 0 ? std::nullopt : std::optional<size_t>(layers);
                   });
  flags.add("--cpu-moe,-cmoe", options.cpu_experts, "Keep the experts on the CPU, and put the rest on the GPU");
  flags.add_reader("--cache-size SIZE",
                   "The most for the cache, such as 4GB. Default: half of what is free, or a GPU's rest",
                   [&options](auto flag, const std::string& text) { options.cache_size = parse_size(flag, text); });
}

std::string backend_name(const EngineOptions& resolved) {
  return resolved.device == "cpu" ? str("cpu ({})", resolved.isa) : resolved.device;
}

}  // namespace infer::cli
