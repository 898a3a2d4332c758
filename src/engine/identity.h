// Telling whether two models are the same one, wherever their files lie.
#pragma once

#include <string>

#include "arch/adapter_import.h"
#include "formats/checkpoint.h"

namespace infer {

/// A SHA-256 of the metadata, of each tensor's name, shape and encoding, and of rows from four places in each tensor.
/// It takes moments at any size, and tells apart tunings and quantizations; it is no check against damage.
/// Batch state files hold it, so a release that changes it must still accept the old one.
std::string identity_of(const Checkpoint& checkpoint);

/// Of all its factors, and its scale.
std::string identity_of(const LoadedAdapter& adapter);

}  // namespace infer
