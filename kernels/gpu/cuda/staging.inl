// Bringing a product's second factor into shared memory, and multiplying with it there: on Hopper by its copy engine
// and its products for four warps, and elsewhere by each warp.

SHARED Arrival stage_arrivals[8];

/// The launch's memory as Count stages of Pieces, which are filled and used in turn.
template <uint Count, uint Pieces, uint Threads>
struct Stages {
  FN static void start() {
    for (uint i = 0; is_hopper() && THREAD == 0 && i < Count; ++i) start_arrival(stage_arrivals[i]);
  }

  /// Once every warp has ended with what the stage held. It takes Split pieces from `first`, and the rest from
  /// `second`.
  template <uint Split = Pieces>
  FN static void fill(uint turn, uint turns, const uvec4* first, const uvec4* second = nullptr) {
    uvec4* const to = launch_memory() + turn % Count * Pieces;
    if (!is_hopper()) {
      UNROLL for (uint i = 0; turn < turns && i < Pieces; i += Threads) {
        copy_later(to + i + THREAD, (i < Split ? first + i : second + (i - Split)) + THREAD);
      }
      end_batch();
    } else if (THREAD == 0 && turn < turns) {
      Arrival& arrival = stage_arrivals[turn % Count];
      expect_bytes(arrival, 16 * Pieces);
      copy_in_bulk(to, first, 16 * Split, arrival);
      if (Split < Pieces) copy_in_bulk(to + Split, second, 16 * (Pieces - Split), arrival);
    }
  }

  /// There have been Later calls of fill() since that for this turn.
  template <int Later>
  FN static const uvec4* await(uint turn) {
    if (is_hopper()) {
      await_phase(stage_arrivals[turn % Count], turn / Count);
    } else {
      await_batches<Later>();
      barrier();
    }
    return launch_memory() + turn % Count * Pieces;
  }
};

/// How a factor lies in a stage. Its rows are summed over, and a block is 8 by 8.
enum class Factor {
  inputs,  ///< half a run, as `tiled_place` says
  keys,    ///< a cached head, whose positions are columns
  values,  ///< a cached head, whose positions are rows
};

/// Piece i of the block at these multiples of 8.
template <Factor Kind>
FN uint block_piece(uint row, uint column, uint i) {
  if (Kind == Factor::inputs) return tiled_place(8 * column + i, row);
  return Kind == Factor::keys ? row * kPagePositions + 8 * column + i : column * kPagePositions + 8 * row + i;
}

/// sums += a * rows 16 step to 16 step + 15 of the factor. It belongs between begin_sums() and end_sums().
template <Factor Kind, uint Tiles>
FN void add_product(uvec4 a, const uvec4* factor, uint step, vec4 (&sums)[Tiles]) {
  if (is_hopper()) {
    // In pieces: the start, and the steps to the next block down and across. The top bit but one is for tiled_place().
    const uint low =
        shared_address(factor) / 16 + block_piece<Kind>(2 * step, 0, 0) + (block_piece<Kind>(1, 0, 0) << 16);
    const uint high = block_piece<Kind>(0, 1, 0) | (Kind == Factor::inputs ? 1U << 30 : 0);
    multiply_later<Kind == Factor::values>(a, uint64_t{high} << 32 | low, sums);
    return;
  }
  const uvec4* const own = factor + block_piece<Kind>(2 * step + THREAD / 8 % 2, THREAD / 16 % 2, THREAD % 8);
  UNROLL for (uint n = 0; n < Tiles; n += 2) {
    const uvec4 b = load_blocks<Kind == Factor::values>(own + block_piece<Kind>(0, n, 0));
    multiply_tiles(a, {b.x, b.y}, sums[n]);
    multiply_tiles(a, {b.z, b.w}, sums[n + 1]);
  }
}

template <class Vector, uint Count>
FN void pin_all(Vector (&all)[Count]) {
  UNROLL for (Vector& each : all) pin(each);
}

/// Takes what was set since the last products.
FN void begin_sums(auto&... registers) {
  if (!is_hopper()) return;
  (pin_all(registers), ...);
  start_products();
}

FN void end_sums() {
  if (is_hopper()) end_products();
}

/// The latest Left batches may still run after this. Takes what is read next.
template <int Left>
FN void await_sums(auto&... registers) {
  if (!is_hopper()) return;
  await_products<Left>();
  (pin_all(registers), ...);
}
