#include "sample/sampler_names.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/strings.h"

namespace infer {
namespace {

struct SamplerName {
  std::string_view name;
  char letter;
  /// Nothing for those that a list may name to no effect, since no setting that turns them on is accepted.
  std::optional<SamplerStage> stage;
  std::string_view alias = name;
};

constexpr std::array kSamplerNames = {
    SamplerName{"penalties", 'e', SamplerStage::penalties},
    SamplerName{"dry", 'd', SamplerStage::dry},
    SamplerName{"top_k", 'k', SamplerStage::top_k},
    SamplerName{"typ_p", 'y', SamplerStage::typical, "typ"},
    SamplerName{"typical_p", 'y', SamplerStage::typical, "typical"},
    SamplerName{"top_p", 'p', SamplerStage::top_p, "nucleus"},
    SamplerName{"min_p", 'm', SamplerStage::min_p},
    SamplerName{"xtc", 'x', SamplerStage::xtc},
    SamplerName{"temperature", 't', SamplerStage::temperature, "temp"},
    SamplerName{"top_n_sigma", 's', std::nullopt},
    SamplerName{"adaptive_p", 'a', std::nullopt},
    SamplerName{"tfs_z", 'f', std::nullopt, "tfs"},
};

/// "top_k", "Top-K" and "topk" are one name.
std::string bare_name(std::string_view name) {
  std::string bare = lower_case(trimmed(name));
  std::erase_if(bare, [](char letter) { return letter == '_' || letter == '-'; });
  return bare;
}

}  // namespace

std::vector<SamplerStage> stages_named(const std::vector<std::string>& names) {
  constexpr size_t kMost = 32;  // of them, and of a name's bytes
  if (names.size() > kMost) throw UsageError("there are more than {} samplers", kMost);
  std::vector<SamplerStage> stages;
  for (const std::string& name : names) {
    const auto known = std::ranges::find_if(kSamplerNames, [bare = bare_name(name)](const SamplerName& each) {
      return bare == bare_name(each.name) || bare == each.alias;
    });
    if (known == kSamplerNames.end() || name.size() > kMost)
      throw UsageError("the sampler {} is not supported; choose from {}", quote(name),
                       "penalties, dry, top_k, typ_p, top_p, min_p, xtc, temperature");
    if (known->stage) stages.push_back(*known->stage);
  }
  return stages;
}

std::vector<std::string> samplers_by_letter(std::string_view letters) {
  if (letters.size() > kSamplerNames.size()) throw UsageError("{} has too many letters for samplers", quote(letters));
  std::vector<std::string> names;
  for (const char letter : letters) {
    const auto known = std::ranges::find(kSamplerNames, letter, &SamplerName::letter);
    if (known == kSamplerNames.end())
      throw UsageError("the sampler {} is not supported; choose from the letters edkypmxt", quote({&letter, 1}));
    names.emplace_back(known->name);
  }
  return names;
}

}  // namespace infer
