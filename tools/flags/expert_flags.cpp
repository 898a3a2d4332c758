#include "tools/flags/expert_flags.h"

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "formats/pattern.h"

namespace infer::cli {
namespace {

std::array<std::string, 4> expert_tensors_of(size_t layer) {
  const auto name = [&](const char* matrix) { return str("blk.{}.ffn_{}_exps.weight", layer, matrix); };
  return {name("gate"), name("up"), name("down"), name("gate_up")};
}

/// One PATTERN=DEVICE of -ot.
struct TensorOverride {
  Pattern pattern;
  bool is_for_cpu;

  static TensorOverride of(std::string_view flag, std::string_view text) {
    const size_t sign = text.rfind('=');
    if (sign == std::string_view::npos) throw UsageError("{} takes PATTERN=DEVICE, not {}", flag, quote(text));
    try {
      return {Pattern(std::string(text.substr(0, sign))), lower_case(text.substr(sign + 1)) == "cpu"};
    } catch (const Error& error) {
      throw UsageError("in {}, {}", flag, error.what());
    }
  }

  bool names_experts() const {
    constexpr size_t kMostLayers = 256;
    const auto is_named = [&](const std::string& tensor) { return pattern.is_in(tensor); };
    for (size_t layer = 0; layer < kMostLayers; ++layer) {
      if (std::ranges::any_of(expert_tensors_of(layer), is_named)) return true;
    }
    return false;
  }
};

struct ExpertChoice {
  size_t first_layers = 0;
  std::vector<TensorOverride> overrides;

  /// A tensor follows the first pattern that it matches. A layer's experts stay together, so one tensor keeps them all.
  bool is_on_cpu(size_t layer) const {
    return layer < first_layers || std::ranges::any_of(expert_tensors_of(layer), [&](const std::string& tensor) {
             const auto matches = [&](const TensorOverride& each) { return each.pattern.is_in(tensor); };
             const auto first = std::ranges::find_if(overrides, matches);
             return first != overrides.end() && first->is_for_cpu;
           });
  }
};

}  // namespace

void add_expert_flags(Flags& flags, EngineOptions& options) {
  const auto choice = std::make_shared<ExpertChoice>();
  const auto is_on_cpu = [choice](size_t layer) { return choice->is_on_cpu(layer); };
  flags.add("--cpu-moe,-cmoe", options.cpu_experts, "Keep the experts on the CPU, and put the rest on the GPU");
  flags.add_reader("--n-cpu-moe,-ncmoe N", "The same for the experts of only the first N layers",
                   [=, &options](auto flag, const std::string& text) {
                     parse_value(flag, text, choice->first_layers);
                     options.cpu_experts_in = is_on_cpu;
                   });
  const auto read_overrides = [=, &flags, &options](auto flag, const std::string& text) {
    for (const std::string_view item : split(text, ',')) {
      const TensorOverride& added = choice->overrides.emplace_back(TensorOverride::of(flag, item));
      if (added.is_for_cpu && !added.names_experts())
        flags.warn(str("-ot {} is ignored: only experts and whole layers can stay on the CPU", quote(item)));
    }
    options.cpu_experts_in = is_on_cpu;
  };
  flags.add_reader("--override-tensor,-ot PATTERN=DEVICE", "", read_overrides);
  flags.hide();
}

void log_expert_layers(const EngineOptions& options, size_t layers) {
  if (!options.cpu_experts_in || options.cpu_experts) return;
  std::vector<size_t> chosen;
  for (size_t layer = 0; layer < layers; ++layer) {
    if (options.cpu_experts_in(layer)) chosen.push_back(layer);
  }
  log::debug("with a GPU, the experts of the layers [{}] stay on the CPU", join(chosen, ", "));
}

}  // namespace infer::cli
