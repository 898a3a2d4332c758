// Where llama.cpp would run a written file differently.
#pragma once

#include "formats/metadata.h"

namespace infer {

/// Names each feature of the model that llama.cpp would ignore in a written file.
void warn_of_differences(const Metadata& metadata);

}  // namespace infer
