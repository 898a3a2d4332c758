// An MTP head that comes as a GGUF file of its own, as llama.cpp's converter writes one with --mtp.
#pragma once

#include <string>

#include "infer/model.h"

namespace infer {

/// Whether the path is of such a file, and not of a whole model.
bool is_mtp_head(const std::string& path);

/// The model with that head in place of any of its own. Throws if the head is for another model.
Model with_mtp_head(Model model, const std::string& path);

}  // namespace infer
