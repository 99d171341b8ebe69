// Elementary functions of float and double vectors. Each is within 4 ulp over the whole range, and
// treats overflow, underflow, infinities, NaN and -0 as <cmath> does. Include it after
// "simd/simd.h".
//
// The ones that models spend their time in are inline and take any vector. Those from SLEEF (the
// trigonometric ones, log2, log10, pow, and erf and normal_cdf of doubles) take full vectors only.
#if defined(STRATA_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRATA_CPU_VECTOR_MATH_INL_H
#undef STRATA_CPU_VECTOR_MATH_INL_H
#else
#define STRATA_CPU_VECTOR_MATH_INL_H
#endif

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE::vec {
namespace detail {

template <class V>
inline constexpr bool is_single = std::is_same_v<Lane<V>, float>;

template <class V>
inline constexpr int fraction_bits = std::numeric_limits<Lane<V>>::digits - 1;

template <class V>
using Integers = hn::RebindToSigned<hn::DFromV<V>>;

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
template <class V>
// NOLINTNEXTLINE(modernize-use-std-numbers)
inline constexpr double ln2_high = is_single<V> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class V>
inline constexpr double ln2_low = is_single<V> ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;

/// `x`, or `bound` if that is less. NaN stays.
template <class V>
HWY_INLINE V capped(V x, double bound) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Min(splat(x, bound), x);  // These give their second operand if either is NaN.
#else
  return no_more_than(x, splat(x, bound));
#endif
}

/// The sum of `c[First + k * Step] * x^k`.
template <size_t First, size_t Step, class V, size_t N>
HWY_INLINE V horner(V x, const std::array<double, N>& c) {
  if constexpr (First + Step >= N) {
    return splat(x, c[First]);
  } else {
    return hn::MulAdd(horner<First + Step, Step>(x, c), x, splat(x, c[First]));
  }
}

/// The sum of `c[k] * x^k`. Two chains halve the latency of a long one, for one more product.
template <class V, size_t N>
HWY_INLINE V polynomial(V x, const std::array<double, N>& c) {
  if constexpr (N <= 8) {
    return horner<0, 1>(x, c);
  } else {
    return hn::MulAdd(horner<1, 2>(x * x, c), x, horner<0, 2>(x * x, c));
  }
}

/// A number as `n * ln(2) + r`, where `n` is whole and `|r| <= ln(2) / 2`.
template <class V>
struct Reduced {
  V n;
  /// `n` again.
  hn::Vec<Integers<V>> exponent;
  V r;
};

template <class V>
HWY_INLINE Reduced<V> reduce_by_ln2(V x) {
  // Adding this rounds to an integer and leaves it in the low bits.
  const V rounder = splat(x, is_single<V> ? 0x1.8p23 : 0x1.8p52);
  const V shifted = hn::MulAdd(x, splat(x, std::numbers::log2e), rounder);
  const V n = shifted - rounder;
  const Integers<V> di;
  return {n, hn::BitCast(di, shifted) - hn::BitCast(di, rounder),
          hn::NegMulAdd(n, splat(x, ln2_low<V>), hn::NegMulAdd(n, splat(x, ln2_high<V>), x))};
}

/// (e^r - 1 - r) / r^2, for a reduced `r`.
template <class V>
HWY_INLINE V exp_curvature(V r) {
  if constexpr (is_single<V>) {
    // A minimax fit, which leaves a relative error of 1.4e-8 in e^r - 1.
    static constexpr std::array fit = {0.49999997, 0.166665435, 0.0416672006, 0.00836659875,
                                       0.00138825155};
    return polynomial(r, fit);
  } else {
    static constexpr auto series = [] {
      std::array<double, 12> c{0.5};
      for (size_t k = 1; k != c.size(); ++k) {
        c[k] = c[k - 1] / static_cast<double>(k + 2);
      }
      return c;
    }();
    return polynomial(r, series);
  }
}

template <class V>
HWY_INLINE V reduced_expm1(V r) {
  return hn::MulAdd(exp_curvature(r), r * r, r);
}

template <class V>
HWY_INLINE V reduced_exp(V r) {
  const V one = splat(r, 1);
  return hn::MulAdd(hn::MulAdd(exp_curvature(r), r, one), r, one);
}

/// For exponents of normal numbers.
template <class V>
HWY_INLINE V power_of_two(hn::Vec<Integers<V>> exponent) {
  const auto bias = hn::Set(Integers<V>(), std::numeric_limits<Lane<V>>::max_exponent - 1);
  return hn::BitCast(hn::DFromV<V>(), hn::ShiftLeft<fraction_bits<V>>(exponent + bias));
}

/// e^x - 1, where e^x is a normal number.
template <class V>
HWY_INLINE V moderate_expm1(V x) {
  const Reduced<V> parts = reduce_by_ln2(x);
  const V scale = power_of_two<V>(parts.exponent);
  return hn::MulAdd(scale, reduced_expm1(parts.r), scale - splat(x, 1));
}

/// tanh for floats from 0 to 20, by the rule for a sum: x is `n * ln(2) / 2 + r`, and the tanh of
/// the first term is `(2^n - 1) / (2^n + 1)`. It needs fused products to stay at or below 1.
template <class V>
HWY_INLINE V moderate_tanh(V x) {
  // Adding this leaves the biased exponent of 2^n in the low bits.
  const V rounder = splat(x, 0x1.8p23 + 127);
  const V shifted = hn::MulAdd(x, splat(x, 2 * std::numbers::log2e), rounder);
  const V r = hn::NegMulAdd(shifted - rounder, splat(x, std::numbers::ln2 / 2), x);
  const V power = hn::BitCast(hn::DFromV<V>(),
                              hn::ShiftLeft<fraction_bits<V>>(hn::BitCast(Integers<V>(), shifted)));
  const V below = power - splat(x, 1);
  const V above = power + splat(x, 1);
  // r / tanh(r). The series' last term is adjusted to make up for the next.
  static constexpr std::array series = {1.0, 1.0 / 3, -0.022167};
  const V ratio = polynomial(r * r, series);
  return hn::MulAdd(below, ratio, above * r) / hn::MulAdd(above, ratio, below * r);
}

/// 2^f for floats from 0 to 1, by a minimax fit with a relative error of 8e-8.
template <class V>
HWY_INLINE V exp2_of_fraction(V f) {
  // NOLINTNEXTLINE(modernize-use-std-numbers): the fit is only close to ln 2.
  static constexpr std::array fit = {1.0,          0.693151295,   0.240164444,
                                     0.0557999387, 0.00901699718, 0.00186714588};
  return polynomial(f, fit);
}

/// 2^x for floats, where that is a normal number, but zero where `a < b`.
template <class V>
HWY_INLINE V moderate_exp2_unless_less(V x, V a, V b) {
  const V used = hn::IfThenZeroElse(a < b, x);
  const V n = hn::Floor(used);
  // The sum has n in its low bits. A conversion would be undefined for NaN.
  const auto exponent = hn::BitCast(Integers<V>(), n + splat(x, 0x1.8p23));
  return hn::IfThenZeroElse(a < b, exp2_of_fraction(used - n) * power_of_two<V>(exponent));
}

#if HWY_TARGET == HWY_AVX3
// AVX-512 takes a fraction, and scales by any power of two, in one instruction. Highway has no name
// for either. Lanes that a mask leaves out cost no time, whatever they hold.

using Floats512 = hn::Vec512<float>;

/// `x * 2^floor(exponent)`, but zero where `a < b`.
HWY_INLINE Floats512 scale_unless_less(Floats512 x, Floats512 exponent, Floats512 a, Floats512 b) {
  return {
      _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(a.raw, b.raw, _CMP_NLT_UQ), x.raw, exponent.raw)};
}

HWY_INLINE Floats512 moderate_exp2_unless_less(Floats512 x, Floats512 a, Floats512 b) {
  const Floats512 fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF)};
  return scale_unless_less(exp2_of_fraction(fraction), x, a, b);
}
#endif

/// Beyond this, erfc is under 2e-9.
inline constexpr double erfc_limit = 4.25;

/// log(erfc(x)) for floats from 0 to `erfc_limit`.
template <class V>
HWY_INLINE V log_erfc(V x) {
  // A minimax fit of log(erfc(x)) / x, weighted by the relative error that it leaves in erf.
  static constexpr std::array fit = {-1.12837923,    -0.636613846,    -0.102838941,
                                     0.0193970203,   -0.000293073186, -0.00123152928,
                                     0.000411524001, -6.14032106e-05, 3.63816184e-06};
  return x * polynomial(x, fit);
}

#undef STRATA_LIBRARY_FUNCTION
#undef STRATA_SLEEF_SYMBOL

#if HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR

// These two stand for a processor without vectors, so every operation goes a lane at a time.
#define STRATA_LIBRARY_FUNCTION(name, ulp, ...)                                                \
  template <class V, class... More>                                                            \
  HWY_INLINE V library_##name(V x, More... more) {                                             \
    for (size_t i = 0; i != hn::MaxLanes(hn::DFromV<V>()); ++i) {                              \
      x = hn::InsertLane(x, i, std::name(hn::ExtractLane(x, i), hn::ExtractLane(more, i)...)); \
    }                                                                                          \
    return x;                                                                                  \
  }

#else

// Unless the whole file is compiled for AVX, Clang passes vectors of over 16 bytes in memory, while
// SLEEF expects them in registers. So Clang's calls take 16 bytes at a time.
#if HWY_MAX_BYTES == 16 || defined(__clang__)
inline constexpr size_t sleef_bytes = 16;
#define STRATA_SLEEF_SYMBOL(name, type, ulp, in64, in32, in16) Sleef_##name##type##in16##_##ulp
#elif HWY_TARGET == HWY_AVX2
inline constexpr size_t sleef_bytes = 32;
#define STRATA_SLEEF_SYMBOL(name, type, ulp, in64, in32, in16) \
  Sleef_##name##type##in32##_##ulp##avx2
#elif HWY_TARGET == HWY_AVX3
inline constexpr size_t sleef_bytes = 64;
#define STRATA_SLEEF_SYMBOL(name, type, ulp, in64, in32, in16) \
  Sleef_##name##type##in64##_##ulp##avx512f
#else
#error "Name SLEEF's functions for this target."
#endif

template <class T>
using SleefVector = decltype(hn::Zero(hn::FixedTag<T, sleef_bytes / sizeof(T)>()).raw);

// <sleef.h> declares these only where the whole file is compiled for their instruction set. The
// last arguments are the parameter list, in terms of `Raw`.
#define STRATA_LIBRARY_FUNCTION(name, ulp, ...)                                                 \
  template <class Raw>                                                                          \
  using name##_signature = Raw(__VA_ARGS__);                                                    \
  extern "C" name##_signature<SleefVector<float>> STRATA_SLEEF_SYMBOL(name, f, ulp, 16, 8, 4);  \
  extern "C" name##_signature<SleefVector<double>> STRATA_SLEEF_SYMBOL(name, d, ulp, 8, 4, 2);  \
  template <class V, class... More>                                                             \
  HWY_INLINE V library_##name(V x, More... more) {                                              \
    if constexpr (sizeof(V) > sleef_bytes) {                                                    \
      const hn::Half<hn::DFromV<V>> half;                                                       \
      return hn::Combine(hn::DFromV<V>(),                                                       \
                         library_##name(hn::UpperHalf(half, x), hn::UpperHalf(half, more)...),  \
                         library_##name(hn::LowerHalf(half, x), hn::LowerHalf(half, more)...)); \
    } else if constexpr (is_single<V>) {                                                        \
      return V{STRATA_SLEEF_SYMBOL(name, f, ulp, 16, 8, 4)(x.raw, more.raw...)};                \
    } else {                                                                                    \
      return V{STRATA_SLEEF_SYMBOL(name, d, ulp, 8, 4, 2)(x.raw, more.raw...)};                 \
    }                                                                                           \
  }

#endif

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // The raw types' `may_alias`.
STRATA_LIBRARY_FUNCTION(sin, u10, Raw)
STRATA_LIBRARY_FUNCTION(cos, u10, Raw)
STRATA_LIBRARY_FUNCTION(tan, u10, Raw)
STRATA_LIBRARY_FUNCTION(asin, u10, Raw)
STRATA_LIBRARY_FUNCTION(acos, u10, Raw)
STRATA_LIBRARY_FUNCTION(atan, u10, Raw)
STRATA_LIBRARY_FUNCTION(atan2, u10, Raw, Raw)
STRATA_LIBRARY_FUNCTION(log2, u10, Raw)
STRATA_LIBRARY_FUNCTION(log10, u10, Raw)
STRATA_LIBRARY_FUNCTION(erf, u10, Raw)
STRATA_LIBRARY_FUNCTION(erfc, u15, Raw)
STRATA_LIBRARY_FUNCTION(pow, u10, Raw, Raw)
#pragma GCC diagnostic pop

}  // namespace detail

template <class V>
HWY_INLINE V exp(V x) {
  constexpr bool single = detail::is_single<V>;
  // Zeros are put in rather than computed: an underflow costs a hundred cycles, and masks are full
  // of -inf.
  const auto vanishes = x < splat(x, single ? -104 : -746);
  const auto parts =
      detail::reduce_by_ln2(hn::IfThenZeroElse(vanishes, detail::capped(x, single ? 89 : 710)));
  // Scaling in two steps reaches both the subnormal numbers and infinity.
  const auto half = hn::ShiftRight<1>(parts.exponent);
  return hn::IfThenZeroElse(vanishes, detail::reduced_exp(parts.r) * detail::power_of_two<V>(half) *
                                          detail::power_of_two<V>(parts.exponent - half));
}

#if HWY_TARGET == HWY_AVX3
HWY_INLINE detail::Floats512 exp(detail::Floats512 x) {
  const auto parts = detail::reduce_by_ln2(detail::capped(x, 89));
  return detail::scale_unless_less(detail::reduced_exp(parts.r), parts.n, x, splat(x, -104));
}
#endif

template <class V>
HWY_INLINE V log(V x) {
  using Limits = std::numeric_limits<Lane<V>>;
  constexpr int bits = detail::fraction_bits<V>;
  const hn::DFromV<V> d;
  const detail::Integers<V> di;

  const auto subnormal = x < splat(x, Limits::min());
  const auto word = hn::BitCast(di, hn::IfThenElse(subnormal, x * splat(x, 0x1p54), x));
  // x = 2^e * (1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2).
  const auto exponent =
      hn::ShiftRight<bits>(word - hn::BitCast(di, splat(x, std::numbers::sqrt2 / 2)));
  const V f = hn::BitCast(d, word - hn::ShiftLeft<bits>(exponent)) - splat(x, 1);
  const V e = hn::ConvertTo(d, exponent) - hn::IfThenElseZero(subnormal, splat(x, 54));

  // log(1 + f) = 2 atanh(s), arranged so that the leading term, f, is exact.
  const V s = f / (f + splat(x, 2));
  static constexpr auto series = [] {
    std::array<double, detail::is_single<V> ? 4 : 10> c{};
    for (size_t k = 0; k != c.size(); ++k) {
      c[k] = 2 / static_cast<double>((2 * k) + 3);
    }
    return c;
  }();
  const V rest = hn::NegMulAdd(s * s, detail::polynomial(s * s, series), f);
  const V small = hn::MulAdd(e, splat(x, detail::ln2_low<V>), hn::NegMulAdd(s, rest, f));
  const V result = hn::MulAdd(e, splat(x, detail::ln2_high<V>), small);

  const V infinity = splat(x, Limits::infinity());
  const V off_domain = hn::IfThenElse(x == hn::Zero(d), hn::Neg(infinity), hn::NaN(d));
  return hn::IfThenElse(x > hn::Zero(d), hn::IfThenElse(x == infinity, x, result), off_domain);
}

template <class V>
HWY_INLINE V expm1(V x) {
  // Beyond 40, either e^x or the 1 is lost in the other.
  const V moderate = no_less_than(no_more_than(x, splat(x, 40)), splat(x, -40));
  const V result = hn::CopySign(detail::moderate_expm1(moderate), x);
  const auto is_large = x > splat(x, 40);
  return hn::AllFalse(hn::DFromV<V>(), is_large) ? result
                                                 : hn::IfThenElse(is_large, exp(x), result);
}

template <class V>
HWY_INLINE V log1p(V x) {
  const V one = splat(x, 1);
  const V sum = one + x;
  // To first order, this is what rounding the sum takes from its logarithm. It is NaN at the poles.
  const V lost = (x - (sum - one)) / sum;
  return hn::IfThenElse(sum == one, x, log(sum) + hn::IfThenElseZero(hn::Abs(lost) < one, lost));
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V magnitude = detail::capped(hn::Abs(x), 20);  // Where even a double is 1.
  if constexpr (detail::is_single<V> && HWY_NATIVE_FMA) {
    return hn::CopySign(detail::moderate_tanh(magnitude), x);
  } else {
    const V grown = detail::moderate_expm1(magnitude + magnitude);
    return hn::CopySign(grown / (grown + splat(x, 2)), x);
  }
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V one = splat(x, 1);
  const V decayed = exp(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x > splat(x, 0), one, decayed) / (one + decayed);
}

template <class V>
HWY_INLINE V erf(V x) {
  if constexpr (detail::is_single<V>) {
    const V magnitude = detail::capped(hn::Abs(x), detail::erfc_limit);
    return hn::CopySign(detail::moderate_expm1(detail::log_erfc(magnitude)), x);
  } else {
    return detail::library_erf(x);
  }
}

/// The probability that a standard normal value is below `x`. For floats the error is absolute,
/// about 1e-7, and the tails end at 6.
template <class V>
HWY_INLINE V normal_cdf(V x) {
  if constexpr (detail::is_single<V>) {
    // A minimax fit of the binary logarithm of the tail, weighted by the error that it leaves.
    static constexpr std::array fit = {
        -1.0,           -1.15111339,     -0.45912075,     -0.0527944863,
        0.00751907751,  -0.000489514554, -4.36516493e-05, 1.08404747e-05,
        -6.04070749e-07};
    const V distance = hn::Abs(x);
    const V tail = detail::moderate_exp2_unless_less(detail::horner<0, 1>(distance, fit),
                                                     splat(x, 6), distance);
    return hn::IfThenElse(x > splat(x, 0), splat(x, 1) - tail, tail);
  } else {
    return splat(x, 0.5) * detail::library_erfc(x * splat(x, -std::numbers::sqrt2 / 2));
  }
}

/// The cosine and the sine of the angle that is `turns`, from 0 to 1, of a full circle. For floats
/// the error is absolute, about 1e-7.
template <class V>
HWY_INLINE std::array<V, 2> on_unit_circle(V turns) {
  if constexpr (detail::is_single<V>) {
    // Of cos(2 pi r) + sin(2 pi r), as far as a quarter turn needs it.
    static constexpr auto series = [] {
      std::array<double, 14> c{1};
      for (size_t k = 1; k != c.size(); ++k) {
        c[k] = c[k - 1] * (k % 2 == 0 ? -2 : 2) * std::numbers::pi / static_cast<double>(k);
      }
      return c;
    }();
    const V halves = hn::Round(turns + turns);
    const V r = hn::NegMulAdd(halves, splat(turns, 0.5), turns);
    const V sign = hn::IfThenElse(halves == splat(turns, 1), splat(turns, -1), splat(turns, 1));
    return {sign * detail::horner<0, 2>(r * r, series),
            sign * r * detail::horner<1, 2>(r * r, series)};
  } else {
    const V angle = turns * splat(turns, 2 * std::numbers::pi);
    return {detail::library_cos(angle), detail::library_sin(angle)};
  }
}

template <class V>
HWY_INLINE V sin(V x) {
  return detail::library_sin(x);
}

template <class V>
HWY_INLINE V cos(V x) {
  return detail::library_cos(x);
}

template <class V>
HWY_INLINE V tan(V x) {
  return detail::library_tan(x);
}

template <class V>
HWY_INLINE V asin(V x) {
  return detail::library_asin(x);
}

template <class V>
HWY_INLINE V acos(V x) {
  return detail::library_acos(x);
}

template <class V>
HWY_INLINE V atan(V x) {
  return detail::library_atan(x);
}

template <class V>
HWY_INLINE V log2(V x) {
  return detail::library_log2(x);
}

template <class V>
HWY_INLINE V log10(V x) {
  return detail::library_log10(x);
}

template <class V>
HWY_INLINE V atan2(V y, V x) {
  return detail::library_atan2(y, x);
}

template <class V>
HWY_INLINE V pow(V base, V exponent) {
  return detail::library_pow(base, exponent);
}

}  // namespace strata::HWY_NAMESPACE::vec
HWY_AFTER_NAMESPACE();

#endif
