#include "formats/onnx/onnx.h"

#include <filesystem>

#include "formats/foreign.h"
#include "formats/onnx/recovery.h"
#include "formats/weight_files.h"

namespace infer::onnx {
namespace {

namespace fs = std::filesystem;

/// The one with a usual name, or else all.
std::vector<std::string> files_in(const std::string& folder) {
  std::error_code unreadable;
  for (const char* usual : {"/model.onnx", "/onnx/model.onnx"}) {
    if (fs::exists(folder + usual, unreadable)) return {folder + usual};
  }
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().extension() == ".onnx") found.push_back(entry.path().string());
  }
  return found;
}

}  // namespace

std::optional<std::string> find_file(const std::string& path) {
  if (!fs::is_directory(path))
    return path.ends_with(".onnx") || is_onnx(MappedFile(path).text()) ? std::optional(path) : std::nullopt;
  const std::vector<std::string> found = files_in(path);
  if (found.empty() || !weight_file_names(path).empty()) return std::nullopt;
  if (found.size() > 1) throw Error("{} has several ONNX files; give the one to run", path);
  return found[0];
}

Decoder read_decoder(const std::string& path) {
  const Graph graph = read_graph(path);
  Decoder decoder = Recovery(graph).recover();
  decoder.weights.format = "onnx";
  decoder.weights.files = graph.paths;
  return decoder;
}

}  // namespace infer::onnx
