// Checking what computes a value of an ONNX graph against a pattern. Identity, and casts between floats, are passed
// over.
//
//   Op(a, b)        a node with these inputs, and no others; Op.3(...) is its output 3
//   Op[k=1,2;j?=0]  with just these attributes, of which j may be absent; k=_ takes any value
//   $x, $x=Op(...)  any value, or that one. It is the same value wherever $x stands
//   _               anything, or nothing
//   2, -inf         a constant of one number
//   input_ids       the graph's input of that name
#pragma once

#include <optional>

#include "base/error.h"
#include "formats/onnx/graph.h"

namespace infer::onnx {

class Matcher {
 public:
  /// What each $name stood for.
  using Match = std::map<std::string, Name, std::less<>>;

  explicit Matcher(const Graph& graph) : graph_(graph) {}

  std::optional<Match> find(Name value, std::string_view pattern) const;
  /// Throws if it does not match. `what` names the part of a model that it should be.
  Match expect(Name value, std::string_view pattern, std::string_view what) const;
  void require(bool holds, Name value, std::string_view what) const;

  /// Of the node that computes the value.
  double attribute(Name value, std::string_view name, double otherwise = 0) const;
  /// Another result of that node, or none.
  Name output(Name value, size_t number) const;
  /// An attribute that is at least 1.
  size_t count(Name value, std::string_view name) const;
  const Tensor* constant(Name value) const;
  /// Throws unless it is a constant of a few numbers.
  std::vector<double> numbers(Name value) const;
  double number(Name value) const;

 private:
  Name source(Name value) const;
  const Node* producer(Name value) const;
  bool matches(Name value, std::string_view& pattern, Match& match) const;
  bool node_matches(Name value, std::string_view op, std::string_view& pattern, Match& match) const;

  const Graph& graph_;
};

}  // namespace infer::onnx
