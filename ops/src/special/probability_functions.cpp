// The tails of the normal and the gamma distribution, and relatives of the gamma function.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/special.h>
#include <strata/kernels/special_functions.h>
#include <strata/kernels/views.h>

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

constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

/// The two terms of the slope cancel far to the right, where an asymptotic series stands in.
Tensor erfcx_slope(const Tensor& x) {
  const Tensor is_far = x > 30;
  const Tensor t = square(reciprocal(where(is_far, x, 1))) / 2;
  const Tensor series =
      t * power_series(t, std::array{-1.0, 3.0, -15.0, 105.0, -945.0, 10395.0, -135135.0});
  return 2 * where(is_far, series * std::numbers::inv_sqrtpi,
                   (x * special_erfcx(x)) - std::numbers::inv_sqrtpi);
}

/// The density over the distribution function. On the left both would underflow.
Tensor log_ndtr_slope(const Tensor& x) {
  const Tensor is_left = x < 0;
  const Tensor right = where(is_left, 0, x);
  return normal_peak * where(is_left,
                             2 / special_erfcx(where(is_left, x, 0) / -std::numbers::sqrt2),
                             exp(square(right) / -2) / special_ndtr(right));
}

void define_normal_tails(Library& lib) {
  constexpr PointwiseRule rule{.dtype = to_floating};
  define_pointwise(lib, "special_erfcx(Tensor self) -> Tensor", rule)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * erfcx_slope(to_double(x)); });
  define_pointwise(lib, "special_log_ndtr(Tensor self) -> Tensor", rule)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * log_ndtr_slope(to_double(x)); });
  define_pointwise(lib, "special_ndtri(Tensor self) -> Tensor", rule)
      .vjp([](const Tensor& grad, const Tensor& p) {
        return grad * exp(square(special_ndtri(to_double(p))) / 2) / normal_peak;
      });
}

/// A float64 copy that is no number, since functions of those give float32.
Tensor double_operand(const Tensor& x) { return to_copy(x, DType::float64); }

Tensor gamma_density(const Tensor& a, const Tensor& x) {
  const Tensor shape = double_operand(a);
  const Tensor point = double_operand(x);
  // The first term is 0 where the shape is 1, whatever the point.
  const Tensor plain = xlogy(shape - 1, point) - point - lgamma(shape);
  // Those terms cancel near the mean of a large shape, but not by Stirling's formula.
  const Tensor is_central = (shape > 1e4) & (abs(point - shape) < shape / 2);
  const Tensor mean = where(is_central, shape, 1);
  const Tensor excess = where(is_central, point - shape, 0) / mean;
  const Tensor central = (mean * (log1p(excess) - excess)) - log1p(excess) -
                         ((log(mean) + std::log(2 * std::numbers::pi)) / 2) - (1 / (12 * mean));
  return where(isinf(point), 0, exp(where(is_central, central, plain)));
}

/// `sign` is 1 for the lower tail, and -1 for the upper.
void define_incomplete_gamma(Library& lib, std::string_view name, double sign) {
  define_pointwise(lib, fmt::format("{}(Tensor self, Tensor other) -> Tensor", name),
                   {.dtype = only_floating, .in_place = true})
      .vjp(per_argument(
          [sign](const Tensor& grad, const Tensor& a, const Tensor& x) {
            // The tail shrinks by as much as moving the point with the shape would add.
            const Tensor density = gamma_density(a, x);
            const Tensor pace =
                call<"aten::_standard_gamma_grad">(double_operand(a), double_operand(x));
            return grad * where((density == 0) | (x == 0), 0, density * pace * -sign);
          },
          [sign](const Tensor& grad, const Tensor& a, const Tensor& x) {
            return grad * (gamma_density(a, x) * sign);
          }));
}

Tensor mvlgamma_composite(const Tensor& self, int64_t p) {
  require_real(self.dtype(), "self");
  if (self.dtype() == DType::boolean) {
    throw TypeError("argument 'self' is bool, but must hold numbers; convert it with to()");
  }
  if (p < 1) {
    throw ValueError("argument 'p' is {}, but must be at least 1", p);
  }
  const Tensor x = to_double(self);
  const auto order = static_cast<double>(p);
  const Tensor shifts = arange(p, x.options()) / 2;
  const Tensor total = sum(lgamma(x.unsqueeze(-1) - shifts), {-1}) +
                       (order * (order - 1) / 4 * std::log(std::numbers::pi));
  return to(total, is_floating(self.dtype()) ? self.dtype() : default_dtype);
}

void define_zeta(Builtins& libs) {
  define_pointwise(libs.strata, "zeta_grad(Tensor self, Tensor other) -> Tensor",
                   {.dtype = only_floating})
      .vjp([](const Tensor& /*grad*/) -> Gradients {
        throw ValueError(
            "special_zeta has only a first derivative by its exponent; detach() the exponent, or "
            "the first gradient");
      });
  Library& lib = libs.aten;
  define_pointwise(lib, "special_zeta(Tensor self, Tensor other) -> Tensor", {.dtype = to_floating})
      .vjp(per_argument(
          [](const Tensor& grad, const Tensor& s, const Tensor& q) {
            return grad * call<"strata::zeta_grad">(double_operand(s), double_operand(q));
          },
          [](const Tensor& grad, const Tensor& s, const Tensor& q) {
            const Tensor exponent = double_operand(s);
            return grad * (special_zeta(exponent + 1, double_operand(q)) * -exponent);
          }));
  define_forwarder(lib, "special_zeta.self_scalar(Scalar self, Tensor other) -> Tensor",
                   "special_zeta");
  define_forwarder(lib, "special_zeta.other_scalar(Tensor self, Scalar other) -> Tensor",
                   "special_zeta");
}

}  // namespace

void define_probability_function_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_normal_tails(lib);
  define_incomplete_gamma(lib, "igamma", 1);
  define_incomplete_gamma(lib, "igammac", -1);
  define_pointwise(lib, "_standard_gamma_grad(Tensor self, Tensor output) -> Tensor",
                   {.dtype = only_floating})
      .vjp([](const Tensor& /*grad*/) -> Gradients {
        throw ValueError(
            "gamma draws and incomplete gamma functions have only a first derivative by their "
            "shape; detach() the shape, or the first gradient");
      });
  define_zeta(libs);
  define_assigning_form(lib, lib.define("mvlgamma(Tensor self, int p) -> Tensor")
                                 .composite(mvlgamma_composite)
                                 .tag(Tag::pointwise));
  lib.define("polygamma_(Tensor(a!) self, int n) -> Tensor(a!)")
      .composite([](const Tensor& self, int64_t n) {
        require_floating(self.dtype(), "self");
        return copy_(self, polygamma(n, clone(self)));  // Backward needs the old elements.
      })
      .tag(Tag::pointwise);
  define_synonym(lib, "special_gammainc", "igamma");
  define_synonym(lib, "special_gammaincc", "igammac");
  define_synonym(lib, "special_multigammaln", "mvlgamma");
  lib.define("special_round(Tensor self, *, int decimals=0) -> Tensor")
      .composite([](const Tensor& self, int64_t decimals) { return round(self, decimals); })
      .tag(Tag::pointwise);
}

}  // namespace strata
