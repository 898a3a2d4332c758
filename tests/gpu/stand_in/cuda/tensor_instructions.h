// kernels/gpu/cuda/tensor_instructions.h for the host. What runs in the background is done as late as may be, and a
// copy spoils its target at once.
#pragma once

#include <algorithm>

namespace infer::gpu {

FN uint shared_address(const void* place) {
  return static_cast<const char*>(place) - static_cast<const char*>(stand_in::current->launch_memory);
}

FN auto with_neighbours(const auto& place) { return place; }

/// Of a warp's 16 by 16 halves, the two rows of this lane's sums.
FN std::array<float, 32> own_rows(const stand_in::Offer* lanes) {
  std::array<float, 32> rows{};
  for (uint i = 0; i < 16; ++i) {
    const vec2 pair = unpackHalf2x16(lanes[THREAD % 32 / 4 * 4 + i % 4][i / 8 + i / 4 % 2 * 2]);
    rows[2 * i] = pair.x;
    rows[2 * i + 1] = pair.y;
  }
  return rows;
}

/// `half_at` gives the second factor, by row and column.
FN void add_tile(const std::array<float, 32>& rows, const auto& half_at, vec4& sums) {
  for (uint k = 0; k < 16; ++k) {
    const float left = static_cast<float>(Half{half_at(k, THREAD % 4 * 2)});
    const float right = static_cast<float>(Half{half_at(k, THREAD % 4 * 2 + 1)});
    sums += vec4(rows[k] * left, rows[k] * right, rows[16 + k] * left, rows[16 + k] * right);
  }
}

FN void multiply_tiles(uvec4 a, uvec2 b, vec4& sums) {
  const stand_in::Offer* lanes = stand_in::exchange({a.x, a.y, a.z, a.w, b.x, b.y});
  const auto half_at = [&](uint k, uint n) -> uint16_t { return lanes[4 * n + k / 2 % 4][4 + k / 8] >> k % 2 * 16; };
  add_tile(own_rows(lanes), half_at, sums);
}

template <bool IsTransposed>
uvec4 load_blocks(const uvec4* piece) {
  const stand_in::Offer* lanes = stand_in::exchange({piece->x, piece->y, piece->z, piece->w});
  uvec4 v(0U);
  for (uint i = 0; i < 8; ++i) {
    const uint across = THREAD % 4 * 2 + i % 2;
    const uint down = THREAD % 32 / 4;
    const uint half = IsTransposed ? down : across;
    v[i / 2] |= (lanes[i / 2 * 8 + (IsTransposed ? across : down)][half / 2] >> half % 2 * 16 & 0xffff) << i % 2 * 16;
  }
  return v;
}

FN void copy_later(uvec4* to, const uvec4* from) {
  *to = uvec4(~0U);
  stand_in::current->later.add([=] { *to = *from; });
}

FN void end_batch() { stand_in::current->later.end_batch(); }

template <int Left>
void await_batches() {
  stand_in::current->later.run(Left);
}

FN bool is_hopper() { return stand_in::is_hopper; }

struct Arrival {
  uint ended_phases;
  uint missing_bytes;
  stand_in::Later copies;
};

FN void start_arrival(Arrival& arrival) { arrival = {}; }

FN void expect_bytes(Arrival& arrival, uint bytes) {
  if (arrival.missing_bytes != 0) stand_in::fail("a stage is filled again before it was awaited");
  arrival.missing_bytes = bytes;
}

FN void copy_in_bulk(uvec4* to, const uvec4* from, uint bytes, Arrival& arrival) {
  std::fill_n(to, bytes / 16, uvec4(~0U));
  arrival.copies.add([=, &arrival] {
    std::copy_n(from, bytes / 16, to);
    arrival.missing_bytes -= bytes;
    arrival.ended_phases += arrival.missing_bytes == 0 ? 1 : 0;
  });
  arrival.copies.end_batch();
}

FN void await_phase(Arrival& arrival, uint phase) {
  if (arrival.ended_phases == phase) arrival.copies.run(0);
  if (arrival.ended_phases != phase + 1) stand_in::fail("a wait for a copy would never end");
}

/// The descriptor has three counts of 16 bytes: the start, and the steps to the next 8 rows and the next 8 columns.
template <bool IsTransposed, uint Tiles>
void multiply_later(uvec4 a, uint64_t b, vec4 (&sums)[Tiles]) {
  stand_in::current->later.add([rows = own_rows(stand_in::exchange({a.x, a.y, a.z, a.w})), b, &sums] {
    const auto field = [&](uint i) -> uint { return (b >> 16 * i & 0x3fff) * 16; };
    for (uint tile = 0; tile < Tiles; ++tile) {
      const auto half_at = [&](uint k, uint n) {
        uint at = field(0) + tile * field(2);
        if (b >> 62 == 1) {  // columns of 128 bytes, swizzled
          at += 128 * n + 2 * k;
          at ^= at >> 3 & 0x70;
        } else {
          at += k / 8 * field(1) + (IsTransposed ? 16 * (k % 8) + 2 * n : 16 * n + 2 * (k % 8));
        }
        return static_cast<const uint16_t*>(stand_in::current->launch_memory)[at / 2];
      };
      add_tile(rows, half_at, sums[tile]);
    }
  });
}

FN void start_products() {}
FN void end_products() { end_batch(); }

template <int Left>
void await_products() {
  await_batches<Left>();
}

FN void pin(const auto& /*registers*/) {}

}  // namespace infer::gpu
