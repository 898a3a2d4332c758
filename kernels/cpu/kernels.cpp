// The table of an instruction set. Like each source file of this folder, it is compiled once for each set.
#include "kernels/cpu/kernels.h"

#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/float_attention.h"
#include "kernels/cpu/parts.h"
#include "kernels/cpu/recurrent.h"
#include "kernels/cpu/row_attention.h"
#include "kernels/cpu/short_attention.h"
#include "kernels/cpu/streams.h"

#ifdef INFER_HAS_INTEGER_ATTENTION
#include "kernels/cpu/integer_attention.h"
#endif

namespace infer::cpu {

constinit const Kernels INFER_ISA_TABLE = {
    .product = INFER_ISA::product,
    .finish = finish,
    .scale = scale,
    .normalize = normalize,
    .clip = clip,
    .rotate = rotate,
    .combine = combine,
    .convolve = convolve,
    .pool = pool,
    .linear_attention = linear_attention,
    .add_weighted = add_weighted,
    .dot = dot_product,
    .rows = kRowKernels,
    .float_attention = kFloatAttention,
#ifdef INFER_HAS_INTEGER_ATTENTION
    .integer_attention = kIntegerAttention,
#endif
    .attend_within = attend_within,
    .mix = mix,
    .merge_softmax = merge_softmax,
    .round = INFER_BASE_ISA::round_rows,
};

}  // namespace infer::cpu
