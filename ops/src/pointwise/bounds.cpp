// Keeping elements within bounds.
#include <strata/kernels/pointwise.h>

#include <cmath>
#include <limits>

#include "families/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/bounds.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

void maximum_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::maximum(a, b); });
}

void minimum_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::minimum(a, b); });
}

void clamp_loop(const Block& block) {
  if (block.in[2] == nullptr) {
    maximum_loop(block);
  } else if (block.in[1] == nullptr) {
    Block upper = block;
    upper.in[1] = block.in[2];
    upper.repeated = (block.repeats(0) ? 1U : 0U) | (block.repeats(2) ? 2U : 0U);
    minimum_loop(upper);
  } else {
    map_numbers<3>(block, [](auto x, auto low, auto high)
                              HWY_ATTR { return vec::minimum(vec::maximum(x, low), high); });
  }
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::float16: return 0x1.ffcp15;
    case DType::bfloat16: return 0x1.fep127;
    case DType::float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

void nan_to_num_loop(const Block& block) {
  if (!is_floating(block.dtype)) {
    map_integers<1>(block, [](auto x) HWY_ATTR { return x; });
    return;
  }
  const double for_nan = number_at(block, 1, 0);
  const double highest = number_at(block, 2, largest_finite(block.dtype));
  const double lowest = number_at(block, 3, -largest_finite(block.dtype));
  map_floats<1>(block, [=](auto x) HWY_ATTR {
    auto y = hn::IfThenElse(vec::differs(x, x), vec::splat(x, for_nan), x);
    y = hn::IfThenElse(x == vec::splat(x, INFINITY), vec::splat(x, highest), y);
    return hn::IfThenElse(x == vec::splat(x, -INFINITY), vec::splat(x, lowest), y);
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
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
  define_pointwise(lib, "maximum(Tensor self, Tensor other) -> Tensor",
                   {.loop = STRATA_LOOP(maximum_loop)})
      .vjp(per_argument(if_larger, if_smaller));
  define_pointwise(lib, "minimum(Tensor self, Tensor other) -> Tensor",
                   {.loop = STRATA_LOOP(minimum_loop)})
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
  call.require_room(1);
  call.require_room(2);
  (void)clamp_by_tensors_dtype(call);
  return not_bool(call);
}

Tensor clamp_vjp(const Tensor& grad, const Tensor& self, const std::optional<Scalar>& min,
                 const std::optional<Scalar>& max) {
  const Tensor above_min = min ? where(self > *min, grad, 0) : grad;
  return max ? where(self < *max, above_min, 0) : above_min;
}

// With tensors for bounds, the gradients are those of `minimum(maximum(self, min), max)`.

Tensor raised(const Tensor& self, const Tensor& min) {
  return min.defined() ? maximum(self, min) : self;
}

Tensor if_not_capped(const Tensor& grad, const Tensor& self, const Tensor& min, const Tensor& max) {
  return max.defined() ? if_smaller(grad, raised(self, min), max) : grad;
}

Tensor clamped_vjp(const Tensor& grad, const Tensor& self, const Tensor& min, const Tensor& max) {
  const Tensor rest = if_not_capped(grad, self, min, max);
  return min.defined() ? if_larger(rest, self, min) : rest;
}

Tensor min_vjp(const Tensor& grad, const Tensor& self, const Tensor& min, const Tensor& max) {
  return if_smaller(if_not_capped(grad, self, min, max), self, min);
}

Tensor max_vjp(const Tensor& grad, const Tensor& self, const Tensor& min, const Tensor& max) {
  return if_larger(grad, raised(self, min), max);
}

void define_clamp(Library& lib) {
  const cpu::BlockFunction loop = STRATA_LOOP(clamp_loop);
  define_pointwise(lib, "clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
                   {.loop = loop, .dtype = clamp_dtype, .in_place = true})
      .vjp(clamp_vjp);
  define_pointwise(lib, "clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor",
                   {.loop = loop, .dtype = clamp_by_tensors_dtype, .in_place = true})
      .vjp(per_argument(clamped_vjp, min_vjp, max_vjp));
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
      {.loop = STRATA_LOOP(nan_to_num_loop), .operands = 1, .in_place = true})
      .vjp([](const Tensor& grad, const Tensor& self) { return where(isfinite(self), grad, 0); });
}

}  // namespace strata
#endif
