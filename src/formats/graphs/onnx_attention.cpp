// The two ways in which ONNX exports spell attention, and their rotary positions.
#include <cmath>

#include "formats/graphs/onnx.h"
#include "formats/transforms.h"

namespace infer::graphs {
namespace {

Recovery::Linear rows_of(Recovery::Linear whole, size_t first, size_t count) {
  whole.weight = slice_rows(whole.weight, first, count);
  if (whole.bias) {
    const std::vector<float> all = whole.bias->decode_all();
    whole.bias = Tensor::of_floats("", {count}, {all.data() + first, all.data() + first + count});
  }
  return whole;
}

}  // namespace

Recovery::Attention OnnxRecovery::attention(Name value) {
  Attention heads = find(value, "Reshape[allowzero?=0](_, _)") ? traced_attention(value) : fused_attention(value);
  require(std::abs(heads.scale * std::sqrt(heads.head_size) - 1) < 1e-5, value, "scale of attention");
  heads.rope = rope_;
  return heads;
}

std::optional<Tensor> OnnxRecovery::fused_head_gain(Name& value) {
  std::optional<Match> outer = find(value, "Reshape[allowzero?=0]($normed, _)");
  if (!outer) return std::nullopt;
  const Normed normed = norm((*outer)["normed"]);
  Match inner = expect(normed.input, "Reshape[allowzero?=0]($x, $shape)", "norm of heads");
  require(numbers(inner["shape"]) == std::vector<double>{0, -1, static_cast<double>(normed.gain.columns())}, value,
          "norm of heads");
  value = inner["x"];
  return normed.gain;
}

Recovery::Linear OnnxRecovery::traced_heads(Name value, size_t& size, std::optional<Tensor>& gain) {
  constexpr std::string_view kReshape = "Reshape[allowzero=0]($x, Concat[axis=0](_, _, -1, $size))";
  value = expect(value, "Transpose[perm=0,2,1,3]($x)", "heads")["x"];
  if (!find(value, kReshape)) {
    const Normed normed = norm(value);
    gain = normed.gain;
    value = normed.input;
  }
  Match heads = expect(value, kReshape, "heads");
  const double own = number(heads["size"]);
  require(own >= 1 && own <= INT32_MAX && (size == 0 || static_cast<double>(size) == own), value, "heads");
  size = static_cast<size_t>(own);
  return linear(heads["x"]);
}

Name OnnxRecovery::before_rope(Name value) {
  Match turn = expect(value,
                      "Add(Mul($x, Unsqueeze(Mul(Cos($angles), $magnitude), 1)),"
                      "    Mul(Concat[axis=-1](Neg(Slice($x, Unsqueeze($half, 0), 9223372036854775807, 3, "
                      "1)), Slice($x, 0, Unsqueeze($half, 0), 3, 1)),"
                      "        Unsqueeze(Mul(Sin($angles), $same), 1)))",
                      "rotation");
  expect(turn["half"], "Cast[to=7](Cast[to=7](Div(Gather[axis=0](Shape(_), 3), 2)))", "half of a head");
  require(number(turn["magnitude"]) == number(turn["same"]), value, "rotation");
  note_shared("rotary magnitude", turn["magnitude"]);
  if (note_shared("rotary angles", turn["angles"])) {
    Match angles = expect(
        turn["angles"],
        "Concat[axis=-1]($a=Transpose[perm=0,2,1](MatMul(Expand($frequencies, _), Unsqueeze(position_ids, 1))), $a)",
        "rotary angles");
    const std::vector<float> frequencies = floats(angles["frequencies"], 3).decode_all();
    rope_ = {{frequencies.begin(), frequencies.end()}, number(turn["magnitude"])};
  }
  return turn["x"];
}

Name OnnxRecovery::before_cache(Name value) const {
  if (auto repeated = find(value, "Reshape[allowzero=0](Expand(Unsqueeze($x, 2), _), _)")) value = (*repeated)["x"];
  return expect(value, "Concat[axis=-2](_, $x)", "cache")["x"];
}

Recovery::Attention OnnxRecovery::fused_attention(Name value) {
  Match inputs =
      expect(value,
             "GroupQueryAttention[num_heads=_;kv_num_heads=_;scale?=_;local_window_size?=_;softcap?=0;do_rotary=1;"
             "rotary_interleaved?=0]($queries, $keys, $values, _, _, _, _, $cosines, $sines)",
             "attention");
  note_shared("rotary sines", inputs["sines"]);
  if (note_shared("rotary cosines", inputs["cosines"]))
    rope_ = rope_of_tables(floats(inputs["cosines"], 2), floats(inputs["sines"], 2), inputs["cosines"]);
  const double window = attribute(value, "local_window_size", -1);
  require(window == -1 || window >= static_cast<double>(floats(inputs["cosines"], 2).rows()), value,
          "attention without a window");

  Attention heads{};
  heads.query_gain = fused_head_gain(inputs["queries"]);
  heads.key_gain = fused_head_gain(inputs["keys"]);
  const size_t queries = count(value, "num_heads");
  const size_t keys = count(value, "kv_num_heads");
  std::optional<Match> split = find(inputs["queries"], "Split[axis=-1]($all, $sizes)");
  if (split || (inputs["keys"].empty() && inputs["values"].empty())) {
    const Linear all = linear(split ? (*split)["all"] : inputs["queries"]);
    const size_t size = all.weight.rows() / (queries + 2 * keys);
    require(all.weight.rows() % (queries + 2 * keys) == 0 && (!all.bias || all.bias->columns() == all.weight.rows()),
            value, "heads");
    heads.queries = rows_of(all, 0, queries * size);
    heads.keys = rows_of(all, queries * size, keys * size);
    heads.values = rows_of(all, (queries + keys) * size, keys * size);
    const std::vector<size_t> sizes = {queries * size, keys * size, keys * size};
    require(
        !split || (output(inputs["queries"], 1) == inputs["keys"] && output(inputs["queries"], 2) == inputs["values"] &&
                   numbers((*split)["sizes"]) == std::vector<double>(sizes.begin(), sizes.end())),
        value, "heads");
  } else {
    heads.queries = linear(inputs["queries"]);
    heads.keys = linear(inputs["keys"]);
    heads.values = linear(inputs["values"]);
  }
  heads.head_size = heads.queries.weight.rows() / queries;
  require(heads.head_size > 0 && heads.keys.weight.rows() == keys * heads.head_size, value, "heads");
  heads.scale = attribute(value, "scale");
  if (heads.scale == 0) heads.scale = 1 / std::sqrt(static_cast<double>(heads.head_size));
  return heads;
}

Recovery::Attention OnnxRecovery::traced_attention(Name value) {
  Match parts = expect(
      value,
      "Reshape[allowzero=0](Transpose[perm=0,2,1,3](MatMul(Where(IsNaN($weights), 0, $weights=Softmax[axis=-1](Add("
      "  MatMul(Mul($queries, $query_scale), Mul(Transpose[perm=0,1,3,2]($keys), $key_scale)),"
      "  Where(Slice($mask, 0, _, 3, 1), 0, -inf)))), $values)), _)",
      "attention");
  expect(parts["mask"],
         "Expand(And(And(ConstantOfShape[value=_](_), Cast[to=9](LessOrEqual("
         "  Unsqueeze(Unsqueeze(Unsqueeze(Range(0, _, 1), 0), 1), 2), Unsqueeze(Unsqueeze(Unsqueeze(Range(_, "
         "_, 1), 0), 1), 3)))),"
         "  "
         "Cast[to=9](Reshape[allowzero=0](Reshape[allowzero=0](Gather[axis=0](Flatten[axis=2](Cast[to=9]("
         "attention_mask)), _), -1), _))), _)",
         "causal mask");
  Attention heads{.scale = number(parts["query_scale"]) * number(parts["key_scale"])};
  std::optional<Tensor> value_gain;
  heads.queries = traced_heads(before_rope(parts["queries"]), heads.head_size, heads.query_gain);
  heads.keys = traced_heads(before_rope(before_cache(parts["keys"])), heads.head_size, heads.key_gain);
  heads.values = traced_heads(before_cache(parts["values"]), heads.head_size, value_gain);
  require(!value_gain, value, "attention");
  return heads;
}

}  // namespace infer::graphs
