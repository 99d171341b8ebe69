// The loops for complex numbers that programs spend their time in. A formula sees a vector of real
// parts and one of imaginary parts.
#include <algorithm>
#include <array>
#include <complex>
#include <limits>

#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/complex_arithmetic.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"
#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

template <class V>
struct Parts {
  V re;
  V im;
};
template <class V>
Parts(V, V) -> Parts<V>;

template <class T, class F, size_t... I>
HWY_INLINE void map_parts_of(const Block& block, F formula, std::index_sequence<I...> /*inputs*/) {
  using Number = std::complex<T>;
  const hn::ScalableTag<T> d;
  constexpr int64_t lanes = vec::lanes<decltype(d)>;
  // For a repeated input and for the last few numbers, so that one loop serves all.
  std::array<std::array<Number, lanes>, sizeof...(I) + 1> padded;
  std::array from = {static_cast<const Number*>(block.in[I])...};
  for (size_t i = 0; i != from.size(); ++i) {
    if (block.repeats(i)) {
      padded[i].fill(*std::exchange(from[i], padded[i].data()));
    }
  }
  const auto load = [&](const Number* numbers) HWY_ATTR {
    Parts<hn::Vec<decltype(d)>> z;
    hn::LoadInterleaved2(d, reinterpret_cast<const T*>(numbers), z.re, z.im);
    return z;
  };
  auto* const out = static_cast<Number*>(block.out);
  for (int64_t done = 0; done < block.count; done += lanes) {
    const int64_t left = block.count - done;
    for (size_t i = 0; left < lanes && i != from.size(); ++i) {
      if (!block.repeats(i)) {
        std::copy_n(std::exchange(from[i], padded[i].data()), left, padded[i].data());
      }
    }
    const auto z = formula(load(from[I])...);
    Number* const to = left < lanes ? padded.back().data() : out + done;
    hn::StoreInterleaved2(z.re, z.im, d, reinterpret_cast<T*>(to));
    if (left < lanes) {
      std::copy_n(to, left, out + done);
    }
    ((from[I] += block.repeats(I) ? 0 : lanes), ...);
  }
}

template <size_t N, class F>
HWY_INLINE void map_parts(const Block& block, F formula) {
  if (block.compute_dtype == DType::complex128) {
    map_parts_of<double>(block, formula, std::make_index_sequence<N>());
  } else {
    map_parts_of<float>(block, formula, std::make_index_sequence<N>());
  }
}

template <class V>
HWY_INLINE Parts<V> times(Parts<V> a, Parts<V> b) {
  return {(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)};
}

/// A real factor scales each part, so that an infinity in one makes no NaN of the other.
template <class V>
HWY_INLINE Parts<V> scaled_by(Parts<V> z, Parts<V> factor) {
  const auto is_real = factor.im == vec::splat(z.re, 0);
  const Parts<V> product = times(z, factor);
  return {hn::IfThenElse(is_real, z.re * factor.re, product.re),
          hn::IfThenElse(is_real, z.im * factor.re, product.im)};
}

void complex_add_loop(const Block& block) {
  map_parts<3>(block, [](auto a, auto b, auto alpha) HWY_ATTR {
    const auto term = scaled_by(b, alpha);
    return Parts{a.re + term.re, a.im + term.im};
  });
}

void complex_sub_loop(const Block& block) {
  map_parts<3>(block, [](auto a, auto b, auto alpha) HWY_ATTR {
    const auto term = scaled_by(b, alpha);
    return Parts{a.re - term.re, a.im - term.im};
  });
}

void complex_mul_loop(const Block& block) {
  map_parts<2>(block, [](auto a, auto b) HWY_ATTR { return times(a, b); });
}

/// Smith's method, which squares nothing and so overflows only if the quotient does.
void complex_div_loop(const Block& block) {
  map_parts<2>(block, [](auto a, auto b) HWY_ATTR {
    const auto is_steep = hn::Abs(b.re) < hn::Abs(b.im);
    const auto large = hn::IfThenElse(is_steep, b.im, b.re);
    const auto small = hn::IfThenElse(is_steep, b.re, b.im);
    const auto zero = vec::splat(a.re, 0);
    const auto is_zero = hn::And(large == zero, small == zero);
    const auto slope = hn::IfThenZeroElse(is_zero, small / large);
    const auto divisor = hn::IfThenZeroElse(is_zero, large + (small * slope));
    return Parts{hn::IfThenElse(is_steep, (a.re * slope) + a.im, a.re + (a.im * slope)) / divisor,
                 hn::IfThenElse(is_steep, (a.im * slope) - a.re, a.im - (a.re * slope)) / divisor};
  });
}

void complex_neg_loop(const Block& block) {
  map_parts<1>(block, [](auto z) HWY_ATTR { return Parts{hn::Neg(z.re), hn::Neg(z.im)}; });
}

void conj_loop(const Block& block) {
  map_parts<1>(block, [](auto z) HWY_ATTR { return Parts{z.re, hn::Neg(z.im)}; });
}

void from_parts_loop(const Block& block) {
  map_parts<2>(block, [](auto re, auto im) HWY_ATTR { return Parts{re.re, im.re}; });
}

void complex_abs_loop(const Block& block) {
  map_parts<1>(block, [](auto z) HWY_ATTR {
    using Limits = std::numeric_limits<vec::Lane<decltype(z.re)>>;
    // A power of two that brings the squares into range, and rounds nothing.
    constexpr double huge = Limits::digits > 24 ? 0x1p500 : 0x1p50;
    constexpr double step = Limits::digits > 24 ? 0x1p600 : 0x1p90;
    const auto size = hn::Abs(z.re) + hn::Abs(z.im);
    const auto choose = [&](double if_huge) HWY_ATTR {
      return hn::IfThenElse(size > vec::splat(size, huge), vec::splat(size, if_huge),
                            hn::IfThenElse(size < vec::splat(size, 1 / huge),
                                           vec::splat(size, 1 / if_huge), vec::splat(size, 1)));
    };
    const auto re = z.re * choose(1 / step);
    const auto im = z.im * choose(1 / step);
    const auto infinity = vec::splat(size, Limits::infinity());
    const auto is_infinite = hn::Or(hn::Abs(z.re) == infinity, hn::Abs(z.im) == infinity);
    return Parts{
        hn::IfThenElse(is_infinite, infinity, hn::Sqrt(hn::MulAdd(re, re, im * im)) * choose(step)),
        vec::splat(size, 0)};
  });
}

void complex_exp_loop(const Block& block) {
  map_parts<1>(block, [](auto z) HWY_ATTR {
    const auto size = vec::exp(z.re);
    const auto zero = vec::splat(size, 0);
    const auto vanishes = size == zero;
    return Parts{
        hn::IfThenZeroElse(vanishes, size * vec::cos(z.im)),
        hn::IfThenElse(z.im == zero, z.im, hn::IfThenZeroElse(vanishes, size * vec::sin(z.im)))};
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

cpu::BlockFunction cpu::complex_vector_loop_of(std::string_view name) {
  static constexpr auto loops = std::to_array<std::pair<std::string_view, BlockFunction>>({
      {"_conj_physical", STRATA_LOOP(conj_loop)},
      {"abs", STRATA_LOOP(complex_abs_loop)},
      {"add", STRATA_LOOP(complex_add_loop)},
      {"complex", STRATA_LOOP(from_parts_loop)},
      {"div", STRATA_LOOP(complex_div_loop)},
      {"exp", STRATA_LOOP(complex_exp_loop)},
      {"mul", STRATA_LOOP(complex_mul_loop)},
      {"neg", STRATA_LOOP(complex_neg_loop)},
      {"sub", STRATA_LOOP(complex_sub_loop)},
  });
  const auto* const found =
      std::ranges::find(loops, name, [](const auto& each) { return each.first; });
  return found != loops.end() ? found->second : nullptr;
}

}  // namespace strata
#endif
