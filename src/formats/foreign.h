// Telling people what they have, and what to get instead, when it is not a model that can be read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace infer {

bool is_zip(std::string_view content);
bool is_onnx(std::string_view content);
bool is_safetensors(std::string_view content);

/// Such as "it is a TensorRT engine, ...; get ...", by its content alone.
std::optional<std::string> content_kind(const MappedFile& file);
/// The same, or else by its name.
std::optional<std::string> foreign_kind(const MappedFile& file);

/// Throws if the folder holds a kind of model that is known and cannot be read.
void refuse_foreign_folder(const std::string& folder);

}  // namespace infer
