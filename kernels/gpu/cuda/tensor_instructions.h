// The instructions that only the kernels for tensor cores use, from Ampere on.
#pragma once

namespace infer::gpu {

FN uint shared_address(const void* place) { return static_cast<uint>(__cvta_generic_to_shared(place)); }

/// A load of a constant that also brings the 256 bytes around it into the second-level cache.
template <class T>
FN T with_neighbours(const T& place) {
  T v;
  if constexpr (sizeof v == 2) asm("ld.global.nc.L2::256B.u16 %0, [%1];" : "=h"(v) : "l"(&place));
  if constexpr (sizeof v == 4) asm("ld.global.nc.L2::256B.u32 %0, [%1];" : "=r"(v) : "l"(&place));
  if constexpr (sizeof v == 8) asm("ld.global.nc.L2::256B.v2.u32 {%0,%1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(&place));
  if constexpr (sizeof v == 16) {
    asm("ld.global.nc.L2::256B.v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(&place));
  }
  return v;
}

/// A warp's sums (16 by 8) += a (16 by 16) * b (16 by 8). With g = lane / 4 and t = lane % 4, a lane holds:
///   of a, columns 2 t and 2 t + 1 of rows g and g + 8, and then the same eight columns on;
///   of b, rows 2 t and 2 t + 1 of column g, and then the same eight rows on;
///   of the sums, columns 2 t and 2 t + 1 of row g, and then of row g + 8.
FN void multiply_tiles(uvec4 a, uvec2 b, vec4& sums) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

/// Each lane names a piece of shared memory, and eight pieces are a block. Of each block, a lane gets halves 2 t and
/// 2 t + 1 of piece g, or if it is transposed, half g of pieces 2 t and 2 t + 1.
template <bool IsTransposed>
FN uvec4 load_blocks(const uvec4* piece) {
  uvec4 v;
#define INFER_LOAD(mode)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" mode ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)                            \
               : "r"(shared_address(piece)))
  if constexpr (IsTransposed) INFER_LOAD(".trans");
  if constexpr (!IsTransposed) INFER_LOAD("");
#undef INFER_LOAD
  return v;
}

/// Into shared memory, some time before the wait for its batch ends.
FN void copy_later(uvec4* to, const uvec4* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
}
FN void end_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Left>
FN void await_batches() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Left) : "memory");
}

/// Whether all that follows may be used.
FN constexpr bool is_hopper() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  return true;
#else
  return false;
#endif
}

/// In shared memory. Each of its phases ends when the expected bytes have been copied.
using Arrival = uint64_t;

FN void start_arrival(Arrival& arrival) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(shared_address(&arrival)) : "memory");
}
FN void expect_bytes(Arrival& arrival, uint bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&arrival)), "r"(bytes)
               : "memory");
}
FN void copy_in_bulk(uvec4* to, const uvec4* from, uint bytes, Arrival& arrival) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(shared_address(&arrival))
               : "memory");
}
FN void await_phase(Arrival& arrival, uint phase) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(
          shared_address(&arrival)),
      "r"(phase % 2)
      : "memory");
}

/// As multiply_tiles() for each of the sums, some time before the wait for its batch ends. Four warps call it together,
/// with the descriptor of one b in shared memory.
template <bool IsTransposed, uint Tiles>
FN void multiply_later(uvec4 a, uint64_t b, vec4 (&sums)[Tiles]) {
  // clang-format off
#define INFER_TILE(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define INFER_TILES(i) INFER_TILE(i), INFER_TILE(i + 1), INFER_TILE(i + 2), INFER_TILE(i + 3)
#define INFER_MULTIPLY(shape, operands, ...)                                               \
  asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.f16.f16 " operands : __VA_ARGS__ \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"(int{IsTransposed}))
#define INFER_16 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define INFER_32 INFER_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define INFER_64 INFER_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                          ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
  if constexpr (Tiles == 4) {
    INFER_MULTIPLY("m64n32k16", INFER_16 "}, {%16,%17,%18,%19}, %20, 1, 1, 1, %21;", INFER_TILES(0));
  } else if constexpr (Tiles == 8) {
    INFER_MULTIPLY("m64n64k16", INFER_32 "}, {%32,%33,%34,%35}, %36, 1, 1, 1, %37;", INFER_TILES(0), INFER_TILES(4));
  } else {
    static_assert(Tiles == 16);
    INFER_MULTIPLY("m64n128k16", INFER_64 "}, {%64,%65,%66,%67}, %68, 1, 1, 1, %69;",
                   INFER_TILES(0), INFER_TILES(4), INFER_TILES(8), INFER_TILES(12));
  }
  // clang-format on
}

/// After the registers of a batch of multiply_later() are set.
FN void start_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FN void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Left>
FN void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Left) : "memory");
}

/// The compiler may not move the making of this to later, or its use to earlier.
FN void pin(vec4& v) { asm volatile("" : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w)::"memory"); }
FN void pin(uvec4& v) { asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)::"memory"); }

}  // namespace infer::gpu
