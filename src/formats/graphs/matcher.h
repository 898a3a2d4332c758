// Checking what computes a value of a graph against a pattern. Nodes that change nothing are passed over.
//
//   Op(a, b)        a node with these inputs, and no others; Op.3(...) is its output 3
//   Op[k=1,2;j?=0]  with just these attributes, of which j may be absent; k=_ takes any value, and k=1|2 either
//   Op[...]         with any attributes
//   $x, $x=Op(...)  any value, or that one. It is the same value wherever $x stands
//   _               anything, or nothing
//   2, -inf, {0,1}  a constant of these numbers
//   input_ids       the graph's input of that name
#pragma once

#include <optional>

#include "base/error.h"
#include "formats/graphs/graph.h"

namespace infer::graphs {

class Matcher {
 public:
  /// What each $name stood for.
  using Match = std::map<std::string, Name, std::less<>>;

  /// Any one may match, and the first that does counts.
  using Patterns = std::vector<std::string>;

  /// `expected` says what the whole graph should be.
  Matcher(const Graph& graph, std::string expected) : graph_(graph), expected_(std::move(expected)) {}

  const Graph& graph() const { return graph_; }

  std::optional<Match> find(Name value, std::string_view pattern) const;
  std::optional<Match> find(Name value, const Patterns& patterns) const;
  /// Throws if it does not match. `what` names the part of a model that it should be.
  Match expect(Name value, std::string_view pattern, std::string_view what) const;
  Match expect(Name value, const Patterns& patterns, std::string_view what) const;
  /// Goes back to the $x of one of these for as long as one matches.
  Name before(Name value, const Patterns& steps) const;
  void require(bool holds, Name value, std::string_view what) const;

  /// Of the node that computes the value.
  double attribute(Name value, std::string_view name, double otherwise = 0) const;
  /// Another result of that node, or none.
  Name output(Name value, size_t number) const;
  /// An attribute that is at least 1.
  size_t count(Name value, std::string_view name) const;
  /// As the file states it, if a node computes the value.
  Shape shape(Name value) const;
  const Constant* constant(Name value) const;
  /// Null for a constant or an input.
  const Node* producer(Name value) const;
  /// Throws unless it is a constant of a few numbers.
  std::vector<double> numbers(Name value) const;
  double number(Name value) const;

 private:
  Name source(Name value) const;
  bool matches(Name value, std::string_view& pattern, Match& match) const;
  bool node_matches(Name value, std::string_view op, std::string_view& pattern, Match& match) const;

  const Graph& graph_;
  std::string expected_;
};

}  // namespace infer::graphs
