#include "library/opening.h"

#include <filesystem>

#include "arch/encoders/sentence_transformers.h"
#include "arch/folder_import.h"
#include "arch/spellings/respell.h"
#include "base/error.h"
#include "formats/adapter.h"
#include "formats/gguf.h"
#include "formats/tensor_names.h"
#include "text/tokenizer_import.h"

namespace infer {

std::optional<std::string> model_folder(const std::string& path) {
  if (const std::optional<graphs::GraphFile> graph = graphs::find_graph(path)) return graph->folder;
  return std::filesystem::is_directory(path) ? std::optional(path) : std::nullopt;
}

Checkpoint open_checkpoint(const std::string& path) {
  const std::optional<std::string> folder = model_folder(path);
  if (!folder) {
    Checkpoint file = read_finished_gguf(path);
    if (is_adapter(file.metadata)) throw adapter_is_no_model(path);
    file.watch = FileWatch(file.files);
    return respelled(std::move(file));
  }
  const std::optional<graphs::GraphFile> graph = graphs::find_graph(path);
  Checkpoint checkpoint = !graph                                  ? import_folder(*folder)
                          : graph->format == graphs::Format::onnx ? import_onnx(*graph)
                                                                  : import_traced(*graph);
  const Tensor* embedding = checkpoint.find(kEmbeddingName);
  const std::string family = checkpoint.metadata.text("general.architecture").value_or("");
  const size_t rows = embedding == nullptr ? 0 : embedding->rows();
  const auto unpadded =
      static_cast<size_t>(checkpoint.metadata.integer(family + ".vocab_size_unpadded").value_or(rows));
  import_tokenizer(*folder, std::min(rows, unpadded), checkpoint.metadata);
  import_modules(*folder, checkpoint);
  checkpoint.watch = FileWatch(checkpoint.files);
  return checkpoint;
}

Metadata open_vocabulary(const std::string& path) {
  const std::optional<std::string> folder = model_folder(path);
  if (!folder) return respelled(read_gguf(path)).metadata;
  Metadata metadata;
  import_tokenizer(*folder, 0, metadata);
  return metadata;
}

}  // namespace infer
