#include "formats/onnx/onnx.h"

#include <filesystem>

#include "formats/foreign.h"
#include "formats/onnx/recovery.h"
#include "formats/weight_files.h"

namespace infer::onnx {

namespace fs = std::filesystem;

std::optional<std::string> find_file(const std::string& path) {
  if (!fs::is_directory(path))
    return path.ends_with(".onnx") || is_onnx(MappedFile(path).text()) ? std::optional(path) : std::nullopt;
  if (!weight_file_names(path).empty()) return std::nullopt;
  for (const char* usual : {"/model.onnx", "/onnx/model.onnx"}) {
    if (fs::exists(path + usual)) return path + usual;
  }
  std::optional<std::string> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    if (entry.path().extension() == ".onnx" && std::exchange(found, entry.path()))
      throw Error("{} has several ONNX files; give the one to run", path);
  }
  return found;
}

Decoder read_decoder(const std::string& path) {
  const Graph graph = read_graph(path);
  Decoder decoder = Recovery(graph).recover();
  decoder.weights.format = "onnx";
  decoder.weights.files = graph.paths;
  return decoder;
}

}  // namespace infer::onnx
