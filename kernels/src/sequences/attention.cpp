#include "sequences/attention.h"

#include <strata/kernels/copy.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "products/gemm.h"
#include "products/matrix_stack.h"
#include "support/transfer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sequences/attention.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "simd/places-inl.h"
#include "simd/vector_math-inl.h"

// A *block* of queries meets the keys one *tile* of scores at a time. A tile has a row for each key
// and a lane for each query. So the softmax never sums across lanes, and the only operand that has
// to be transposed is the block, once.
HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::Matrix;
using cpu::MatrixStack;

constexpr int64_t block_queries = 64;
constexpr int64_t tile_keys = 64;

template <class T>
constexpr int64_t lanes = vec::lanes<hn::ScalableTag<T>>;
template <class T>
constexpr T hidden = -std::numeric_limits<T>::infinity();

template <class T>
using PerQuery = std::array<T, block_queries>;

struct Operands {
  explicit Operands(const cpu::Attention& call)
      : query(call.query),
        key(call.key),
        value(call.value),
        is_causal(call.is_causal),
        scale(call.scale) {
    if (call.mask.defined()) {
      Shape scores = call.query.sym_sizes();
      scores.back() = key.rows();
      mask.emplace(expand(call.mask, scores));
    }
  }

  /// How many items of `queries` queries each make a thread worth its start.
  [[nodiscard]] int64_t grain(int64_t queries) const {
    const double work = static_cast<double>(queries) * static_cast<double>(key.rows() + 1) *
                        static_cast<double>(key.columns() + value.columns() + 1);
    return static_cast<int64_t>(std::ceil(cpu::gemm_work_per_thread / work));
  }

  MatrixStack query;
  MatrixStack key;
  MatrixStack value;
  std::optional<MatrixStack> mask;
  bool is_causal;
  double scale;
};

enum class Write : uint8_t { replace, add };

/// Writes or adds `alpha * a @ b` to the contiguous `c`. `sizes` are m, n and k, and may be 0.
template <class T>
void multiply(std::array<int64_t, 3> sizes, const Matrix<T>& a, const Matrix<T>& b, double alpha,
              Write write, T* c) {
  const auto [m, n, k] = sizes;
  if (n != 0 && k != 0) {
    cpu::gemm({.m = m,
               .n = n,
               .k = k,
               .a = a,
               .b = b,
               .addend = {write == Write::add ? c : nullptr, n, 1},
               .alpha = static_cast<T>(alpha),
               .beta = 1,
               .c = c});
  } else if (write == Write::replace) {
    std::fill_n(c, m * n, 0);
  }
}

/// Memory for one thread.
template <class T>
class Room {
 public:
  explicit Room(int64_t count)
      : memory_(Tensor::allocate({{count, block_queries}, dtype_of<T>})),
        data_(memory_.borrowed_data<T>()) {}
  [[nodiscard]] T* data() const { return data_; }

 private:
  Tensor memory_;
  T* data_;
};

template <class T>
struct Block {
  Block(const Operands& operands, int64_t head_index, int64_t number)
      : head(head_index),
        first(number * block_queries),
        queries(std::min(block_queries, operands.query.rows() - first)),
        width((queries + lanes<T> - 1) / lanes<T> * lanes<T>),
        keys(operands.is_causal ? std::min(operands.key.rows(), first + queries)
                                : operands.key.rows()) {
    if (const auto& mask = operands.mask;
        mask && mask->dtype() == DType::boolean && mask->column_stride() == 1) {
      int64_t shown = 0;
      for (int64_t query = first + queries - 1; query >= first && shown < keys; --query) {
        shown = cpu::end_of_shown(mask->address(head, query, 0), shown, keys);
      }
      keys = shown;
    }
  }

  /// Writes `count` columns of the block's rows of `from` as rows, with zeros in the spare lanes.
  void transpose(const MatrixStack& from, int64_t column, int64_t count, void* to) const {
    const int64_t bytes = element_size(from.dtype());
    if (count == 0) {
      return;
    }
    if (queries < width) {
      std::fill_n(static_cast<std::byte*>(to), count * width * bytes, std::byte{0});
    }
    cpu::copy_tile({static_cast<std::byte*>(to), width * bytes, bytes},
                   {from.address(head, first, column), from.column_stride() * bytes,
                    from.row_stride() * bytes},
                   {count, queries}, bytes);
  }

  [[nodiscard]] Matrix<T> by_key(const T* tile) const { return {tile, width, 1}; }
  [[nodiscard]] Matrix<T> by_query(const T* tile) const { return {tile, 1, width}; }

  int64_t head;
  int64_t first;
  int64_t queries;
  /// The number of queries, rounded up to whole vectors.
  int64_t width;
  /// No query can see a key from this one on.
  int64_t keys;
};

/// Makes tiles of scores, masked.
template <class T>
class Scorer {
 public:
  explicit Scorer(const Operands& operands)
      : in_(operands),
        queries_(operands.query.columns()),
        mask_(operands.mask ? 2 * tile_keys : 0) {}

  void start(const Block<T>& block) const {
    block.transpose(in_.query, 0, in_.query.columns(), queries_.data());
  }

  /// The tile of `count` keys from `key` on. It lasts until the next call.
  [[nodiscard]] T* tile(const Block<T>& block, int64_t key, int64_t count) const {
    T* const scores = scores_.data();
    multiply({count, block.width, in_.key.columns()}, in_.key.template matrix<T>(block.head, key),
             block.by_key(queries_.data()), in_.scale, Write::replace, scores);
    if (in_.mask) {
      apply_mask(block, key, count);
    }
    const hn::ScalableTag<T> d;
    for (int64_t row = 0; in_.is_causal && row < count; ++row) {
      const int64_t earlier_queries = std::min(key + row - block.first, block.width);
      vec::each_place(d, 0, earlier_queries, [&](auto at) HWY_ATTR {
        at.store(hn::Set(d, hidden<T>), scores + (row * block.width));
      });
    }
    return scores;
  }

 private:
  void apply_mask(const Block<T>& block, int64_t key, int64_t count) const {
    const hn::ScalableTag<T> d;
    const DType dtype = in_.mask->dtype();
    T* const mask = mask_.data();
    T* const unconverted = dtype == dtype_of<T> ? mask : mask + (tile_keys * block_queries);
    block.transpose(*in_.mask, key, count, unconverted);
    if (unconverted != mask) {
      cpu::convert(mask, dtype_of<T>, unconverted, dtype, count * block.width);
    }
    T* const scores = scores_.data();
    for (int64_t i = 0; i < count * block.width; i += lanes<T>) {
      const auto score = hn::LoadU(d, scores + i);
      const auto entry = hn::LoadU(d, mask + i);
      hn::StoreU(dtype == DType::boolean
                     ? hn::IfThenElse(entry == hn::Zero(d), hn::Set(d, hidden<T>), score)
                     : score + entry,
                 d, scores + i);
    }
  }

  const Operands& in_;
  Room<T> queries_;
  Room<T> mask_;
  Room<T> scores_{tile_keys};
};

/// The softmax of a block, kept up to date as tiles come.
template <class T>
struct RunningSoftmax {
  RunningSoftmax() { peak.fill(hidden<T>); }

  /// Turns scores into `exp(score - shift)`. Earlier tiles' powers are now `decay` times as large.
  void absorb(T* tile, int64_t rows, int64_t width, T damping) {
    const hn::ScalableTag<T> d;
    for (int64_t i = 0; i < width; i += lanes<T>) {
      const auto old_peak = hn::LoadU(d, &peak[i]);
      // The maximum may lose a NaN, but the sum below does not.
      auto top = old_peak;
      for (int64_t row = 0; row < rows; row += 2) {  // In pairs, which halves the latency.
        const int64_t next = std::min(row + 1, rows - 1);
        top = hn::Max(top, hn::Max(hn::LoadU(d, tile + (row * width) + i),
                                   hn::LoadU(d, tile + (next * width) + i)));
      }
      // Rounded, so that later tiles seldom move it.
      top = hn::Floor(top);
      const auto by = hn::IfThenZeroElse(top == hn::Set(d, hidden<T>), top);
      auto sum = hn::Zero(d);
      for (int64_t row = 0; row < rows; ++row) {
        T* const at = tile + (row * width) + i;
        const auto power = vec::exp(hn::LoadU(d, at) - by) * hn::Set(d, damping);
        hn::StoreU(power, d, at);
        sum = sum + power;
      }
      const auto factor = vec::exp(old_peak - by);
      hn::StoreU(top, d, &peak[i]);
      hn::StoreU(by, d, &shift[i]);
      hn::StoreU(factor, d, &decay[i]);
      hn::StoreU(hn::MulAdd(hn::LoadU(d, &total[i]), factor, sum), d, &total[i]);
    }
  }

  PerQuery<T> peak{};
  PerQuery<T> shift{};
  PerQuery<T> decay{};
  PerQuery<T> total{};
};

template <class T>
void scale_row(const T* from, T factor, T* to, int64_t count) {
  const hn::ScalableTag<T> d;
  const auto by = hn::Set(d, factor);
  vec::each_place(d, 0, count, [=](auto at) HWY_ATTR { at.store(at.load(from) * by, to); });
}

/// Leaves in `sums` the values of a block, weighted by the powers.
template <class T>
RunningSoftmax<T> weigh_values(const Operands& in, const Scorer<T>& scorer, const Block<T>& block,
                               T damping, T* sums) {
  const int64_t columns = in.value.columns();
  RunningSoftmax<T> softmax;
  if (block.keys == 0) {
    std::fill_n(sums, block.queries * columns, 0);
  }
  scorer.start(block);
  for (int64_t key = 0; key < block.keys; key += tile_keys) {
    const int64_t count = std::min(tile_keys, block.keys - key);
    T* const tile = scorer.tile(block, key, count);
    softmax.absorb(tile, count, block.width, damping);
    for (int64_t i = 0; key > 0 && i < block.queries; ++i) {
      if (softmax.decay[i] != 1) {
        scale_row(sums + (i * columns), softmax.decay[i], sums + (i * columns), columns);
      }
    }
    multiply({block.queries, columns, count}, block.by_query(tile),
             in.value.matrix<T>(block.head, key), 1, key == 0 ? Write::replace : Write::add, sums);
  }
  return softmax;
}

/// Hides the scores that a row of a bool mask hides, or adds any other row to them.
template <class T>
void mask_scores(const MatrixStack& mask, int64_t head, int64_t count, T* scores) {
  const std::byte* const row = mask.address(head, 0, 0);
  const int64_t stride = mask.column_stride();
  for (int64_t key = 0; key < count; ++key) {
    if (mask.dtype() != DType::boolean) {
      scores[key] += reinterpret_cast<const T*>(row)[key * stride];
    } else if (row[key * stride] == std::byte{0}) {
      scores[key] = hidden<T>;
    }
  }
}

/// `weigh_values` for one query, as in decoding. It would fill only one lane of a tile, so here the
/// lanes go to the keys.
template <class T>
RunningSoftmax<T> weigh_values_for_one(const Operands& in, const Block<T>& block, T damping,
                                       T* sums) {
  const hn::ScalableTag<T> d;
  const Room<T> room((block.keys / block_queries) + 1);
  T* const scores = room.data();
  const T* const query = in.query.row<T>(block.head, 0);
  const Matrix<T> keys = in.key.matrix<T>(block.head);
  const Matrix<T> values = in.value.matrix<T>(block.head);
  const int64_t depth = in.key.columns();
  const int64_t columns = in.value.columns();
  for (int64_t key = 0; key < block.keys; ++key) {
    // A cache has left the processor's since the last step.
    const T* const row = keys.at(key, 0);
    auto sum = hn::Zero(d);
    vec::each_place(d, 0, depth, [&](auto at) HWY_ATTR {
      at.prefetch(row + (8 * keys.row_stride));
      sum = hn::MulAdd(at.load(row), at.load(query), sum);
    });
    scores[key] = vec::sum_of_lanes(sum) * static_cast<T>(in.scale);
    for (int64_t column = 0; column < columns; column += 64 / sizeof(T)) {
      __builtin_prefetch(values.at(key, column), 0, 2);
    }
  }
  if (in.mask) {
    mask_scores(*in.mask, block.head, block.keys, scores);
  }
  const auto lowest = hn::Set(d, hidden<T>);
  auto top = lowest;
  vec::each_place(d, 0, block.keys,
                  [&](auto at) HWY_ATTR { top = hn::Max(top, at.load(scores, lowest)); });
  top = hn::Floor(hn::MaxOfLanes(d, top));
  const auto by = hn::IfThenZeroElse(top == lowest, top);
  auto total = hn::Zero(d);
  vec::each_place(d, 0, block.keys, [&](auto at) HWY_ATTR {
    const auto power = vec::exp(at.load(scores, lowest) - by) * hn::Set(d, damping);
    at.store(power, scores);
    total = total + power;
  });
  multiply<T>({1, columns, block.keys}, {scores, block.keys, 1}, values, 1, Write::replace, sums);
  RunningSoftmax<T> softmax;
  softmax.shift[0] = hn::GetLane(by);
  softmax.total[0] = vec::sum_of_lanes(total);
  return softmax;
}

template <class T>
void forward_as(const cpu::Attention& call, const Tensor& out, const Tensor& shift,
                const Tensor& total) {
  const Operands in(call);
  const MatrixStack to(out);
  T* const shifts = shift.borrowed_data<T>();
  T* const totals = total.borrowed_data<T>();
  const int64_t length = in.query.rows();
  const int64_t blocks = (length + block_queries - 1) / block_queries;
  const bool is_one =
      length == 1 && in.query.column_stride() == 1 && in.key.column_stride() == 1 &&
      (!in.mask || in.mask->dtype() == DType::boolean || in.mask->dtype() == dtype_of<T>);
  const auto damping = static_cast<T>(call.damping);
  const auto run = [&](int64_t begin, int64_t end) HWY_ATTR {
    const std::optional<Scorer<T>> scorer =
        is_one ? std::nullopt : std::optional<Scorer<T>>(std::in_place, in);
    const Room<T> sums(to.columns());
    for (int64_t item = begin; item < end; ++item) {
      // Causal blocks grow longer. Taking them from both ends in turn evens out the threads' work.
      const int64_t turn = item % blocks;
      const Block<T> block(in, item / blocks, turn % 2 == 0 ? turn / 2 : blocks - 1 - (turn / 2));
      const RunningSoftmax<T> softmax = scorer
                                            ? weigh_values(in, *scorer, block, damping, sums.data())
                                            : weigh_values_for_one(in, block, damping, sums.data());
      T* const first_row = to.row<T>(block.head, block.first);
      for (int64_t i = 0; i < block.queries; ++i) {
        const int64_t query = (block.head * length) + block.first + i;
        shifts[query] = softmax.shift[i];
        totals[query] = softmax.total[i] == 0 ? static_cast<T>(call.blind_total) : softmax.total[i];
        if (to.columns() > 0) {
          scale_row(sums.data() + (i * to.columns()), 1 / totals[query],
                    first_row + (i * to.row_stride()), to.columns());
        }
      }
    }
  };
  // For a few queries the time goes into reading the keys and the values.
  parallel_for(total.numel() / length * blocks,
               in.grain(std::clamp<int64_t>(length, 8, block_queries)), run);
}

/// Turns a tile of scores into their powers, and one of the powers' gradients into the scores'.
template <class T>
void pull_back(T* scores, T* gradients, int64_t rows, int64_t width, const PerQuery<T>& shift,
               const PerQuery<T>& baseline) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i < width; i += lanes<T>) {
    const auto by = hn::LoadU(d, &shift[i]);
    const auto base = hn::LoadU(d, &baseline[i]);
    for (int64_t at = i; at < rows * width; at += width) {
      const auto power = vec::exp(hn::LoadU(d, scores + at) - by);
      hn::StoreU(power, d, scores + at);
      hn::StoreU(power * (hn::LoadU(d, gradients + at) - base), d, gradients + at);
    }
  }
}

template <class T>
struct Backward {
  /// A whole head goes to one thread, since all its blocks add to the same keys and values.
  void run_heads(int64_t begin, int64_t end) const {
    const Scorer<T> scorer(in);
    const Room<T> grads(grad.columns());
    const Room<T> of_scores(tile_keys);
    for (int64_t head = begin; head < end; ++head) {
      for (int64_t number = 0; number * block_queries < in.query.rows(); ++number) {
        run_block(scorer, Block<T>(in, head, number), grads.data(), of_scores.data());
      }
    }
  }

  void run_block(const Scorer<T>& scorer, const Block<T>& block, T* grads, T* of_scores) const {
    const int64_t head = block.head;
    const int64_t depth = in.key.columns();
    const int64_t columns = in.value.columns();
    PerQuery<T> shifts;
    PerQuery<T> baselines;
    block.transpose(shift, 0, 1, shifts.data());
    block.transpose(baseline, 0, 1, baselines.data());
    block.transpose(grad, 0, columns, grads);
    scorer.start(block);
    for (int64_t key = 0; key < block.keys; key += tile_keys) {
      const int64_t count = std::min(tile_keys, block.keys - key);
      T* const powers = scorer.tile(block, key, count);
      multiply({count, block.width, columns}, in.value.template matrix<T>(head, key),
               block.by_key(grads), 1, Write::replace, of_scores);
      pull_back(powers, of_scores, count, block.width, shifts, baselines);
      multiply({count, columns, block.queries}, block.by_key(powers),
               grad.matrix<T>(head, block.first), 1, Write::add, of_value.row<T>(head, key));
      multiply({count, depth, block.queries}, block.by_key(of_scores),
               in.query.template matrix<T>(head, block.first), in.scale, Write::add,
               of_key.row<T>(head, key));
      multiply({block.queries, depth, count}, block.by_query(of_scores),
               in.key.template matrix<T>(head, key), in.scale, Write::add,
               of_query.row<T>(head, block.first));
    }
  }

  Operands in;
  MatrixStack grad;
  MatrixStack baseline;
  MatrixStack shift;
  MatrixStack of_query;
  MatrixStack of_key;
  MatrixStack of_value;
};

template <class T>
void backward_as(const cpu::Attention& call, const Tensor& grad, const Tensor& baseline,
                 const Tensor& shift, const Tensor& of_query, const Tensor& of_key,
                 const Tensor& of_value) {
  const Backward<T> task{Operands(call),       MatrixStack(grad),     MatrixStack(baseline),
                         MatrixStack(shift),   MatrixStack(of_query), MatrixStack(of_key),
                         MatrixStack(of_value)};
  const int64_t length = task.in.query.rows();
  parallel_for(shift.numel() / length, task.in.grain(length),
               [&](int64_t begin, int64_t end) HWY_ATTR { task.run_heads(begin, end); });
}

void forward_tiles(const cpu::Attention& call, const Tensor& out, const Tensor& shift,
                   const Tensor& total) {
  const auto run = out.dtype() == DType::float64 ? forward_as<double> : forward_as<float>;
  run(call, out, shift, total);
}

void backward_tiles(const cpu::Attention& call, const Tensor& grad, const Tensor& baseline,
                    const Tensor& shift, const Tensor& of_query, const Tensor& of_key,
                    const Tensor& of_value) {
  const auto run = grad.dtype() == DType::float64 ? backward_as<double> : backward_as<float>;
  run(call, grad, baseline, shift, of_query, of_key, of_value);
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(forward_tiles);
HWY_EXPORT(backward_tiles);

int64_t cpu::end_of_shown(const std::byte* row, int64_t least, int64_t count) {
  constexpr int64_t tile = 64;
  static constexpr std::array<std::byte, tile> none{};
  int64_t end = count;
  while (end > std::max(least, tile)) {
    const int64_t start = (end - 1) / tile * tile;
    if (std::memcmp(row + start, none.data(), end - start) != 0) {
      break;
    }
    end = start;
  }
  return end;
}

void cpu::attention(const Attention& call, const Tensor& out, const Tensor& shift,
                    const Tensor& total) {
  if (total.numel() != 0) {
    HWY_DYNAMIC_DISPATCH(forward_tiles)(call, out, shift, total);
  }
}

void cpu::attention_backward(const Attention& call, const Tensor& grad, const Tensor& baseline,
                             const Tensor& shift, const Tensor& of_query, const Tensor& of_key,
                             const Tensor& of_value) {
  zero_(of_query);
  zero_(of_key);
  zero_(of_value);
  if (shift.numel() != 0) {
    HWY_DYNAMIC_DISPATCH(backward_tiles)(call, grad, baseline, shift, of_query, of_key, of_value);
  }
}

}  // namespace strata
#endif
