#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/memory.h"
#include "formats/foreign.h"
#include "formats/gguf.h"
#include "formats/gguf_layout.h"
#include "formats/transforms.h"
#include "formats/unfinished.h"

namespace infer {
namespace {

constexpr uint64_t kMostEntries = 1 << 20;  // keys, or tensors
constexpr uint64_t kMostItems = 1 << 23;    // of all arrays; the largest vocabularies have 1.3 million
constexpr uint32_t kHighestRank = 4;

/// Reads values in order. No count is believed before the bytes that it needs are known to be there.
class Cursor {
 public:
  explicit Cursor(const MappedFile& file) : file_(file) {}

  uint64_t position() const { return position_; }

  template <class... Args>
  Error damaged(fmt::format_string<Args...> what, Args&&... arguments) const {
    return damaged_file(file_.path(), str(what, std::forward<Args>(arguments)...));
  }

  template <class T>
  T read() {
    if constexpr (std::is_same_v<T, std::string>) {
      const auto length = read<uint64_t>();
      return {take(length), length};
    } else if constexpr (std::is_same_v<T, bool>) {
      return read<uint8_t>() != 0;
    } else {
      T value;
      std::memcpy(&value, take(sizeof value), sizeof value);
      return value;
    }
  }

  uint64_t read_count(std::string_view what, uint64_t most, uint64_t least_bytes_each) {
    const auto count = read<uint64_t>();
    if (count > most) throw damaged("it claims {} {}, and the limit is {}", count, what, most);
    require(count * least_bytes_each);
    return count;
  }

  MetadataValue read_value() {
    const auto type = read<uint32_t>();
    return type == gguf::kArrayType ? read_typed(read<uint32_t>(), true) : read_typed(type, false);
  }

 private:
  template <size_t Kind = 0>
  MetadataValue read_typed(uint32_t type, bool is_array) {
    if constexpr (Kind == gguf::kScalarKinds) {
      throw damaged("unknown or nested value type {} before byte {}", type, position_);
    } else {
      using T = std::variant_alternative_t<Kind, MetadataValue>;
      if (type != gguf::type_number(Kind)) return read_typed<Kind + 1>(type, is_array);
      if (!is_array) return read<T>();
      const uint64_t count = read_count("items in an array", kMostItems, std::min<size_t>(sizeof(T), 8));
      if ((items_ += count) > kMostItems) throw damaged("its arrays have more than {} items", kMostItems);
      std::vector<T> items(count);
      for (auto&& item : items) item = read<T>();
      return items;
    }
  }

  void require(uint64_t count) const {
    if (count <= file_.bytes().size() - position_) return;
    throw Error("{} is cut off or damaged: its header wants {} bytes at byte {}, and the file has {}; {}", file_.path(),
                count, position_, file_.bytes().size(), "download it again");
  }

  const char* take(uint64_t count) {
    require(count);
    position_ += count;
    return reinterpret_cast<const char*>(file_.bytes().data()) + position_ - count;
  }

  const MappedFile& file_;
  uint64_t position_ = 0;
  uint64_t items_ = 0;
};

void read_preamble(const MappedFile& file, Cursor& cursor) {
  if (!file.text().starts_with(gguf::kMagic))
    throw Error("{} is not a GGUF file: {}", file.path(),
                foreign_kind(file).value_or("give a .gguf file or a model folder"));
  cursor.read<uint32_t>();
  const auto version = cursor.read<uint32_t>();
  if (version != 0 && version % 0x10000 == 0) throw Error("{} is big-endian; get the little-endian file", file.path());
  if (version != 2 && version != 3) throw Error("{} has GGUF version {}; only 2 and 3 are read", file.path(), version);
}

struct TensorInfo {
  Tensor tensor;
  uint64_t offset;
  bool is_early_mxfp4;
};

TensorInfo read_tensor_info(Cursor& cursor, const std::string& path, const Metadata& metadata) {
  Tensor tensor{.name = cursor.read<std::string>()};
  const auto rank = cursor.read<uint32_t>();
  if (rank > kHighestRank) throw cursor.damaged("tensor {} has {} dimensions", quote(tensor.name), rank);
  uint64_t weights = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const auto size = cursor.read<uint64_t>();
    if (size == 0 || __builtin_mul_overflow(weights, size, &weights) || weights >> 48 != 0) {
      throw cursor.damaged("tensor {} has an impossible size", quote(tensor.name));
    }
    tensor.shape.insert(tensor.shape.begin(), size);
  }
  const auto type = cursor.read<uint32_t>();
  // Ollama's first gpt-oss files give MXFP4 a number that GGUF had retired, and order a block's codes otherwise.
  const bool is_early_mxfp4 = type == 4 && metadata.text("general.architecture") == "gptoss";
  const EncodingInfo* layout = is_early_mxfp4 ? &info(Encoding::mxfp4) : find_encoding(type);
  if (layout == nullptr) {
    throw Error("{}: tensor {} has the unknown encoding {}; the file may need a fork of llama.cpp", path,
                quote(tensor.name), type);
  }
  if (tensor.columns() % layout->block_weights != 0) {
    throw cursor.damaged("tensor {} has rows of {}, not whole {} blocks", quote(tensor.name), tensor.columns(),
                         layout->name);
  }
  tensor.encoding = layout->encoding;
  return {std::move(tensor), cursor.read<uint64_t>(), is_early_mxfp4};
}

/// Prism's first ternary files use Q2_0's number for blocks of another size, which shows in the `room` a tensor has.
void refuse_wide_q2_0(const Tensor& tensor, uint64_t room, uint64_t alignment, const std::string& path) {
  const uint64_t wide_bytes = tensor.weights() / 128 * 34;
  if (tensor.encoding != Encoding::q2_0 || room >= tensor.bytes() || room < wide_bytes) return;
  if (room - wide_bytes >= alignment) return;
  throw Error("{} has Prism's older Q2_0, with groups of 128 weights where GGUF's has 64; get the file named g64",
              path);
}

Checkpoint read_shard(const std::string& path) {
  const auto file = shared_map(path);
  Cursor cursor(*file);
  read_preamble(*file, cursor);
  const uint64_t tensor_count = cursor.read_count("tensors", kMostEntries, 24);
  const uint64_t key_count = cursor.read_count("keys", kMostEntries, 13);

  Checkpoint shard{.format = "gguf", .files = {path}};
  for (uint64_t i = 0; i < key_count; ++i) {
    auto key = cursor.read<std::string>();
    if (shard.metadata.contains(key)) throw cursor.damaged("the key {} appears twice", quote(key));
    shard.metadata.set(std::move(key), cursor.read_value());
  }

  const uint64_t alignment = gguf::alignment(shard.metadata);
  std::vector<TensorInfo> listed;
  std::vector<std::pair<uint64_t, size_t>> places;  // offset, tensor
  while (listed.size() < tensor_count) {  // nothing is reserved, since the file may not hold as many as it says
    listed.push_back(read_tensor_info(cursor, path, shard.metadata));
    places.emplace_back(listed.back().offset, listed.size() - 1);
  }
  if (places.empty()) return shard;

  std::sort(places.begin(), places.end());
  const uint64_t start = round_up(cursor.position(), alignment);
  for (size_t i = 0; i < places.size(); ++i) {
    const uint64_t next = i + 1 < places.size() ? places[i + 1].first : file->bytes().size() - start;
    refuse_wide_q2_0(listed[places[i].second].tensor, next - places[i].first, alignment, path);
  }
  uint64_t end = 0;
  for (const auto& [offset, index] : places) {
    const Tensor& tensor = listed[index].tensor;
    if (offset < end || offset % alignment != 0 || offset >> 56 != 0) {
      throw cursor.damaged("tensor {} has the impossible offset {}", quote(tensor.name), offset);
    }
    end = offset + tensor.bytes();
  }
  if (start + end > file->bytes().size()) {
    throw Error("{} is cut off: it should have {} bytes and has {}; download it again", path, start + end,
                file->bytes().size());
  }
  for (auto& [tensor, offset, is_early_mxfp4] : listed) {
    tensor.view = {file, file->bytes().data() + start + offset};
    shard.tensors.push_back(is_early_mxfp4 ? mxfp4_of(tensor) : std::move(tensor));
  }
  return shard;
}

std::string shard_suffix(int64_t index, int64_t count) { return str("-{:05}-of-{:05}.gguf", index + 1, count); }

/// The file alone, or all of the split model that it is a part of.
std::vector<Checkpoint> read_shards(const std::string& path) {
  std::vector<Checkpoint> shards;
  const Metadata& own = shards.emplace_back(read_shard(path)).metadata;
  const int64_t count = own.integer("split.count").value_or(1);
  if (count <= 1) return shards;
  const int64_t given = own.integer("split.no").value_or(0);
  if (given < 0 || given >= count) throw damaged_file(path, str("it has split.no {} of {}", given, count));
  const std::string suffix = shard_suffix(given, count);
  if (!path.ends_with(suffix)) {
    throw Error("{} is part {} of {}, so its name must end in {} for the others to be found", path, given + 1, count,
                suffix);
  }

  shards.clear();
  int64_t found = 0;
  for (int64_t index = 0; index < count; ++index) {
    const std::string name = path.substr(0, path.size() - suffix.size()) + shard_suffix(index, count);
    const Checkpoint& shard = shards.emplace_back(read_shard(name));
    if (shard.metadata.integer("split.no") != index || shard.metadata.integer("split.count") != count) {
      throw Error("{} is not part {} of {}, as its name says", name, index + 1, count);
    }
    found += std::ssize(shard.tensors);
  }
  if (const int64_t wanted = shards[0].metadata.integer("split.tensors.count").value_or(found); wanted != found) {
    throw Error("the parts of {} hold {} tensors, not {}; they come from different models", path, found, wanted);
  }
  return shards;
}

Checkpoint join_shards(std::vector<Checkpoint> shards, const std::string& path) {
  Checkpoint whole = std::move(shards[0]);
  for (const Checkpoint& shard : std::span(shards).subspan(1)) {
    whole.files.push_back(shard.files[0]);
    whole.tensors.insert(whole.tensors.end(), shard.tensors.begin(), shard.tensors.end());
  }
  for (const char* key : {"split.no", "split.count", "split.tensors.count"}) whole.metadata.erase(key);
  refuse_repeated_tensors(whole, path);
  return whole;
}

}  // namespace

Checkpoint read_gguf(const std::string& path) { return join_shards(read_shards(path), path); }

Checkpoint read_finished_gguf(const std::string& path) {
  std::vector<Checkpoint> shards = read_shards(path);
  refuse_unfinished(shards);
  return join_shards(std::move(shards), path);
}

}  // namespace infer
