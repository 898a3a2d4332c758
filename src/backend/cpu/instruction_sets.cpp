#include "backend/cpu/instruction_sets.h"

#include <algorithm>

#include "backend/cpu.h"
#include "backend/cpu/agreement.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"

namespace infer {
namespace {

/// Its kernels are null where this CPU cannot run them.
struct InstructionSet {
  std::string_view name;
  const cpu::Kernels* (*kernels)();
};

const CpuFeatures& features() {
  static const CpuFeatures kFeatures = cpu_features();
  return kFeatures;
}

#ifdef __x86_64__
/// An emulated build needs only AVX2.
bool has(bool CpuFeatures::*feature) { return features().*(INFER_EMULATE_AVX512 ? &CpuFeatures::avx2 : feature); }

#define INFER_ON_X86(feature, kernels) [] { return has(&CpuFeatures::feature) ? (kernels) : nullptr; }

/// VBMI changes no result, so it has no name of its own.
template <bool HasBf16>
const cpu::Kernels* avx512() {
  static const cpu::Kernels kExtended = [] {
    cpu::Kernels kernels = cpu::avx512_kernels;
    if (HasBf16) kernels.rounded_bf16 = &cpu::avx512_bf16_product;
    if (has(&CpuFeatures::avx512_vbmi)) kernels.faster_product = cpu::avx512_vbmi::code_book_product;
    return kernels;
  }();
  return &kExtended;
}

const cpu::Kernels* amx() {
  static const cpu::Kernels kExtended = [] {
    cpu::Kernels kernels = *avx512<true>();
    kernels.rounded_bf16 = &cpu::amx_bf16_product;
    kernels.uses_amx = true;
    return kernels;
  }();
  static const bool kWorks = [] {
    if (!INFER_EMULATE_AVX512 && !request_amx()) return false;
    if (cpu::products_agree(kExtended, *avx512<true>())) return true;
    log::warning("AMX gives other products than AVX-512 on this CPU, so it is not used");
    return false;
  }();
  return kWorks ? &kExtended : nullptr;
}
#else
#define INFER_ON_X86(feature, kernels) nullptr
#endif

#ifdef __aarch64__
#define INFER_ON_ARM(feature, kernels) [] { return features().feature ? (kernels) : nullptr; }
#else
#define INFER_ON_ARM(feature, kernels) nullptr
#endif

/// The best first.
constexpr InstructionSet kSets[] = {
    {"amx", INFER_ON_X86(amx, amx())},
    {"avx512-bf16", INFER_ON_X86(avx512_bf16, avx512<true>())},
    {"avx512", INFER_ON_X86(avx512_vnni, avx512<false>())},
    {"avx512bw", INFER_ON_X86(avx512, &cpu::avx512bw_kernels)},
    {"avx-vnni", INFER_ON_X86(avx_vnni, &cpu::avx_vnni_kernels)},
    {"avx2", INFER_ON_X86(avx2, &cpu::avx2_kernels)},
    {"neon-i8mm", INFER_ON_ARM(i8mm, &cpu::neon_i8mm_kernels)},
    {"neon", INFER_ON_ARM(dot_product, &cpu::neon_kernels)},
    {"neon-base", INFER_ON_ARM(neon, &cpu::neon_base_kernels)},
    {"portable", [] { return &cpu::portable_kernels; }},
};

bool is_usable(const InstructionSet& set) { return set.kernels != nullptr && set.kernels() != nullptr; }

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

const cpu::Kernels& cpu::kernels_for(std::string_view instruction_set) { return *find(instruction_set).kernels(); }

cpu::ProductKernel cpu::choose_product(const Kernels& kernels, Encoding encoding, bool may_round) {
  if (may_round && encoding == Encoding::bf16 && kernels.rounded_bf16 != nullptr) return *kernels.rounded_bf16;
  ProductKernel kernel = kernels.faster_product != nullptr ? kernels.faster_product(encoding) : ProductKernel{};
  if (kernel.multiply == nullptr) kernel = kernels.product(encoding);
  if (kernels.uses_amx && kernel.multiply_with_amx != nullptr) kernel.multiply = kernel.multiply_with_amx;
  return kernel;
}

}  // namespace infer
