#include "tools/files/outputs.h"

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"

namespace infer::cli {

std::string output_named(const std::string& word) {
  if (word.empty()) throw UsageError("the output's name is empty");
  return word == "-" || word == "/dev/fd/1" || word == "/proc/self/fd/1" ? std::string(kStdout) : word;
}

void refuse_to_replace(const std::string& path, const FileKind& kind) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return;
  if (!kind.extension.empty() && lower_case(path).ends_with(kind.extension)) return;
  std::string start;
  if (read_some(open_input(path), path, start) && !start.starts_with(kind.start))
    throw UsageError("{} exists and is not {}; choose another output, or remove it", path, kind.name);
}

}  // namespace infer::cli
