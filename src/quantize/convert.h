// Choosing the encodings of a converted model.
#pragma once

#include <string_view>

#include "formats/checkpoint.h"

namespace infer {

/// The checkpoint with its matrices in `type` (f32, f16, bf16 or q8_0), or as they are if that is empty. Warns of
/// matrices whose width forces another type. Those of another packed format keep their codes if a type has room for
/// them, and else become Q8_0; it reports the error that this adds. Without a type, `own` gives some matrices an
/// encoding.
Checkpoint converted(Checkpoint checkpoint, std::string_view type, const std::map<std::string, Encoding>& own = {});

}  // namespace infer
