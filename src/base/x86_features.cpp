// Every system lets a program ask an x86 CPU itself. Arm's features come from the system, in posix/machine.cpp.
#ifdef __x86_64__
#include <cpuid.h>

#include "base/machine.h"

namespace infer {
namespace {

struct CpuidLeaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  CpuidLeaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
};

template <int... Bit>
bool has_bits(unsigned word) {
  return (((word >> Bit & 1) != 0) && ...);
}

/// A bit for each set of registers that the system keeps when it switches threads.
unsigned kept_registers() {
  unsigned low = 0;
  unsigned high = 0;
  if (has_bits<27>(CpuidLeaf(1, 0).ecx)) asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

}  // namespace

CpuFeatures cpu_features() {
  static const CpuFeatures known = [] {
    const unsigned kept = kept_registers();
    const CpuidLeaf basic(1, 0);
    const CpuidLeaf extended(7, 0);
    const CpuidLeaf further(7, 1);
    CpuFeatures features;
    features.avx2 = has_bits<1, 2>(kept) && has_bits<12, 28, 29>(basic.ecx) && has_bits<5>(extended.ebx);
    features.avx_vnni = features.avx2 && has_bits<4>(further.eax);
    features.avx512 = features.avx2 && has_bits<5, 6, 7>(kept) && has_bits<16, 17, 30, 31>(extended.ebx);
    features.avx512_vnni = features.avx512 && has_bits<11>(extended.ecx);
    features.avx512_vbmi = features.avx512 && has_bits<1>(extended.ecx);
    features.avx512_bf16 = features.avx512_vnni && has_bits<5>(further.eax);
    features.amx = features.avx512_bf16 && has_bits<17, 18>(kept) && has_bits<22, 24, 25>(extended.edx);
    return features;
  }();
  return known;
}

}  // namespace infer
#endif
