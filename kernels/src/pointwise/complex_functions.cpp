// The other loops for complex numbers. They work in double precision, on one element at a time.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "pointwise/kernel.h"

namespace strata::cpu {
namespace {

using Complex = std::complex<double>;

/// One element of each input, and 0 for an absent one.
using Elements = std::array<Complex, max_inputs>;

template <class T>
void map_elements_of(const Block& block, Complex (*formula)(const Elements&)) {
  using Number = std::complex<T>;
  Elements elements{};
  for (int64_t i = 0; i != block.count; ++i) {
    for (size_t k = 0; k != max_inputs; ++k) {
      if (block.in[k] != nullptr) {
        elements[k] = static_cast<const Number*>(block.in[k])[block.repeats(k) ? 0 : i];
      }
    }
    static_cast<Number*>(block.out)[i] = Number(formula(elements));
  }
}

void map_elements(const Block& block, Complex (*formula)(const Elements&)) {
  (block.compute_dtype == DType::complex128 ? map_elements_of<double>
                                            : map_elements_of<float>)(block, formula);
}

/// The loop of a formula that takes the `Elements`.
template <class Formula>
constexpr BlockFunction elementwise(Formula /*formula*/) {
  return [](const Block& block) {
    map_elements(block, [](const Elements& z) { return Complex(Formula()(z)); });
  };
}

bool is_true(Complex z) { return z != 0.0; }
bool has_nan(Complex z) { return std::isnan(z.real()) || std::isnan(z.imag()); }
bool has_infinity(Complex z) { return std::isinf(z.real()) || std::isinf(z.imag()); }

Complex complex_expm1(Complex z) {
  if (std::abs(z) > 1) {
    return std::exp(z) - 1.0;
  }
  const double half_sine = std::sin(z.imag() / 2);
  return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * half_sine * half_sine),
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex complex_log1p(Complex z) {
  const auto [x, y] = std::pair(z.real(), z.imag());
  if (std::abs(z) < 0.5) {
    return {std::log1p((x * (2 + x)) + (y * y)) / 2, std::atan2(y, 1 + x)};
  }
  return std::log(Complex(1 + x, y));
}

Complex complex_sigmoid(Complex z) {
  return z.real() < 0 ? std::exp(z) / (1.0 + std::exp(z)) : 1.0 / (1.0 + std::exp(-z));
}

/// Small whole powers are products, so that the square of i is exactly -1.
Complex complex_pow(Complex base, Complex exponent) {
  const double count = std::abs(exponent.real());
  if (exponent.imag() != 0 || count > 16 || count != std::floor(count)) {
    return base == 0.0 && exponent.real() > 0 ? 0 : std::exp(exponent * std::log(base));
  }
  Complex product = count == 0 ? 1 : base;
  for (int i = 1; i < count; ++i) {
    product *= base;
  }
  return exponent.real() < 0 ? 1.0 / product : product;
}

Complex complex_logaddexp(Complex a, Complex b) {
  const auto [low, high] = a.real() < b.real() ? std::pair(a, b) : std::pair(b, a);
  if (std::isinf(low.real()) && low.real() == high.real()) {
    return low.real() < 0 ? low : std::log(std::exp(a) + std::exp(b));
  }
  return high + complex_log1p(std::exp(low - high));
}

Complex complex_lerp(Complex start, Complex end, Complex weight) {
  return std::abs(weight) < 0.5 ? start + (weight * (end - start))
                                : end - ((end - start) * (1.0 - weight));
}

void complex_rsub_loop(const Block& block) {
  Block swapped = block;
  std::swap(swapped.in[0], swapped.in[1]);
  swapped.repeated =
      (block.repeated & ~3U) | (block.repeats(0) ? 2U : 0U) | (block.repeats(1) ? 1U : 0U);
  static const BlockFunction subtract = complex_vector_loop_of("sub");
  subtract(swapped);
}

/// Runs the real loop on the parts. The numbers that it takes are real, so their first parts serve.
void complex_nan_to_num_loop(const Block& block) {
  static const BlockFunction real_loop = find_loop(get_op("aten::nan_to_num"), default_dtype);
  Block parts = block;
  parts.dtype = parts.compute_dtype = to_real(block.dtype);
  parts.repeated &= ~1U;
  const int64_t runs = block.repeats(0) ? block.count : 1;
  parts.count = 2 * block.count / std::max<int64_t>(runs, 1);
  for (int64_t i = 0; i != runs; ++i) {
    parts.out = static_cast<std::byte*>(block.out) + (i * element_size(block.dtype));
    real_loop(parts);
  }
}

using Z = const Elements&;

constexpr auto complex_loops = std::to_array<std::pair<std::string_view, BlockFunction>>({
    {"sqrt", elementwise([](Z z) { return std::sqrt(z[0]); })},
    {"log", elementwise([](Z z) { return std::log(z[0]); })},
    {"log10", elementwise([](Z z) { return std::log10(z[0]); })},
    {"sin", elementwise([](Z z) { return std::sin(z[0]); })},
    {"cos", elementwise([](Z z) { return std::cos(z[0]); })},
    {"tan", elementwise([](Z z) { return std::tan(z[0]); })},
    {"asin", elementwise([](Z z) { return std::asin(z[0]); })},
    {"acos", elementwise([](Z z) { return std::acos(z[0]); })},
    {"atan", elementwise([](Z z) { return std::atan(z[0]); })},
    {"sinh", elementwise([](Z z) { return std::sinh(z[0]); })},
    {"cosh", elementwise([](Z z) { return std::cosh(z[0]); })},
    {"tanh", elementwise([](Z z) { return std::tanh(z[0]); })},
    {"asinh", elementwise([](Z z) { return std::asinh(z[0]); })},
    {"acosh", elementwise([](Z z) { return std::acosh(z[0]); })},
    {"atanh", elementwise([](Z z) { return std::atanh(z[0]); })},
    {"reciprocal", elementwise([](Z z) { return 1.0 / z[0]; })},
    {"rsqrt", elementwise([](Z z) { return 1.0 / std::sqrt(z[0]); })},
    {"expm1", elementwise([](Z z) { return complex_expm1(z[0]); })},
    {"log1p", elementwise([](Z z) { return complex_log1p(z[0]); })},
    {"log2", elementwise([](Z z) { return std::log(z[0]) / std::numbers::ln2; })},
    {"sigmoid", elementwise([](Z z) { return complex_sigmoid(z[0]); })},
    {"silu", elementwise([](Z z) { return z[0] * complex_sigmoid(z[0]); })},
    {"pow", elementwise([](Z z) { return complex_pow(z[0], z[1]); })},
    {"logaddexp", elementwise([](Z z) { return complex_logaddexp(z[0], z[1]); })},
    {"lerp", elementwise([](Z z) { return complex_lerp(z[0], z[1], z[2]); })},
    {"addcmul", elementwise([](Z z) { return z[0] + (z[3] * z[1] * z[2]); })},
    {"addcdiv", elementwise([](Z z) { return z[0] + (z[3] * z[1] / z[2]); })},
    {"eq", elementwise([](Z z) { return z[0] == z[1] ? 1 : 0; })},
    {"ne", elementwise([](Z z) { return z[0] != z[1] ? 1 : 0; })},
    {"isnan", elementwise([](Z z) { return has_nan(z[0]) ? 1 : 0; })},
    {"isinf", elementwise([](Z z) { return has_infinity(z[0]) ? 1 : 0; })},
    {"isfinite", elementwise([](Z z) { return has_nan(z[0]) || has_infinity(z[0]) ? 0 : 1; })},
    {"logical_not", elementwise([](Z z) { return is_true(z[0]) ? 0 : 1; })},
    {"logical_and", elementwise([](Z z) { return is_true(z[0]) && is_true(z[1]) ? 1 : 0; })},
    {"logical_or", elementwise([](Z z) { return is_true(z[0]) || is_true(z[1]) ? 1 : 0; })},
    {"logical_xor", elementwise([](Z z) { return is_true(z[0]) != is_true(z[1]) ? 1 : 0; })},
    {"where", elementwise([](Z z) { return is_true(z[0]) ? z[1] : z[2]; })},
    {"masked_fill", elementwise([](Z z) { return is_true(z[1]) ? z[2] : z[0]; })},
    {"rsub", complex_rsub_loop},
    {"nan_to_num", complex_nan_to_num_loop},
});

}  // namespace

BlockFunction complex_loop_of(std::string_view name) {
  const auto* const found =
      std::ranges::find(complex_loops, name, [](const auto& each) { return each.first; });
  return found != complex_loops.end() ? found->second : complex_vector_loop_of(name);
}

}  // namespace strata::cpu
