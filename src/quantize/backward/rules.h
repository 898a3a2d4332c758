// The backward rules of the ops without matrices. Each adds to the gradients at the op's inputs.
#pragma once

#include "quantize/backward/tape.h"

namespace infer {

// Within each token.
void apply_rule(const Norm& op, Tape& tape);
void apply_rule(const Rope& op, Tape& tape);
void apply_rule(const Elementwise& op, Tape& tape);
void apply_rule(const SelectColumns& op, Tape& tape);

// Routers, and the mixing of residual streams.
void apply_rule(const Route& op, Tape& tape);
void apply_rule(const MixStreams& op, Tape& tape);
void apply_rule(const DotStreams& op, Tape& tape);
void apply_rule(const Softmax& op, Tape& tape);

// Attention.
void apply_rule(const Attention& op, Tape& tape);
void apply_rule(const SparseAttention& op, Tape& tape);

// Recurrent ops.
void apply_rule(const Convolution& op, Tape& tape);
void apply_rule(const LinearAttention& op, Tape& tape);
void apply_rule(const Pool& op, Tape& tape);

}  // namespace infer
