// The two ways in which exports spell attention, and their rotary positions.
#include <cmath>
#include <numbers>

#include "formats/onnx/recovery.h"
#include "formats/transforms.h"

namespace infer::onnx {
namespace {

using Linear = Recovery::Linear;
using Match = Recovery::Match;

/// Tables hold angles modulo a turn, so each doubling of the position refines the frequency from the one before.
Decoder::RopeParameters rope_of_tables(const Recovery& recovery, Name cosines, Name sines) {
  const Tensor across = recovery.floats(cosines, 2);
  const Tensor up = recovery.floats(sines, 2);
  recovery.require(across.shape == up.shape && across.rows() > 1, cosines, "rotary table");
  Decoder::RopeParameters rope = {std::vector<double>(across.columns()), across.decode_rows(0, 1)[0], across.rows()};
  const auto for_each_pair = [&](size_t position, const auto& work) {
    const std::vector<float> x = across.decode_rows(position, 1);
    const std::vector<float> y = up.decode_rows(position, 1);
    for (size_t i = 0; i < x.size(); ++i) work(rope.frequencies[i], static_cast<double>(position), x[i], y[i]);
  };
  for (size_t position = 1; position < rope.positions; position *= 2) {
    for_each_pair(position, [](double& frequency, double at, double x, double y) {
      frequency += std::remainder(std::atan2(y, x) - at * frequency, 2 * std::numbers::pi) / at;
    });
  }
  // The tables were made from angles that were rounded to floats, and may be stored as halves.
  for (size_t position = 0; position < rope.positions; position += 1 + position / 256) {
    for_each_pair(position, [&](double frequency, double at, double x, double y) {
      const double miss =
          std::hypot(x - rope.magnitude * std::cos(at * frequency), y - rope.magnitude * std::sin(at * frequency));
      recovery.require(miss < 0x1p-7 + 0x1p-21 * at * frequency, cosines, "rotary table");
    });
  }
  for (const Tensor& table : {across, up}) forget_pages(table.view, table.bytes());
  return rope;
}

/// Of a norm on each head, which `value` is moved to before.
std::optional<Tensor> fused_head_gain(Recovery& recovery, Name& value) {
  std::optional<Match> outer = recovery.find(value, "Reshape[allowzero?=0]($normed, _)");
  if (!outer) return std::nullopt;
  const Recovery::Normed normed = recovery.norm((*outer)["normed"]);
  Match inner = recovery.expect(normed.input, "Reshape[allowzero?=0]($x, $shape)", "norm of heads");
  recovery.require(
      recovery.numbers(inner["shape"]) == std::vector<double>{0, -1, static_cast<double>(normed.gain.columns())}, value,
      "norm of heads");
  value = inner["x"];
  return normed.gain;
}

Linear rows_of(Linear whole, size_t first, size_t count) {
  whole.weight = slice_rows(whole.weight, first, count);
  if (whole.bias) {
    const std::vector<float> all = whole.bias->decode_all();
    whole.bias = Tensor::of_floats("", {count}, {all.data() + first, all.data() + first + count});
  }
  return whole;
}

/// [batch, heads, tokens, size] from a product.
Linear traced_heads(Recovery& recovery, Name value, size_t& size, std::optional<Tensor>& gain) {
  constexpr std::string_view kReshape = "Reshape[allowzero=0]($x, Concat[axis=0](_, _, -1, $size))";
  value = recovery.expect(value, "Transpose[perm=0,2,1,3]($x)", "heads")["x"];
  if (!recovery.find(value, kReshape)) {
    const Recovery::Normed normed = recovery.norm(value);
    gain = normed.gain;
    value = normed.input;
  }
  Match heads = recovery.expect(value, kReshape, "heads");
  const double own = recovery.number(heads["size"]);
  recovery.require(own >= 1 && own <= INT32_MAX && (size == 0 || static_cast<double>(size) == own), value, "heads");
  size = static_cast<size_t>(own);
  return recovery.linear(heads["x"]);
}

Name before_rope(Recovery& recovery, Name value) {
  Match turn = recovery.expect(value,
                               "Add(Mul($x, Unsqueeze(Mul(Cos($angles), $magnitude), 1)),"
                               "    Mul(Concat[axis=-1](Neg(Slice($x, Unsqueeze($half, 0), 9223372036854775807, 3, "
                               "1)), Slice($x, 0, Unsqueeze($half, 0), 3, 1)),"
                               "        Unsqueeze(Mul(Sin($angles), $same), 1)))",
                               "rotation");
  recovery.expect(turn["half"], "Cast[to=7](Cast[to=7](Div(Gather[axis=0](Shape(_), 3), 2)))", "half of a head");
  recovery.require(recovery.number(turn["magnitude"]) == recovery.number(turn["same"]), value, "rotation");
  recovery.note_shared("rotary magnitude", turn["magnitude"]);
  if (recovery.note_shared("rotary angles", turn["angles"])) {
    Match angles = recovery.expect(
        turn["angles"],
        "Concat[axis=-1]($a=Transpose[perm=0,2,1](MatMul(Expand($frequencies, _), Unsqueeze(position_ids, 1))), $a)",
        "rotary angles");
    const std::vector<float> frequencies = recovery.floats(angles["frequencies"], 3).decode_all();
    recovery.set_rope({{frequencies.begin(), frequencies.end()}, recovery.number(turn["magnitude"])});
  }
  return turn["x"];
}

/// What is appended to the cache, and perhaps repeated for each query head.
Name before_cache(const Recovery& recovery, Name value) {
  if (auto repeated = recovery.find(value, "Reshape[allowzero=0](Expand(Unsqueeze($x, 2), _), _)"))
    value = (*repeated)["x"];
  return recovery.expect(value, "Concat[axis=-2](_, $x)", "cache")["x"];
}

}  // namespace

Recovery::Attention fused_attention(Recovery& recovery, Name value) {
  Match inputs = recovery.expect(
      value,
      "GroupQueryAttention[num_heads=_;kv_num_heads=_;scale?=_;local_window_size?=_;softcap?=0;do_rotary=1;"
      "rotary_interleaved?=0]($queries, $keys, $values, _, _, _, _, $cosines, $sines)",
      "attention");
  recovery.note_shared("rotary sines", inputs["sines"]);
  if (recovery.note_shared("rotary cosines", inputs["cosines"]))
    recovery.set_rope(rope_of_tables(recovery, inputs["cosines"], inputs["sines"]));
  const double window = recovery.attribute(value, "local_window_size", -1);
  recovery.require(window == -1 || window >= static_cast<double>(recovery.floats(inputs["cosines"], 2).rows()), value,
                   "attention without a window");

  Recovery::Attention heads{};
  heads.query_gain = fused_head_gain(recovery, inputs["queries"]);
  heads.key_gain = fused_head_gain(recovery, inputs["keys"]);
  const size_t queries = recovery.count(value, "num_heads");
  const size_t keys = recovery.count(value, "kv_num_heads");
  std::optional<Match> split = recovery.find(inputs["queries"], "Split[axis=-1]($all, $sizes)");
  if (split || (inputs["keys"].empty() && inputs["values"].empty())) {
    const Linear all = recovery.linear(split ? (*split)["all"] : inputs["queries"]);
    const size_t size = all.weight.rows() / (queries + 2 * keys);
    recovery.require(
        all.weight.rows() % (queries + 2 * keys) == 0 && (!all.bias || all.bias->columns() == all.weight.rows()), value,
        "heads");
    heads.queries = rows_of(all, 0, queries * size);
    heads.keys = rows_of(all, queries * size, keys * size);
    heads.values = rows_of(all, (queries + keys) * size, keys * size);
    const std::vector<size_t> sizes = {queries * size, keys * size, keys * size};
    recovery.require(!split || (recovery.output(inputs["queries"], 1) == inputs["keys"] &&
                                recovery.output(inputs["queries"], 2) == inputs["values"] &&
                                recovery.numbers((*split)["sizes"]) == std::vector<double>(sizes.begin(), sizes.end())),
                     value, "heads");
  } else {
    heads.queries = recovery.linear(inputs["queries"]);
    heads.keys = recovery.linear(inputs["keys"]);
    heads.values = recovery.linear(inputs["values"]);
  }
  heads.head_size = heads.queries.weight.rows() / queries;
  recovery.require(heads.head_size > 0 && heads.keys.weight.rows() == keys * heads.head_size, value, "heads");
  heads.scale = recovery.attribute(value, "scale");
  if (heads.scale == 0) heads.scale = 1 / std::sqrt(static_cast<double>(heads.head_size));
  return heads;
}

Recovery::Attention traced_attention(Recovery& recovery, Name value) {
  Match parts = recovery.expect(
      value,
      "Reshape[allowzero=0](Transpose[perm=0,2,1,3](MatMul(Where(IsNaN($weights), 0, $weights=Softmax[axis=-1](Add("
      "  MatMul(Mul($queries, $query_scale), Mul(Transpose[perm=0,1,3,2]($keys), $key_scale)),"
      "  Where(Slice($mask, 0, _, 3, 1), 0, -inf)))), $values)), _)",
      "attention");
  recovery.expect(parts["mask"],
                  "Expand(And(And(ConstantOfShape[value=_](_), Cast[to=9](LessOrEqual("
                  "  Unsqueeze(Unsqueeze(Unsqueeze(Range(0, _, 1), 0), 1), 2), Unsqueeze(Unsqueeze(Unsqueeze(Range(_, "
                  "_, 1), 0), 1), 3)))),"
                  "  "
                  "Cast[to=9](Reshape[allowzero=0](Reshape[allowzero=0](Gather[axis=0](Flatten[axis=2](Cast[to=9]("
                  "attention_mask)), _), -1), _))), _)",
                  "causal mask");
  Recovery::Attention heads{.scale = recovery.number(parts["query_scale"]) * recovery.number(parts["key_scale"])};
  std::optional<Tensor> value_gain;
  heads.queries = traced_heads(recovery, before_rope(recovery, parts["queries"]), heads.head_size, heads.query_gain);
  heads.keys = traced_heads(recovery, before_rope(recovery, before_cache(recovery, parts["keys"])), heads.head_size,
                            heads.key_gain);
  heads.values = traced_heads(recovery, before_cache(recovery, parts["values"]), heads.head_size, value_gain);
  recovery.require(!value_gain, value, "attention");
  return heads;
}

}  // namespace infer::onnx
