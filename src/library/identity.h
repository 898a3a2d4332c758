// Telling whether two models are the same one, wherever their files lie.
#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "infer/model.h"

namespace infer {

/// A SHA-256 of the metadata, of each tensor's name, shape and encoding, and of rows from four places in each tensor.
/// It takes moments at any size, and tells apart tunings and quantizations; it is no check against damage.
/// Batch state files hold it, so a release that changes it must still accept the old one.
std::string identity_of(const Checkpoint& checkpoint);

/// For each of its adapters, of all the factors and the scale.
std::vector<std::string> adapter_identities(const Model& model);

}  // namespace infer
