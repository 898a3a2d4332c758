// Core ML's packages: a manifest, an ML program in protobuf, and files of weights.
// Field numbers are those of Model.proto and MIL.proto.
#include <algorithm>
#include <cstring>
#include <filesystem>

#include "formats/config.h"
#include "formats/foreign.h"
#include "formats/graphs/protobuf.h"

namespace infer::graphs {
namespace {

/// An operation's parameters have names. These become a node's inputs, in this order, and the others its attributes.
constexpr std::string_view kOperands[] = {"x",         "y",      "values", "query",  "key",        "value",
                                          "attn_mask", "weight", "bias",   "input",  "data",       "quantized_data",
                                          "indices",   "lut",    "scale",  "offset", "zero_point", "shape",
                                          "reps",      "begin",  "start",  "end",    "step",       "update",
                                          "updates",   "a",      "b",      "cond"};

class CoreMlReader : ProtobufReader {
 public:
  explicit CoreMlReader(const std::string& path) : ProtobufReader(path), graph_{{shared_map(path)}} {}

  Graph read() && {
    if (!graph_.files[0]->text().starts_with('\x08'))  // the field of its version
      throw Error("{} is not a Core ML model: {}", path_, content_kind(*graph_.files[0]).value_or("download it again"));
    with_protobuf_errors(path_, [&] { read_function(main_function()); });
    graph_.refuse_unfinished();
    return std::move(graph_);
  }

 private:
  using Bytes = std::string_view;

  struct TensorType {
    std::string numbers;
    Shape shape;
  };

  std::map<Name, Bytes> map_of(Bytes whole, uint32_t number) {
    std::map<Name, Bytes> entries;
    for (const Bytes entry : all_of(whole, number)) entries[one_of(entry, 1)] = one_of(entry, 2);
    return entries;
  }

  std::vector<int64_t> integers_of(Bytes whole, uint32_t number) {
    std::vector<int64_t> found;
    for_each_field(message_in(whole), [&](Message& message, uint32_t field) {
      const bool is_wanted = field == integer_field(number) || field == bytes_field(number);
      if (is_wanted) add_integers(message, found);
      return is_wanted;
    });
    return found;
  }

  int64_t integer_of(Bytes whole, uint32_t number) {
    const std::vector<int64_t> all = integers_of(whole, number);
    return all.empty() ? 0 : all.back();
  }

  Bytes main_function() {
    const Bytes model = graph_.files[0]->text();
    std::map<Name, Bytes> functions = map_of(one_of(model, 502), 2);
    if (functions.empty())
      throw Error("{} is a Core ML pipeline or neural network, not an ML program; get the model as GGUF or safetensors",
                  path_);
    const Name chosen = one_of(one_of(model, 2), 21);
    return functions[chosen.empty() ? "main" : chosen];
  }

  void read_function(Bytes function) {
    for (const Bytes input : all_of(function, 1)) graph_.inputs.insert(one_of(input, 1));
    const Bytes block = map_of(function, 3)[one_of(function, 2)];
    for (const Bytes operation : all_of(block, 3)) read_operation(operation);
    const std::vector<Name> outputs = all_of(block, 2);
    if (!outputs.empty() && std::ranges::count(outputs, graph_.logits) == 0) graph_.logits = outputs[0];
  }

  /// Of a ValueType.
  TensorType type_of(Bytes type) {
    static const std::map<int64_t, std::string> names = {
        {10, "F16"}, {11, "F32"}, {13, "BF16"}, {21, "I8"}, {23, "I32"}, {25, "I4"}, {31, "U8"},
        {33, "U32"}, {35, "U4"},  {36, "U2"},   {37, "U1"}, {38, "U6"},  {39, "U3"}};
    const Bytes tensor = one_of(type, 1);
    const auto name = names.find(integer_of(tensor, 1));
    TensorType result = {name == names.end() ? "" : name->second};
    for (const Bytes size : all_of(tensor, 3)) result.shape.push_back(integer_of(one_of(size, 1), 1));
    return result;
  }

  void read_operation(Bytes operation) {
    Node node = {.op = one_of(operation, 1)};
    const std::vector<Bytes> outputs = all_of(operation, 3);
    for (const Bytes output : outputs) node.outputs.push_back(one_of(output, 1));
    if (!outputs.empty()) node.shape = type_of(one_of(outputs[0], 2)).shape;
    std::map<Name, Bytes> attributes = map_of(operation, 5);
    if (node.op == "const" && outputs.size() == 1) return add_value(node.outputs[0], attributes["val"]);

    std::map<Name, std::vector<Name>> parameters;
    const auto add_unnamed = [&](Name parameter, Bytes value) {
      const Name owner = outputs.empty() ? node.op : node.outputs[0];
      const Name name = graph_.keep(str("{:.200}.{:.50} ({})", owner, parameter, graph_.own_names.size()));
      add_value(parameters[parameter].emplace_back(name), value);
    };
    for (const auto& [parameter, argument] : map_of(operation, 2)) {
      for (const Bytes binding : all_of(argument, 1)) {
        const Name name = one_of(binding, 1);
        name.empty() ? add_unnamed(parameter, one_of(binding, 2)) : parameters[parameter].push_back(name);
      }
    }
    attributes.erase("name");
    for (const auto& [parameter, value] : attributes) add_unnamed(parameter, value);  // compression, up to iOS 17
    set_parameters(node, std::move(parameters));
    follow_state(node);
    const std::string_view type = node.op == "cast" ? node.attributes["dtype"].text : "";
    node.changes_nothing |= node.op == "identity" || type == "fp16" || type == "fp32";
    graph_.add(std::move(node));
  }

  void set_parameters(Node& node, std::map<Name, std::vector<Name>> parameters) {
    for (const Name operand : kOperands) {
      if (const auto given = parameters.extract(operand))
        node.inputs.insert(node.inputs.end(), given.mapped().begin(), given.mapped().end());
    }
    for (const auto& [parameter, values] : parameters) {
      Attribute& attribute = node.attributes[parameter];
      if (values.size() != 1) continue;
      if (texts_.contains(values[0])) attribute.text = texts_[values[0]];
      if (graph_.constants.contains(values[0])) attribute.numbers = graph_.constants[values[0]].few_numbers();
    }
  }

  /// Reading a state gives what was last written to it.
  void follow_state(Node& node) {
    if (node.op == "write_state" && node.inputs.size() == 2) written_[node.inputs[0]] = node.inputs[1];
    if (node.op != "read_state" || node.inputs.size() != 1 || !written_.contains(node.inputs[0])) return;
    node.inputs = {written_[node.inputs[0]]};
    node.changes_nothing = true;
  }

  void add_value(Name name, Bytes value) {
    TensorType type = type_of(one_of(value, 2));
    StoredConstant constant = {name, std::move(type.numbers), std::move(type.shape), "", graph_.files[0]};
    if (const Bytes blob = one_of(value, 5); !blob.empty()) {
      const std::shared_ptr<const MappedFile> file = weight_file(one_of(blob, 1));
      constant.bytes = blob_at(*file, integer_of(blob, 2), name);
      constant.owner = file;
      return graph_.add(constant);
    }
    // One field of a TensorValue is set, and it has the values in its own first field.
    constexpr uint32_t kFloats = 1, kIntegers = 2, kBooleans = 3, kTexts = 4, kBytes = 7;
    for_each_field(message_in(one_of(one_of(value, 3), 1)), [&](Message& message, uint32_t field) {
      if (field == bytes_field(kTexts)) {
        texts_[name] = one_of(text_of(message), 1);
      } else if (field == bytes_field(kFloats) || field == bytes_field(kBytes)) {
        constant.bytes = one_of(text_of(message), 1);
        graph_.add(constant);
      } else if (field == bytes_field(kIntegers) || field == bytes_field(kBooleans)) {
        add_listed(constant, text_of(message));
      } else {
        return false;
      }
      return true;
    });
  }

  /// A long list is of places in a mask, and nothing reads it.
  void add_listed(const StoredConstant& constant, Bytes list) {
    constexpr size_t kLongest = 256;
    if (list.size() <= kLongest) graph_.add_integers(constant.name, constant.shape, integers_of(list, 1));
  }

  std::shared_ptr<const MappedFile> weight_file(std::string_view name) {
    constexpr std::string_view kBeside = "@model_path/";
    constexpr size_t kMostFiles = 256;
    std::shared_ptr<const MappedFile>& file = weight_files_[name];
    if (file) return file;
    if (!name.starts_with(kBeside) || weight_files_.size() > kMostFiles)
      throw damaged_file(path_, str("it names the file {}, which is not of its package", quote(name)));
    refuse_outside(path_, name.substr(kBeside.size()), "file of weights");
    file = shared_map((std::filesystem::path(path_).parent_path() / name.substr(kBeside.size())).string());
    return graph_.files.emplace_back(file);
  }

  /// A record of 64 bytes says where a tensor's own bytes are.
  static Bytes blob_at(const MappedFile& file, uint64_t offset, Name tensor) {
    struct {
      uint32_t mark, type;
      uint64_t size, offset;
    } record{};
    std::memcpy(&record, weights_in(file, offset, sizeof record, tensor).data(), sizeof record);
    if (record.mark == 0xdeadbeef) return weights_in(file, record.offset, record.size, tensor);
    if (const std::optional<std::string> kind = content_kind(file))
      throw Error("{} holds no weights: {}", file.path(), *kind);
    throw damaged_file(file.path(), str("tensor {} is not where the model says", quote(tensor)));
  }

  Graph graph_;
  std::map<Name, std::string_view> texts_;
  std::map<Name, Name> written_;
  std::map<std::string_view, std::shared_ptr<const MappedFile>> weight_files_;
};

/// The path of the package's model.
std::string root_model(const std::string& package) {
  const std::string path = package + "/Manifest.json";
  const Config manifest(path);
  const std::optional<Config> items = manifest.section("itemInfoEntries");
  const std::optional<Config> root = items ? items->section(manifest.text("rootModelIdentifier").value_or("")) : items;
  const std::optional<std::string> name = root ? root->text("path") : std::nullopt;
  if (!name) throw damaged_file(path, "it names no model");
  refuse_outside(path, "Data/" + *name, "model");
  return str("{}/Data/{}", package, *name);
}

}  // namespace

Graph read_coreml(const std::string& package) { return CoreMlReader(root_model(package)).read(); }

}  // namespace infer::graphs
