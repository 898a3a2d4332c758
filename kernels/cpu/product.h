// The two loops of a product with quantized weights: a few tokens straight from the file, or many through a panel
// that is unpacked once. Prepared tokens lie as [slice of columns][token][block], in the order that both read them.
#pragma once

#include "kernels/cpu/integer_product.h"

#ifdef INFER_HAS_AMX_PRODUCTS
#include "kernels/cpu/amx_product.h"
#endif

namespace infer::cpu {
namespace {

template <class Product>
size_t prepared_bytes(size_t columns) {
  constexpr size_t kSlice = Product::kSliceBlocks * Product::kBlock;
  return (columns + kSlice - 1) / kSlice * Product::kSliceBlocks * sizeof(typename Product::TokenBlock);
}

template <class Product>
void prepare(const float* input, size_t columns, size_t token, size_t tokens, std::byte* prepared) {
  constexpr size_t kSliceBlocks = Product::kSliceBlocks;
  auto* blocks = reinterpret_cast<typename Product::TokenBlock*>(prepared);
  for (size_t b = 0; b < columns / Product::kBlock; ++b) {
    Product::prepare(input + b * Product::kBlock,
                     blocks[(b / kSliceBlocks * tokens + token) * kSliceBlocks + b % kSliceBlocks]);
  }
}

template <class Product, class Block, size_t Tokens>
[[gnu::noinline]] void multiply_streaming(const std::byte* strip, size_t blocks,
                                          const typename Product::TokenBlock* prepared, float* totals) {
  const size_t stride = blocks * sizeof(Block);
  StreamPrefetcher ahead{reinterpret_cast<uintptr_t>(strip + kLanes * stride)};
  INFER_ROLLED for (size_t row = 0; row < kStripRows; row += kLanes) {
    keep_rolled(row);
    Floats sums[Tokens] = {};
    for (size_t first = 0; first < blocks; first += Product::kSliceBlocks) {
      Product::template stream<Block>({strip + row * stride + first * sizeof(Block), stride},
                                      smaller(blocks - first, Product::kSliceBlocks), prepared + first * Tokens, ahead,
                                      sums);
    }
    INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) store(totals + t * kStripRows + row, sums[t]);
  }
}

template <class Product, class Block>
[[gnu::noinline]] void fill_panels(Rows rows, size_t count, Prefetcher ahead, size_t pace, Panels<Product>& panels) {
  INFER_ROLLED for (size_t v = 0; v < kStripRows / kLanes; ++v) {
    keep_rolled(v);
    INFER_ROLLED for (size_t b = 0; b < count; ++b) {
      Product::template unpack<Block>(rows.after(v * kLanes * rows.stride + b * sizeof(Block)), v % kPanelVectors,
                                      ahead, pace, panels.at[v / kPanelVectors][b]);
    }
  }
}

/// Blind to the encoding but for `fill`.
template <class Product>
[[gnu::noinline]] void multiply_in_panels(const std::byte* strip, size_t blocks, size_t block_bytes, Fill<Product> fill,
                                          const typename Product::TokenBlock* prepared, size_t tokens, float* totals) {
  constexpr size_t kTile = Product::kTileTokens;
  constexpr size_t kBeats = Product::kBlock / 32;  // how often a tile prefetches in a block
  const size_t stride = blocks * block_bytes;
  const Tiles tiles(tokens, kTile);
  // The tiles prefetch as much of the next strip as they can; filling does the rest.
  const size_t beats = tiles.count * kBeats;
  const size_t tile_pace = smaller(Product::kTileLines * kCacheLine, kPanelRows * block_bytes / beats);
  const size_t fill_pace = (kPanelRows * block_bytes - beats * tile_pace) / kPanelVectors;
  Prefetcher ahead{reinterpret_cast<uintptr_t>(strip + kStripRows * stride)};

  __builtin_memset(totals, 0, tokens * kStripRows * sizeof(float));
  Panels<Product> panels;
  for (size_t first = 0; first < blocks; first += Product::kSliceBlocks) {
    const size_t count = smaller(blocks - first, Product::kSliceBlocks);
    fill({strip + first * block_bytes, stride}, count, ahead, fill_pace, panels);
    ahead.next += count * kStripRows / kLanes * fill_pace;
    tiles.each([&](size_t t, size_t size) INFER_INLINED {
      for (size_t panel = 0; panel < kStripPanels; ++panel) {
        with_count<kTile>(size, [&]<size_t Tokens>() {
          Product::template tile<Tokens>(panels.at[panel], count, prepared + first * tokens + t * Product::kSliceBlocks,
                                         ahead, tile_pace, totals + t * kStripRows + panel * kPanelRows);
        });
        ahead.next += count * kBeats * tile_pace;
      }
    });
  }
}

template <class Block>
consteval size_t most_streamed() {
  if constexpr (requires { Unpack<Block>::kMostStreamed; }) return smaller(kStreamTokens, Unpack<Block>::kMostStreamed);
  return kStreamTokens;
}

template <class Product, class Block>
void multiply(const std::byte* strip, size_t columns, const std::byte* prepared, size_t tokens, float* totals,
              float* /*scratch*/) {
  const auto* input = reinterpret_cast<const typename Product::TokenBlock*>(prepared);
  const size_t blocks = columns / Product::kBlock;
  if (tokens > most_streamed<Block>()) {
    multiply_in_panels<Product>(strip, blocks, sizeof(Block), fill_panels<Product, Block>, input, tokens, totals);
  } else {
    with_count<most_streamed<Block>()>(
        tokens, [&]<size_t Tokens>() { multiply_streaming<Product, Block, Tokens>(strip, blocks, input, totals); });
  }
}

#ifdef INFER_HAS_AMX_PRODUCTS
template <Form F, class Block, class Product = IntegerProduct<F>>
void multiply_with_amx(const std::byte* strip, size_t columns, const std::byte* prepared, size_t tokens, float* totals,
                       float* scratch) {
  if (tokens < amx::kRows) return multiply<Product, Block>(strip, columns, prepared, tokens, totals, scratch);
  AmxProduct<F>::multiply(strip, columns / F.block, sizeof(Block), fill_panels<Product, Block>,
                          reinterpret_cast<const typename Product::TokenBlock*>(prepared), tokens, totals, scratch);
}
#endif

template <class Block, Form F = Unpack<Block>::kForm, class Product = IntegerProduct<F>>
constexpr ProductKernel kProductOf = [] {
  ProductKernel kernel = {prepared_bytes<Product>, prepare<Product>, multiply<Product, Block>};
#ifdef INFER_HAS_AMX_PRODUCTS
  if constexpr (!F.float_scales) kernel.multiply_with_amx = multiply_with_amx<F, Block>;
#endif
  return kernel;
}();

}  // namespace
}  // namespace infer::cpu
