// A model's vision tower as the mmproj file that llama.cpp reads.
#pragma once

#include <optional>
#include <string_view>

#include "formats/checkpoint.h"
#include "infer/model.h"

namespace infer {

/// With its matrices in `type`, as converted() takes it. Nothing if the model cannot see.
std::optional<Checkpoint> mmproj_of(const Model& model, std::string_view type);

}  // namespace infer
