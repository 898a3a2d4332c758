#include "formats/graphs/decoder.h"

#include <algorithm>
#include <filesystem>

#include "formats/foreign.h"
#include "formats/graphs/onnx.h"
#include "formats/graphs/traced.h"
#include "formats/weight_files.h"

namespace infer::graphs {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOpenVinoName = "openvino_model.xml";
constexpr const char* kOpenVinoWeights = "openvino_model.bin";

GraphFile graph_file(Format format, const fs::path& path, const fs::path& folder) {
  return {format, path.string(), folder.string()};
}

bool has_settings(const fs::path& folder) {
  return exists(folder / "config.json") || exists(folder / "genai_config.json");
}

bool is_package(const fs::path& path) { return path.extension() == ".mlpackage" && is_directory(path); }

/// `path` is absolute.
std::optional<GraphFile> graph_at(const fs::path& path) {
  const fs::path folder = path.parent_path();
  if (is_package(path)) return graph_file(Format::coreml, path, has_settings(path) ? path : folder);
  if (is_directory(path)) return std::nullopt;
  if (path.filename() == kOpenVinoWeights) return graph_file(Format::openvino, folder / kOpenVinoName, folder);
  if (path.extension() == ".mlmodel") {  // which starts as an ONNX file may
    const fs::path package = folder.parent_path().parent_path();
    return is_package(package) ? graph_at(package) : std::nullopt;
  }
  if (path.extension() == ".xml") return graph_file(Format::openvino, path, folder);
  if (path.extension() != ".onnx" && !is_onnx(MappedFile(path.string()).text())) return std::nullopt;
  return graph_file(Format::onnx, path,
                    folder.filename() == "onnx" && !has_settings(folder) ? folder.parent_path() : folder);
}

/// The one with a usual name, or else all.
std::vector<fs::path> graphs_in(const fs::path& folder) {
  std::error_code unreadable;
  for (const char* usual : {"model.onnx", "onnx/model.onnx", kOpenVinoName, kOpenVinoWeights}) {
    if (fs::exists(folder / usual, unreadable)) return {folder / usual};
  }
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().extension() == ".onnx" || is_package(entry)) found.push_back(entry);
  }
  return found;
}

}  // namespace

std::optional<GraphFile> find_graph(const std::string& path) {
  if (!fs::is_directory(path)) {
    const MappedFile must_exist(path);
    return graph_at(fs::absolute(path));
  }
  fs::path folder = fs::absolute(path).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  if (is_package(folder)) return graph_at(folder);
  const std::vector<fs::path> found = graphs_in(path);
  if (found.empty() || !weight_file_names(path).empty()) return std::nullopt;
  if (found.size() > 1)
    throw Error("{} has several {}; give the one to run", path,
                is_package(found[0]) ? "Core ML packages" : "ONNX files");
  std::optional<GraphFile> graph = graph_at(found[0]);
  if (graph && graph->folder != graph->path) graph->folder = path;
  return graph;
}

Decoder read_decoder(const GraphFile& file) {
  const auto recovered = [](const Graph& graph, Recovery&& recovery, const char* format) {
    Decoder decoder = std::move(recovery).recover();
    decoder.weights.format = format;
    for (const auto& each : graph.files) decoder.weights.files.push_back(each->path());
    return decoder;
  };
  if (file.format == Format::onnx) {
    const Graph graph = read_onnx(file.path);
    return recovered(graph, OnnxRecovery(graph), "onnx");
  }
  const bool is_openvino = file.format == Format::openvino;
  const Graph graph = is_openvino ? read_openvino(file.path) : read_coreml(file.path);
  return recovered(graph, TracedRecovery(graph, is_openvino ? openvino_spelling() : coreml_spelling()),
                   is_openvino ? "openvino" : "coreml");
}

}  // namespace infer::graphs
