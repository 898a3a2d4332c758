// ONNX's protobuf. Field numbers are those of onnx.proto.
#include <algorithm>
#include <charconv>
#include <filesystem>

#include "formats/foreign.h"
#include "formats/graphs/protobuf.h"
#include "formats/limits.h"

namespace infer::graphs {
namespace {

/// As safetensors spells it, or empty.
std::string_view type_name(int64_t number) {
  const std::map<int64_t, std::string_view> names = {{1, "F32"}, {2, "U8"},   {6, "I32"},
                                                     {7, "I64"}, {10, "F16"}, {16, "BF16"}};
  return names.contains(number) ? names.at(number) : "";
}

class OnnxReader : ProtobufReader {
 public:
  explicit OnnxReader(const std::string& path) : ProtobufReader(path), graph_{{shared_map(path)}} {}

  Graph read() && {
    const MappedFile& file = *graph_.files[0];
    if (!is_onnx(file.text()))
      throw Error("{} is not an ONNX file: {}", path_, foreign_kind(file).value_or("download it again"));
    with_protobuf_errors(path_, [&] {
      for (const std::string_view graph : all_of(file.text(), 7)) read_graph(message_in(graph));
    });
    if (tensor_bytes_ > kMostSharing * graph_.file_bytes())
      throw Error("the tensors of {} take over {} times the bytes of its files", path_, kMostSharing);
    graph_.refuse_unfinished();
    return std::move(graph_);
  }

 private:
  struct StoredTensor {
    Name name;
    Shape shape;
    int64_t type = 0;
    std::string_view bytes;
    std::vector<int64_t> integers;
    std::map<std::string_view, std::string_view> external;
  };

  void read_graph(const Message& graph) {
    for_each_field(graph, [&](Message& message, uint32_t field) {
      if (field == bytes_field(1)) read_node(message.get_message());
      if (field == bytes_field(5)) add_constant(read_tensor(message.get_message()));
      return field == bytes_field(1) || field == bytes_field(5);
    });
  }

  void read_node(const Message& whole) {
    Node node;
    std::string_view domain;
    std::optional<StoredTensor> value;
    for_each_field(whole, [&](Message& message, uint32_t field) {
      switch (field) {
        case bytes_field(1): node.inputs.push_back(text_of(message)); return true;
        case bytes_field(2): node.outputs.push_back(text_of(message)); return true;
        case bytes_field(4): node.op = text_of(message); return true;
        case bytes_field(5): read_attribute(message.get_message(), node, value); return true;
        case bytes_field(7): domain = text_of(message); return true;
        default: return false;
      }
    });
    if (!domain.empty() && domain != "ai.onnx" && domain != "com.microsoft") node.op = "a custom operator";
    if (node.op == "Constant" && value && node.outputs.size() == 1) {
      value->name = node.outputs[0];
      return add_constant(*value);
    }
    const std::vector<double> type = node.op == "Cast" ? node.attributes["to"].numbers : std::vector<double>();
    node.changes_nothing = node.op == "Identity" || (node.attributes.size() == 1 && type.size() == 1 &&
                                                     (type[0] == 1 || type[0] == 10 || type[0] == 16));
    graph_.add(std::move(node));
  }

  void read_attribute(const Message& attribute, Node& node, std::optional<StoredTensor>& tensor) {
    std::string_view name;
    std::vector<double> numbers;
    for_each_field(attribute, [&](Message& message, uint32_t field) {
      switch (field) {
        case bytes_field(1): name = text_of(message); return true;
        case protozero::tag_and_type(2, protozero::pbf_wire_type::fixed32):
          numbers.push_back(message.get_float());
          return true;
        case integer_field(3):
        case integer_field(8):
        case bytes_field(8): add_integers(message, numbers); return true;
        case bytes_field(5): tensor = read_tensor(message.get_message()); return true;
        default: return false;
      }
    });
    node.attributes[name] = {std::move(numbers)};
  }

  StoredTensor read_tensor(const Message& whole) {
    StoredTensor tensor;
    for_each_field(whole, [&](Message& message, uint32_t field) {
      switch (field) {
        case integer_field(1):
        case bytes_field(1): add_integers(message, tensor.shape); return true;
        case integer_field(2): tensor.type = message.get_int64(); return true;
        case bytes_field(4):  // floats
        case bytes_field(9): tensor.bytes = text_of(message); return true;
        case integer_field(7):
        case bytes_field(7): add_integers(message, tensor.integers); return true;
        case bytes_field(8): tensor.name = text_of(message); return true;
        case bytes_field(13): tensor.external.insert(read_pair(message.get_message())); return true;
        default: return false;
      }
    });
    return tensor;
  }

  std::pair<std::string_view, std::string_view> read_pair(const Message& whole) {
    std::pair<std::string_view, std::string_view> pair;
    for_each_field(whole, [&](Message& message, uint32_t field) {
      if (field == bytes_field(1)) pair.first = text_of(message);
      if (field == bytes_field(2)) pair.second = text_of(message);
      return field == bytes_field(1) || field == bytes_field(2);
    });
    return pair;
  }

  void add_constant(StoredTensor stored) {
    StoredConstant constant = {stored.name, std::string(type_name(stored.type)), stored.shape, stored.bytes,
                               graph_.files[0]};
    if (constant.type.empty()) return;
    if (stored.external.contains("location")) {
      const auto file = external_file(stored.external["location"]);
      constant.bytes = external_bytes(*file, stored);
      constant.owner = file;
      graph_.add(constant);
      if (graph_.constants.contains(stored.name)) tensor_bytes_ += graph_.constants[stored.name].stored.bytes();
    } else if (!stored.integers.empty()) {
      graph_.add_integers(stored.name, stored.shape, std::move(stored.integers));
    } else if (!stored.bytes.empty()) {  // or else it is empty, or in a field that no weights use
      graph_.add(constant);
    }
  }

  std::shared_ptr<const MappedFile> external_file(std::string_view location) {
    const std::filesystem::path path = std::filesystem::absolute(path_).parent_path() / location;
    refuse_outside(path_, location, "external data");
    std::error_code absent;
    std::shared_ptr<const MappedFile>& file = external_[std::filesystem::canonical(path, absent)];
    if (!file) file = graph_.files.emplace_back(shared_map(path.string()));
    return file;
  }

  static std::string_view external_bytes(const MappedFile& file, const StoredTensor& stored) {
    const auto number = [&](std::string_view key, uint64_t otherwise) {
      if (!stored.external.contains(key)) return otherwise;
      const std::string_view text = stored.external.at(key);
      uint64_t value = UINT64_MAX;
      return std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size()
                 ? value
                 : UINT64_MAX;
    };
    const uint64_t offset = number("offset", 0);
    return weights_in(file, offset, number("length", file.text().size() - offset), stored.name);
  }

  Graph graph_;
  std::map<std::filesystem::path, std::shared_ptr<const MappedFile>> external_;
  uint64_t tensor_bytes_ = 0;  ///< of external tensors
};

}  // namespace

Graph read_onnx(const std::string& path) { return OnnxReader(path).read(); }

}  // namespace infer::graphs
