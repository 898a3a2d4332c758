// Which mmproj file goes with a GGUF file, by their names.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace infer::hub {

/// One whose name is for this model, or else for none in particular; in F16 if there is a choice.
std::optional<std::string> choose_projector(std::span<const std::string> paths, const std::string& model);

}  // namespace infer::hub
