// What an encoding costs in the speed of decoding.
#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace infer {

/// For one weight, as the bits that memory delivers meanwhile. It is a constant, so that every machine chooses alike.
double decode_time(Encoding encoding);

/// By the name of each matrix or stack, how many of its weights a token is multiplied with.
std::map<std::string, double> weights_read(const Graph& graph);

}  // namespace infer
