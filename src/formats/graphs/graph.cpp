#include "formats/graphs/graph.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "formats/checkpoint.h"
#include "formats/foreign.h"
#include "formats/limits.h"
#include "formats/packed/code_matrix.h"
#include "formats/safetensors.h"
#include "formats/unfinished.h"

namespace infer::graphs {
namespace {

struct NumberType {
  std::string_view name;
  Constant::Kind kind;
  size_t bits;
};

using Kind = Constant::Kind;
constexpr NumberType kNumberTypes[] = {
    {"F32", Kind::floats, 32},     {"F16", Kind::floats, 16},     {"BF16", Kind::floats, 16},
    {"I32", Kind::integers, 32},   {"U32", Kind::integers, 32},   {"I64", Kind::integers, 64},
    {"U8", Kind::codes, 8},        {"U6", Kind::codes, 6},        {"U4", Kind::codes, 4},
    {"U3", Kind::codes, 3},        {"U2", Kind::codes, 2},        {"U1", Kind::codes, 1},
    {"I8", Kind::signed_codes, 8}, {"I4", Kind::signed_codes, 4}, {"NF4", Kind::nf4_codes, 4}};

template <class Integer>
double integer_at(const std::byte* all, size_t i) {
  Integer integer = 0;
  std::memcpy(&integer, all + i * sizeof integer, sizeof integer);
  return static_cast<double>(integer);
}

}  // namespace

double Constant::at(size_t i) const {
  const std::byte* all = stored.view.get();
  if (kind == Kind::integers) return bits == 32 ? integer_at<int32_t>(all, i) : integer_at<int64_t>(all, i);
  if (kind == Kind::floats) {
    float number = 0;
    decode(stored.encoding, all + i * (bits / 8), {&number, 1});
    return number;
  }
  const int sign = kind == Kind::signed_codes ? 1 << (bits - 1) : 0;
  return (packed::field_at(all, i, bits) ^ sign) - sign;
}

std::vector<double> Constant::few_numbers() const {
  constexpr size_t kFew = 8;
  std::vector<double> numbers(size() <= kFew ? size() : 0);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = at(i);
  return numbers;
}

void Graph::add(Node node) {
  for (const Name output : node.outputs) {
    if (!output.empty()) producers[output] = nodes.size();
  }
  nodes.push_back(std::move(node));
}

void Graph::add(const StoredConstant& constant) {
  const NumberType* type = std::ranges::find(kNumberTypes, constant.type, &NumberType::name);
  if (type == std::end(kNumberTypes)) return;
  Tensor stored{std::string(constant.name), constant.shape};
  if (stored.shape.size() > kMostAxes)
    throw damaged_file(path(), str("tensor {} has more than {} axes", quote(stored.name), kMostAxes));
  uint64_t bits = type->bits;
  const auto overflows = [&](size_t length) { return __builtin_mul_overflow(bits, length, &bits); };
  if (std::ranges::any_of(stored.shape, overflows) || bits > 8 * constant.bytes.size())
    throw damaged_file(path(), str("tensor {} has fewer bytes than its shape needs", quote(stored.name)));
  if (bits == 0) return;
  stored.encoding = stored_encoding(type->bits < 8 ? "U8" : type->name, path(), stored.name);
  stored.view = {constant.owner, reinterpret_cast<const std::byte*>(constant.bytes.data())};
  if (type->bits < 8) {
    const size_t row = stored.columns() * type->bits;
    if (row % 8 == 0) {
      stored.shape.back() = row / 8;
    } else {
      stored.shape = {divide_up(bits, 8)};
    }
  }
  constants[constant.name] = {constant.shape, type->kind, type->bits, std::move(stored)};
}

void Graph::add_integers(Name name, Shape shape, std::vector<int64_t> numbers) {
  const auto kept = std::make_shared<const std::vector<int64_t>>(std::move(numbers));
  const std::string_view bytes(reinterpret_cast<const char*>(kept->data()), sizeof(int64_t) * kept->size());
  add(StoredConstant{name, "I64", std::move(shape), bytes, kept});
}

uint64_t Graph::file_bytes() const {
  uint64_t bytes = 0;
  for (const auto& file : files) bytes += file->bytes().size();
  return bytes;
}

void Graph::refuse_unfinished() const {
  for (const auto& file : files) {
    Checkpoint own = {.files = {file->path()}};
    const std::span<const std::byte> bytes = file->bytes();
    for (const auto& [name, constant] : constants) {
      const std::byte* start = constant.stored.view.get();
      if (std::less_equal()(bytes.data(), start) && std::less()(start, bytes.data() + bytes.size()))
        own.tensors.push_back(constant.stored);
    }
    infer::refuse_unfinished({&own, 1});
  }
}

std::string_view weights_in(const MappedFile& file, uint64_t offset, uint64_t length, Name tensor) {
  const uint64_t size = file.text().size();
  if (offset <= size && length <= size - offset) return file.text().substr(offset, length);
  if (const std::optional<std::string> kind = content_kind(file))
    throw Error("{} holds no weights: {}", file.path(), *kind);
  throw damaged_file(file.path(), str("the offset or length of tensor {} is out of its range", quote(tensor)));
}

}  // namespace infer::graphs
