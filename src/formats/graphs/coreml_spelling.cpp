// How coremltools spells a decoder that PyTorch has traced. coreml_reader.cpp has the order of the inputs.
#include "formats/graphs/coreml_weights.h"

namespace infer::graphs {
namespace {

Spelling make_coreml_spelling() {
  const auto joined = [](std::string_view heads) { return str("reshape(transpose[perm=0,2,1,3]({}), _)", heads); };
  const auto weighed = [&](std::string_view scores) {
    return joined(str("matmul[transpose_x=0;transpose_y=0](softmax[axis=-1](add({}, $mask)), $values)", scores));
  };
  const std::string dot = "matmul[transpose_x=0;transpose_y=1]";
  const std::string gather = "gather[axis=0;batch_dims?=0;validate_indices?=_]";
  return {.exporter = "coremltools",
          .find_weights = find_coreml_weights,
          .sum = {"add($a, $b)"},
          .product = {"mul($a, $b)"},
          .linear = {"linear($x, $matrix, $bias)"},
          .normalized = {"mul($x, rsqrt[epsilon?=_](add(reduce_mean[axes=-1;keep_dims=1](pow($x, 2)), $epsilon)))"},
          .silu = {"mul(silu($gate), $up)"},
          .gelu = {"mul(gelu[mode=TANH_APPROXIMATION]($gate), $up)"},
          .softcap = {"mul(tanh(mul($x, $reciprocal)), $cap)"},
          .lookup = {gather + "($table, $tokens)"},
          // The second counts negative ids from the table's end.
          .token_steps = {"cast[dtype=int16|uint16|int32]($x)", "select($x, add($x, _), greater_equal($x, 0))"},
          .attention = {joined("scaled_dot_product_attention($queries, $keys, $values, $mask)"),
                        weighed(dot + "(mul($queries, $scale), $keys)"),
                        weighed("mul(" + dot + "($queries, $keys), $scale)")},
          .cache_steps = {"reshape(tile(expand_dims[axes=2]($x), _), _)", "slice_by_index[...]($x, _, _)",
                          "slice_update[...](_, _, _, $x)", "concat[axis=-2|2;interleave=0](_, $x)"},
          .swap = {"transpose[perm=0,2,1,3|0,2,-3,-1]($x)"},
          .reshape = {"reshape($x, _)"},
          .rotation = {"add(mul($x, $cosines), mul(concat[axis=-1;interleave=0]("
                       "  mul($high=slice_by_index[end_mask=1,1,1,1]($x, _, _), -1),"
                       "  $low=slice_by_index[end_mask=1,1,1,0]($x, {0,0,0,0}, _)), $sines))"},
          .table_steps = {"expand_dims[axes=1]($x)", gather + "($x, _)", "slice_by_index[end_mask=0,1]($x, {0,0}, _)"},
          .cosine = {"cos($angles)"},
          .sine = {"sin($angles)"},
          .angles =
              {"concat[axis=-1;interleave=0]("
               "  $once=transpose[perm=0,2,1](matmul[transpose_x=0;transpose_y=0]($frequencies, $positions)), $once)"},
          .shape_op = "shape",
          .matrix_op = "linear"};
}

}  // namespace

const Spelling& coreml_spelling() {
  static const Spelling spelling = make_coreml_spelling();
  return spelling;
}

}  // namespace infer::graphs
