// What GGUF's names say of tensors.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "base/strings.h"

namespace infer {

constexpr const char* kEmbeddingName = "token_embd.weight";
constexpr const char* kHeadName = "output.weight";

/// 7 for "blk.7.attn_q.weight".
inline std::optional<size_t> layer_in(const std::string& name) {
  constexpr std::string_view kPrefix = "blk.";
  return name.starts_with(kPrefix) ? std::optional<size_t>(std::strtoul(&name[kPrefix.size()], nullptr, 10))
                                   : std::nullopt;
}

/// "attn_q" for "blk.7.attn_q.weight". The name must have a dot.
inline std::string_view kind_in(std::string_view name) { return split(name, '.').end()[-2]; }

}  // namespace infer
