#include "formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "formats/foreign.h"
#include "formats/limits.h"

namespace infer {
namespace {

constexpr uint64_t kLongestHeader = 100'000'000;

struct Entry {
  Tensor tensor;
  uint64_t begin, end;
};

Entry read_entry(const std::string& path, const std::string& name, const Json& description) {
  const auto sizes = [&](const char* key) {
    const auto found = description.find(key);
    if (found == description.end() || !found->is_array() ||
        !std::all_of(found->begin(), found->end(), [](const Json& size) { return size.is_number_unsigned(); })) {
      throw damaged_file(path, str("tensor {} has no valid {}", quote(name), key));
    }
    return found->get<Shape>();
  };
  const Shape offsets = sizes("data_offsets");
  const auto dtype = description.find("dtype");
  if (dtype == description.end() || !dtype->is_string()) throw damaged_file(path, str("{} has no dtype", quote(name)));
  Tensor tensor{name, sizes("shape"), stored_encoding(dtype->get<std::string>(), path, name)};
  if (tensor.shape.size() > kMostAxes)
    throw damaged_file(path, str("tensor {} has {} axes", quote(name), tensor.shape.size()));

  uint64_t bytes = info(tensor.encoding).block_bytes;
  bool overflow = false;
  for (const size_t size : tensor.shape) overflow |= __builtin_mul_overflow(bytes, size, &bytes);
  if (overflow || offsets.size() != 2 || offsets[1] < offsets[0] || offsets[1] - offsets[0] != bytes ||
      offsets[1] >> 56 != 0) {
    throw damaged_file(path, str("the shape and offsets of tensor {} disagree", quote(name)));
  }
  return {std::move(tensor), offsets[0], offsets[1]};
}

}  // namespace

void read_safetensors(const std::shared_ptr<const MappedFile>& file, Checkpoint& checkpoint) {
  const std::string& path = file->path();
  const std::string_view content = file->text();
  uint64_t header_bytes = 0;
  if (content.size() > 8) std::memcpy(&header_bytes, content.data(), 8);
  if (!is_safetensors(content) || header_bytes == 0 || header_bytes > kLongestHeader)
    throw Error("{} is not a safetensors file or a PyTorch checkpoint: {}", path,
                is_safetensors(content) ? "its header is too long" : foreign_kind(*file).value_or("download it again"));
  const auto require = [&](uint64_t bytes, std::string_view bound) {
    if (bytes <= content.size()) return;
    throw Error("{} is cut off: it should have {}{} bytes and has {}; download it again", path, bound, bytes,
                content.size());
  };
  const uint64_t start = 8 + header_bytes;
  require(start, "over ");

  const Json header = parse_json(content.substr(8, header_bytes), str("the header of {}", path));
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.items()) {
    if (name != "__metadata__") entries.push_back(read_entry(path, name, description));
    if (name == "__metadata__" && description.contains("format") && description["format"] == "mlx")
      checkpoint.format = "mlx";
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return std::pair(a.begin, a.end) < std::pair(b.begin, b.end); });
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) throw damaged_file(path, str("a gap or overlap comes before {}", quote(entry.tensor.name)));
    end = entry.end;
  }
  require(start + end, "");
  for (Entry& entry : entries) {
    entry.tensor.view = {file, file->bytes().data() + start + entry.begin};
    checkpoint.tensors.push_back(std::move(entry.tensor));
  }
}

Encoding stored_encoding(std::string_view type, const std::string& path, const std::string& tensor) {
  const std::string spelling = type == "BOOL" || type == "F8_E8M0" ? "I8"
                               : type.starts_with('U')             ? str("I{}", type.substr(1))
                                                                   : std::string(type);
  for (const EncodingInfo& known : encodings()) {
    if (known.block_weights == 1 && known.name == spelling) return known.encoding;
  }
  throw Error("{}: tensor {} has the type {}, which is not supported", path, quote(tensor), quote(type));
}

}  // namespace infer
