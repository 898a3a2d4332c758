// Every kernel, and the variants of it that CUDA compiles. The other APIs set the two numbers when they make a
// pipeline.
#pragma once

// clang-format off
#define INFER_CODES_IN_PLANES(X, name, b)                                                                            \
  X(name, 2, b) X(name, 3, b) X(name, 6, b) X(name, 7, b) X(name, 8, b) X(name, 10, b) X(name, 11, b) X(name, 12, b) \
  X(name, 13, b) X(name, 14, b) X(name, 20, b) X(name, 23, b) X(name, 39, b) X(name, 40, b)                          \
  X(name, 1002, b) X(name, 1003, b) X(name, 1004, b) X(name, 1005, b) X(name, 1006, b) X(name, 1008, b)
#define INFER_QUANTIZED(X, name, b)                                                                                  \
  INFER_CODES_IN_PLANES(X, name, b)                                                                                  \
  X(name, 16, b) X(name, 17, b) X(name, 18, b) X(name, 19, b) X(name, 21, b) X(name, 22, b) X(name, 29, b)           \
  X(name, 34, b) X(name, 35, b) X(name, 41, b) X(name, 42, b) X(name, 1014, b) X(name, 1018, b) X(name, 1040, b)
#define INFER_HALF_SAFE_ENCODINGS(X, name, b)                                                                        \
  X(name, 1, b) X(name, 30, b) X(name, 1020, b) X(name, 1030, b) X(name, 1031, b)                                    \
  X(name, 1054, b) X(name, 1056, b) X(name, 1058, b) INFER_QUANTIZED(X, name, b)
#define INFER_GPU_ENCODINGS(X, name, b) X(name, 0, b) INFER_HALF_SAFE_ENCODINGS(X, name, b)

/// X(name, A, B)
#define INFER_PORTABLE_KERNELS(X)                                                                                    \
  X(copy, 0, 0) X(enqueue, 0, 0) X(gather, 0, 0) X(round_rows, 0, 0) X(top_k, 0, 0) X(top_k, 1, 0)                   \
  X(blend, 0, 0) X(choose, 0, 0) X(combine, 0, 0) X(convolve, 0, 0) X(linear, 0, 0) X(pick, 0, 0)                    \
  X(dot_streams, 0, 0) X(mix_streams, 0, 0) X(softmax, 0, 0) X(pool, 0, 0)                                           \
  X(index_scores, 1, 0) X(index_scores, 2, 0) X(index_top, 0, 0)                                                     \
  X(keep_rows, 0, 0) X(keep_rows, 1, 0) X(keep_rows, 2, 0)                                                           \
  X(attend_rows, 0, 0) X(attend_rows, 1, 0) X(attend_rows, 2, 0)                                                     \
  X(attend, 0, 2) X(attend, 1, 2) X(attend, 2, 2)                                                                    \
  INFER_GPU_ENCODINGS(X, experts, 0)                                                                                 \
  X(prepare, 0, 0) X(prepare, 1, 0) X(prepare, 2, 0)                                                                 \
  X(store, 0, 0) X(store, 1, 0) X(store, 2, 0)                                                                       \
  X(attend, 0, 0) X(attend, 1, 0) X(attend, 1, 1) X(attend, 2, 0)                                                    \
  X(merge, 0, 0) X(merge, 1, 0) X(merge, 2, 0)                                                                       \
  X(repack, 0, 0) X(repack, 1, 0) X(repack, 30, 0) INFER_CODES_IN_PLANES(X, repack, 0)                               \
  INFER_GPU_ENCODINGS(X, embed, 0) INFER_GPU_ENCODINGS(X, tile, 0)                                                   \
  INFER_QUANTIZED(X, stream, 0) INFER_GPU_ENCODINGS(X, stream, 1)                                                    \
  INFER_GPU_ENCODINGS(X, stream, 2) INFER_GPU_ENCODINGS(X, stream, 4)

#define INFER_TENSOR_KERNELS(X)                                                                                      \
  X(flash, 1, 64) X(flash, 1, 128) X(flash, 1, 256) X(prepare, 4, 32) X(prepare, 4, 64) X(prepare, 4, 128)           \
  INFER_HALF_SAFE_ENCODINGS(X, tensor_product, 32) INFER_HALF_SAFE_ENCODINGS(X, tensor_product, 64)                  \
  INFER_HALF_SAFE_ENCODINGS(X, tensor_product, 128)
// clang-format on
