#include "formats/graphs/recovery.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/log.h"
#include "formats/limits.h"
#include "formats/transforms.h"

namespace infer::graphs {

Decoder Recovery::recover() && {
  const Name logits = graph().logits;
  layers_.emplace_back();
  Linear last = head();
  Normed normed = norm(last.input);
  add("norm.weight", normed.gain);
  while (normed.terms) {
    require(layers_.size() < graph().nodes.size(), normed.input, "layer");  // a damaged graph may have a ring
    normed = layer(normed);
  }
  require(layers_.size() > 1, normed.input, "layer");
  const size_t layers = layers_.size() - 1;
  note_size("num_hidden_layers", static_cast<double>(layers), logits);
  note_size("hidden_size", static_cast<double>(last.weight.columns()), logits);
  layers_.emplace_back();
  if (last.bias) add("lm_head.bias", *last.bias);
  add_embedding(normed.input, std::move(last));
  for (size_t i = 0; i < layers_.size(); ++i) {
    for (Tensor& tensor : layers_[i]) {
      // Gemma stores its gains less one, and exporting has added that.
      if (has_outer_norms_ && tensor.name.ends_with("norm.weight"))
        tensor = with_each_weight(tensor, [](float gain) { return gain - 1; });
      if (i >= 1 && i <= layers) tensor.name = str("layers.{}.{}", layers - i, tensor.name);
      decoder_.weights.tensors.push_back(std::move(tensor));
    }
  }
  std::ranges::reverse(decoder_.ropes);
  decoder_.weights.packing = join(packings_, ", ");
  return std::move(decoder_);
}

Recovery::Normed Recovery::layer(const Normed& next) {
  layers_.emplace_back();
  Name fed = next.terms->second;
  const std::optional<Tensor> fed_gain = outer_gain(fed);
  const Linear down = linear(fed);
  Match factors = gated(down.input);
  const Linear gate = linear(factors["gate"]);
  const Linear up = linear(factors["up"]);
  const Normed middle = norm(gate.input);
  require(up.input == gate.input && middle.input == next.terms->first && middle.terms, down.input,
          "feed-forward block");
  add("mlp.down_proj", down);
  add("mlp.gate_proj", gate);
  add("mlp.up_proj", up);
  note_size("intermediate_size", static_cast<double>(up.weight.rows()), down.input);

  Name attended = middle.terms->second;
  const std::optional<Tensor> attended_gain = outer_gain(attended);
  require(fed_gain.has_value() == attended_gain.has_value(), attended, "layer");
  add("post_attention_layernorm.weight", attended_gain.value_or(middle.gain));
  if (fed_gain) {
    add("pre_feedforward_layernorm.weight", middle.gain);
    add("post_feedforward_layernorm.weight", *fed_gain);
    has_outer_norms_ = true;
  }

  const Linear output = linear(attended);
  const Name mixed = output.input;
  const Attention heads = attention(mixed);
  Normed first = norm(heads.queries.input);
  const auto size = static_cast<double>(heads.head_size);
  require(heads.keys.input == heads.queries.input && heads.values.input == heads.queries.input &&
              first.input == middle.terms->first && heads.query_gain.has_value() == heads.key_gain.has_value(),
          mixed, "attention");
  add("self_attn.o_proj", output);
  add("self_attn.q_proj", heads.queries);
  add("self_attn.k_proj", heads.keys);
  add("self_attn.v_proj", heads.values);
  if (heads.query_gain) add("self_attn.q_norm.weight", *heads.query_gain);
  if (heads.key_gain) add("self_attn.k_norm.weight", *heads.key_gain);
  add("input_layernorm.weight", first.gain);
  note_size(Decoder::kAttentionScale, heads.scale, mixed);
  note_size("head_dim", size, mixed);
  note_size("num_attention_heads", static_cast<double>(heads.queries.weight.rows()) / size, mixed);
  note_size("num_key_value_heads", static_cast<double>(heads.keys.weight.rows()) / size, mixed);
  require(heads.rope.frequencies.size() <= heads.head_size, mixed, "rotation");
  decoder_.ropes.push_back(heads.rope);
  return first;
}

std::optional<Tensor> Recovery::outer_gain(Name& value) {
  const std::optional<Normed> normed = find_norm(value);
  if (!normed) return std::nullopt;
  value = normed->input;
  return normed->gain;
}

Recovery::Normed Recovery::norm(Name value) {
  std::optional<Normed> found = find_norm(value);
  require(found.has_value(), value, "RMS norm");
  return *std::move(found);
}

// Tables hold angles modulo a turn, so each doubling of the position refines the frequency from the one before.
Decoder::RopeParameters Recovery::rope_of_tables(const Tensor& cosines, const Tensor& sines, Name value,
                                                 double noise) const {
  require(cosines.shape == sines.shape && cosines.rows() > 1 && cosines.columns() <= kWidestHead, value,
          "rotary table");
  Decoder::RopeParameters rope = {std::vector<double>(cosines.columns()), cosines.decode_rows(0, 1)[0], cosines.rows(),
                                  noise};
  const auto for_each_pair = [&](size_t position, const auto& work) {
    const std::vector<float> x = cosines.decode_rows(position, 1);
    const std::vector<float> y = sines.decode_rows(position, 1);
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
      require(miss < 4 * noise + 0x1p-21 * at * frequency, value, "rotary table");
    });
  }
  for (const Tensor& table : {cosines, sines}) forget_pages(table.view, table.bytes());
  return rope;
}

void Recovery::note_size(const std::string& key, double size, Name value) {
  require(decoder_.sizes.emplace(key, size).first->second == size, value, key);
}

void Recovery::note_stored(const Tensor& tensor, Name value) {
  stored_bytes_ += tensor.bytes();
  require(stored_bytes_ <= kMostSharing * graph().file_bytes(), value, "product");
}

void Recovery::note_packing(const std::string& words, const Tensor& matrix) {
  packings_.insert(words);
  if (matrix.encoding == Encoding::f32 && !std::exchange(has_expanded_, true))
    log::warning(
        "some matrices are held as F32, in more memory, since no encoding has room for their groups or scales");
}

void Recovery::add(const std::string& name, Tensor tensor) {
  tensor.name = name;
  layers_.back().push_back(std::move(tensor));
}

void Recovery::add(const std::string& module, const Linear& linear) {
  add(module + ".weight", linear.weight);
  if (linear.bias) add(module + ".bias", *linear.bias);
}

}  // namespace infer::graphs
