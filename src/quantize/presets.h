// The named mixes of encodings. Each gives a tensor the encoding that llama-quantize does, so that sizes agree.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/blocks/encoding.h"

namespace infer {

enum class TensorRole { other, head, embedding, query, key, value, attention_output, down, gate_or_up };

/// All that a preset goes by.
struct Place {
  TensorRole role;
  size_t layer;
  size_t layers;
  size_t queries_per_key;
  size_t experts;
  bool has_importance;
};

struct Preset {
  struct Rule {
    TensorRole role;
    Encoding encoding;
    bool (*applies)(const Place& place);
  };

  std::string_view name;
  uint32_t file_type;  ///< general.file_type
  Encoding usual;
  Rule rules[7] = {};  ///< the first that applies counts

  Encoding encoding_for(const Place& place) const;
};

std::span<const Preset> presets();

/// By its name in any letter case, or its number. Null if there is none.
const Preset* find_preset(std::string_view name);
/// The same, but throws a UsageError that lists them.
const Preset& preset_named(std::string_view name);

std::vector<std::string_view> writable_names();
/// An encoding that can be written, by its name in any letter case. Throws a UsageError that lists them.
Encoding writable_named(std::string_view name);

/// The encoding itself if rows of this width can have it, or else the nearest that is no worse.
Encoding fitted(Encoding encoding, size_t columns);

}  // namespace infer
