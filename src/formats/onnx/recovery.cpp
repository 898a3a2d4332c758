#include "formats/onnx/recovery.h"

#include <algorithm>
#include <cmath>

#include "base/memory.h"
#include "formats/packed/unpacker.h"
#include "formats/transforms.h"

namespace infer::onnx {
namespace {

constexpr std::string_view kPackedProduct =
    "MatMulNBits[K=_;N=_;bits?=_;block_size=_;accuracy_level?=_;weight_prepacked?=0]"
    "($x, $codes, $scales, $zeros, $groups, $bias)";

}  // namespace

Decoder Recovery::recover() && {
  layers_.emplace_back();
  Linear head = linear("logits");
  Normed normed = norm(head.input);
  add("norm.weight", normed.gain);
  while (normed.terms) normed = layer(normed);
  require(layers_.size() > 1, normed.input, "layer");
  const size_t layers = layers_.size() - 1;
  note_size("num_hidden_layers", static_cast<double>(layers), "logits");
  note_size("hidden_size", static_cast<double>(head.weight.columns()), "logits");
  layers_.emplace_back();
  add_embedding(normed.input, std::move(head));
  for (size_t i = 0; i < layers_.size(); ++i) {
    for (Tensor& tensor : layers_[i]) {
      if (i >= 1 && i <= layers) tensor.name = str("layers.{}.{}", layers - i, tensor.name);
      decoder_.weights.tensors.push_back(std::move(tensor));
    }
  }
  return std::move(decoder_);
}

Recovery::Normed Recovery::layer(const Normed& next) {
  layers_.emplace_back();
  const Linear down = linear(next.terms->second);
  Match gated = expect(down.input, "Mul(Mul($gate, Sigmoid($gate)), $up)", "feed-forward gate");
  const Linear gate = linear(gated["gate"]);
  const Linear up = linear(gated["up"]);
  const Normed middle = norm(gate.input);
  require(up.input == gate.input && middle.input == next.terms->first && middle.terms, down.input,
          "feed-forward block");
  add("mlp.down_proj", down);
  add("mlp.gate_proj", gate);
  add("mlp.up_proj", up);
  add("post_attention_layernorm.weight", middle.gain);
  note_size("intermediate_size", static_cast<double>(up.weight.rows()), down.input);

  const Linear output = linear(middle.terms->second);
  const Name mixed = output.input;
  const Attention heads =
      find(mixed, "Reshape[allowzero?=0](_, _)") ? traced_attention(*this, mixed) : fused_attention(*this, mixed);
  Normed first = norm(heads.queries.input);
  const auto size = static_cast<double>(heads.head_size);
  require(heads.keys.input == heads.queries.input && heads.values.input == heads.queries.input &&
              first.input == middle.terms->first && heads.query_gain.has_value() == heads.key_gain.has_value(),
          mixed, "attention");
  require(std::abs(heads.scale * std::sqrt(size) - 1) < 1e-5, mixed, "scale of attention");
  add("self_attn.o_proj", output);
  add("self_attn.q_proj", heads.queries);
  add("self_attn.k_proj", heads.keys);
  add("self_attn.v_proj", heads.values);
  if (heads.query_gain) add("self_attn.q_norm.weight", *heads.query_gain);
  if (heads.key_gain) add("self_attn.k_norm.weight", *heads.key_gain);
  add("input_layernorm.weight", first.gain);
  note_size("head_dim", size, mixed);
  note_size("num_attention_heads", static_cast<double>(heads.queries.weight.rows()) / size, mixed);
  note_size("num_key_value_heads", static_cast<double>(heads.keys.weight.rows()) / size, mixed);
  return first;
}

Recovery::Normed Recovery::norm(Name value) {
  constexpr double kUsualEpsilon = 1e-5;
  if (auto fused = find(value, "SkipSimplifiedLayerNormalization[epsilon=_]($a, $b, $gain)")) {
    note_size("rms_norm_eps", attribute(value, "epsilon"), value);
    return {floats((*fused)["gain"], 1), output(value, 3), std::pair((*fused)["a"], (*fused)["b"])};
  }
  std::optional<Match> found =
      find(value, "SimplifiedLayerNormalization[axis?=-1;epsilon?=_;stash_type?=_]($x, $gain)");
  const bool is_traced = !found;
  if (is_traced)
    found = expect(value, "Mul($gain, Mul($x, Div(1, Sqrt(Add(ReduceMean[keepdims=1](Pow($x, 2), -1), $epsilon)))))",
                   "RMS norm");
  note_size("rms_norm_eps", is_traced ? number((*found)["epsilon"]) : attribute(value, "epsilon", kUsualEpsilon),
            value);
  Normed normed = {floats((*found)["gain"], 1), (*found)["x"]};
  if (auto sum = find(normed.input, "Add($a, $b)")) normed.terms = {(*sum)["a"], (*sum)["b"]};
  return normed;
}

Recovery::Linear Recovery::linear(Name value) {
  Linear result;
  if (auto sum = find(value, "Add($a, $b)")) {
    const bool is_first = constant((*sum)["a"]) != nullptr;
    result.bias = floats((*sum)[is_first ? "a" : "b"], 1);
    value = (*sum)[is_first ? "b" : "a"];
  }
  if (auto tied = find(value, "MatMul($x, Transpose[perm=1,0]($table))")) {
    require(matrices_.insert(floats((*tied)["table"], 2).view.get()).second, value, "product");
    return {(*tied)["x"], value, floats((*tied)["table"], 2), result.bias};
  }
  if (auto plain = find(value, "MatMul($x, $matrix)")) {
    const Tensor matrix = floats((*plain)["matrix"], 2);
    require(matrices_.insert(matrix.view.get()).second, value, "product");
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

Tensor Recovery::packed_matrix(Name node, const Match& inputs, size_t rows, size_t columns) {
  const double width = attribute(node, "bits", 4);
  const size_t group = count(node, "block_size");
  require((width == 2 || width == 4 || width == 8) && group % 8 == 0, node, "packing");
  const auto bits = static_cast<size_t>(width);
  const size_t groups = divide_up(columns, group);
  const auto by_rows = [&](std::string_view input, bool is_floats, size_t each) {
    const Tensor* tensor = constant(inputs.find(input)->second);
    require(tensor != nullptr &&
                (is_floats ? info(tensor->encoding).is_float() : info(tensor->encoding).block_bytes == 1) &&
                tensor->weights() == rows * each,
            node, "packing");
    return Tensor{tensor->name, {rows, each}, tensor->encoding, tensor->view};
  };
  const Tensor codes = by_rows("codes", false, groups * group * bits / 8);
  const Tensor scales = by_rows("scales", true, groups);
  const Tensor zeros = inputs.at("zeros").empty() ? Tensor() : by_rows("zeros", false, divide_up(groups * bits, 8));
  require(matrices_.insert(codes.view.get()).second, node, "product");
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
  widths_.insert(bits);
  decoder_.weights.packing = str("MatMulNBits with {} bits", join(widths_, ", "));
  const packed::Room room = packed::room_for(matrix);
  if (room == packed::Room::floats && !std::exchange(has_expanded_, true)) packed::warn_of_floats();
  return forgetting(packed::tensor_of(std::move(matrix), room), {codes, scales, zeros});
}

void Recovery::add_embedding(Name value, Linear head) {
  const auto is_head = [&](Name table) {
    return constant(table) != nullptr && constant(table)->name == head.weight.name;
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
  if (head.bias) add("lm_head.bias", *head.bias);
}

Tensor Recovery::floats(Name value, size_t axes) const {
  const Tensor* tensor = constant(value);
  require(tensor != nullptr && info(tensor->encoding).is_float() && tensor->shape.size() == axes, value, "weights");
  return *tensor;
}

bool Recovery::note_shared(const std::string& role, Name value) {
  const auto [noted, is_new] = shared_.emplace(role, value);
  require(noted->second == value, value, role);
  return is_new;
}

void Recovery::note_size(const std::string& key, double size, Name value) {
  require(decoder_.sizes.emplace(key, size).first->second == size, value, key);
}

void Recovery::add(const std::string& name, Tensor tensor) {
  tensor.name = name;
  layers_.back().push_back(std::move(tensor));
}

void Recovery::add(const std::string& module, const Linear& linear) {
  add(module + ".weight", linear.weight);
  if (linear.bias) add(module + ".bias", *linear.bias);
}

}  // namespace infer::onnx
