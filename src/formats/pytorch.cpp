#include "formats/pytorch.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <map>

#include "formats/limits.h"
#include "formats/pickle.h"
#include "formats/safetensors.h"

namespace infer {
namespace {

/// By their names within the archive's one folder.
using Members = std::map<std::string, std::string_view, std::less<>>;

Members read_members(const MappedFile& file) {
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen64(file.path().c_str()), unzClose);
  const auto require = [&](bool holds) {
    if (!holds) throw damaged_file(file.path(), "its zip archive is cut off, or has offsets out of range");
  };
  require(zip != nullptr);
  Members members;
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 member{};
    char name[1024] = {};
    require(status == UNZ_OK &&
            unzGetCurrentFileInfo64(zip.get(), &member, name, sizeof name - 1, nullptr, 0, nullptr, 0) == UNZ_OK);
    if (member.compression_method != 0)
      throw Error(
          "{} is a compressed archive, which torch.save does not write; unpack it, or download the checkpoint itself",
          file.path());
    require(unzOpenCurrentFile(zip.get()) == UNZ_OK);
    const uint64_t start = unzGetCurrentFileZStreamPos64(zip.get());
    unzCloseCurrentFile(zip.get());
    require(start <= file.text().size() && member.uncompressed_size <= file.text().size() - start);
    const std::string_view path = name;
    members.emplace(path.substr(path.find('/') + 1), file.text().substr(start, member.uncompressed_size));
  }
  return members;
}

/// Whether its elements lie within that many, and are no more.
bool is_within(const TensorRecord& record, size_t elements) {
  if (std::ranges::count(record.shape, 0) > 0) return record.offset <= elements;
  size_t count = 1;
  size_t last = record.offset;
  for (size_t axis = 0; axis < record.shape.size(); ++axis) {
    size_t reach = 0;
    if (__builtin_mul_overflow(count, record.shape[axis], &count) ||
        __builtin_mul_overflow(record.shape[axis] - 1, record.strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  return last < elements && count <= elements;
}

bool is_contiguous(const TensorRecord& record) {
  size_t stride = 1;
  for (size_t axis = record.shape.size(); axis-- > 0; stride *= record.shape[axis]) {
    if (record.shape[axis] > 1 && record.strides[axis] != stride) return false;
  }
  return true;
}

Tensor::RowReader strided_reader(std::shared_ptr<const std::byte> start, const TensorRecord& record, size_t size) {
  return [start = std::move(start), shape = record.shape, strides = record.strides, size](size_t first, size_t count,
                                                                                          std::byte* out) {
    for (size_t row = first; row < first + count; ++row) {
      size_t offset = 0;
      for (size_t axis = shape.size() - 1, rest = row; axis-- > 0; rest /= shape[axis])
        offset += rest % shape[axis] * strides[axis];
      for (size_t column = 0; column < shape.back(); ++column)
        out = std::copy_n(start.get() + (offset + column * strides.back()) * size, size, out);
    }
  };
}

}  // namespace

void read_pytorch(const std::shared_ptr<const MappedFile>& file, Checkpoint& checkpoint) {
  const std::string& path = file->path();
  const Members members = read_members(*file);
  const auto member = [&](const std::string& name) {
    if (!members.contains(name)) throw Error("{} is not a whole PyTorch checkpoint: it lacks {}", path, quote(name));
    return members.at(name);
  };
  if (members.contains("byteorder") && member("byteorder") != "little")
    throw Error("{} is big-endian; get the little-endian file", path);
  checkpoint.format = "pytorch";
  size_t bytes = 0;
  for (const TensorRecord& record : read_pickle(member("data.pkl"), path)) {
    Tensor tensor{record.name, record.shape, stored_encoding(record.type, path, record.name)};
    const size_t size = info(tensor.encoding).block_bytes;
    const std::string_view storage = member("data/" + record.storage);
    if (!is_within(record, storage.size() / size))
      throw damaged_file(path, str("tensor {} reaches out of its storage", quote(record.name)));
    bytes += tensor.bytes();
    if (bytes > kMostSharing * file->bytes().size())
      throw Error("{} is refused: its tensors have over {} times its bytes; get the model as safetensors", path,
                  kMostSharing);
    const std::shared_ptr<const std::byte> start(
        file, reinterpret_cast<const std::byte*>(storage.data()) + record.offset * size);
    if (is_contiguous(record) || tensor.weights() == 0) {
      tensor.view = start;
    } else {
      tensor.reader = strided_reader(start, record, size);
    }
    checkpoint.tensors.push_back(std::move(tensor));
  }
}

}  // namespace infer
