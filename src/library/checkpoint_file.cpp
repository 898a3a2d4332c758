// It is a GGUF file whose tensors are plain bytes. One key has, as JSON, what they stand for.
#include "library/checkpoint_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/machine.h"
#include "cache/digest.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "graph/parallel_rows.h"

namespace infer {
namespace {

constexpr const char* kLayoutKey = "layout";
constexpr const char* kDigestKey = "digest";
constexpr std::string_view kModelPrefix = "model.";
constexpr std::string_view kTowerPrefix = "tower.";

class Flattener {
 public:
  Checkpoint flat;

  Json add(const Checkpoint& checkpoint, std::string_view prefix) {
    for (const auto& [key, value] : checkpoint.metadata.entries()) flat.metadata.set(str("{}{}", prefix, key), value);
    Json tensors = Json::array();
    for (const Tensor& tensor : checkpoint.tensors) tensors.push_back(add(tensor));
    return {
        {"format", checkpoint.format},     {"packing", checkpoint.packing},
        {"left_out", checkpoint.left_out}, {"tower_fault", checkpoint.tower_fault},
        {"tensors", std::move(tensors)},   {"tower", checkpoint.tower ? add(*checkpoint.tower, kTowerPrefix) : Json()}};
  }

 private:
  Json add(const Tensor& tensor) {
    Json layout = {{"name", tensor.name}, {"shape", tensor.shape}, {"encoding", tensor.encoding}};
    if (tensor.parts) {
      for (const Tensor::Part& part : *tensor.parts) {
        layout["parts"].push_back({{"weights", add(part.weights)},
                                   {"columns", add_numbers(part.columns)},
                                   {"factors", part.factors.empty() ? Json() : Json(add_numbers(part.factors))}});
      }
    } else {
      layout["bytes"] =
          add_bytes({tensor.rows(), tensor.row_bytes()}, [this, tensor](size_t first, size_t count, std::byte* out) {
            read_in_parallel(pool_, tensor, first, count, out);
          });
    }
    return layout;
  }

  template <class Number>
  size_t add_numbers(const std::vector<Number>& numbers) {
    const auto bytes = std::as_bytes(std::span(numbers));
    return add_bytes({1, bytes.size()},
                     [bytes](size_t /*first*/, size_t /*count*/, std::byte* out) { std::ranges::copy(bytes, out); });
  }

  size_t add_bytes(Shape shape, Tensor::RowReader reader) {
    const size_t number = flat.tensors.size();
    flat.tensors.push_back(
        {std::to_string(number), std::move(shape), stored_encoding("I8", "", ""), nullptr, std::move(reader)});
    return number;
  }

  ThreadPool pool_{static_cast<size_t>(usable_cores())};
};

/// Of all that says how far a tensor may be read.
std::string layout_digest(const Checkpoint& flat) {
  std::vector<size_t> sizes(flat.tensors.size());
  std::ranges::transform(flat.tensors, sizes.begin(), &Tensor::bytes);
  return hexadecimal(chained(chained({}, flat.metadata.text(kLayoutKey).value_or("")), std::span(sizes)));
}

template <class Number>
std::vector<Number> numbers_at(const Checkpoint& flat, const Json& number) {
  if (number.is_null()) return {};
  const Tensor& bytes = flat.tensors.at(number);
  std::vector<Number> numbers(divide_up(bytes.bytes(), sizeof(Number)));
  bytes.read_rows(0, bytes.rows(), reinterpret_cast<std::byte*>(numbers.data()));
  return numbers;
}

Tensor tensor_at(const Checkpoint& flat, const Json& layout) {
  Tensor tensor{layout.at("name"), layout.at("shape"), layout.at("encoding")};
  if (layout.contains("parts")) {
    std::vector<Tensor::Part> parts;
    for (const Json& part : layout["parts"]) {
      parts.push_back({tensor_at(flat, part.at("weights")), numbers_at<uint32_t>(flat, part.at("columns")),
                       numbers_at<float>(flat, part.at("factors"))});
    }
    tensor = Tensor::of_parts(std::move(parts));
    tensor.name = layout.at("name");
    for (const Tensor::Part& part : *tensor.parts) {
      if (std::ranges::max(part.columns) >= tensor.columns()) throw Error("{} is damaged", flat.files[0]);
    }
  } else {
    tensor.view = flat.tensors.at(layout.at("bytes")).view;
  }
  return tensor;
}

Checkpoint checkpoint_at(const Checkpoint& flat, const Json& layout, std::string_view prefix) {
  Checkpoint checkpoint = {.format = layout.at("format"),
                           .packing = layout.at("packing"),
                           .left_out = layout.at("left_out"),
                           .tower_fault = layout.at("tower_fault")};
  for (const auto& [key, value] : flat.metadata.entries()) {
    if (key.starts_with(prefix)) checkpoint.metadata.set(key.substr(prefix.size()), value);
  }
  for (const Json& tensor : layout.at("tensors")) checkpoint.tensors.push_back(tensor_at(flat, tensor));
  if (!layout.at("tower").is_null())
    checkpoint.tower = std::make_shared<const Checkpoint>(checkpoint_at(flat, layout["tower"], kTowerPrefix));
  return checkpoint;
}

std::vector<std::string> texts_of(const Metadata& metadata, std::string_view key) {
  return {metadata.texts(key).begin(), metadata.texts(key).end()};
}

}  // namespace

void save_checkpoint(const Checkpoint& checkpoint, const CheckpointLabel& label, const std::string& path,
                     const Progress& progress) {
  constexpr uint32_t kCacheLine = 64;
  Flattener flattener;
  const std::string layout = dump_json(flattener.add(checkpoint, kModelPrefix));
  Metadata& keys = flattener.flat.metadata;
  keys.set("general.alignment", kCacheLine);
  keys.set(kLayoutKey, layout);
  keys.set(kDigestKey, layout_digest(flattener.flat));
  keys.set("source", label.source);
  keys.set("stamp", label.stamp);
  keys.set("warnings", label.warnings);
  keys.set("files", checkpoint.files);
  flattener.flat.watch = checkpoint.watch;
  write_gguf(flattener.flat, path, progress);
}

SavedCheckpoint::SavedCheckpoint(const std::string& path) : stored_(read_gguf(path)) {
  if (stored_.metadata.text(kDigestKey) != layout_digest(stored_)) throw Error("{} is damaged", path);
}

CheckpointLabel SavedCheckpoint::label() const {
  const Metadata& keys = stored_.metadata;
  return {keys.text("source").value_or(""), keys.text("stamp").value_or(""), texts_of(keys, "warnings")};
}

Checkpoint SavedCheckpoint::checkpoint() const {
  const Json layout = parse_json(stored_.metadata.text(kLayoutKey).value_or(""), stored_.files[0]);
  Checkpoint checkpoint = checkpoint_at(stored_, layout, kModelPrefix);
  checkpoint.files = texts_of(stored_.metadata, "files");
  return checkpoint;
}

}  // namespace infer
