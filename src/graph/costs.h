// How much work a graph's ops are.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace infer {

/// Those that the op multiplies every token by; not a table that is only looked up, and not experts.
std::vector<const Tensor*> matrices_of(const Op& op);
/// Each holds one matrix for each expert.
std::vector<std::span<const Linear>> stacks_of(const Op& op);
/// Of all the experts that routes choose from.
std::vector<const Tensor*> routed_matrices(const Graph& graph);
/// The tables of which a token reads only a few rows, and which are too large to be worth keeping in memory.
std::vector<const Tensor*> tables_on_disk(const Graph& graph);
/// At most what the CPU needs for each expert's copies of its tokens' inputs and results.
uint64_t expert_scratch_bytes(const Graph& graph, size_t tokens);

/// What a step of one token reads of the weights.
uint64_t matrix_bytes(const Op& op);
uint64_t matrix_bytes(const Graph& graph);

/// What the op carries from one token to the next, if it is recurrent.
size_t state_numbers(const Graph& graph, const Op& op);
/// The numbers that the cache holds for each position, and in a state.
ByKind<size_t> cached_numbers(const Graph& graph);
/// Zero if no layer has one.
size_t longest_window(const Graph& graph);
/// The longest sequence that takes LongRoPE's short factors. Without LongRoPE there is no limit.
size_t longest_short_sequence(const Graph& graph);

}  // namespace infer
