// Keeping elements within bounds.
#include <strata/core/promotion.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/pointwise.h>

#include "families/pointwise.h"

namespace strata {
namespace {

// An operand gets all of the gradient where it wins, and half at a tie.

Tensor if_larger(const Tensor& grad, const Tensor& self, const Tensor& other) {
  return where(self < other, 0, where(self == other, grad / 2, grad));
}

Tensor if_smaller(const Tensor& grad, const Tensor& self, const Tensor& other) {
  return if_larger(grad, other, self);  // NOLINT(readability-suspicious-call-argument)
}

void define_maximum_and_minimum(Library& lib) {
  define_pointwise(lib, "maximum(Tensor self, Tensor other) -> Tensor", {})
      .vjp(per_argument(if_larger, if_smaller));
  define_pointwise(lib, "minimum(Tensor self, Tensor other) -> Tensor", {})
      .vjp(per_argument(if_smaller, if_larger));
  lib.define("max.other(Tensor self, Tensor other) -> Tensor")
      .composite([](const Tensor& self, const Tensor& other) { return maximum(self, other); })
      .tag(Tag::pointwise);
  lib.define("min.other(Tensor self, Tensor other) -> Tensor")
      .composite([](const Tensor& self, const Tensor& other) { return minimum(self, other); })
      .tag(Tag::pointwise);
}

DType clamp_by_tensors_dtype(const PointwiseCall& call) {
  if (call.args[1].is_none() && call.args[2].is_none()) {
    throw ValueError("arguments 'min' and 'max' are both absent; give at least one");
  }
  return call.promoted;
}

DType clamp_dtype(const PointwiseCall& call) {
  // A bound may be written as a complex number, if its imaginary part is 0.
  const PointwiseCall real{call.schema, call.args, to_real(call.promoted)};
  real.require_room(1);
  real.require_room(2);
  (void)clamp_by_tensors_dtype(real);
  return is_complex(call.promoted) ? promoted_dtype(call.args[0].as<Tensor>().spec(), Scalar(0.0))
                                   : not_bool(real);
}

Tensor clamp_vjp(const Tensor& grad, const Tensor& self, const std::optional<Scalar>& min,
                 const std::optional<Scalar>& max) {
  const auto as_real = [](const Scalar& x) { return x.is_complex() ? Scalar(x.to<double>()) : x; };
  const Tensor above_min = min ? where(self > as_real(*min), grad, 0) : grad;
  return max ? where(self < as_real(*max), above_min, 0) : above_min;
}

// With tensors for bounds, the gradients are those of `minimum(maximum(self, min), max)`.

Tensor at_least_min(const Tensor& self, const Tensor& min) {
  return min.defined() ? maximum(self, min) : self;
}

Tensor if_not_capped(const Tensor& grad, const Tensor& self, const Tensor& min, const Tensor& max) {
  return max.defined() ? if_smaller(grad, at_least_min(self, min), max) : grad;
}

Tensor clamped_vjp(const Tensor& grad, const Tensor& self, const Tensor& min, const Tensor& max) {
  const Tensor rest = if_not_capped(grad, self, min, max);
  return min.defined() ? if_larger(rest, self, min) : rest;
}

Tensor lower_bound_vjp(const Tensor& grad, const Tensor& self, const Tensor& min,
                       const Tensor& max) {
  return if_smaller(if_not_capped(grad, self, min, max), self, min);
}

Tensor upper_bound_vjp(const Tensor& grad, const Tensor& self, const Tensor& min,
                       const Tensor& max) {
  return if_larger(grad, at_least_min(self, min), max);
}

void define_clamp(Library& lib) {
  define_pointwise(lib, "clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
                   {.dtype = clamp_dtype, .in_place = true})
      .vjp(clamp_vjp);
  define_pointwise(lib, "clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor",
                   {.dtype = clamp_by_tensors_dtype, .in_place = true})
      .vjp(per_argument(clamped_vjp, lower_bound_vjp, upper_bound_vjp));
}

/// Each part of a complex number is replaced on its own.
Tensor if_finite(const Tensor& grad, const Tensor& self) {
  if (is_complex(self.dtype())) {
    return complex(if_finite(real(grad), real(self)), if_finite(imag(grad), imag(self)));
  }
  return where(isfinite(self), grad, 0);
}

void define_one_sided_clamps(Library& lib) {
  lib.define("clamp_min(Tensor self, Scalar min) -> Tensor")
      .composite([](const Tensor& self, const Scalar& min) { return clamp(self, min); })
      .tag(Tag::pointwise);
  lib.define("clamp_min_(Tensor(a!) self, Scalar min) -> Tensor(a!)")
      .composite([](const Tensor& self, const Scalar& min) { return clamp_(self, min); })
      .tag(Tag::pointwise);
  lib.define("clamp_max(Tensor self, Scalar max) -> Tensor")
      .composite(
          [](const Tensor& self, const Scalar& max) { return clamp(self, std::nullopt, max); })
      .tag(Tag::pointwise);
  lib.define("clamp_max_(Tensor(a!) self, Scalar max) -> Tensor(a!)")
      .composite(
          [](const Tensor& self, const Scalar& max) { return clamp_(self, std::nullopt, max); })
      .tag(Tag::pointwise);
  lib.define("clamp_min.Tensor(Tensor self, Tensor min) -> Tensor")
      .composite([](const Tensor& self, const Tensor& min) { return clamp(self, min); })
      .tag(Tag::pointwise);
  lib.define("clamp_min_.Tensor(Tensor(a!) self, Tensor min) -> Tensor(a!)")
      .composite([](const Tensor& self, const Tensor& min) { return clamp_(self, min); })
      .tag(Tag::pointwise);
  lib.define("clamp_max.Tensor(Tensor self, Tensor max) -> Tensor")
      .composite([](const Tensor& self, const Tensor& max) { return clamp(self, Tensor(), max); })
      .tag(Tag::pointwise);
  lib.define("clamp_max_.Tensor(Tensor(a!) self, Tensor max) -> Tensor(a!)")
      .composite([](const Tensor& self, const Tensor& max) { return clamp_(self, Tensor(), max); })
      .tag(Tag::pointwise);
}

}  // namespace

void define_bound_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_maximum_and_minimum(lib);
  define_clamp(lib);
  define_one_sided_clamps(lib);
  define_pointwise(
      lib,
      "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
      {.operands = 1, .complex = OnComplex::takes, .in_place = true})
      .vjp(if_finite);
}

}  // namespace strata
