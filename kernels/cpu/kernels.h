// The CPU's inner loops, as one table of functions for each instruction set.
// A kernel computes the piece it is given: it never allocates, schedules or fails. Each output is summed in an order
// that depends on nothing but the kernel table, so the same inputs give the same bits however the work is divided.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/blocks/encoding.h"

namespace infer::cpu {

/// Matrices are multiplied this many rows at a time.
constexpr size_t kStripRows = 32;
/// A matrix's columns are a multiple of this.
constexpr size_t kColumnStep = 32;

/// Working memory for one thread's product, aligned to 64 bytes. It would be too much for some threads' stacks.
constexpr size_t kScratchFloats = 33 * 1024;

/// The product of a matrix in one encoding with a batch of tokens.
struct ProductKernel {
  /// Bytes of prepared input for each token.
  size_t (*prepared_bytes)(size_t columns);
  /// Rounds and lays out one token of `tokens`. Encodings with the same `prepare` can share its result.
  void (*prepare)(const float* input, size_t columns, size_t token, size_t tokens, std::byte* prepared);
  /// totals[token][kStripRows] = the products with the rows that start at `strip`.
  void (*multiply)(const std::byte* strip, size_t columns, const std::byte* prepared, size_t tokens, float* totals,
                   float* scratch);
  /// If there is one, the same with the same bits, for a CPU with AMX.
  decltype(multiply) multiply_with_amx = nullptr;
};

/// As the graph's Activation.
enum class Nonlinearity {
  none,
  silu,
  gelu,
  exact_gelu,
  sigmoid,
  tanh,
  clamped,
  squared_relu,
  positive_gelu,
  root_sigmoid,
  limited_silu,
  softcapped,
  bounded
};

/// output = f(totals + bias) * (factors + factor_bias) + residual, where each term but `totals` may be null.
struct Epilogue {
  const float* totals;  ///< [token][kStripRows], as `factors`
  const float* bias;    ///< [kStripRows], as `factor_bias`
  Nonlinearity nonlinearity;
  const float* factors;
  const float* factor_bias;
  const float* residual;  ///< [token][stride], as `output`
  float* output;
  size_t stride;
  size_t rows;  ///< how many of the strip's rows to keep
  size_t tokens;
  const uint32_t* places = nullptr;  ///< by token, its row in `residual` and `output`, if that is not its own number
};

/// output = f(input) * scale * factors + residual, where the last two may be null.
struct Combination {
  const float* input;
  bool is_one_input;
  Nonlinearity nonlinearity;
  float scale;
  const float* factors;
  const float* residual;
  float* output;
  size_t count;
  float limit = 0;
  float factor_limit = 0;
};

/// output = residual + the sum of inputs * weights * sigmoid(gates), where the residual and the gates may be null.
struct WeightedSum {
  const float* const* inputs;  ///< [terms]
  const float* weights;        ///< [terms]
  const float* gates;          ///< [terms][count]
  size_t terms;
  const float* residual;
  float* output;
  size_t count;
};

/// Some features of one token: output = f(the sum of inputs * taps + bias). The bias may be null.
struct Taps {
  const float* const* inputs;  ///< [length]
  const float* taps;           ///< [length][stride]
  size_t length;
  size_t stride;
  const float* bias;
  Nonlinearity nonlinearity;
  float* output;
  size_t count;
  const float* own_taps = nullptr;  ///< [length], the latest input's first; added to those of every feature
};

/// Adds one token's features to their running softmaxes. The gates and their bias may be null.
struct Pooling {
  const float* inputs;
  const float* gates;
  const float* bias;
  float* peaks;
  float* totals;  ///< of the weights; zero if there are none yet
  float* sums;
  size_t count;
};

/// Linear attention's state is cut into bands of this many value features.
constexpr size_t kStateBand = 32;

/// Consecutive tokens for one band of one head.
struct LinearRun {
  const float* from;  ///< [key_size][kStateBand], as `to`, which may be the same
  float* to;
  size_t key_size;
  size_t tokens;
  const float* queries;  ///< [tokens][key_stride], as `keys`
  const float* keys;
  size_t key_stride;
  const float* values;  ///< [tokens][value_stride], as `output`
  float* output;
  size_t value_stride;
  size_t features;     ///< of the band, that exist
  const float* gates;  ///< for each token, what the state fades by and the strength of the change
  bool is_delta_rule;  ///< or else the change is the value itself
  float skip;
};

constexpr size_t kPagePositions = 64;
/// Attention takes its softmax over chunks of this many pages, at absolute positions.
constexpr size_t kChunkPages = 4;
constexpr size_t kChunkPositions = kChunkPages * kPagePositions;
/// Heads are padded with zeros to a multiple of this.
constexpr size_t kHeadStep = 16;

/// Positions [begin, end).
struct Visible {
  uint32_t begin, end;
};

/// One head of a whole text. The output has the queries' stride, and the values have the keys'.
struct ShortText {
  static constexpr size_t kMostTokens = 256;
  static constexpr size_t kLargestHead = 256;
  static constexpr size_t kFeatureStep = 32;  ///< the head's size is a multiple of it

  const float *queries, *keys, *values;
  float* output;
  size_t query_stride, key_stride;
  size_t tokens, head_size;
  float scale;
  const Visible* visible;  ///< for each token; neither end ever goes back
};

/// A softmax over some positions is kept as kSoftmaxHeader floats (the largest score, and the sum of the weights
/// relative to it) and then the weighted sum of the values.
constexpr size_t kSoftmaxHeader = 2;

enum class CacheElement { int4, int8, int16, f16, f32 };

/// One head's keys or values in a page.
struct CachedPart {
  CacheElement element;
  size_t elements;  ///< where they start, in bytes
  size_t scales;    ///< the same, for integers, which have a scale for each position
};

struct CachedHead {
  size_t size;  ///< padded
  CachedPart keys, values;
  bool values_are_keys;  ///< so they are stored once, as MLA's latent is
};

struct AttentionChunk {
  /// One head's part of each page, then of the next chunk's pages. Unused entries repeat a used one.
  const std::byte* pages[2 * kChunkPages];
  CachedHead head;
  size_t rows;             ///< queries that share this head
  const float* queries;    ///< [rows][head_size], scaled and rounded
  const Visible* visible;  ///< [rows], within the chunk; neither bound decreases from row to row
  float* softmaxes;        ///< out: [rows][kSoftmaxHeader + head_size]
  float softcap = 0;
  float* scratch = nullptr;       ///< [kChunkPositions][head_size], if the values are the keys
  const float* biases = nullptr;  ///< [rows][kChunkPositions], added to the scores
};

struct AttentionKernel {
  /// If not null, brings a query into the form that `attend` takes, in its own memory.
  void (*round_query)(float* query, size_t head_size);
  /// Positions of one page may share bytes, so one thread stores them all.
  void (*store)(const CachedHead& head, const float* key, const float* value, size_t slot, std::byte* page);
  void (*attend)(const AttentionChunk& chunk);
};

/// How sparse attention caches a head: in one piece, so that it can be read without its neighbours. Integers are
/// followed by their scale.
struct RowFormat {
  CacheElement element;
  size_t size;        ///< padded
  size_t code_bytes;  ///< a multiple of kHeadStep
};

/// Queries are padded with zeros to a multiple of this many.
constexpr size_t kQueryStep = 4;
/// A list of rows is taken in chunks of this many. It is followed by kRowsAhead more, which may repeat its last.
constexpr size_t kChunkRows = 256;
constexpr size_t kRowsAhead = 16;

/// scores[query][kChunkRows] = the dot products of the queries with up to kChunkRows keys.
struct RowScores {
  RowFormat format;
  const std::byte* const* keys;
  size_t count;
  const float* queries;  ///< [query_count][format.size]
  size_t query_count;
  float* scores;
};

/// The softmax of those scores over the values, of which there are as many.
struct RowAttention {
  RowScores scoring;
  RowFormat format;
  const std::byte* const* values;
  float* softmaxes;  ///< out: [query_count][kSoftmaxHeader + size]
};

struct RowKernels {
  void (*store)(const RowFormat& format, const float* head, std::byte* row);
  void (*score)(const RowScores& work);
  void (*attend)(const RowAttention& work);
  /// output[i] = the sum over the heads of max(0, scores[head][kChunkRows][i]) * weights[head], which may be null.
  void (*sum_positive)(const float* scores, const float* weights, size_t heads, size_t count, float* output);
};

struct RoundingJob;

struct Kernels {
  ProductKernel (*product)(Encoding encoding);
  void (*finish)(const Epilogue& epilogue);
  void (*scale)(const float* input, size_t count, float factor, float* output);
  /// Divides by the root mean square, after subtracting the mean if `centered`. `bias` may be null.
  void (*normalize)(const float* input, size_t width, bool centered, float epsilon, const float* gain,
                    const float* bias, float* output);
  /// Multiplies by the gain, and shortens the result to the Euclidean length `limit` if it is longer.
  void (*clip)(const float* input, size_t width, float limit, float epsilon, const float* gain, float* output);
  /// Each feature becomes itself times its cosine plus its partner times its sine. Partners are neighbours, or else
  /// (i, i + pairs).
  void (*rotate)(const float* input, size_t pairs, bool neighbours, const float* cosines, const float* sines,
                 float* output);
  void (*combine)(const Combination& combination);
  void (*convolve)(const Taps& taps);
  void (*pool)(const Pooling& pooling);
  void (*linear_attention)(const LinearRun& run);
  void (*add_weighted)(const WeightedSum& sum);
  float (*dot)(const float* a, const float* b, size_t count);
  RowKernels rows;
  AttentionKernel float_attention;    ///< for any elements but int16
  AttentionKernel integer_attention;  ///< for integers; empty where floats are as fast
  void (*attend_within)(const ShortText& text);
  /// A change of basis that is its own inverse. What is cached as integers goes through it, with the queries or
  /// results.
  void (*mix)(float* head, size_t head_size);
  /// Extends the softmax `whole` by the positions of `part`.
  void (*merge_softmax)(const float* part, size_t head_size, float* whole);
  void (*round)(const RoundingJob& job);

  // Extensions of the instruction set, which are filled in at start-up.

  /// A faster product for BF16 weights that rounds its input to BF16.
  const ProductKernel* rounded_bf16 = nullptr;
  /// Faster products with the same bits for some encodings, and empty ones for the others.
  ProductKernel (*faster_product)(Encoding encoding) = nullptr;
  bool uses_amx = false;
};

extern const Kernels portable_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx_vnni_kernels;
extern const Kernels avx512bw_kernels;
extern const Kernels avx512_kernels;
extern const ProductKernel avx512_bf16_product;
extern const ProductKernel amx_bf16_product;
namespace avx512_vbmi {
ProductKernel code_book_product(Encoding encoding);
}
extern const Kernels neon_base_kernels;
extern const Kernels neon_kernels;
extern const Kernels neon_i8mm_kernels;

}  // namespace infer::cpu
