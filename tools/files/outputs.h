// The names that users give to outputs.
#pragma once

#include <string>
#include <string_view>

#include "base/output_file.h"

namespace infer::cli {

/// kStdout for "-" and the system's other names for it. Throws a UsageError for an empty one.
std::string output_named(const std::string& word);

struct FileKind {
  std::string_view name, extension, start;
};

constexpr FileKind kGgufFile = {"a GGUF file", ".gguf", "GGUF"};
constexpr FileKind kNumpyFile = {"a NumPy file", ".npy", "\x93NUMPY"};

/// Throws if writing `path` would replace a file that neither its name nor its start shows to be of this kind.
void refuse_to_replace(const std::string& path, const FileKind& kind);

}  // namespace infer::cli
