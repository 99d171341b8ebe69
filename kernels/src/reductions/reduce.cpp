#include "reductions/reduce.h"

#include <strata/core/detail/stack.h>
#include <strata/core/promotion.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "reductions/cumulative.h"
#include "reductions/fold.h"
#include "support/geometry.h"
#include "support/staging.h"
#include "support/transfer.h"

// The engine takes the results a *tile* at a time: neighbours along one axis that is kept. It cuts
// their elements into *blocks*, which a vector loop folds, and hands each block's value to a
// *reducer*, which keeps a state for each result. A long sum is accurate because a block is short
// and the state is wide. Where tiles are too few to occupy the threads, the elements are also cut
// into *pieces*, whose states are merged in order. All cuts follow from the shape alone, so the
// number of threads never changes a result.
namespace strata::cpu {
namespace {

constexpr int64_t max_tile_width = 1024;
constexpr int64_t max_block_elements = 4096;
/// The rows of a block of columns that is read where it lies.
constexpr int64_t max_block_rows = 128;
constexpr int64_t elements_per_thread = 65536;
constexpr int64_t wanted_tasks = 64;

// The operands of the loop nests. The results' strides count elements rather than bytes.
constexpr size_t input = 0;
constexpr size_t results = 1;

/// How a reduction of a tensor that has elements is cut up.
struct ReductionPlan {
  ReductionPlan(const Tensor& self, const ReducedDims& dims, DType accumulator)
      : data(self.borrowed_raw_data()), dtype(self.dtype()), bytes(element_size(dtype)) {
    int64_t result_stride = 1;
    for (int64_t dim = self.dim() - 1; dim >= 0; --dim) {
      Axis axis{self.size(dim), {self.stride(dim) * bytes}};
      if (dims.has(dim)) {
        reduced.push_back(axis);
      } else {
        axis.strides[results] = std::exchange(result_stride, result_stride * axis.size);
        kept.push_back(axis);
      }
    }
    simplify(reduced);
    simplify(kept);
    count = count_positions(reduced);
    cut_tiles(accumulator);
    cut_pieces();
  }

  [[nodiscard]] const Axis& along() const { return reduced[0]; }
  [[nodiscard]] const Axis& across() const { return kept[0]; }

  const std::byte* data;
  DType dtype;
  int64_t bytes;
  Axes reduced;
  Axes kept;
  /// The elements that go into each result.
  int64_t count;
  /// Whether vectors run across the results of a tile rather than along the elements of one.
  bool by_columns = false;
  /// Whether the vector loops can read the input where it lies.
  bool is_direct = false;
  int64_t tile_width = 1;
  int64_t tiles_per_line = 1;
  int64_t tiles = 1;
  int64_t block_length = max_block_elements;
  int64_t piece_length = 1;
  int64_t pieces = 1;

 private:
  void cut_tiles(DType accumulator) {
    constexpr int64_t short_run = 8;
    constexpr int64_t fewest_columns = 4;
    const int64_t step = along().strides[input];
    by_columns = along().size < short_run ? across().size > along().size
                                          : across().size >= fewest_columns &&
                                                step > std::max(across().strides[input], bytes);
    is_direct = dtype == accumulator && (by_columns ? across() : along()).strides[input] == bytes;
    if (by_columns) {
      tile_width = std::min(across().size, is_direct ? max_tile_width : max_tile_width / 8);
      block_length =
          is_direct ? max_block_rows : std::min(max_block_rows, max_block_elements / tile_width);
    } else {
      tile_width = std::clamp<int64_t>(max_block_elements / count, 1,
                                       std::min(across().size, max_tile_width));
    }
    tiles_per_line = divide_up(across().size, tile_width);
    tiles = tiles_per_line * (count_positions(kept) / across().size);
  }

  void cut_pieces() {
    const int64_t shortest = std::max(elements_per_thread / tile_width, block_length);
    pieces = std::clamp<int64_t>(count / shortest, 1, divide_up(wanted_tasks, tiles));
    piece_length = divide_up(divide_up(count, pieces), block_length) * block_length;
    pieces = divide_up(count, piece_length);
  }
};

/// Where the results of one tile, and their first elements, are.
struct TilePlace {
  TilePlace(const ReductionPlan& plan, int64_t tile) {
    const int64_t first = tile % plan.tiles_per_line * plan.tile_width;
    const Odometer line(std::span<const Axis>(plan.kept).subspan(1), tile / plan.tiles_per_line);
    data = plan.data + line.offsets()[input] + (first * plan.across().strides[input]);
    result = line.offsets()[results] + (first * plan.across().strides[results]);
    width = std::min(plan.tile_width, plan.across().size - first);
  }

  const std::byte* data;
  int64_t result;
  int64_t width;
};

/// Room for a block that has to be gathered or converted before a vector loop can read it.
class BlockBuffer {
 public:
  /// The elements as dense rows of `T`.
  template <class T>
  const T* load(const ReductionPlan& plan, const std::byte* data, int64_t row_stride,
                int64_t column_stride, Extent extent) {
    const bool is_dense = column_stride == plan.bytes &&
                          (extent.rows == 1 || row_stride == extent.columns * plan.bytes);
    if (!is_dense) {
      copy_tile({gathered_.data(), extent.columns * plan.bytes, plan.bytes},
                {const_cast<std::byte*>(data), row_stride, column_stride}, extent, plan.bytes);
      data = gathered_.data();
    }
    if (plan.dtype != dtype_of<T>) {
      convert(converted_.data(), dtype_of<T>, data, plan.dtype, extent.rows * extent.columns);
      data = converted_.data();
    }
    return reinterpret_cast<const T*>(data);
  }

 private:
  alignas(64) std::array<std::byte, max_block_elements * sizeof(double)> gathered_;
  alignas(64) std::array<std::byte, max_block_elements * sizeof(double)> converted_;
};

/// The elements of one result that lie in one block.
template <class T>
struct Slice {
  const T* data;
  int64_t count;
  int64_t stride;
  /// How many elements of the result come before them.
  int64_t position;
};

template <class T>
struct TotalReducer {
  using Element = T;
  /// Unsigned, so that integers wrap.
  using State = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  [[nodiscard]] State start() const { return 0; }
  void add(State& state, T value, const Slice<T>& slice) const {
    if constexpr (std::is_same_v<T, float>) {
      // A block's sum may overflow where the whole sum, or the mean, does not.
      if (!std::isfinite(value)) [[unlikely]] {
        for (int64_t i = 0; i < slice.count; ++i) {
          state += slice.data[i * slice.stride];
        }
        return;
      }
    }
    state += static_cast<State>(value);
  }
  void merge(State& state, State later) const { state += later; }
  void finish(State state, int64_t index) const { out[index] = static_cast<T>(state / divisor); }

  const FoldLoops<T>& loops;
  T* out;
  State divisor;
};

template <class T>
struct ExtremeReducer {
  using Element = T;
  struct State {
    T value;
    /// Negative until there is a value.
    int64_t index;
  };

  [[nodiscard]] State start() const { return {0, -1}; }

  // Only a block that takes the lead is searched for the index, and it is then still in the cache.
  void add(State& state, T value, const Slice<T>& slice) const {
    if (state.index < 0 || beats(value, state.value)) {
      state = {value, indices == nullptr ? 0 : slice.position + find(slice, value)};
    }
  }

  void merge(State& state, State later) const {
    if (beats(later.value, state.value)) {
      state = later;
    }
  }

  void finish(State state, int64_t index) const {
    if (values != nullptr) {
      values[index] = state.value;
    }
    if (indices != nullptr) {
      indices[index] = state.index;
    }
  }

  [[nodiscard]] bool beats(T value, T best) const {
    return (which == Combine::max ? value > best : value < best) ||
           (std::isnan(value) && !std::isnan(best));
  }

  [[nodiscard]] int64_t find(const Slice<T>& slice, T value) const {
    if (slice.stride == 1) {
      return loops.find(slice.data, slice.count, value);
    }
    int64_t i = 0;
    while (slice.data[i * slice.stride] != value && !std::isnan(slice.data[i * slice.stride])) {
      ++i;
    }
    return i;
  }

  const FoldLoops<T>& loops;
  Combine which;
  T* values;
  int64_t* indices;
};

/// Folds `length` elements, from `position` on, into the state of each of `width` results.
template <class Reducer>
void add_block(const ReductionPlan& plan, const Reducer& reducer, const std::byte* data,
               int64_t position, int64_t length, std::span<typename Reducer::State> states) {
  using T = typename Reducer::Element;
  const int64_t width = std::ssize(states);
  const int64_t along = plan.along().strides[input];
  const int64_t across = plan.across().strides[input];
  const detail::Scratch<BlockBuffer> buffer;
  const T* block = reinterpret_cast<const T*>(data);
  if (plan.by_columns) {
    block = plan.is_direct ? block : buffer->load<T>(plan, data, along, across, {length, width});
    const int64_t stride = plan.is_direct ? along / plan.bytes : width;
    const detail::Scratch<std::array<T, max_tile_width>> folded;
    reducer.loops.columns(block, length, stride, width, folded->data());
    for (int64_t i = 0; i < width; ++i) {
      reducer.add(states[i], (*folded)[i], {block + i, length, stride, position});
    }
  } else {
    block = plan.is_direct ? block : buffer->load<T>(plan, data, across, along, {width, length});
    const int64_t stride = plan.is_direct ? across / plan.bytes : length;
    for (int64_t i = 0; i < width; ++i) {
      const T* const run = block + (i * stride);
      reducer.add(states[i], reducer.loops.run(run, length), {run, length, 1, position});
    }
  }
}

/// Sets `states` to what one piece of the elements makes of a tile's results.
template <class Reducer>
void fold_piece(const ReductionPlan& plan, const Reducer& reducer, const TilePlace& tile,
                int64_t piece, typename Reducer::State* states) {
  std::fill_n(states, tile.width, reducer.start());
  const Axis& along = plan.along();
  int64_t position = piece * plan.piece_length;
  const int64_t end = std::min(position + plan.piece_length, plan.count);
  Odometer run(std::span<const Axis>(plan.reduced).subspan(1), position / along.size);
  int64_t step = position % along.size;
  while (position < end) {
    const int64_t length = std::min({plan.block_length, along.size - step, end - position});
    add_block(plan, reducer, tile.data + run.offsets()[input] + (step * along.strides[input]),
              position, length, std::span(states, static_cast<size_t>(tile.width)));
    position += length;
    step += length;
    if (step == along.size) {
      step = 0;
      run.advance();
    }
  }
}

template <class Reducer>
void run_reducer(const Tensor& self, const ReducedDims& dims, const Reducer& reducer) {
  using State = typename Reducer::State;
  const ReductionPlan plan(self, dims, dtype_of<typename Reducer::Element>);
  const auto finish = [&](const TilePlace& tile, const State* states) {
    for (int64_t i = 0; i < tile.width; ++i) {
      reducer.finish(states[i], tile.result + (i * plan.across().strides[results]));
    }
  };
  if (plan.pieces == 1) {
    const int64_t grain = divide_up(elements_per_thread, plan.count * plan.tile_width);
    parallel_for(plan.tiles, grain, [&](int64_t begin, int64_t end) {
      const detail::Scratch<std::array<State, max_tile_width>> states;
      for (int64_t index = begin; index < end; ++index) {
        const TilePlace tile(plan, index);
        fold_piece(plan, reducer, tile, 0, states->data());
        finish(tile, states->data());
      }
    });
    return;
  }
  const int64_t bytes = plan.tiles * plan.pieces * plan.tile_width * int64_t{sizeof(State)};
  const Tensor room = Tensor::allocate({{bytes}, DType::uint8});
  auto* const partial = reinterpret_cast<State*>(room.borrowed_raw_data());
  parallel_for(plan.tiles * plan.pieces, 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      fold_piece(plan, reducer, TilePlace(plan, task / plan.pieces), task % plan.pieces,
                 &partial[task * plan.tile_width]);
    }
  });
  for (int64_t index = 0; index < plan.tiles; ++index) {
    const TilePlace tile(plan, index);
    State* const states = &partial[index * plan.pieces * plan.tile_width];
    for (int64_t piece = 1; piece < plan.pieces; ++piece) {
      for (int64_t i = 0; i < tile.width; ++i) {
        reducer.merge(states[i], states[(piece * plan.tile_width) + i]);
      }
    }
    finish(tile, states);
  }
}

/// Whether converting to the accumulator of `to` gives what a cast to `to` itself would.
bool cast_can_wait(DType from, DType to) {
  const bool is_half = is_half_precision(to);
  return from == to || (promote_types(from, to) == to && !is_half);
}

// Each of these needs some elements.

void reduce_by_adding(const ReductionRule& rule, const Tensor& self, const ReducedDims& dims,
                      DType element, const Tensor& out) {
  const int64_t count = self.impl().numel.word();
  const int64_t divisor = rule.finish == Finish::mean ? count / out.numel() : 1;
  visit_accumulator(rule.accumulator(element), [&]<class T>(std::type_identity<T>) {
    using Reducer = TotalReducer<T>;
    const FoldLoops<T>& loops = fold_loops<T>(Combine::add);
    const auto wide_divisor = static_cast<typename Reducer::State>(divisor);
    // A single block needs no plan, which would cost more than the sum.
    if (self.dtype() == element && element == dtype_of<T> && out.dtype() == dtype_of<T> &&
        out.impl().numel.word() == 1 && count <= max_block_elements && self.impl().is_contiguous) {
      const Reducer reducer{loops, out.borrowed_data<T>(), wide_divisor};
      const Slice<T> all{self.borrowed_data<T>(), count, 1, 0};
      auto state = reducer.start();
      reducer.add(state, loops.run(all.data, all.count), all);
      reducer.finish(state, 0);
      return;
    }
    fill_staged<T>(out, [&](const Tensor& stage) {
      run_reducer(cast_can_wait(self.dtype(), element) ? self : to(self, element), dims,
                  Reducer{loops, stage.borrowed_data<T>(), wide_divisor});
    });
  });
}

/// The loop of products runs along one dimension, or over all the elements.
void reduce_by_multiplying(const Tensor& self, const ReducedDims& dims, const Tensor& out) {
  if (dims.has_all()) {
    prod(self, std::nullopt, out);
    return;
  }
  const Dims reduced = dims.list();
  if (reduced.size() == 1) {
    prod(self, reduced[0], out);
    return;
  }
  Tensor rows = self;
  for (int64_t moved = 0; const int64_t dim : reduced) {
    rows = movedim(rows, dim - moved++, -1);
  }
  prod(reshape(rows, {out.numel(), -1}), 1, out);
}

void reduce_by_comparing(Combine which, const Tensor& self, const ReducedDims& dims,
                         const Tensor& values, const Tensor& indices) {
  // The engine visits several dimensions in the order of memory, which indices must not follow.
  const Tensor source =
      indices.defined() && self.dim() > 1 && dims.has_all() ? contiguous(self) : self;
  // Floats hold the narrow integers exactly, and a vector holds twice as many as it does of int64.
  const DType dtype = element_size(self.dtype()) <= 2 ? DType::float32 : self.dtype();
  visit_accumulator(dtype, [&]<class T>(std::type_identity<T>) {
    const auto find_into = [&](const Tensor& stage) {
      run_reducer(
          source, dims,
          ExtremeReducer<T>{fold_loops<T>(which), which,
                            stage.defined() ? stage.borrowed_data<T>() : nullptr,
                            indices.defined() ? indices.borrowed_data<int64_t>() : nullptr});
    };
    if (values.defined()) {
      fill_staged<T>(values, find_into);
    } else {
      find_into({});
    }
  });
}

}  // namespace

void reduce(const ReductionRule& rule, const Tensor& self, const ReducedDims& dims, DType element,
            const Tensor& values, const Tensor& indices) {
  if (is_complex(element) && rule.combine == Combine::add) {
    reduce(rule, parts_of(to(self, element)), {self.dim() + 1, dims.list(), EmptyDims::mean_none},
           to_real(element), parts_of(values), {});
    return;
  }
  if (self.numel() == 0) {
    if (values.defined() && values.numel() > 0) {
      fill_(values, rule.finish == Finish::mean ? Scalar(std::numeric_limits<double>::quiet_NaN())
                                                : identity_of(rule.combine, element));
    }
    return;
  }
  if (rule.combine == Combine::add) {
    reduce_by_adding(rule, self, dims, element, values);
    return;
  }
  const Tensor elements = self.dtype() == element ? self : to(self, element);
  if (rule.combine == Combine::multiply) {
    reduce_by_multiplying(elements, dims, values);
  } else {
    reduce_by_comparing(rule.combine, elements, dims, values, indices);
  }
}

}  // namespace strata::cpu
