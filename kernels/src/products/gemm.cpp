#include "products/gemm.h"

#include <strata/core/detail/stack.h>
#include <strata/core/tensor.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/transfer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/gemm.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/vector-inl.h"

// The product is built from *tiles* of `c`, a few rows by a few vectors, that stay in registers
// while `k` runs. The columns of `b` that a tile needs are a *panel*, and neighbouring panels form
// a *block* that stays in the L2 cache while all rows of `a` pass by. Each element is summed in one
// order however the work is shared among threads.
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::Gemm;
using cpu::Matrix;

template <class T>
constexpr int64_t lanes = vec::lanes<hn::ScalableTag<T>>;

// A full tile takes three quarters of the registers.
constexpr int tile_rows = 6;
constexpr int tile_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

// A block takes 256 KiB. For doubles it takes twice that where AVX-512 vouches for a larger cache.
template <class T>
constexpr int64_t block_depth = HWY_TARGET == HWY_AVX3 && sizeof(T) == 8 ? 512 : 256;
template <class T>
constexpr int64_t block_columns = 1024 / sizeof(T);

/// From this many terms on, a tile takes long enough to fetch its part of `c` meanwhile.
constexpr int64_t long_sum = 128;

/// A `b` of up to this many bytes fits the L1 cache as it lies.
constexpr int64_t small_bytes = 16384;

/// How many rows of `b` the processor can follow at once as it fetches ahead.
constexpr int64_t streamed_rows = 16;

/// A task within a task: part of its `c`, and part of the sum for each element.
template <class T>
struct Part : Gemm<T> {
  [[nodiscard]] Part rows(int64_t first, int64_t count) const {
    Part part = *this;
    part.m = std::min(count, this->m - first);
    part.a = this->a.from(first, 0);
    part.addend = this->addend.from(first, 0);
    part.c += first * c_stride;
    return part;
  }

  [[nodiscard]] Part columns(int64_t first, int64_t count) const {
    Part part = *this;
    part.n = std::min(count, this->n - first);
    part.b = this->b.from(0, first);
    part.addend = this->addend.from(0, first);
    part.c += first;
    return part;
  }

  /// A later part of the sum adds to what the earlier ones left in `c`.
  [[nodiscard]] Part terms(int64_t first, int64_t count) const {
    Part part = *this;
    part.k = std::min(count, this->k - first);
    part.a = this->a.from(0, first);
    part.b = this->b.from(first, 0);
    if (first > 0) {
      part.addend = {this->c, c_stride, 1};
      part.beta = 1;
    }
    return part;
  }

  int64_t c_stride = 0;
  /// Whether `b` comes from memory for one tile's rows, and so is best read from first to last.
  bool streams_b = false;
};

/// Scales `rows` rows of `sums`, each `width` long, and writes what of them lies within `c`.
template <class T>
HWY_NOINLINE void write_tile(const Part<T>& task, int64_t row, int64_t rows, int64_t column,
                             const T* sums, int64_t width) {
  const hn::ScalableTag<T> d;
  const auto alpha = hn::Set(d, task.alpha);
  const auto beta = hn::Set(d, task.beta);
  const Matrix<T> addend = task.addend.from(row, column);
  const int64_t stride = task.c_stride;
  T* const c = task.c + (row * stride) + column;
  const int64_t columns = std::min(width, task.n - column);
  for (int64_t i = 0; i < columns; i += lanes<T>) {
    const int64_t count = columns - i;
    for (int64_t r = 0; r < rows; ++r) {
      auto result = hn::Load(d, sums + (r * width) + i) * alpha;
      if (addend.data != nullptr) {
        const T* const from = addend.data + (r * addend.row_stride) + i;
        result = vec::mul_add(
            count >= lanes<T> ? hn::LoadU(d, from) : vec::load_first(d, from, count), beta, result);
      }
      if (count >= lanes<T>) {
        hn::StoreU(result, d, c + (r * stride) + i);
      } else {
        vec::store_first(result, d, c + (r * stride) + i, count);
      }
    }
  }
}

/// Columns of `b` whose rows can be read as whole vectors.
template <class T>
struct Panel {
  const T* data;
  int64_t stride;
  int64_t column;
  int64_t vectors;
};

/// Calls `visit(row, vector)` for each vector of a tile, unrolled so that they stay in registers.
template <int Rows, int Vectors, class Visit>
HWY_INLINE void each_in_tile(const Visit& visit) {
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      visit(r, v);
    }
  }
}

/// Computes the tile that starts at `row` and lies over `panel`. `a` starts at that row.
template <int Rows, int Vectors, class T>
HWY_NOINLINE void multiply_tile(const Part<T>& task, int64_t row, const Matrix<T>& a,
                                const Panel<T>& panel) {
  const hn::ScalableTag<T> d;
  using V = decltype(hn::Zero(d));
  constexpr int64_t width = Vectors * lanes<T>;
  const int64_t rows = std::min<int64_t>(Rows, task.m - row);
  const bool is_whole = rows == Rows && panel.column + width <= task.n;
  const int64_t c_stride = task.c_stride;
  T* const c = task.c + (row * c_stride) + panel.column;
  if (is_whole && task.k >= long_sum) {
    each_in_tile<Rows, Vectors>(
        [&](int r, int v) HWY_ATTR { __builtin_prefetch(c + (r * c_stride) + (v * lanes<T>)); });
  }

  std::array<const T*, Rows> a_rows;
  std::array<std::array<V, Vectors>, Rows> sums;
  each_in_tile<Rows, Vectors>([&](int r, int v) HWY_ATTR {
    a_rows[r] = a.at(std::min<int64_t>(r, rows - 1), 0);  // Spare rows repeat the last.
    sums[r][v] = hn::Zero(d);
  });
#pragma GCC unroll 2
  for (int64_t p = 0; p < task.k; ++p) {
    each_in_tile<Rows, Vectors>([&](int r, int v) HWY_ATTR {
      const V b = hn::LoadU(d, panel.data + (p * panel.stride) + (v * lanes<T>));
      sums[r][v] = vec::mul_add(hn::Set(d, a_rows[r][p * a.column_stride]), b, sums[r][v]);
    });
  }

  if (!is_whole) {
    HWY_ALIGN std::array<std::array<T, width>, Rows> spilled;
    each_in_tile<Rows, Vectors>(
        [&](int r, int v) HWY_ATTR { hn::Store(sums[r][v], d, &spilled[r][v * lanes<T>]); });
    write_tile(task, row, rows, panel.column, spilled[0].data(), width);
    return;
  }
  const V alpha = hn::Set(d, task.alpha);
  const V beta = hn::Set(d, task.beta);
  const Matrix<T> addend = task.addend.from(row, panel.column);
  const auto store = [&](V result, int r, int v)
                         HWY_ATTR { hn::StoreU(result, d, c + (r * c_stride) + (v * lanes<T>)); };
  if (addend.data == nullptr) {
    each_in_tile<Rows, Vectors>([&](int r, int v) HWY_ATTR { store(sums[r][v] * alpha, r, v); });
  } else {
    each_in_tile<Rows, Vectors>([&](int r, int v) HWY_ATTR {
      const V added = hn::LoadU(d, addend.data + (r * addend.row_stride) + (v * lanes<T>));
      store(vec::mul_add(added, beta, sums[r][v] * alpha), r, v);
    });
  }
}

template <int Rows, class T>
HWY_INLINE void multiply_tile(const Part<T>& task, int64_t row, const Matrix<T>& a,
                              const Panel<T>& panel) {
  if (panel.vectors == tile_vectors) {
    multiply_tile<Rows, tile_vectors>(task, row, a, panel);
  } else if (panel.vectors == 2) {
    multiply_tile<Rows, 2>(task, row, a, panel);
  } else {
    multiply_tile<Rows, 1>(task, row, a, panel);
  }
}

/// Copies `rows` by `columns` elements into rows that are `stride` apart.
template <class T>
void pack(const Matrix<T>& from, cpu::Extent extent, T* to, int64_t stride) {
  constexpr int64_t bytes = sizeof(T);
  cpu::copy_tile({reinterpret_cast<std::byte*>(to), stride * bytes, bytes},
                 {reinterpret_cast<std::byte*>(const_cast<T*>(from.data)), from.row_stride * bytes,
                  from.column_stride * bytes},
                 extent, bytes);
}

/// The panel at `column`. It is packed into `room` unless it may and can be read where it lies.
template <class T>
Panel<T> make_panel(const Part<T>& block, int64_t column, bool in_place, T* room) {
  const hn::ScalableTag<T> d;
  const int64_t vectors_left = (block.n - column + lanes<T> - 1) / lanes<T>;
  const int64_t vectors =
      vectors_left >= tile_vectors ? tile_vectors : std::min<int64_t>(vectors_left, 2);
  const int64_t width = vectors * lanes<T>;
  const int64_t columns = std::min(width, block.n - column);
  const Matrix<T> b = block.b.from(0, column);
  if (in_place && b.column_stride == 1 && columns == width) {
    return {b.data, b.row_stride, column, vectors};
  }
  const int64_t last = width - lanes<T>;
  if (b.column_stride == 1) {
    for (int64_t p = 0; p < block.k; ++p) {
      for (int64_t i = 0; i < last; i += lanes<T>) {
        hn::Store(hn::LoadU(d, b.at(p, i)), d, room + (p * width) + i);
      }
      hn::Store(vec::load_first(d, b.at(p, last), columns - last), d, room + (p * width) + last);
    }
  } else {
    for (int64_t p = 0; columns < width && p < block.k; ++p) {
      hn::Store(hn::Zero(d), d, room + (p * width) + last);
    }
    pack(b, {block.k, columns}, room, width);
  }
  return {room, width, column, vectors};
}

/// How far apart the columns of a packed `a` are.
constexpr int64_t packed_rows = 8;

/// Copies `rows` rows of `a`, at most a tile's, into `room`, a column after the other.
template <class T>
Matrix<T> pack_rows(const Matrix<T> a, int64_t rows, int64_t depth, T* room) {
  if (a.row_stride != 1) {
    pack<T>({a.data, a.column_stride, a.row_stride}, {depth, rows}, room, packed_rows);
  } else {
    const hn::CappedTag<T, packed_rows> d;
    for (int64_t r = 0; r < rows; r += vec::lanes<decltype(d)>) {
      for (int64_t p = 0; p < depth; ++p) {
        hn::StoreU(vec::load_first(d, a.at(r, p), rows - r), d, room + (p * packed_rows) + r);
      }
    }
  }
  return {room, 1, packed_rows};
}

template <class T>
struct PackingRoom {
  HWY_ALIGN std::array<T, packed_rows * block_depth<T>> a;
  HWY_ALIGN std::array<T, small_bytes / sizeof(T)> small_b;
};

template <class T>
void multiply_block(const Part<T>& block, bool in_place, T* packed_a, T* packed_b) {
  std::array<Panel<T>, (block_columns<T> / (tile_vectors * lanes<T>)) + 1> panels;
  size_t count = 0;
  for (int64_t column = 0; column < block.n; column += panels[count++].vectors * lanes<T>) {
    panels[count] = make_panel(block, column, in_place, packed_b + (column * block.k));
  }
  // Far-apart columns of `a` would compete for the same few places in the cache.
  const bool packs_a =
      block.a.column_stride * block.k * int64_t{sizeof(T)} > small_bytes && count > 1;
  for (int64_t row = 0; row < block.m;) {
    const int64_t left = block.m - row;
    // Two rows are too few to hide the latency, so seven or eight make two tiles of four.
    const int64_t rows = std::min<int64_t>(left, left == 7 || left == 8 ? 4 : tile_rows);
    Matrix<T> a = block.a.from(row, 0);
    if (packs_a) {
      a = pack_rows(a, rows, block.k, packed_a);
    }
    for (size_t i = 0; i < count; ++i) {
      if (rows > 4) {
        multiply_tile<tile_rows>(block, row, a, panels[i]);
      } else if (rows > 2) {
        multiply_tile<4>(block, row, a, panels[i]);
      } else {
        multiply_tile<2>(block, row, a, panels[i]);
      }
    }
    row += rows;
  }
}

template <class T>
void multiply_by_tiles(const Part<T>& task) {
  constexpr int64_t bytes = sizeof(T);
  const int64_t depth = std::min(task.k, block_depth<T>);
  const int64_t room_size =
      depth * std::min((task.n + lanes<T> - 1) / lanes<T> * lanes<T>, block_columns<T>);
  const detail::Scratch<PackingRoom<T>> room;
  const Tensor large_b = room_size > std::ssize(room->small_b)
                             ? Tensor::allocate({{room_size}, dtype_of<T>})
                             : Tensor();
  T* const packed_b = large_b.defined() ? large_b.borrowed_data<T>() : room->small_b.data();
  const bool in_place = task.m <= tile_rows || depth * task.b.row_stride * bytes <= small_bytes;
  if (task.streams_b) {
    for (int64_t p = 0; p < task.k; p += streamed_rows) {
      for (int64_t column = 0; column < task.n; column += block_columns<T>) {
        multiply_block(task.columns(column, block_columns<T>).terms(p, streamed_rows), true,
                       room->a.data(), packed_b);
      }
    }
    return;
  }
  for (int64_t column = 0; column < task.n; column += block_columns<T>) {
    for (int64_t p = 0; p < task.k; p += block_depth<T>) {
      multiply_block(task.columns(column, block_columns<T>).terms(p, block_depth<T>), in_place,
                     room->a.data(), packed_b);
    }
  }
}

/// The sum of `x[i] * y[i]`, in every lane.
template <class T>
HWY_INLINE auto dot(const T* x, const T* y, int64_t count) {
  const hn::ScalableTag<T> d;
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  int64_t i = 0;
  for (; i + (2 * lanes<T>) <= count; i += 2 * lanes<T>) {
    even = vec::mul_add(hn::LoadU(d, x + i), hn::LoadU(d, y + i), even);
    odd = vec::mul_add(hn::LoadU(d, x + i + lanes<T>), hn::LoadU(d, y + i + lanes<T>), odd);
  }
  for (; i < count; i += lanes<T>) {
    const int64_t rest = std::min(count - i, lanes<T>);
    even = vec::mul_add(vec::load_first(d, x + i, rest), vec::load_first(d, y + i, rest), even);
  }
  return hn::SumOfLanes(d, even + odd);
}

/// For a product with a vector or a few, where a tile would be all but empty.
template <class T>
void multiply_by_dots(const Part<T>& task) {
  constexpr int64_t stretch = 4096;  // Short sums keep the rounding small.
  HWY_ALIGN std::array<T, lanes<T>> sums{};
  for (int64_t first = 0; first < task.n; first += lanes<T>) {
    for (int64_t row = 0; row < task.m; ++row) {
      for (int64_t column = first; column < std::min(task.n, first + lanes<T>); ++column) {
        auto total = hn::Zero(hn::ScalableTag<T>());
        for (int64_t p = 0; p < task.k; p += stretch) {
          total =
              total + dot(task.a.at(row, p), task.b.at(p, column), std::min(stretch, task.k - p));
        }
        sums[column - first] = hn::GetLane(total);
      }
      write_tile(task, row, 1, first, sums.data(), lanes<T>);
    }
  }
}

/// The columns from `column` on that fill whole vectors of `d`. Gives the first that is left.
template <class D, class T>
HWY_INLINE int64_t multiply_columns(D d, const Gemm<T>& task, int64_t column) {
  for (; column + vec::lanes<D> <= task.n; column += vec::lanes<D>) {
    for (int64_t row = 0; row < task.m; ++row) {
      auto sum = hn::Zero(d);
      for (int64_t p = 0; p < task.k; ++p) {
        sum = vec::mul_add(hn::Set(d, *task.a.at(row, p)), hn::LoadU(d, task.b.at(p, column)), sum);
      }
      sum = sum * hn::Set(d, task.alpha);
      if (task.addend.data != nullptr) {
        sum = vec::mul_add(hn::LoadU(d, task.addend.at(row, column)), hn::Set(d, task.beta), sum);
      }
      hn::StoreU(sum, d, task.c + (row * task.n) + column);
    }
  }
  return column;
}

/// For a product so small that padding it to a tile would cost more than the arithmetic.
template <class T>
void multiply_untiled(const Gemm<T>& task) {
  constexpr size_t short_vector = 16 / sizeof(T);
  const int64_t done =
      task.b.column_stride == 1 ? multiply_columns(hn::CappedTag<T, short_vector>(), task, 0) : 0;
  multiply_columns(hn::CappedTag<T, 1>(), task, done);
}

template <class T>
void multiply(const Gemm<T>& whole) {
  if constexpr (std::is_floating_point_v<T>) {
    if (whole.work() <= 128 && whole.k <= 8) {
      multiply_untiled(whole);
      return;
    }
  }
  // Its sums have more parts, so the longest would round worse.
  const Part<T> task{whole, whole.n,
                     whole.m <= tile_rows && whole.b.column_stride == 1 && whole.n >= 256 &&
                         whole.k <= 1 << 14 && whole.n * whole.k >= 1 << 16};
  const bool is_thin = std::min(task.m, task.n) == 1 || (task.m <= 4 && task.k >= 256);
  const bool by_dots = is_thin && task.a.column_stride == 1 && task.b.row_stride == 1;
  const auto run = by_dots ? multiply_by_dots<T> : multiply_by_tiles<T>;
  if (task.work() < 2 * cpu::gemm_work_per_thread) {
    run(task);
    return;
  }
  // Threads that take columns each pack their own, whereas those that take rows all pack them all.
  // But columns come in wide units, which may not go round evenly.
  const int64_t round = num_threads() * tile_vectors * lanes<T>;
  const int64_t idle_columns = (round - (task.n % round)) % round;
  const bool by_columns =
      task.n >= task.m && (8 * idle_columns <= task.n || task.m < 8 * tile_rows);
  const int64_t size = by_columns ? task.n : task.m;
  const int64_t unit = by_columns ? tile_vectors * lanes<T> : tile_rows;
  const int64_t units = (size + unit - 1) / unit;
  const double grain =
      std::ceil(cpu::gemm_work_per_thread / task.work() * static_cast<double>(units));
  parallel_for(units, static_cast<int64_t>(grain), [&](int64_t begin, int64_t end) {
    const int64_t count = (end - begin) * unit;
    run(by_columns ? task.columns(begin * unit, count) : task.rows(begin * unit, count));
  });
}

void gemm_float32(const Gemm<float>& task) { multiply(task); }
void gemm_float64(const Gemm<double>& task) { multiply(task); }
void gemm_int64(const Gemm<int64_t>& task) { multiply(task); }

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(gemm_float32);
HWY_EXPORT(gemm_float64);
HWY_EXPORT(gemm_int64);

void cpu::gemm(const Gemm<float>& task) { HWY_DYNAMIC_DISPATCH(gemm_float32)(task); }
void cpu::gemm(const Gemm<double>& task) { HWY_DYNAMIC_DISPATCH(gemm_float64)(task); }
void cpu::gemm(const Gemm<int64_t>& task) { HWY_DYNAMIC_DISPATCH(gemm_int64)(task); }

}  // namespace strata
#endif
