#include "backend/cpu/instruction_sets.h"

#include <algorithm>

#include "backend/cpu.h"
#include "backend/cpu/amx.h"
#include "base/error.h"
#include "base/machine.h"

namespace infer {
namespace {

/// Its kernels are null where this CPU cannot run them.
struct InstructionSet {
  std::string_view name;
  const cpu::Kernels* (*kernels)(const CpuFeatures& features);
};

#ifdef __x86_64__
/// An emulated build needs only AVX2.
#define INFER_ON_X86(feature, kernels) \
  [](const CpuFeatures& has) { return (INFER_EMULATE_AVX512 ? has.avx2 : has.feature) ? (kernels) : nullptr; }

const cpu::Kernels* with_bf16() {
  static const cpu::Kernels kWithBf16 = [] {
    cpu::Kernels kernels = cpu::avx512_kernels;
    kernels.rounded_bf16 = &cpu::avx512_bf16_product;
    return kernels;
  }();
  return &kWithBf16;
}
#else
#define INFER_ON_X86(feature, kernels) nullptr
#endif

#ifdef __aarch64__
#define INFER_ON_ARM(feature, kernels) [](const CpuFeatures& has) { return has.feature ? (kernels) : nullptr; }
#else
#define INFER_ON_ARM(feature, kernels) nullptr
#endif

/// The best first.
constexpr InstructionSet kSets[] = {
    {"amx", INFER_ON_X86(amx, cpu::checked_amx_kernels(*with_bf16()))},
    {"avx512-bf16", INFER_ON_X86(avx512_bf16, with_bf16())},
    {"avx512", INFER_ON_X86(avx512_vnni, &cpu::avx512_kernels)},
    {"avx512bw", INFER_ON_X86(avx512, &cpu::avx512bw_kernels)},
    {"avx-vnni", INFER_ON_X86(avx_vnni, &cpu::avx_vnni_kernels)},
    {"avx2", INFER_ON_X86(avx2, &cpu::avx2_kernels)},
    {"neon-i8mm", INFER_ON_ARM(i8mm, &cpu::neon_i8mm_kernels)},
    {"neon", INFER_ON_ARM(dot_product, &cpu::neon_kernels)},
    {"neon-base", INFER_ON_ARM(neon, &cpu::neon_base_kernels)},
    {"portable", [](const CpuFeatures& /*features*/) { return &cpu::portable_kernels; }},
};

const CpuFeatures& features() {
  static const CpuFeatures kFeatures = cpu_features();
  return kFeatures;
}

bool is_usable(const InstructionSet& set) { return set.kernels != nullptr && set.kernels(features()) != nullptr; }

bool is_recommended(const InstructionSet& set) { return set.name != "neon-i8mm" || !features().slow_i8mm; }

const InstructionSet& find(std::string_view name) {
  for (const InstructionSet& set : kSets) {
    if ((name == "auto" ? is_recommended(set) : name == set.name) && is_usable(set)) return set;
  }
  throw Error("this CPU lacks the instruction set {}; choose one of auto, {}", quote(name),
              join(usable_instruction_sets(), ", "));
}

}  // namespace

std::vector<std::string_view> known_instruction_sets() {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : kSets) names.push_back(set.name);
  return names;
}

std::vector<std::string_view> usable_instruction_sets() {
  std::vector<std::string_view> names;
  for (const bool recommended : {true, false}) {
    for (const InstructionSet& set : kSets) {
      if (is_recommended(set) == recommended && is_usable(set)) names.push_back(set.name);
    }
  }
  return names;
}

std::string_view choose_instruction_set(std::string_view name) { return find(name).name; }

const cpu::Kernels& cpu::kernels_for(std::string_view instruction_set) {
  return *find(instruction_set).kernels(features());
}

}  // namespace infer
