#include "quantize/importance_file.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "formats/gguf.h"
#include "formats/tensor_names.h"
#include "quantize/tensor_kinds.h"
#include "quantize/uses.h"

namespace infer {
namespace {

constexpr std::string_view kSums = ".in_sum2";
constexpr std::string_view kCounts = ".counts";

Importance from_gguf(const std::string& path) {
  const Checkpoint file = read_gguf(path);
  if (file.metadata.text("general.type") != "imatrix") throw Error("{} is not an importance matrix", path);
  const std::span<const std::string> datasets = file.metadata.texts("imatrix.datasets");
  const auto count = [&](const char* key) -> size_t {
    return std::max<int64_t>(file.metadata.integer(key).value_or(0), 0);
  };
  Importance importance{.dataset = datasets.empty() ? "" : datasets[0],
                        .chunks = count("imatrix.chunk_count"),
                        .chunk_tokens = count("imatrix.chunk_size")};
  std::map<std::string, const Tensor*> by_name;
  for (const Tensor& tensor : file.tensors) by_name[tensor.name] = &tensor;
  for (const Tensor& sums : file.tensors) {
    if (!sums.name.ends_with(kSums)) continue;
    const std::string name = sums.name.substr(0, sums.name.size() - kSums.size());
    const Tensor* counts = by_name[name + std::string(kCounts)];
    if (counts == nullptr || counts->weights() != sums.rows() || sums.encoding != Encoding::f32 ||
        counts->encoding != Encoding::f32) {
      throw Error("{} is damaged at {}", path, quote(name));
    }
    const std::vector<float> seen = counts->decode_all();
    std::vector<float>& squares = importance.mean_squares[name] = sums.decode_all();
    for (size_t i = 0; i < squares.size(); ++i)
      squares[i] = seen[i / sums.columns()] == 0 ? 1 : squares[i] / seen[i / sums.columns()];
  }
  return importance;
}

Importance from_dat(std::string_view rest, const std::string& path) {
  const auto take = [&](size_t bytes) {
    if (bytes > rest.size()) throw Error("{} is not an importance matrix, or is cut off", path);
    return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
  };
  const auto number = [&] {
    uint32_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return size_t{value};
  };
  Importance importance;
  constexpr size_t kMostEntries = 1 << 20;
  const size_t entries = number();
  if (entries > kMostEntries) throw Error("{} is not an importance matrix, or has over {} entries", path, kMostEntries);
  for (size_t entry = 0; entry < entries; ++entry) {
    std::vector<float>& squares = importance.mean_squares[std::string(take(number()))];
    const size_t calls = std::max<size_t>(number(), 1);
    const std::string_view bytes = take(number() * sizeof(float));
    squares.resize(bytes.size() / sizeof(float));
    std::ranges::copy(bytes, reinterpret_cast<char*>(squares.data()));
    for (float& square : squares) square /= calls;
  }
  if (rest.empty()) return importance;
  importance.chunks = number();
  importance.dataset = take(number());
  return importance;
}

}  // namespace

void write_importance(const Importance& importance, const std::string& path) {
  Checkpoint file;
  file.metadata.set("general.type", std::string("imatrix"));
  file.metadata.set("imatrix.datasets", std::vector{importance.dataset});
  file.metadata.set("imatrix.chunk_count", static_cast<uint32_t>(importance.chunks));
  file.metadata.set("imatrix.chunk_size", static_cast<uint32_t>(importance.chunk_tokens));
  const auto tokens = static_cast<float>(importance.chunks * importance.chunk_tokens);
  for (auto [name, sums] : importance.mean_squares) {
    const std::vector<float> counts =
        importance.counts.contains(name) ? importance.counts.at(name) : std::vector{tokens};
    const size_t columns = sums.size() / counts.size();
    for (size_t i = 0; i < sums.size(); ++i) sums[i] *= counts[i / columns];
    const bool is_stack = counts.size() > 1;
    file.tensors.push_back(
        Tensor::of_floats(name + std::string(kSums), is_stack ? Shape{counts.size(), columns} : Shape{columns}, sums));
    file.tensors.push_back(
        Tensor::of_floats(name + std::string(kCounts), is_stack ? Shape{counts.size(), 1} : Shape{1}, counts));
  }
  write_gguf(file, path);
}

Importance read_importance(const std::string& path) {
  const MappedFile file(path);
  const std::string_view content = file.text();
  Importance importance = content.starts_with("GGUF") ? from_gguf(path) : from_dat(content, path);
  if (importance.mean_squares.empty()) throw Error("{} is not an importance matrix, or is empty", path);
  for (const auto& [name, squares] : importance.mean_squares) {
    if (std::ranges::all_of(squares, [](float square) { return square >= 0 && std::isfinite(square); })) continue;
    throw Error("{} has a value for {} that is negative or not finite; make it anew with `infer imatrix`", path,
                quote(name));
  }
  return importance;
}

void refuse_foreign(const Importance& importance, const std::string& path, const LoadedModel& model) {
  const Graph graph = model.network.graph.unfused();
  std::vector<Use> uses = uses_in(graph, {0, graph.nodes().size()});
  std::erase_if(uses, [](const Use& use) { return use.table != nullptr; });
  const auto inputs_of = [&](const Tensor& tensor) {
    // A matrix may be used as a stack, with other inputs for each group of its rows.
    const auto use = std::ranges::find(uses, tensor.name, &Use::name);
    const size_t groups = use != uses.end() ? use->matrices() : 1;
    return tensor.columns() * (tensor.shape.size() == 3 ? tensor.shape[0] : groups);
  };
  for (const auto& [name, squares] : importance.mean_squares) {
    const Tensor* tensor = model.checkpoint.find(name);
    if (tensor == nullptr && name == kHeadName) continue;  // a copy of the model may have it untied
    if (tensor != nullptr && inputs_of(*tensor) == squares.size()) continue;
    throw Error("{} belongs to another model: {}; make one with `infer imatrix`", path,
                tensor == nullptr
                    ? str("this one has no {}", quote(name))
                    : str("it has {} inputs for {}, and this one {}", squares.size(), name, inputs_of(*tensor)));
  }
  for (const Use& use : uses) {
    const Tensor& tensor = *use.pieces[0].rows;
    if (!is_matrix(tensor) || !layer_in(tensor.name) || importance.mean_squares.contains(tensor.name)) continue;
    throw Error("{} lacks {}, so it belongs to another model or is incomplete; make one with `infer imatrix`", path,
                tensor.name);
  }
}

}  // namespace infer
