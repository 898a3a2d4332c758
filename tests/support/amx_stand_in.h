// A plain model of the tile instructions of kernels/cpu/isa/amx.h, after Intel's manual. It traps where a CPU would.
#pragma once

namespace infer::cpu::amx {
namespace {

constexpr int kTiles = 8;

struct State {
  Shapes shapes = {.palette = 0};
  uint8_t tiles[kTiles][kRows][64] = {};
};

thread_local State state;

inline void require(bool holds) {
  if (!holds) __builtin_trap();
}

inline void require_usable(int tile) {
  require(state.shapes.palette == 1 && tile < kTiles && state.shapes.rows[tile] > 0);
  require(state.shapes.row_bytes[tile] % 4 == 0);
}

inline void configure(const Shapes& shapes) {
  static_assert(sizeof shapes == 64 && offsetof(Shapes, row_bytes) == 16 && offsetof(Shapes, rows) == 48);
  for (const uint8_t byte : shapes.reserved) require(byte == 0);
  for (int tile = 0; tile < 16; ++tile) {
    require(shapes.rows[tile] <= (tile < kTiles ? kRows : 0) && shapes.row_bytes[tile] <= 64);
    require((shapes.rows[tile] == 0) == (shapes.row_bytes[tile] == 0));
  }
  state = {shapes};
}

inline void release() { state = {}; }

template <int Tile>
void zero() {
  require_usable(Tile);
  __builtin_memset(state.tiles[Tile], 0, sizeof state.tiles[Tile]);
}

template <int Tile>
void load(const void* from, size_t stride) {
  zero<Tile>();
  for (size_t row = 0; row < state.shapes.rows[Tile]; ++row) {
    __builtin_memcpy(state.tiles[Tile][row], static_cast<const char*>(from) + row * stride,
                     state.shapes.row_bytes[Tile]);
  }
}

template <int Tile>
void store(void* to, size_t stride) {
  require_usable(Tile);
  for (size_t row = 0; row < state.shapes.rows[Tile]; ++row) {
    __builtin_memcpy(static_cast<char*>(to) + row * stride, state.tiles[Tile][row], state.shapes.row_bytes[Tile]);
  }
}

/// One element of a product. The even and the odd BF16 numbers are summed apart.
inline void add_element(Factors factors, const uint8_t* left, const uint8_t* right, size_t depth, uint8_t* sum) {
  uint32_t whole = 0;
  float halves[2] = {};
  for (size_t k = 0; k < depth; ++k, left += 4, right += 64) {
    for (size_t i = 0; factors == Factors::bfloats && i < 2; ++i) {
      const auto number = [&](const uint8_t* pair) {
        return as<float>(uint32_t{cpu::load<uint16_t>(pair + 2 * i)} << 16);
      };
      halves[i] += number(left) * number(right);
    }
    for (size_t i = 0; factors != Factors::bfloats && i < 4; ++i) {
      whole +=
          static_cast<int8_t>(left[i]) * (factors == Factors::signed_bytes ? static_cast<int8_t>(right[i]) : right[i]);
    }
  }
  factors == Factors::bfloats ? cpu::store(sum, cpu::load<float>(sum) + (halves[0] + halves[1]))
                              : cpu::store(sum, cpu::load<uint32_t>(sum) + whole);
}

template <Factors F, int Sums, int Left, int Right>
void add_products() {
  static_assert(Sums != Left && Sums != Right && Left != Right);
  const Shapes& shapes = state.shapes;
  require_usable(Sums);
  require_usable(Left);
  require_usable(Right);
  require(shapes.rows[Sums] == shapes.rows[Left] && shapes.row_bytes[Sums] == shapes.row_bytes[Right]);
  require(shapes.row_bytes[Left] == 4 * shapes.rows[Right]);
  for (size_t m = 0; m < shapes.rows[Sums]; ++m) {
    for (size_t n = 0; n < shapes.row_bytes[Sums]; n += 4) {
      add_element(F, state.tiles[Left][m], &state.tiles[Right][0][n], shapes.rows[Right], &state.tiles[Sums][m][n]);
    }
  }
}

}  // namespace
}  // namespace infer::cpu::amx
