// The products, norms and embeddings of ONNX exports.
#include <cmath>

#include "base/memory.h"
#include "formats/graphs/onnx.h"
#include "formats/packed/unpacker.h"
#include "formats/transforms.h"

namespace infer::graphs {
namespace {

constexpr std::string_view kPackedProduct =
    "MatMulNBits[K=_;N=_;bits?=_;block_size=_;accuracy_level?=_;weight_prepacked?=0]"
    "($x, $codes, $scales, $zeros, $groups, $bias)";

}  // namespace

Matcher::Match OnnxRecovery::gated(Name value) {
  return expect(value, "Mul(Mul($gate, Sigmoid($gate)), $up)", "feed-forward gate");
}

std::optional<Recovery::Normed> OnnxRecovery::find_norm(Name value) {
  constexpr double kUsualEpsilon = 1e-5;
  if (auto fused = find(value, "SkipSimplifiedLayerNormalization[epsilon=_]($a, $b, $gain)")) {
    note_size("rms_norm_eps", attribute(value, "epsilon"), value);
    return Normed{floats((*fused)["gain"], 1), output(value, 3), std::pair((*fused)["a"], (*fused)["b"])};
  }
  std::optional<Match> found =
      find(value, "SimplifiedLayerNormalization[axis?=-1;epsilon?=_;stash_type?=_]($x, $gain)");
  const bool is_traced = !found;
  if (is_traced)
    found = find(value, "Mul($gain, Mul($x, Div(1, Sqrt(Add(ReduceMean[keepdims=1](Pow($x, 2), -1), $epsilon)))))");
  if (!found) return std::nullopt;
  note_size("rms_norm_eps", is_traced ? number((*found)["epsilon"]) : attribute(value, "epsilon", kUsualEpsilon),
            value);
  Normed normed = {floats((*found)["gain"], 1), (*found)["x"]};
  if (auto sum = find(normed.input, "Add($a, $b)")) normed.terms = {(*sum)["a"], (*sum)["b"]};
  return normed;
}

Recovery::Linear OnnxRecovery::linear(Name value) {
  Linear result;
  if (auto sum = find(value, "Add($a, $b)")) {
    const bool is_first = constant((*sum)["a"]) != nullptr;
    result.bias = floats((*sum)[is_first ? "a" : "b"], 1);
    value = (*sum)[is_first ? "b" : "a"];
  }
  if (auto tied = find(value, "MatMul($x, Transpose[perm=1,0]($table))")) {
    note_stored(floats((*tied)["table"], 2), value);
    return {(*tied)["x"], value, floats((*tied)["table"], 2), result.bias};
  }
  if (auto plain = find(value, "MatMul($x, $matrix)")) {
    const Tensor matrix = floats((*plain)["matrix"], 2);
    note_stored(matrix, value);
    return {(*plain)["x"], value, forgetting(transposed(matrix), {matrix}), result.bias};
  }
  Match inputs = expect(value, kPackedProduct, "product");
  require(inputs["groups"].empty() && (inputs["bias"].empty() || !result.bias), value, "product");
  if (!inputs["bias"].empty()) result.bias = floats(inputs["bias"], 1);
  result.input = inputs["x"];
  result.product = value;
  result.weight = packed_matrix(value, inputs, count(value, "N"), count(value, "K"));
  return result;
}

Tensor OnnxRecovery::packed_matrix(Name node, const Match& inputs, size_t rows, size_t columns) {
  const double width = attribute(node, "bits", 4);
  const size_t group = count(node, "block_size");
  require((width == 2 || width == 4 || width == 8) && group % 8 == 0, node, "packing");
  const auto bits = static_cast<size_t>(width);
  const size_t groups = divide_up(columns, group);
  const auto by_rows = [&](std::string_view input, bool is_floats, size_t each) {
    const Constant* given = constant(inputs.find(input)->second);
    require(given != nullptr && given->kind == (is_floats ? Constant::Kind::floats : Constant::Kind::codes) &&
                given->size() == rows * each,
            node, "packing");
    return Tensor{given->stored.name, {rows, each}, given->stored.encoding, given->stored.view};
  };
  const Tensor codes = by_rows("codes", false, groups * group * bits / 8);
  const Tensor scales = by_rows("scales", true, groups);
  const Tensor zeros = inputs.at("zeros").empty() ? Tensor() : by_rows("zeros", false, divide_up(groups * bits, 8));
  note_stored(codes, node);
  packed::CodeMatrix matrix = {
      codes.name,
      {rows, columns},
      bits,
      group,
      packed::streams_along_rows(codes, bits, columns),
      [=](size_t row, size_t number) {
        const uint8_t zero =
            zeros.view ? packed::field_at(zeros.view.get() + row * zeros.columns(), number, bits) : 1U << (bits - 1);
        return packed::Terms{packed::float_at(scales, row * groups + number), zero};
      }};
  const packed::Room room = packed::room_for(matrix);
  const Tensor result = forgetting(packed::tensor_of(std::move(matrix), room), {codes, scales, zeros});
  note_packing(str("MatMulNBits with {} bits", bits), result);
  return result;
}

void OnnxRecovery::add_embedding(Name value, Linear head) {
  const auto is_head = [&](Name table) {
    return constant(table) != nullptr && constant(table)->stored.name == head.weight.name;
  };
  // It cuts off the padding of a last block.
  if (auto cut = find(value, "Slice($x, 0, $end, -1)");
      cut && number((*cut)["end"]) == static_cast<double>(head.weight.columns()))
    value = (*cut)["x"];
  bool is_tied = true;
  if (auto lookup = find(value,
                         "GatherBlockQuantized[bits=_;block_size=_;gather_axis=0;quantize_axis=1](Reshape($codes, "
                         "$shape), input_ids, $scales, $zeros)")) {
    Match other = expect(head.product, kPackedProduct, "head");
    const auto same_size = [&](const char* key) { return attribute(value, key) == attribute(head.product, key, 4); };
    const auto same_input = [&](const char* key) { return (*lookup)[key] == other[key]; };
    require(numbers((*lookup)["shape"])[0] == static_cast<double>(head.weight.rows()) && same_size("bits") &&
                same_size("block_size") && same_input("codes") && same_input("scales") && same_input("zeros"),
            value, "embedding");
  } else if (auto shared = find(value, "Gather[axis?=0](Transpose[perm=1,0]($table), input_ids)")) {
    require(is_head((*shared)["table"]) && !head.weight.view && info(head.weight.encoding).is_float(), value,
            "embedding");
    head.weight = head.weight.in_memory();  // or each token would touch the whole of the file's matrix
  } else {
    const Name table = expect(value, "Gather[axis?=0]($table, input_ids)", "embedding")["table"];
    is_tied = is_head(table) && head.weight.view;
    if (!is_tied) add("embed_tokens.weight", floats(table, 2));
  }
  add(is_tied ? "embed_tokens.weight" : "lm_head.weight", head.weight);
}

Tensor OnnxRecovery::floats(Name value, size_t axes) const {
  const Constant* given = constant(value);
  require(given != nullptr && given->kind == Constant::Kind::floats && given->shape.size() == axes, value, "weights");
  return given->stored;
}

bool OnnxRecovery::note_shared(const std::string& role, Name value) {
  const auto [noted, is_new] = shared_.emplace(role, value);
  require(noted->second == value, value, role);
  return is_new;
}

}  // namespace infer::graphs
