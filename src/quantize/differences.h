// Where a written file differs from its source: in what it holds, and in how llama.cpp would run it.
#pragma once

#include "formats/metadata.h"

namespace infer {

class Model;

/// Names each part of the model's source that a written file lacks.
void warn_of_omissions(const Model& model);

/// Names each feature of the model that llama.cpp would ignore in a written file.
void warn_of_differences(const Metadata& metadata);

}  // namespace infer
