#include "formats/graphs/traced.h"

#include <algorithm>
#include <cmath>

#include "formats/transforms.h"

namespace infer::graphs {

Recovery::Linear TracedRecovery::head() {
  Name logits = graph().logits;
  double cap = 0;
  if (std::optional<Match> capped = find(logits, spelling_.softcap)) {
    cap = number((*capped)["cap"]);
    const double divisor =
        capped->contains("divisor") ? number((*capped)["divisor"]) : 1 / number((*capped)["reciprocal"]);
    require(std::abs(divisor / cap - 1) < 0x1p-7, logits, "softcap");
    logits = (*capped)["x"];
  }
  note_size("final_logit_softcapping", cap, logits);
  return linear(logits);
}

Recovery::Linear TracedRecovery::linear(Name value) {
  Name bias;
  if (std::optional<Match> sum = find(value, spelling_.sum)) {
    value = (*sum)["a"];
    bias = (*sum)["b"];
  }
  Match parts = expect(value, spelling_.linear, "product");
  Linear result = {parts["x"], value, matrix(parts["matrix"])};
  for (const Name each : {bias, parts["bias"]}) {
    if (each.empty()) continue;
    const Tensor given = vector(each);
    const std::vector<float> numbers = given.decode_all();
    if (std::ranges::all_of(numbers, [](float number) { return number == 0; })) continue;  // Core ML's for none
    require(!result.bias, value, "product");
    result.bias = given;
  }
  return result;
}

std::optional<Recovery::Normed> TracedRecovery::find_norm(Name value) {
  std::optional<Match> factors = find(value, spelling_.product);
  if (!factors) return std::nullopt;
  for (const auto& [gain, rest] : {std::pair{"a", "b"}, {"b", "a"}}) {
    std::optional<Match> inner = find((*factors)[rest], spelling_.normalized);
    if (!inner) continue;
    note_size("rms_norm_eps", number((*inner)["epsilon"]), value);
    Normed normed = {vector((*factors)[gain]), (*inner)["x"]};
    if (std::optional<Match> sum = find(normed.input, spelling_.sum)) normed.terms = {(*sum)["a"], (*sum)["b"]};
    return normed;
  }
  return std::nullopt;
}

Matcher::Match TracedRecovery::gated(Name value) {
  const bool is_gelu = find(value, spelling_.gelu).has_value();
  note_size(Decoder::kIsGelu, is_gelu ? 1 : 0, value);
  return expect(value, is_gelu ? spelling_.gelu : spelling_.silu, "feed-forward gate");
}

Recovery::Attention TracedRecovery::attention(Name value) {
  Match parts = expect(value, spelling_.attention, "attention");
  if (parts.contains("mask")) {
    const std::set<std::string_view> ops = ops_behind(parts["mask"], "causal mask");
    const auto is_used = [&](std::string_view op) { return ops.contains(op); };
    require(
        !parts["mask"].empty() && (spelling_.order_ops.empty() || std::ranges::any_of(spelling_.order_ops, is_used)),
        value, "causal attention");
  }
  Name queries = parts["queries"];
  Name keys = before(parts["keys"], spelling_.cache_steps);
  Attention result{.rope = rope(queries)};
  require(rope(keys) == result.rope, keys, "rotation");
  std::optional<Tensor> value_gain;
  result.queries = heads(queries, result.head_size, result.query_gain);
  result.keys = heads(keys, result.head_size, result.key_gain);
  result.values = heads(before(parts["values"], spelling_.cache_steps), result.head_size, value_gain);
  require(!value_gain, value, "attention");
  result.scale = parts["scale"].empty() ? 1 / std::sqrt(result.head_size) : number(parts["scale"]);
  return result;
}

Recovery::Linear TracedRecovery::heads(Name value, size_t& size, std::optional<Tensor>& gain) {
  const auto pass_norm = [&] {
    const std::optional<Normed> normed = gain ? std::nullopt : find_norm(value);
    if (!normed) return;
    gain = normed->gain;
    value = normed->input;
  };
  pass_norm();  // Gemma's
  value = expect(value, spelling_.swap, "heads")["x"];
  pass_norm();  // Qwen's
  const Name product = expect(value, spelling_.reshape, "heads")["x"];
  const Shape own = shape(value);
  require(own.size() == 4 && own[3] > 0 && (size == 0 || size == own[3]), value, "heads");
  size = own[3];
  return linear(product);
}

Decoder::RopeParameters TracedRecovery::rope(Name& value) {
  Match turn = expect(value, spelling_.rotation, "rotation");
  const auto width = [&](Name part) { return Tensor{.shape = shape(part)}.columns(); };
  const size_t half = width(turn["low"]);
  require(width(turn["high"]) == half && width(value) == 2 * half, value, "rotation");
  const std::pair tables = {turn["cosines"], turn["sines"]};
  if (!ropes_.contains(tables)) ropes_[tables] = rope_of(tables.first, tables.second);
  value = turn["x"];
  return ropes_[tables];
}

Decoder::RopeParameters TracedRecovery::rope_of(Name cosines, Name sines) {
  cosines = before(cosines, spelling_.table_steps);
  sines = before(sines, spelling_.table_steps);
  const std::optional<Weights> across = spelling_.find_weights(*this, cosines);
  const std::optional<Weights> up = spelling_.find_weights(*this, sines);
  if (across && up) {
    constexpr double kCompressedNoise = 0.25;  // Core ML may compress them with the weights
    // A row has each pair's number for both halves of a head.
    Decoder::RopeParameters rope = across->packing.empty()
                                       ? rope_of_tables(across->tensor, up->tensor, cosines)
                                       : rope_of_tables(across->tensor, up->tensor, cosines, kCompressedNoise);
    const std::vector<double> twice = rope.frequencies;
    rope.frequencies.resize(twice.size() / 2);
    const auto agree = [&](double first, double second) { return std::abs(first - second) <= rope.doubt(); };
    require(std::ranges::equal(rope.frequencies, std::span(twice).subspan(twice.size() / 2), agree), cosines,
            "rotary table");
    return rope;
  }
  const double magnitude = factor_of(cosines);
  const Name angles = expect(cosines, spelling_.cosine, "rotation")["angles"];
  require(factor_of(sines) == magnitude && expect(sines, spelling_.sine, "rotation")["angles"] == angles, sines,
          "rotation");
  Match parts = expect(angles, spelling_.angles, "rotary angles");
  ops_behind(parts["positions"], "positions");
  const Constant* frequencies = constant(parts["frequencies"]);
  require(frequencies != nullptr && frequencies->kind == Constant::Kind::floats && frequencies->size() <= kWidestHead,
          angles, "rotary angles");
  const std::vector<float> all = frequencies->stored.decode_all();
  return {{all.begin(), all.end()}, magnitude};
}

void TracedRecovery::add_embedding(Name value, Linear head) {
  note_size(Decoder::kEmbeddingScale, factor_of(value), value);
  Match lookup = expect(value, spelling_.lookup, "embedding");
  require(graph().inputs.contains(before(lookup["tokens"], spelling_.token_steps)), value, "embedding");
  const bool is_tied = lookup["table"] == expect(head.product, spelling_.linear, "head")["matrix"];
  if (!is_tied) add("embed_tokens.weight", matrix(lookup["table"]));
  add(is_tied ? "embed_tokens.weight" : "lm_head.weight", head.weight);
}

Tensor TracedRecovery::matrix(Name value) {
  const std::optional<Weights> weights = spelling_.find_weights(*this, value);
  require(weights && weights->tensor.shape.size() == 2, value, "weights");
  note_stored(weights->stored, value);
  if (!weights->packing.empty()) note_packing(weights->packing, weights->tensor);
  return weights->tensor;
}

Tensor TracedRecovery::vector(Name value) {
  std::optional<Weights> weights = spelling_.find_weights(*this, value);
  require(weights && weights->tensor.rows() == 1, value, "weights");
  note_stored(weights->stored, value);
  weights->tensor.shape = {weights->tensor.columns()};
  return weights->tensor;
}

double TracedRecovery::factor_of(Name& value) const {
  std::optional<Match> factors = find(value, spelling_.product);
  if (!factors) return 1;
  value = (*factors)["a"];
  return number((*factors)["b"]);
}

std::set<std::string_view> TracedRecovery::ops_behind(Name value, std::string_view what) const {
  constexpr size_t kMostValues = 4096;
  std::set<std::string_view> ops;
  std::set<Name> seen = {value};
  for (std::vector<Name> waiting = {value}; !waiting.empty();) {
    const Node* node = producer(waiting.back());
    waiting.pop_back();
    if (node == nullptr || node->op == spelling_.shape_op) continue;
    require(node->op != spelling_.matrix_op && seen.size() + node->inputs.size() < kMostValues, value, what);
    ops.insert(node->op);
    std::ranges::copy_if(node->inputs, std::back_inserter(waiting),
                         [&](Name input) { return seen.insert(input).second; });
  }
  return ops;
}

}  // namespace infer::graphs
