#include "quantize/presets.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "quantize/grids.h"

namespace infer {
namespace {

using enum Encoding;
using enum TensorRole;

bool always(const Place& /*place*/) { return true; }
bool first_two(const Place& place) { return place.layer < 2; }
bool first_four(const Place& place) { return place.layer < 4; }
bool first_eighth(const Place& place) { return place.layer < place.layers / 8; }
bool first_sixteenth(const Place& place) { return place.layer < place.layers / 16; }
bool last_eighth(const Place& place) { return place.layer >= 7 * place.layers / 8; }
bool middle(const Place& place) { return !first_eighth(place) && !last_eighth(place); }
bool about_half(const Place& place) { return !middle(place) || (place.layer - place.layers / 8) % 3 == 2; }
/// The matrix is small then, and more bits cost little.
bool few_keys(const Place& place) { return place.queries_per_key >= 4; }
bool blind(const Place& place) { return !place.has_importance; }
bool early_and_blind(const Place& place) { return first_eighth(place) && blind(place); }
bool early_and_informed(const Place& place) { return first_eighth(place) && !blind(place); }

// clang-format off
constexpr Preset kPresets[] = {
    {"F32", 0, f32},
    {"F16", 1, f16},
    {"BF16", 32, bf16},
    {"Q8_0", 7, q8_0},
    {"Q6_K", 18, q6_k},
    {"Q5_1", 9, q5_1},
    {"Q5_0", 8, q5_0, {{down, q5_1, early_and_informed}}},
    {"Q5_K_M", 17, q5_k, {{value, q6_k, about_half}, {down, q6_k, about_half}}},
    {"Q5_K_S", 16, q5_k},
    {"Q4_1", 3, q4_1},
    {"Q4_0", 2, q4_0, {{down, q4_1, early_and_informed}}},
    {"Q4_K_M", 15, q4_k, {{value, q6_k, about_half}, {down, q6_k, about_half}}},
    {"Q4_K_S", 14, q4_k, {{value, q5_k, first_four}, {down, q5_k, first_eighth}}},
    {"IQ4_NL", 25, iq4_nl, {{value, q5_k, few_keys}, {down, q5_k, early_and_blind}}},
    {"IQ4_XS", 30, iq4_xs, {{value, q5_k, few_keys}, {down, q5_k, early_and_blind}}},
    {"Q3_K_L", 13, q3_k, {{value, q5_k, always}, {down, q5_k, always}, {attention_output, q5_k, always}}},
    {"Q3_K_M", 12, q3_k, {{value, q5_k, first_two}, {value, q4_k, always}, {down, q5_k, first_sixteenth},
                          {down, q4_k, always}, {attention_output, q4_k, always}}},
    {"Q3_K_S", 11, q3_k},
    {"IQ3_M", 27, iq3_s, {{value, q4_k, always}, {down, q4_k, first_eighth}, {attention_output, q4_k, always}}},
    {"IQ3_S", 26, iq3_s, {{value, q4_k, few_keys}}},
    {"IQ3_XS", 22, iq3_s, {{value, q4_k, few_keys}, {query, iq3_xxs, always}, {key, iq3_xxs, always},
                           {gate_or_up, iq3_xxs, middle}}},
    {"IQ3_XXS", 23, iq3_xxs, {{head, q5_k, always}, {embedding, iq3_s, always}, {value, q4_k, few_keys},
                              {query, iq2_s, always}, {key, iq2_s, always}, {attention_output, iq3_s, always}}},
    {"Q2_K", 10, q2_k, {{value, q4_k, few_keys}, {value, q3_k, always}, {down, q3_k, always},
                        {attention_output, q3_k, always}}},
    {"Q2_K_S", 21, q2_k, {{value, q4_k, few_keys}, {down, q4_k, first_eighth}}},
    {"IQ2_M", 29, iq2_s, {{head, q5_k, always}, {embedding, iq3_s, always}, {value, q4_k, few_keys},
                          {value, iq3_s, always}, {down, iq3_s, first_eighth}, {attention_output, iq3_s, always}}},
    {"IQ2_S", 28, iq2_xs, {{head, q5_k, always}, {embedding, iq3_s, always}, {value, q4_k, few_keys},
                           {value, iq3_s, always}, {down, iq3_s, first_eighth}, {attention_output, iq3_s, always}}},
    {"IQ2_XS", 20, iq2_xs, {{head, q5_k, always}, {embedding, q2_k, always}, {value, q4_k, few_keys},
                            {value, q2_k, always}, {down, q2_k, first_eighth}}},
    {"IQ2_XXS", 19, iq2_xxs, {{head, q5_k, always}, {embedding, q2_k, always}, {value, q4_k, few_keys},
                              {value, q2_k, always}, {down, q2_k, first_eighth}}},
};
// clang-format on

}  // namespace

Encoding Preset::encoding_for(const Place& place) const {
  if (info(usual).is_float()) return usual;
  // In Mixtral's shape, attention is a small part of a layer.
  const bool is_tiny = usual == iq2_xxs || usual == iq2_xs || usual == iq2_s;
  if (place.experts == 8 && (place.role == key || place.role == value)) return is_tiny ? q4_k : q8_0;
  if (place.experts == 8 && place.role == attention_output && info(usual).bytes(256) <= info(q4_k).block_bytes &&
      usual != q4_0)
    return q5_k;
  if (place.experts >= 4 && place.role == value && is_tiny) return q4_k;
  const auto* rule = std::ranges::find_if(
      rules, [&](const Rule& each) { return each.applies && each.role == place.role && each.applies(place); });
  const Encoding chosen = rule != std::end(rules) ? rule->encoding : place.role == head && usual != q8_0 ? q6_k : usual;
  // The 70B models, whose value matrices are a small part of a layer.
  const bool is_large = place.layers == 80 && place.queries_per_key > 1;
  return is_large && place.role == value && (chosen == q3_k || chosen == q4_k) ? q5_k : chosen;
}

std::span<const Preset> presets() { return kPresets; }

const Preset* find_preset(std::string_view name) {
  std::string wanted = lower_case(name);
  if (wanted == "q3_k" || wanted == "q4_k" || wanted == "q5_k") wanted += "_m";
  const auto* found = std::ranges::find_if(kPresets, [&](const Preset& preset) {
    return wanted == lower_case(preset.name) || wanted == std::to_string(preset.file_type);
  });
  return found == std::end(kPresets) ? nullptr : found;
}

const Preset& preset_named(std::string_view name) {
  if (const Preset* preset = find_preset(name)) return *preset;
  std::vector<std::string_view> names;
  for (const Preset& preset : kPresets) names.push_back(preset.name);
  const auto is_it = [&](const EncodingInfo& each) { return lower_case(each.name) == lower_case(name); };
  if (std::ranges::any_of(encodings(), is_it))
    throw UsageError("{} cannot be written; choose one of {}", quote(name), join(names, ", "));
  throw UsageError("there is no type {}; choose one of {}", quote(name), join(names, ", "));
}

std::vector<std::string_view> writable_names() {
  std::vector<std::string_view> names;
  for (const EncodingInfo& each : encodings()) {
    if (each.is_float() || find_writable(each.encoding) != nullptr) names.push_back(each.name);
  }
  return names;
}

Encoding writable_named(std::string_view name) {
  const std::vector<std::string_view> names = writable_names();
  const auto found = std::ranges::find(names, lower_case(name), lower_case);
  if (found == names.end())
    throw UsageError("a tensor cannot be written as {}; choose one of {}", quote(name), join(names, ", "));
  return std::ranges::find(encodings(), *found, &EncodingInfo::name)->encoding;
}

Encoding fitted(Encoding encoding, size_t columns) {
  if (columns % info(encoding).block_weights == 0) return encoding;
  if (columns % info(q8_0).block_weights != 0) return f16;
  return encoding == q6_k ? q8_0 : encoding == q5_k ? q5_1 : encoding == q4_k ? q5_0 : iq4_nl;
}

}  // namespace infer
