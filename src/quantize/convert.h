// Choosing the encodings of a converted model.
#pragma once

#include <string_view>

#include "formats/checkpoint.h"

namespace infer {

/// The other tensors, vectors and position tables, are written as F32, as llama.cpp requires.
bool is_matrix(const Tensor& tensor);
/// Experts in MXFP4, which lose by any other encoding or only grow.
bool is_trained_rounded(const Tensor& tensor);

/// Names each feature of the model that llama.cpp would ignore in a written file.
void warn_of_differences(const Metadata& metadata);

/// The checkpoint with its matrices in `type` (f32, f16, bf16 or q8_0), or as they are if that is empty. Warns of
/// matrices whose width forces another type. Those of another packed format keep their codes if a type has room for
/// them, and else become Q8_0; it reports the error that this adds. Without a type, `own` gives some matrices an
/// encoding.
Checkpoint converted(Checkpoint checkpoint, std::string_view type, const std::map<std::string, Encoding>& own = {});

}  // namespace infer
