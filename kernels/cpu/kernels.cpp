// Compiled once for each instruction set. The table is the only symbol that leaves this file.
#include "kernels/cpu/kernels.h"

#include "kernels/cpu/attention.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/recurrent.h"

namespace infer::cpu {

void INFER_ISA_ROUND(const RoundingJob& job);

constinit const Kernels INFER_ISA_TABLE = {
    .product = product,
    .finish = finish,
    .scale = scale,
    .normalize = normalize,
    .rotate = rotate,
    .combine = combine,
    .convolve = convolve,
    .delta_rule = delta_rule,
    .attention_q8 = kAttentionOver<int8_t>,
    .attention_f16 = kAttentionOver<Half>,
    .attention_f32 = kAttentionOver<float>,
    .merge_softmax = merge_softmax,
    .round = INFER_ISA_ROUND,
};

}  // namespace infer::cpu
