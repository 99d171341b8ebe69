// Turns a formula over vectors into the block function of a pointwise operator:
//
//     void mul_loop(const Block& block) {
//       map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return a * b; });
//     }
//
// Include it after "simd/simd.h".
#if defined(STRATA_POINTWISE_BLOCK_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_POINTWISE_BLOCK_LOOP_INL_H
#undef STRATA_POINTWISE_BLOCK_LOOP_INL_H
#else
#define STRATA_POINTWISE_BLOCK_LOOP_INL_H
#endif

#include <array>
#include <utility>

#include "pointwise/block.h"
#include "simd/vector-inl.h"

#ifndef STRATA_LOOP
/// The `BlockFunction` that runs `name` as compiled for this processor.
#define STRATA_LOOP(name)              \
  [](const cpu::Block& block) {        \
    HWY_EXPORT(name);                  \
    HWY_DYNAMIC_DISPATCH(name)(block); \
  }
#endif

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {

using cpu::Block;

/// Reads an input of a block, whether it is an array or one repeated element, without a branch: the
/// element is spread over one vector, which the reader never leaves.
template <class D>
class InputReader {
 public:
  using T = hn::TFromD<D>;

  HWY_INLINE InputReader(const Block& block, size_t input, T* spread)
      : data_(static_cast<const T*>(block.in[input])) {
    if (block.repeats(input)) {
      hn::Store(hn::Set(D(), *data_), D(), spread);
      data_ = spread;
      step_ = 0;
    }
  }

  [[nodiscard]] HWY_INLINE const T* data() const { return data_; }
  HWY_INLINE void advance() {
    data_ = reinterpret_cast<const T*>(reinterpret_cast<const char*>(data_) + step_);
  }

 private:
  const T* data_;
  /// In bytes.
  size_t step_ = vec::lanes<D> * sizeof(T);
};

/// A formula may give a mask, which stands for ones and zeros.
template <class D, class R>
HWY_INLINE hn::Vec<D> as_vector(D d, R result) {
  if constexpr (std::is_same_v<R, hn::Vec<D>>) {
    return result;
  } else {
    return hn::IfThenElseZero(result, hn::Set(d, 1));
  }
}

template <class T, class F, size_t... I>
HWY_INLINE void map_vectors(const Block& block, F formula, std::index_sequence<I...> /*inputs*/) {
  using D = hn::ScalableTag<T>;
  const D d;
  constexpr int64_t lanes = vec::lanes<D>;
  HWY_ALIGN std::array<std::array<T, lanes>, sizeof...(I)> spread;
  std::array inputs = {InputReader<D>(block, I, spread[I].data())...};
  const int64_t rest = block.count & (lanes - 1);
  T* out = static_cast<T*>(block.out);
  // Hardware stops fetching ahead at each page's end.
  constexpr int64_t ahead = lanes * sizeof(T) >= 32 ? 1024 / sizeof(T) : 0;
  const auto step = [&]() HWY_ATTR __attribute__((always_inline)) {
    hn::StoreU(as_vector(d, formula(hn::LoadU(d, inputs[I].data())...)), d, out);
    (inputs[I].advance(), ...);
    out += lanes;
  };
  const T* const end = out + (block.count - rest);
  // Formulas of several inputs are mostly short, so they take a whole cache line in each round.
  if constexpr (sizeof...(I) > 1 && lanes * sizeof(T) == 32) {
    for (int64_t left = block.count; left >= 2 * lanes; left -= 2 * lanes) {
      __builtin_prefetch(out + ahead);
      step();
      step();
    }
    if (out != end) {
      step();
    }
  } else {
    while (out != end) {
      if constexpr (ahead > 0) {  // A long formula would leave too few loads under way.
        __builtin_prefetch(inputs[0].data() + ahead);
        __builtin_prefetch(out + ahead);
      }
      step();
    }
  }
  if constexpr (lanes > 1) {
    if (rest != 0) {
      vec::store_first(as_vector(d, formula(vec::load_first(d, inputs[I].data(), rest)...)), d, out,
                       rest);
    }
  }
}

// Each applies `formula` to vectors of the first `N` inputs. They differ in the dtypes they serve.

template <size_t N, class F>
HWY_INLINE void map_floats(const Block& block, F formula) {
  if (block.compute_dtype == DType::float64) {
    map_vectors<double>(block, formula, std::make_index_sequence<N>());
  } else {
    map_vectors<float>(block, formula, std::make_index_sequence<N>());
  }
}

template <size_t N, class F>
HWY_INLINE void map_integers(const Block& block, F formula) {
  map_vectors<int64_t>(block, formula, std::make_index_sequence<N>());
}

template <size_t N, class F>
HWY_INLINE void map_numbers(const Block& block, F formula) {
  if (block.compute_dtype != DType::int64) {
    map_floats<N>(block, formula);
  } else {
    map_integers<N>(block, formula);
  }
}

/// The input that holds a number, or `otherwise` if that argument is absent.
inline double number_at(const Block& block, size_t input, double otherwise = 0) {
  const void* const number = block.in[input];
  if (number == nullptr) {
    return otherwise;
  }
  switch (block.compute_dtype) {
    case DType::float32: return *static_cast<const float*>(number);
    case DType::float64: return *static_cast<const double*>(number);
    default: return static_cast<double>(*static_cast<const int64_t*>(number));
  }
}

/// For what has no vector form: applies `formula` to one pair of elements at a time.
template <class T, class F>
void map_pairs(const Block& block, F formula) {
  const auto* const a = static_cast<const T*>(block.in[0]);
  const auto* const b = static_cast<const T*>(block.in[1]);
  for (int64_t i = 0; i != block.count; ++i) {
    static_cast<T*>(block.out)[i] =
        formula(a[block.repeats(0) ? 0 : i], b[block.repeats(1) ? 0 : i]);
  }
}

}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
