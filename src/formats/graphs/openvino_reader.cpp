// OpenVINO's IR: an XML file of layers and of the edges between their ports, and a .bin file with the constants.
#include <pugixml.hpp>

#include <algorithm>
#include <filesystem>

#include "base/strings.h"
#include "formats/checkpoint.h"
#include "formats/foreign.h"
#include "formats/graphs/graph.h"

namespace infer::graphs {
namespace {

/// The graph of a model with 80 layers has about 10 MB.
constexpr size_t kLargestXml = 64 << 20;

class OpenVinoReader {
 public:
  explicit OpenVinoReader(const std::string& path) : graph_{{shared_map(path)}} {}

  Graph read() && {
    const pugi::xml_node net = parsed();
    graph_.files.push_back(shared_map(std::filesystem::path(graph_.path()).replace_extension(".bin").string()));
    for (const pugi::xml_node layer : net.child("layers").children("layer")) name_outputs(layer);
    for (const pugi::xml_node edge : net.child("edges").children("edge")) {
      const auto from = outputs_.find(port_of(edge, "from-layer", "from-port"));
      if (from == outputs_.end()) throw damaged_file(graph_.path(), "an edge starts at a port that no layer has");
      inputs_[port_of(edge, "to-layer", "to-port")] = from->second;
    }
    for (const pugi::xml_node layer : net.child("layers").children("layer")) add_layer(layer);
    graph_.refuse_unfinished();
    return std::move(graph_);
  }

 private:
  /// The ids of a layer and of its port.
  using Port = std::pair<std::string_view, std::string_view>;

  static Port port_of(pugi::xml_node edge, const char* layer, const char* port) {
    return {edge.attribute(layer).value(), edge.attribute(port).value()};
  }

  pugi::xml_node parsed() {
    const MappedFile& file = *graph_.files[0];
    if (file.text().size() > kLargestXml || static_cast<size_t>(std::ranges::count(file.text(), '<')) > kMostItems)
      throw Error("{} has over {} or {} tags, which is the limit", file.path(), human_bytes(kLargestXml), kMostItems);
    const auto document = std::make_shared<pugi::xml_document>();
    graph_.document = document;
    const pugi::xml_parse_result result = document->load_buffer(file.text().data(), file.text().size());
    if (!document->child("net"))
      throw Error("{} is not an OpenVINO model: {}", file.path(), foreign_kind(file).value_or("download it again"));
    if (!result) throw damaged_file(file.path(), str("its XML is wrong or cut off at byte {}", result.offset));
    return document->child("net");
  }

  /// Layers' names need not differ, so the ids are added.
  void name_outputs(pugi::xml_node layer) {
    constexpr size_t kLongestName = 200;
    const std::string_view name = std::string_view(layer.attribute("name").value()).substr(0, kLongestName);
    const std::string_view id = layer.attribute("id").value();
    for (const pugi::xml_node port : layer.child("output").children("port")) {
      const std::string_view number = port.attribute("id").value();
      const Name output = outputs_[{id, number}] = graph_.keep(str("{} ({:.20}:{:.20})", name, id, number));
      if (std::ranges::count(split(port.attribute("names").value(), ','), "logits") > 0) graph_.logits = output;
    }
  }

  static Shape shape_of(pugi::xml_node port) {
    Shape shape;
    for (const pugi::xml_node size : port.children("dim")) shape.push_back(std::max(size.text().as_llong(), 0LL));
    return shape;
  }

  void add_layer(pugi::xml_node layer) {
    const std::string_view id = layer.attribute("id").value();
    Node node = {.op = layer.attribute("type").value(), .shape = shape_of(layer.child("output").child("port"))};
    for (const pugi::xml_node port : layer.child("input").children("port"))
      node.inputs.push_back(inputs_[{id, port.attribute("id").value()}]);
    for (const pugi::xml_node port : layer.child("output").children("port"))
      node.outputs.push_back(outputs_[{id, port.attribute("id").value()}]);
    if (node.outputs.empty()) return;
    if (node.op == "Const") return add_constant(node, layer.child("data"));
    if (node.op == "Parameter") return void(graph_.inputs.insert(node.outputs[0]));
    if (!std::string_view(layer.attribute("version").value()).starts_with("opset")) node.op = "a custom operator";
    for (const pugi::xml_attribute attribute : layer.child("data").attributes()) {
      const std::string_view value = attribute.value();
      if (attribute.name() != std::string_view("auto_broadcast") || value != "numpy")  // which most operators have
        node.attributes[attribute.name()].text = value;
    }
    const std::string_view type = layer.child("data").attribute("destination_type").value();
    node.changes_nothing = node.op == "Convert" && (type == "f32" || type == "f16" || type == "bf16");
    graph_.add(std::move(node));
  }

  void add_constant(const Node& node, pugi::xml_node data) {
    // OpenVINO's other small integers are not plain bitstreams.
    static const std::map<std::string_view, std::string> types = {
        {"f32", "F32"}, {"f16", "F16"}, {"bf16", "BF16"}, {"i32", "I32"}, {"i64", "I64"},
        {"u8", "U8"},   {"i8", "I8"},   {"u4", "U4"},     {"i4", "I4"},   {"nf4", "NF4"}};
    const auto type = types.find(data.attribute("element_type").value());
    if (type == types.end()) return;
    const std::string_view bytes = weights_in(*graph_.files[1], data.attribute("offset").as_ullong(),
                                              data.attribute("size").as_ullong(), node.outputs[0]);
    graph_.add(StoredConstant{node.outputs[0], type->second, node.shape, bytes, graph_.files[1]});
  }

  Graph graph_;
  std::map<Port, Name> outputs_;
  std::map<Port, Name> inputs_;
};

}  // namespace

Graph read_openvino(const std::string& path) { return OpenVinoReader(path).read(); }

}  // namespace infer::graphs
