// What the planner and the kernels agree on. It is C++, GLSL and Metal: a struct has the same layout in each, as long
// as it holds only scalars and other structs.
#ifndef INFER_GPU_PARAMETERS_H
#define INFER_GPU_PARAMETERS_H

#if defined(INFER_METAL)
#define CONSTANT static constant constexpr
#define PURE constexpr
#define RECORD struct alignas(16)
using Address = ulong;
#elif defined(__cplusplus)
#include <cstdint>
#define CONSTANT constexpr
#define PURE constexpr
#define RECORD struct alignas(16)
namespace infer::gpu {
using uint = uint32_t;
using Address = uint64_t;
#else
#define CONSTANT const
#define PURE
#define RECORD struct
#define Address uint64_t
#endif

// The encodings, by their numbers in `Encoding`.
CONSTANT uint kF32 = 0, kF16 = 1, kQ40 = 2, kQ41 = 3, kQ50 = 6, kQ51 = 7, kQ80 = 8, kQ2K = 10, kQ3K = 11, kQ4K = 12,
              kQ5K = 13, kQ6K = 14, kIq2Xxs = 16, kIq2Xs = 17, kIq3Xxs = 18, kIq1S = 19, kIq4Nl = 20, kIq3S = 21,
              kIq2S = 22, kIq4Xs = 23, kIq1M = 29, kBf16 = 30, kTq10 = 34, kTq20 = 35, kMxfp4 = 39, kNvfp4 = 40,
              kQ10 = 41, kQ20 = 42, kG2 = 1002, kG8 = 1008, kG4Wide = 1014, kG8Wide = 1018, kFp8 = 1020, kNf4 = 1030,
              kFp4 = 1031, kNvfp4Wide = 1040, kP4 = 1054, kP8 = 1058;

/// Kernels take a row this many weights at a time.
CONSTANT uint kGroup = 32;

/// A weight is one of sixteen floats, times its group's scale.
PURE bool has_float_levels(uint e) { return e == kNf4 || e == kFp4; }
/// Each group is a float scale and then its codes, which stand for floats.
PURE bool is_scaled_float(uint e) { return e == kFp8 || has_float_levels(e); }
/// A row is a table of halves, and then a bitstream of indices with as many bits as the last digit says.
PURE bool has_palette(uint e) { return e >= kP4 && e <= kP8; }
PURE bool is_nvfp4(uint e) { return e == kNvfp4 || e == kNvfp4Wide; }
/// These are multiplied as floats, and the others as small integers.
PURE bool is_float(uint e) { return e == kF32 || e == kF16 || e == kBf16 || has_palette(e) || is_scaled_float(e); }
/// The scale and the offset are floats.
PURE bool is_wide(uint e) { return e == kG4Wide || e == kG8Wide; }
/// Those of group_blocks.h, whose codes lie in planes already.
PURE bool is_regrouped(uint e) { return (e >= kG2 && e <= kG8) || is_wide(e); }
PURE bool has_code_book(uint e) { return (e >= kIq2Xxs && e <= kIq2S && e != kIq4Nl) || e == kIq1M; }
/// A weight is a small whole number, from minus one up, times the block's scale.
PURE bool is_ternary(uint e) { return e == kTq10 || e == kTq20 || e == kQ10 || e == kQ20; }
/// The others stay as their file has them on every device, since planes would take more memory.
PURE bool has_planes(uint e) {
  return !has_code_book(e) && !is_ternary(e) && !is_wide(e) && !is_scaled_float(e) && e != kNvfp4Wide &&
         !has_palette(e);
}
/// Each group has a scale and an offset.
PURE bool has_two_terms(uint e) { return e == kQ41 || e == kQ51 || is_regrouped(e); }
/// Eight groups share a block's scales, and each has two bytes of its own.
PURE bool has_long_blocks(uint e) { return (e >= kQ2K && e <= kQ6K) || e == kIq4Xs; }
PURE bool has_block_word(uint e) { return has_long_blocks(e) || has_two_terms(e); }
PURE bool has_group_bytes(uint e) { return !is_float(e) && !has_two_terms(e); }

/// Of a code, for the encodings that have planes or are regrouped.
PURE uint weight_bits(uint e) {
  if (is_float(e)) return e == kF32 ? 32 : 16;
  if (is_regrouped(e)) return e % 10;
  if (e == kQ50 || e == kQ51) return 5;
  if (e >= kQ2K && e <= kQ6K) return e - kQ2K + 2;
  return e == kQ80 ? 8 : 4;
}

/// Of a group's codes, those that lie in the first plane. Floats have no other.
PURE uint main_words(uint e) { return is_float(e) ? weight_bits(e) : weight_bits(e) < 4 ? 2 : 4; }

/// Either as its file has it, or packed: in planes, so that neighbouring lanes load neighbouring words. Each plane goes
/// by row and then by group; a row of floats first has 16 bytes of each group, then the next 16.
RECORD Weights {
  Address data;
  uint rows;
  uint columns;
  uint extra_codes;  ///< where a plane starts, in words
  uint group_bytes;
  uint block_words;
  Address book;  ///< of its encoding, with a byte for each level
};

CONSTANT uint kNoActivation = 0, kSilu = 1, kGelu = 2, kExactGelu = 3, kSigmoid = 4, kTanh = 5, kClamped = 6,
              kSquaredRelu = 7, kPositiveGelu = 8, kRootSigmoid = 9, kLimitedSilu = 10, kSoftcapped = 11,
              kBounded = 12;  // as the graph's

/// output = activation(product * scale + bias) * factor + residual. A zero address leaves its term out.
RECORD Projection {
  Weights weights;
  Address bias;
  Address factor;
  Address residual;
  Address outputs;
  Address scales;  ///< by expert, in place of `scale`
  float scale;
  uint activation;
  uint first_workgroup;  ///< of those that compute it
  uint workgroups;
};

CONSTANT uint kMostProjections = 3;

/// The slots of all tokens in the order of their experts, each of which starts a new tile. A large tile's product then
/// takes a place for a token, and its matrices are those of the first expert, which the others follow.
RECORD Queue {
  Address tiles;   ///< the expert, and the places that are used
  Address places;  ///< by slot
  Address slots;   ///< by place
};

/// A product with these takes each slot of a token for a token, and its matrices are those of the first expert.
RECORD Routes {
  Address chosen;  ///< as the graph's Route gives them, or zero if slot i takes expert i
  uint slots;      ///< of a token
  uint shares_input;
};

/// Matrices that share their input. Each encoding among them has a launch, which may run beside the others.
RECORD Product {
  Projection projections[kMostProjections];
  Queue queue;    ///< or zeros
  Routes routes;  ///< only for kRouted
  Address inputs;
  Address token_scales;  ///< what the inputs' form has left out, or zero
  Address gain;          ///< of the RMSNorm that a fused product does first
  float epsilon;
  uint tokens;
  uint is_gated;         ///< the second projection is the first one's factor
  uint first_workgroup;  ///< of this launch
};

// The forms that `prepare` gives a row.
CONSTANT uint kPlainRow = 0;
CONSTANT uint kByteRow = 1;   ///< three planes of 16 bytes a group: the first codes, the last, and scale and sums
CONSTANT uint kFloatRow = 2;  ///< eight such planes
CONSTANT uint kHalfRow = 3;   ///< padded to kHalfColumns, and divided by a scale that keeps it in range
/// The same halves for `tensor_product`: by tile of tokens, by run of kHalfColumns, and then as `tiled_place` says.
CONSTANT uint kTiledRow = 4;
/// As kByteRow, but the norm's factor is left for the results. It is what `round_rows` gives.
CONSTANT uint kScaledByteRow = 5;
CONSTANT uint kHalfColumns = 128;

/// In a run's first half, a piece has the first two numbers of that quad in each of the four groups. The second half
/// has the other two. The order differs by token, so that eight tokens' pieces lie in different banks.
PURE uint tiled_place(uint token, uint piece) { return 8 * token + (piece ^ token % 8); }

/// A norm if there is a gain, and then a change of form.
RECORD Preparation {
  Address inputs;
  Address outputs;
  Address token_scales;
  Address gain;
  Address bias;
  Address places;  ///< of a Queue, or zero; only for halves
  float epsilon;
  uint is_centered;
  uint columns;
  uint shares_input;   ///< the slots of a token
  uint has_own_gains;  ///< each row of a token has its own gain
  float clip;          ///< as the graph's Norm
};

/// The variants of `stream` are the tokens that it takes at once, and this: one, which it prepares itself.
CONSTANT uint kFused = 0;
/// The variant for one slot of a token, which has Routes. It prepares the inputs of quantized weights itself.
CONSTANT uint kRouted = 2;
CONSTANT uint kMostFusedColumns = 16384;
CONSTANT uint kStreamTokens = 4;
/// Two workgroups of this size fill an NVIDIA multiprocessor without spilling registers.
CONSTANT uint kStreamThreads = 448;

/// Rows, and tokens, of a workgroup. On tensor cores, a large tile may have as few as kFewTokens.
CONSTANT uint kTile = 64, kLargeTile = 128, kFewTokens = 32;
/// On Metal, the tokens of a large tile, and the rows of a workgroup in decoding.
CONSTANT uint kSimdgroupTokens = 64, kFloatStreamRows = 16;
/// The runs of inputs that `tensor_product` keeps in shared memory.
PURE uint product_stages(uint tokens) { return tokens == kLargeTile ? 3 : 4; }

/// Zeros if there is no source.
RECORD Copy {
  Address from;
  Address to;
  uint pieces;  ///< of 16 bytes
};

RECORD Repack {
  Weights from;  ///< some rows, as the file has them
  Weights to;
  uint first_row;  ///< even
};

/// output[t] = table[entries[t]] * scale + residual[t]
RECORD Lookup {
  Weights table;
  Address entries;
  Address residual;
  Address outputs;
  float scale;
};

/// As the graph's Elementwise. A zero address leaves its term out.
RECORD Combine {
  Address inputs;
  Address factors;
  Address residual;
  Address outputs;
  uint input_columns;
  uint columns;
  uint activation;
  float scale;
  float limit;
  float factor_limit;
};

/// As the graph's Streams.
RECORD StreamRows {
  Address first;
  Address rest;
  uint size;
  uint count;
  uint in_first;
};

/// As the graph's MixStreams. A zero address leaves its term out.
RECORD Mix {
  StreamRows streams;
  Address weights;
  Address bias;
  Address gates;
  Address residual;
  Address outputs;
  uint columns;
};

/// As the graph's DotStreams.
RECORD Dots {
  StreamRows streams;
  Address queries;
  Address outputs;
  uint are_constant;  ///< or else each stream of each token has its own
  float scale;
};

CONSTANT uint kLargestBalance = 64;

/// As the graph's Softmax.
RECORD Balance {
  Address inputs;
  Address outputs;
  uint columns;
  uint size;
  uint rounds;
  float epsilon;
};

/// As the graph's SelectColumns.
RECORD Pick {
  Address left;
  Address right;
  Address columns;
  Address factors;  ///< or zero
  Address outputs;
  uint left_columns;
  uint right_columns;
  uint count;
};

CONSTANT uint kMostExperts = kStreamThreads * 2;

CONSTANT uint kSoftmaxScores = 0, kSigmoidScores = 1, kRootSoftplusScores = 2;  // as the graph's

/// As the graph's Route.
RECORD Choose {
  Address logits;
  Address bias;
  Address preset;
  Address outputs;
  uint experts;
  uint count;
  uint scoring;
  uint normalizes;
  uint groups;
  uint open_groups;
  float scale;
};

RECORD Enqueue {
  Queue queue;
  Address routes;
  uint experts;
  uint slots;
  uint tokens;
  uint tile;  ///< places of each
  uint tiles;
};

/// One stack of an ExpertMatmul, with a row of results for each slot of each token. A zero address leaves its term out.
RECORD Experts {
  Weights weights;  ///< all experts, one after the other
  Address bias;
  Address scales;  ///< by expert
  Address routes;
  Address inputs;  ///< prepared
  Address factors;
  Address outputs;
  uint rows;  ///< of an expert
  uint slots;
  uint tokens;
  uint shares_input;
  uint activation;
};

/// Rows of a workgroup, and tokens that it searches for its expert at once.
CONSTANT uint kExpertRows = 16, kExpertThreads = 128;

/// Sums the slots' results by their weights.
RECORD Blend {
  Address results;
  Address routes;
  Address residual;
  Address outputs;
  uint columns;
  uint slots;
};

/// The sequences of a step, for an op with a state.
RECORD Recurrence {
  Address segments;  ///< first token and count
  Address starts;    ///< by segment, the state that it starts from, or zero
  Address saves;     ///< by token, where the state after it goes, or zero
  uint offset;       ///< of this op's part of a state
};

CONSTANT uint kMostTaps = 12, kConvolveThreads = 256;

RECORD Convolve {
  Recurrence recurrence;
  Address inputs;
  Address taps;
  Address bias;
  Address own_taps;
  Address outputs;
  uint columns;
  uint tap_count;
  uint activation;
  uint heads;   ///< of own_taps
  uint slices;  ///< of a sequence, a power of two. The more there are, the fewer features a workgroup takes.
};

/// As the graph's Pool.
RECORD Pooling {
  Recurrence recurrence;
  Address positions;
  Address inputs;
  Address gates;
  Address bias;
  Address outputs;
  uint input_columns;
  uint columns;
  uint group;
};

/// Four threads hold a value feature's column of the state in their registers.
CONSTANT uint kLargestLinearKey = 128, kLinearFeatures = 32;

/// As the graph's LinearAttention.
RECORD Scan {
  Recurrence recurrence;
  Address queries;
  Address keys;
  Address values;
  Address decays;
  Address strengths;
  Address rates;
  Address skips;
  Address outputs;
  uint key_heads;
  uint key_size;
  uint heads;
  uint value_size;
  uint neighbours_share;
};

CONSTANT uint kPagePositions = 64;
CONSTANT uint kByteCache = 0, kHalfCache = 1, kFloatCache = 2;
CONSTANT uint kLargestHead = 1024;

/// A page holds each layer's key heads and then its value heads. A head has eight features of every position, then the
/// next eight, and so on; floats go by fours, and bytes end with a scale for each position.
PURE uint cached_head_bytes(uint cache, uint padded_size) {
  return kPagePositions * (cache == kByteCache   ? padded_size + 4
                           : cache == kHalfCache ? 2 * padded_size
                                                 : 4 * padded_size);
}

RECORD Heads {
  Address positions;  ///< by token
  Address tables;     ///< by token, where its sequence starts in `pages`
  Address pages;
  uint layer_offset;  ///< in a page
  uint query_heads;
  uint key_heads;
  uint size;
  uint padded_size;
  uint first_value_head;  ///< in a page; 0 if the values are the keys
};

/// A step's own queries, keys and values. The first two get an RMSNorm by head if there are gains, and then RoPE.
RECORD Sources {
  Address queries;
  Address keys;
  Address values;
  Address query_gain;
  Address key_gain;
  Address cos_sin;  ///< cosine and sine, by token and pair
  float epsilon;
  uint pairs;
  uint are_neighbours;
};

/// Puts keys and values into the cache.
RECORD Store {
  Heads heads;
  Sources sources;
  Address outputs;  ///< the queries, padded
  uint count;       ///< of heads: the queries, then the keys, then the values
};

/// By a workgroup of `store`.
PURE uint heads_stored(uint padded_size) { return padded_size <= kLargestHead / 8 ? 8 : kLargestHead / padded_size; }

/// The variant of `attend` that does the work of `store` too, for spans of one token and a cache of halves.
CONSTANT uint kStoring = 1, kLargestStoringHead = 256;
/// The variant of `attend` that may have a relative bias or a lookahead. The others have no registers to spare.
CONSTANT uint kGeneral = 2;

/// A span is up to this many consecutive tokens of a sequence. Its rows are each token's queries for one key head.
CONSTANT uint kSpanTokens = 64;
/// Rows of a workgroup.
CONSTANT uint kAttendRows = 4, kFlashRows = 64;
CONSTANT uint kAttendThreads = 256;
/// `flash` keeps this many pages in shared memory, and a workgroup takes only so many features of the values.
CONSTANT uint kFlashStages = 2;
PURE uint flash_features(uint size) { return size < 128 ? size : 128; }
/// Positions go in runs of this many, which the splits take in turn.
CONSTANT uint kAttendPositions = 2 * kPagePositions;
/// A partial result is the weighted sum of values, then the largest score and the sum of weights, then padding.
CONSTANT uint kPartialExtras = 4;

/// As the graph's RelativeBias.
RECORD Relative {
  Address weights;
  Address table;
  uint rank;
  uint extent;
  float growth;
  float steady_length;
};

RECORD Attend {
  Heads heads;
  Sources sources;
  Relative relative;
  Address queries;   ///< from `store`
  Address spans;     ///< quads: the first token, the count, and the last position if its segment is bidirectional
  Address partials;  ///< by token, head and split; or zero, if there is no `merge`
  Address outputs;
  Address sinks;
  float scale;
  float softcap;
  uint window;
  uint splits;
  uint workgroups_per_span;
  uint first_workgroup;  ///< of this launch
  uint has_own_sinks;    ///< each token has
  uint lookahead;
};

/// An indexer or a sparse attention caches a head in one piece, so that it can be read without its neighbours. Bytes
/// are followed by their scale.
PURE uint cached_row_bytes(uint cache, uint padded_size) {
  return cached_head_bytes(cache, padded_size) / kPagePositions;
}

/// A page has a row for each head and each group of positions that ends in it.
RECORD CachedRows {
  Address pages;
  uint offset;  ///< in a page
  uint padded_size;
  uint group;
};

RECORD KeepRows {
  CachedRows rows;
  Address positions;
  Address tables;
  Address inputs;
  uint size;
};

CONSTANT uint kIndexThreads = 64;

/// As the graph's Indexer, for some tokens.
RECORD Index {
  CachedRows keys;
  Address positions;
  Address tables;
  Address queries;
  Address weights;
  Address ranks;  ///< by token and group, the scores as integers
  Address outputs;
  uint heads;
  uint size;
  uint count;
  uint most_groups;
  uint first_token;
};

CONSTANT uint kListThreads = kLargestHead / 4;

/// As the graph's SparseAttention.
RECORD AttendRows {
  CachedRows rows;  ///< the key heads, and then the value heads
  CachedRows summaries;
  Address positions;
  Address tables;
  Address queries;
  Address chosen;
  Address partials;  ///< as Attend's
  uint query_heads;
  uint key_heads;
  uint first_value_head;
  uint size;
  uint group;
  uint most_chosen;
  uint window;  ///< zero without summaries
  float scale;
};

/// The largest logits lie in the slices with the largest peaks, so only those slices are sent back.
CONSTANT uint kSlice = 128;
CONSTANT uint kFindPeaks = 0, kPickSlices = 1;

RECORD TopK {
  Address logits;
  Address peaks;
  Address numbers;  ///< out: by row and rank, of the slice
  Address picked;   ///< out: by row and rank, its logits
  uint width;
  uint columns;  ///< that count
  uint count;
};

#if defined(__cplusplus) && !defined(INFER_METAL)
}  // namespace infer::gpu
#endif
#endif
