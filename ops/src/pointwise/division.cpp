// Quotients and remainders.
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <cmath>
#include <limits>

#include "families/pointwise.h"
#include "support/precision.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/division.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

struct Division {
  int64_t quotient;
  int64_t remainder;
};

/// Every division of integers comes here, since two cases would trap.
Division divide(int64_t a, int64_t b, bool floors) {
  if (b == 0) {
    throw ValueError("argument 'other' holds a zero, which integers cannot be divided by");
  }
  if (b == -1) {  // The lowest int64 wraps to itself.
    return {static_cast<int64_t>(0 - static_cast<uint64_t>(a)), 0};
  }
  const bool overshoots = floors && a % b != 0 && (a < 0) != (b < 0);
  return {(a / b) - (overshoots ? 1 : 0), (a % b) + (overshoots ? b : 0)};
}

/// `std::fmod`, which is exact.
template <class V>
HWY_INLINE V truncated_remainder(V a, V b) {
#if HWY_NATIVE_FMA
  // While the quotient is a small integer, rounding makes it at most one too large, and a fused
  // product leaves nothing to round.
  constexpr auto small = 1 / std::numeric_limits<vec::Lane<V>>::epsilon();
  const V x = hn::Abs(a);
  const V y = hn::Abs(b);
  const V quotient = hn::Trunc(x / y);
  if (hn::AllFalse(hn::DFromV<V>(), quotient >= vec::splat(a, small))) {
    const V rest = hn::IfThenElse(x < y, x, hn::NegMulAdd(quotient, y, x));
    return hn::CopySign(hn::IfThenElse(rest < vec::splat(a, 0), rest + y, rest), a);
  }
#endif
  for (size_t i = 0; i != hn::MaxLanes(hn::DFromV<V>()); ++i) {
    a = hn::InsertLane(a, i, std::fmod(hn::ExtractLane(a, i), hn::ExtractLane(b, i)));
  }
  return a;
}

/// Where the truncated quotient that left `rest` is one more than the floored one.
template <class V>
HWY_INLINE auto overshoots(V rest, V b) {
  const V zero = vec::splat(b, 0);
  return hn::Or(hn::And(rest<zero, b> zero), hn::And(rest > zero, b < zero));
}

// Not `floor(a / b)`, whose rounding can cross an integer: 1 / 0.1 floors to 9.
template <class V>
HWY_INLINE V floored_quotient(V a, V b) {
  const V zero = vec::splat(a, 0);
  const V one = vec::splat(a, 1);
  const V rest = truncated_remainder(a, b);
  const V nearly_whole = ((a - rest) / b) - hn::IfThenElseZero(overshoots(rest, b), one);
  const V below = hn::Floor(nearly_whole);
  const V whole = hn::IfThenElse(nearly_whole - below > vec::splat(a, 0.5), below + one, below);
  return hn::IfThenElse(b == zero, a / b, hn::CopySign(whole, a / b));
}

void div_loop(const Block& block) {
  const bool floors = block.option == "floor";
  if (block.option.empty()) {
    map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return a / b; });
  } else if (!is_floating(block.dtype)) {
    map_pairs<int64_t>(block, [=](int64_t a, int64_t b) { return divide(a, b, floors).quotient; });
  } else if (floors) {
    map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return floored_quotient(a, b); });
  } else {
    map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return hn::Trunc(a / b); });
  }
}

void map_remainders(const Block& block, bool floors) {
  if (is_floating(block.dtype)) {
    map_floats<2>(block, [=](auto a, auto b) HWY_ATTR {
      const auto rest = truncated_remainder(a, b);
      return floors ? hn::IfThenElse(overshoots(rest, b), rest + b, rest) : rest;
    });
  } else {
    map_pairs<int64_t>(block, [=](int64_t a, int64_t b) { return divide(a, b, floors).remainder; });
  }
}

void remainder_loop(const Block& block) { map_remainders(block, true); }
void fmod_loop(const Block& block) { map_remainders(block, false); }

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

using RoundingMode = std::optional<std::string>;

template <class Other>
Tensor dividend_vjp(const Tensor& grad, Unused /*self*/, const Other& other) {
  return widen_range(grad) / other;
}

// The quotient is the result, so it is in range. Divided again before it meets `grad`, it may not
// be.
Tensor divisor_vjp(const Tensor& grad, const Tensor& self, const Tensor& other) {
  const Tensor divisor = widen(other);
  return -widen(grad) * (widen(self) / divisor) / divisor;
}

template <class Other>
Tensor rounded_dividend_vjp(const Tensor& grad, Unused self, const Other& other,
                            const RoundingMode& mode) {
  return mode ? zeros_like(grad) : dividend_vjp(grad, self, other);
}

Tensor rounded_divisor_vjp(const Tensor& grad, const Tensor& self, const Tensor& other,
                           const RoundingMode& mode) {
  return mode ? zeros_like(grad) : divisor_vjp(grad, self, other);
}

DType whole_division_dtype(const PointwiseCall& call) {
  // A number is no data, so fakes report it too.
  if (const Value& other = call.args[1];
      other.is_number() && other.as<Scalar>().is(0) && is_integer(call.promoted) &&
      !guard_or_false(call.args[0].as<Tensor>().sym_numel() == 0)) {
    throw ValueError("argument 'other' is 0, which integers cannot be divided by");
  }
  return not_bool(call);
}

DType rounded_div_dtype(const PointwiseCall& call) {
  if (call.args[2].is_none()) {
    return to_floating(call);
  }
  if (const auto& mode = call.args[2].as<std::string>(); mode != "trunc" && mode != "floor") {
    throw ValueError("argument 'rounding_mode' is '{}', but must be 'trunc', 'floor' or absent",
                     mode);
  }
  return whole_division_dtype(call);
}

void define_quotients(Library& lib) {
  Pointwise div{.loop = STRATA_LOOP(div_loop), .dtype = to_floating, .exact = 1, .in_place = true};
  Pointwise rounded = div;
  rounded.dtype = rounded_div_dtype;
  rounded.can_fail = true;

  define_pointwise(lib, "div.Scalar(Tensor self, Scalar other) -> Tensor", div)
      .vjp(dividend_vjp<Scalar>);
  div.out = true;
  define_pointwise(lib, "div.Tensor(Tensor self, Tensor other) -> Tensor", div)
      .vjp(per_argument(dividend_vjp<Tensor>, divisor_vjp));
  define_pointwise(
      lib, "div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor", rounded)
      .vjp(rounded_dividend_vjp<Scalar>);
  define_pointwise(
      lib, "div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor", rounded)
      .vjp(per_argument(rounded_dividend_vjp<Tensor>, rounded_divisor_vjp));
}

void define_floor_divide(Library& lib) {
  lib.define("floor_divide(Tensor self, Tensor other) -> Tensor")
      .composite([](const Tensor& self, const Tensor& other) { return div(self, other, "floor"); })
      .tag(Tag::pointwise);
  lib.define("floor_divide.Scalar(Tensor self, Scalar other) -> Tensor")
      .composite([](const Tensor& self, const Scalar& other) { return div(self, other, "floor"); })
      .tag(Tag::pointwise);
  lib.define("floor_divide_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)")
      .composite([](const Tensor& self, const Tensor& other) { return div_(self, other, "floor"); })
      .tag(Tag::pointwise);
  lib.define("floor_divide_.Scalar(Tensor(a!) self, Scalar other) -> Tensor(a!)")
      .composite([](const Tensor& self, const Scalar& other) { return div_(self, other, "floor"); })
      .tag(Tag::pointwise);
}

/// Defines what is left over by the division that is rounded in this `mode`.
void define_remainder(Library& lib, std::string_view name, cpu::BlockFunction loop,
                      const char* mode) {
  const Pointwise how{
      .loop = loop, .dtype = whole_division_dtype, .can_fail = true, .in_place = true};
  const auto by_dividend = [](const Tensor& grad) { return grad; };
  const auto by_divisor = [mode](const Tensor& grad, const Tensor& self, const Tensor& other) {
    return -grad * div(widen(self), widen(other), mode);
  };
  define_pointwise(lib, fmt::format("{}.Scalar(Tensor self, Scalar other) -> Tensor", name), how)
      .vjp(by_dividend);
  define_pointwise(lib, fmt::format("{}.Tensor(Tensor self, Tensor other) -> Tensor", name), how)
      .vjp(per_argument(by_dividend, by_divisor));
}

}  // namespace

void define_division_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_quotients(lib);
  define_floor_divide(lib);
  define_remainder(lib, "remainder", STRATA_LOOP(remainder_loop), "floor");
  define_remainder(lib, "fmod", STRATA_LOOP(fmod_loop), "trunc");
  lib.define("remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor")
      .composite([](const Scalar& self, const Tensor& other) { return self % other; })
      .tag(Tag::pointwise);
}

}  // namespace strata
#endif
