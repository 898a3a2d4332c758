// How optimum-intel spells a decoder in OpenVINO's IR, and NNCF its compressed weights.
#include "formats/graphs/scaled_codes.h"

namespace infer::graphs {
namespace {

/// Groups have an axis of their own until the end.
std::optional<Weights> find_openvino_weights(const Matcher& matcher, Name value) {
  if (matcher.constant(value) != nullptr) return plain_weights(matcher.constant(value));
  const Shape shape = matcher.shape(value);
  if (auto joined = matcher.find(value, "Reshape[special_zero=_]($groups, _)")) value = (*joined)["groups"];
  auto parts = matcher.find(
      value, Matcher::Patterns{"Multiply(Subtract($codes, $zeros), $scales)", "Multiply($codes, $scales)"});
  if (!parts) return std::nullopt;
  const Constant* codes = matcher.constant((*parts)["codes"]);
  const Constant* scales = matcher.constant((*parts)["scales"]);
  const Constant* zeros = matcher.constant((*parts)["zeros"]);
  if (shape.size() != 2 || codes == nullptr || scales == nullptr || (zeros == nullptr) != (*parts)["zeros"].empty() ||
      codes->shape.size() < 2 || codes->shape[0] != shape[0])
    return std::nullopt;
  Shape for_each_group = codes->shape;
  for_each_group.back() = 1;
  if (scales->shape != for_each_group || (zeros != nullptr && zeros->size() > 1 && zeros->shape != for_each_group))
    return std::nullopt;
  return packed_weights({*codes, *scales, zeros, shape, {shape[0], scales->size() / shape[0]}});
}

Spelling make_openvino_spelling() {
  const std::string root = "Sqrt(Add(ReduceMean[keep_dims=true](Power($x, 2), -1), $epsilon))";
  const auto attention = [](std::string_view inner) {
    return str("Reshape[special_zero=_](Transpose(ScaledDotProductAttention{}, {{0,2,1,3}}), _)", inner);
  };
  const auto rotation = [](std::string_view high, std::string_view low) {
    return str("Add(Multiply($x, $cosines), Multiply(Concat[axis=-1](Multiply($high={}, -1), $low={}), $sines))", high,
               low);
  };
  const auto angles = [](std::string_view frequencies) {
    return str(
        "Concat[axis=-1]($once=Transpose(MatMul[transpose_a=false;transpose_b=false]({}, $positions), {{0,2,1}}), "
        "$once)",
        frequencies);
  };
  return {.exporter = "optimum-intel",
          .find_weights = find_openvino_weights,
          .sum = {"Add($a, $b)"},
          .product = {"Multiply($a, $b)"},
          .linear = {"MatMul[transpose_a=false;transpose_b=true]($x, $matrix)"},
          .normalized = {str("Multiply($x, Divide[m_pythondiv?=_](1, {}))", root)},
          .silu = {"Multiply(Swish($gate), $up)"},
          .gelu = {"Multiply(Gelu[approximation_mode=TANH]($gate), $up)"},
          .softcap = {"Multiply(Tanh(Divide[m_pythondiv?=_]($x, $divisor)), $cap)"},
          .lookup = {"Gather[batch_dims=0]($table, $tokens, 0)"},
          .token_steps = {"Convert[destination_type=i32]($x)"},
          .attention = {attention("[causal=false]($queries, $keys, $values, $mask, $scale)")},
          .cache_steps = {"Reshape[special_zero=_](Broadcast[mode=bidirectional](Unsqueeze($x, 2), _), _)",
                          "Concat[axis=-2|2](_, $x)"},
          .swap = {"Transpose($x, {0,2,1,3})", "Reshape[special_zero=true]($x, {0,1,-1,0})"},  // for one head
          .reshape = {"Reshape[special_zero=_]($x, _)"},
          .rotation = {rotation("Slice($x, _, 9223372036854775807, 1, 3)", "Slice($x, 0, _, 1, 3)")},
          .table_steps = {"Unsqueeze($x, 1)", "Gather[batch_dims=0]($x, _, 0)", "Slice($x, 0, _, 1, 0)"},
          .cosine = {"Cos($angles)"},
          .sine = {"Sin($angles)"},
          .angles = {angles("Broadcast[mode=bidirectional]($frequencies, _)"), angles("$frequencies")},
          .shape_op = "ShapeOf",
          .matrix_op = "MatMul",
          .order_ops = {"Greater", "GreaterEqual", "Less", "LessEqual"}};
}

}  // namespace

const Spelling& openvino_spelling() {
  static const Spelling spelling = make_openvino_spelling();
  return spelling;
}

}  // namespace infer::graphs
