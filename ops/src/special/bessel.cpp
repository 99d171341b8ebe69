// The Bessel functions of orders 0 and 1, and their relatives.
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/special.h>
#include <strata/kernels/special_functions.h>

#include <array>
#include <cmath>
#include <numbers>

#include "families/derived.h"
#include "families/pointwise.h"
#include "special/definitions.h"
#include "special/power_series.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

/// `i1(x) / x` for a `sign` of 1, and `j1(x) / x` for -1, given the numerator. The series that
/// stands in near 0 is multiplied by `scale`.
Tensor bessel_quotient(const Tensor& numerator, const Tensor& x, double sign,
                       Tensor (*scale)(const Tensor&) = nullptr) {
  const Tensor is_near = abs(x) < 0.01;
  const Tensor near = where(is_near, x, 0);
  const Tensor series =
      power_series(square(near) * sign, std::array{1.0 / 2, 1.0 / 16, 1.0 / 384, 1.0 / 18432});
  return where(is_near, scale != nullptr ? series * scale(near) : series,
               numerator / where(is_near, 1, x));
}

enum class BesselKind : uint8_t { i, k };

/// The slope of an exponentially scaled Bessel function of this order, at `x >= 0`. The terms of
/// the `direct` formula cancel far from 0, where Hankel's expansion stands in for it.
Tensor scaled_bessel_slope(const Tensor& direct, const Tensor& x, BesselKind kind, int order) {
  using std::numbers::pi;
  std::array<double, 8> coefficients{};
  double term = kind == BesselKind::i ? 1 / std::sqrt(2 * pi) : std::sqrt(pi / 2);
  for (double k = 0; double& coefficient : coefficients) {
    coefficient = -(k + 0.5) * term;
    ++k;
    term *=
        (kind == BesselKind::i ? -1 : 1) * ((4 * order) - ((2 * k - 1) * (2 * k - 1))) / (8 * k);
  }
  const Tensor is_far = x > 100;
  const Tensor far = where(is_far, x, 1);
  const Tensor inverse = reciprocal(far);
  return where(is_far, power_series(inverse, coefficients) * inverse * rsqrt(far), direct);
}

Tensor i0e_slope(const Tensor& x) {
  // At the kink this gives 0, as the slope of `abs` does.
  const Tensor size = abs(x);
  return sign(x) *
         scaled_bessel_slope(special_i1e(size) - special_i0e(size), size, BesselKind::i, 0);
}

Tensor i1e_slope(const Tensor& x) {
  const Tensor size = abs(x);
  const Tensor y = special_i1e(size);
  const Tensor quotient = bessel_quotient(y, size, 1, [](const Tensor& t) { return exp(-t); });
  return scaled_bessel_slope(special_i0e(size) - y - quotient, size, BesselKind::i, 1);
}

Tensor k0e_slope(const Tensor& x) {
  return scaled_bessel_slope(
      special_scaled_modified_bessel_k0(x) - special_scaled_modified_bessel_k1(x), x, BesselKind::k,
      0);
}

Tensor k1e_slope(const Tensor& x) {
  const Tensor y = special_scaled_modified_bessel_k1(x);
  return scaled_bessel_slope(y - special_scaled_modified_bessel_k0(x) - (y / x), x, BesselKind::k,
                             1);
}

Tensor spherical_j0_slope(const Tensor& x) {
  const Tensor is_near = abs(x) < 0.1;
  const Tensor near = where(is_near, x, 0);
  const Tensor far = where(is_near, 1, x);
  const Tensor series = power_series(
      square(near), std::array{-1.0 / 3, 1.0 / 30, -1.0 / 840, 1.0 / 45360, -1.0 / 3991680});
  return where(is_near, near * series, (cos(far) - (sin(far) / far)) / far);
}

Tensor airy_ai_slope(const Tensor& x) { return call<"strata::airy_ai_slope">(x); }

/// `slope` is given float64, in which its terms have room to cancel.
void define_bessel(Library& lib, std::string_view schema, Tensor (*slope)(const Tensor&),
                   bool in_place = false, SourceLocation where = {}) {
  define_pointwise(lib, schema, {.dtype = to_floating, .in_place = in_place}, where)
      .vjp([slope](const Tensor& grad, const Tensor& x) { return grad * slope(to_double(x)); },
           where);
}

void define_plain_bessels(Library& lib) {
  define_bessel(lib, "special_bessel_j0(Tensor self) -> Tensor",
                [](const Tensor& x) { return -special_bessel_j1(x); });
  define_bessel(lib, "special_bessel_j1(Tensor self) -> Tensor", [](const Tensor& x) {
    return special_bessel_j0(x) - bessel_quotient(special_bessel_j1(x), x, -1);
  });
  define_bessel(lib, "special_bessel_y0(Tensor self) -> Tensor",
                [](const Tensor& x) { return -special_bessel_y1(x); });
  define_bessel(lib, "special_bessel_y1(Tensor self) -> Tensor",
                [](const Tensor& x) { return special_bessel_y0(x) - (special_bessel_y1(x) / x); });
  define_bessel(lib, "special_spherical_bessel_j0(Tensor x) -> Tensor", spherical_j0_slope);
}

void define_modified_bessels(Library& lib) {
  define_bessel(lib, "i0(Tensor self) -> Tensor", special_i1, true);
  define_bessel(lib, "special_i1(Tensor self) -> Tensor",
                [](const Tensor& x) { return i0(x) - bessel_quotient(special_i1(x), x, 1); });
  define_bessel(lib, "special_i0e(Tensor self) -> Tensor", i0e_slope);
  define_bessel(lib, "special_i1e(Tensor self) -> Tensor", i1e_slope);
  define_bessel(lib, "special_modified_bessel_k0(Tensor self) -> Tensor",
                [](const Tensor& x) { return -special_modified_bessel_k1(x); });
  define_bessel(lib, "special_modified_bessel_k1(Tensor self) -> Tensor", [](const Tensor& x) {
    return -special_modified_bessel_k0(x) - (special_modified_bessel_k1(x) / x);
  });
  define_bessel(lib, "special_scaled_modified_bessel_k0(Tensor x) -> Tensor", k0e_slope);
  define_bessel(lib, "special_scaled_modified_bessel_k1(Tensor x) -> Tensor", k1e_slope);
  define_synonym(lib, "special_i0", "i0");
  define_synonym(lib, "special_modified_bessel_i0", "i0");
  define_synonym(lib, "special_modified_bessel_i1", "special_i1");
}

Values kaiser_window_composite(const Op& op, Arguments args) {
  const auto length = args[0].as<int64_t>();
  const DType dtype =
      named_argument(op, args, "dtype").as<std::optional<DType>>().value_or(default_dtype);
  const auto device = named_argument(op, args, "device").as<std::optional<Device>>();
  require_floating(dtype, "dtype");
  if (length < 0) {
    throw ValueError("argument 'window_length' is {}, but may not be negative", length);
  }
  if (length <= 1) {
    return {ones({length}, {dtype, device})};
  }
  const bool is_periodic =
      named_argument(op, args, "periodic").as<std::optional<bool>>().value_or(true);
  const double beta =
      std::abs(named_argument(op, args, "beta").as<std::optional<double>>().value_or(12));
  const int64_t span = is_periodic ? length : length - 1;
  const Tensor place = arange(length, {DType::float64, device});
  const Tensor height = sqrt(place * (span - place)) * 2 / span * beta;
  // Unscaled, both would overflow for a large `beta`.
  const Tensor ratio = special_i0e(height) / special_i0e(new_full(height, {}, beta));
  return {to(ratio * exp(height - beta), dtype)};
}

}  // namespace

void define_bessel_ops(Builtins& libs) {
  define_plain_bessels(libs.aten);
  define_modified_bessels(libs.aten);
  define_bessel(libs.aten, "special_airy_ai(Tensor x) -> Tensor", airy_ai_slope);
  define_bessel(libs.strata, "airy_ai_slope(Tensor x) -> Tensor",
                [](const Tensor& x) { return x * special_airy_ai(x); });
  for (const std::string_view form :
       {"(int window_length", ".periodic(int window_length, bool periodic",
        ".beta(int window_length, bool periodic, float beta"}) {
    libs.aten
        .define(fmt::format("kaiser_window{}, *, ScalarType? dtype=None, Layout? layout=None, "
                            "Device? device=None, bool? pin_memory=None) -> Tensor",
                            form))
        .composite(kaiser_window_composite);
  }
}

}  // namespace strata
