// Finding a model's vision tower: within it, or in an mmproj file.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "arch/towers/tower.h"

namespace infer {

/// The mmproj file in a GGUF file's folder whose name is for it, or for no model in particular.
std::optional<std::string> mmproj_beside(const std::string& model);

/// The name that mmproj_beside() prefers to all others.
std::string mmproj_name_for(const std::string& model);

/// From `mmproj`, or without one from within the model or beside it. Null if there is none, or if it cannot be used;
/// the model's `tower_fault` then says why. The model watches its file too.
std::shared_ptr<const Tower> open_tower(Checkpoint& model, const std::string& mmproj = "");

}  // namespace infer
