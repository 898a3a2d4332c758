// Writes a GGUF file with the keys and tensors of a header in tests/fixtures/headers, but random weights.
// It is for measuring speed, as random_model's files are, and its routers prefer some experts as real ones do.
#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdio>
#include <random>

#include "backend/random_weights.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "library/made_up_vocabulary.h"

namespace infer {
namespace {

/// With 10 of 512 experts chosen, the most used half then takes 83% of the choices, and the most used eighth 37%.
constexpr float kSpreadOfRouterRows = 0.2F;
/// A table of n-grams is cut to this fraction, since a token reads the same few rows of any size.
constexpr uint64_t kTableCut = 64;

template <class T>
MetadataValue as(const Json& value) {
  if (value.is_array()) return value.get<std::vector<T>>();
  return value.get<T>();
}

MetadataValue value_of(const std::string& type, const Json& value) {
  if (type == "u32") return as<uint32_t>(value);
  if (type == "i32") return as<int32_t>(value);
  if (type == "u64") return as<uint64_t>(value);
  if (type == "f32") return as<float>(value);
  return type == "bool" ? as<bool>(value) : as<std::string>(value);
}

Encoding encoding_named(std::string_view name) {
  for (const EncodingInfo& each : encodings()) {
    if (lower_case(each.name) == lower_case(name)) return each.encoding;
  }
  throw Error("the encoding {} is unknown", quote(name));
}

Tensor skewed_router(const Tensor& router, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::lognormal_distribution<float> lengths(0, kSpreadOfRouterRows);
  std::vector<float> weights = router.decode_all();
  for (size_t row = 0; row < router.rows(); ++row) {
    const float length = lengths(random);
    for (float& weight : std::span(weights).subspan(row * router.columns(), router.columns())) weight *= length;
  }
  return Tensor::of_floats(router.name, router.shape, std::move(weights));
}

Tensor random_like(const std::string& name, const std::string& description, uint64_t seed) {
  const std::vector<std::string_view> words = split(description, ' ');
  Shape shape;
  for (size_t i = words.size() - 1; i > 0; --i) shape.push_back(std::stoull(std::string(words[i])));
  if (name == "per_layer_token_embd.weight") shape[0] /= kTableCut;
  const Tensor random =
      random_tensor(name, shape, encoding_named(words[0]), 1 / std::sqrt(static_cast<float>(shape.back())), seed);
  const auto filled = [&](float value) { return Tensor::of_floats(name, shape, std::vector(random.weights(), value)); };
  if (name.find("norm") != std::string::npos || name.ends_with("_clip.weight")) return filled(1);
  if (name.ends_with(".ssm_a")) return filled(-0.1F);
  if (name.ends_with(".bias")) return filled(0);
  return name.ends_with(".ffn_gate_inp.weight") ? skewed_router(random, seed) : random;
}

/// Layer i is like the header's layer `layers[i]`.
void add_keys(const Json& keys, const std::vector<size_t>& layers, Metadata& metadata) {
  const Json& count = keys[keys["general.architecture"][1].get<std::string>() + ".block_count"][1];
  for (const auto& [key, entry] : keys.items()) {
    if (key.starts_with("tokenizer.")) continue;
    Json value = key.ends_with(".block_count") ? Json(layers.size()) : entry[1];
    if (key.find(".ple.head_") != std::string::npos) {
      for (Json& rows : value) rows = rows.get<uint64_t>() / kTableCut;
    } else if (value.is_array() && value.size() == count && !key.ends_with("_sections")) {
      value.clear();
      for (const size_t layer : layers) value.push_back(entry[1].at(layer));
    }
    metadata.set(key, value_of(entry[0], value));
  }
}

Checkpoint random_model(const Json& header, std::string_view layer_list) {
  std::vector<size_t> layers;
  for (const std::string_view layer : split(layer_list, ',')) layers.push_back(std::stoul(std::string(layer)));
  Checkpoint model;
  add_keys(header["keys"], layers, model.metadata);
  add_vocabulary(header["vocabulary"]["size"], model.metadata);
  const auto add = [&](const std::string& name, const Json& description) {
    model.tensors.push_back(random_like(name, description, model.tensors.size()));
  };
  for (const auto& [pattern, description] : header["tensors"].items()) {
    if (!pattern.starts_with("blk.")) add(pattern, description);
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const auto& [pattern, description] : header["tensors"].items()) {
      if (!pattern.starts_with("blk.")) continue;
      const size_t dot = pattern.find('.', 4);
      std::string numbers = pattern.substr(4, dot - 4);
      std::erase_if(numbers, [](char c) { return c == '{' || c == '}'; });
      if (std::ranges::count(split(numbers, ','), std::to_string(layers[i])) > 0)
        add(str("blk.{}{}", i, pattern.substr(dot)), description);
    }
  }
  return model;
}

}  // namespace
}  // namespace infer

int main(int count, char** arguments) {
  using namespace infer;
  try {
    if (count != 4) throw UsageError("give HEADER.json LAYERS OUT.gguf; LAYERS lists the header's, such as 0,1,0,1,3");
    write_gguf(random_model(Json::parse(read_file(arguments[1])), arguments[2]), arguments[3]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
