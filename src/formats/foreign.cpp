#include "formats/foreign.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/strings.h"

namespace infer {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kGetAnother = "get the same model as GGUF or safetensors";

struct Kind {
  std::string_view what;
  std::array<std::string_view, 4> starts;   ///< of its content
  std::array<std::string_view, 4> endings;  ///< of its path, or of a file in its folder
  std::string_view advice = kGetAnother;
};

constexpr Kind kKinds[] = {
    {"a Git LFS pointer", {"version https://git-lfs"}, {}, "run `git lfs pull`"},
    {"a TensorRT engine, which is compiled for one kind of NVIDIA GPU",
     {"ftrt", "ptrt"},
     {".engine", ".plan", ".trt"},
     "get the checkpoint that it was built from, or the same model as GGUF or safetensors"},
    {"a compiled Core ML model, which only Apple's runtime runs",
     {},
     {".mlmodelc", "coremldata.bin"},
     "get the .mlpackage that it was compiled from, or the same model as GGUF or safetensors"},
    {"a Core ML model without its package",
     {},
     {".mlmodel"},
     "give the whole .mlpackage, or get the same model as GGUF or safetensors"},
    {"a part of an OpenVINO model",
     {"<net "},
     {"_model.xml"},
     "only a language model in one openvino_model.xml and .bin can be read, so get others as GGUF or safetensors"},
    {"a TensorFlow SavedModel", {}, {"saved_model.pb"}},
    {"an HDF5 file, as Keras and TensorFlow write", {"\x89HDF"}, {".h5", ".keras"}},
    {"in the obsolete GGML format", {"lmgg", "fmgg", "algg"}, {}, "get a GGUF file of the same model"},
    {"in the obsolete GGML format GGJT", {"tjgg"}, {}, "get a GGUF file of the same model"},
    {"a bare pickle, as PyTorch wrote before version 1.6", {"\x80\x02", "\x80\x04"}, {}},
    {"a web page, or a server's error message", {"<", R"({"error")"}, {}, "download the file itself"},
    {"a LoRA adapter, which only changes another model",
     {},
     {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"},
     "give it to --lora, and its base as the model"},
};

std::string sentence(const Kind& kind) { return str("{}; {}", kind.what, kind.advice); }

const Kind* kind_by_name(std::string_view path) {
  const Kind* kind = std::ranges::find_if(kKinds, [&](const Kind& each) {
    return std::ranges::any_of(each.endings,
                               [&](std::string_view ending) { return !ending.empty() && path.ends_with(ending); });
  });
  return kind == std::end(kKinds) ? nullptr : kind;
}

/// Without a byte-order mark, blanks and an XML declaration.
std::string_view text_start(std::string_view content) {
  constexpr size_t kEnough = 256;
  content = trimmed(content.substr(content.starts_with("\xef\xbb\xbf") ? 3 : 0, kEnough));
  const size_t end = content.find("?>");
  return content.starts_with("<?xml") && end != std::string_view::npos ? trimmed(content.substr(end + 2)) : content;
}

}  // namespace

bool is_zip(std::string_view content) { return content.starts_with("PK\3\4"); }

// Its first fields are its version and its maker's name.
bool is_onnx(std::string_view content) {
  return content.size() > 3 && content[0] == 8 && content[2] == 0x12 && !is_safetensors(content);
}

// The length of its header comes first, and is small.
bool is_safetensors(std::string_view content) { return content.size() > 8 && content.substr(4, 5) == "\0\0\0\0{"sv; }

std::optional<std::string> content_kind(const MappedFile& file) {
  if (file.bytes().empty()) return "it is empty";
  const std::string_view start = is_safetensors(file.text()) ? "" : text_start(file.text());
  for (const Kind& kind : kKinds) {
    if (std::ranges::any_of(kind.starts,
                            [&](std::string_view magic) { return !magic.empty() && start.starts_with(magic); }))
      return "it is " + sentence(kind);
  }
  return std::nullopt;
}

std::optional<std::string> foreign_kind(const MappedFile& file) {
  if (std::optional<std::string> kind = content_kind(file)) return kind;
  if (const Kind* kind = kind_by_name(file.path())) return "it is " + sentence(*kind);
  if (is_safetensors(file.text()))
    return "it holds safetensors weights; give the folder that has it and its config.json";
  if (is_zip(file.text()))
    return "it is a zip archive, such as a PyTorch checkpoint; give the folder that has it and its config.json";
  return std::nullopt;
}

void refuse_foreign_folder(const std::string& folder) {
  if (const Kind* kind = kind_by_name(fs::canonical(folder).string())) throw Error("{} is {}", folder, sentence(*kind));
  const Kind* first = std::end(kKinds);  // in the table, so that the folder's order does not matter
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (const Kind* kind = kind_by_name(entry.path().string())) first = std::min(first, kind);
  }
  if (first != std::end(kKinds)) throw Error("{} holds {}", folder, sentence(*first));
}

}  // namespace infer
