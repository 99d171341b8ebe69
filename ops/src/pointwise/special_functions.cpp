// Pointwise primitives that few programs spend their time in. Most work on one element at a time.
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/special.h>

#include <cmath>
#include <numbers>

#include "cpu/special_math.h"
#include "families/derived.h"
#include "families/pointwise.h"
#include "support/precision.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/special_functions.cpp"
#include "cpu/simd.h"
// These are compiled for each target.
#include "cpu/block_loop-inl.h"
#include "cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

/// Works in float64, whatever the dtype. A lone input is passed twice.
void map_reals(Block block, double (*formula)(double, double)) {
  if (block.in[1] == nullptr) {
    block.in[1] = block.in[0];
    block.repeated |= 2U;
  }
  if (block.dtype == DType::float64) {
    map_pairs<double>(block, formula);
  } else {
    map_pairs<float>(block, formula);
  }
}

void erfc_loop(const Block& block) {
  map_reals(block, [](double x, double) { return std::erfc(x); });
}

void erfinv_loop(const Block& block) {
  map_reals(block, [](double y, double) { return cpu::erfinv(y); });
}

void lgamma_loop(const Block& block) {
  map_reals(block, [](double x, double) {
    int sign = 0;  // std::lgamma keeps this in a global.
    return lgamma_r(x, &sign);
  });
}

void polygamma_loop(const Block& block) { map_reals(block, cpu::polygamma); }

void hypot_loop(const Block& block) {
  map_reals(block, [](double a, double b) { return std::hypot(a, b); });
}

void copysign_loop(const Block& block) {
  map_floats<2>(block, [](auto a, auto b) HWY_ATTR { return hn::CopySign(a, b); });
}

void logaddexp_loop(const Block& block) {
  map_floats<2>(block, [](auto a, auto b) HWY_ATTR {
    const auto gap = hn::IfThenZeroElse(a == b, hn::Abs(a - b));  // Infinities too may be equal.
    return hn::IfThenElse(a < b, b, a) + vec::log1p(vec::exp(hn::Neg(gap)));
  });
}

// A count that is negative or too large shifts every bit out.
void left_shift_loop(const Block& block) {
  map_pairs<int64_t>(block, [](uint64_t bits, uint64_t count) {
    return static_cast<int64_t>(count < 64 ? bits << count : 0);
  });
}

void right_shift_loop(const Block& block) {
  map_pairs<int64_t>(
      block, [](int64_t bits, uint64_t count) { return bits >> (count < 64 ? count : 63); });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {
namespace {

constexpr double erf_peak = 2 * std::numbers::inv_sqrtpi;

Pointwise of_reals(cpu::BlockFunction loop) {
  return {.loop = loop, .dtype = to_floating, .in_place = true};
}

DType polygamma_dtype(const PointwiseCall& call) {
  if (const auto n = call.args[0].as<int64_t>(); n < 0) {
    throw ValueError("argument 'n' is {}, but may not be negative", n);
  }
  return to_floating(call);
}

void define_gamma_functions(Library& lib) {
  define_pointwise(lib, "lgamma(Tensor self) -> Tensor", of_reals(STRATA_LOOP(lgamma_loop)))
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * digamma(widen(x)); });
  define_pointwise(lib, "polygamma(int n, Tensor self) -> Tensor",
                   {.loop = STRATA_LOOP(polygamma_loop), .dtype = polygamma_dtype})
      .vjp([](const Tensor& grad, int64_t n, const Tensor& x) {
        return grad * polygamma(n + 1, widen(x));
      });
  define_assigning_form(lib, lib.define("digamma(Tensor self) -> Tensor")
                                 .composite([](const Tensor& self) { return polygamma(0, self); })
                                 .tag(Tag::pointwise));
}

void define_binary_functions(Library& lib) {
  define_pointwise(lib, "logaddexp(Tensor self, Tensor other) -> Tensor",
                   {.loop = STRATA_LOOP(logaddexp_loop), .dtype = only_floating})
      .vjp(per_argument([](const Tensor& grad, const Tensor& a,
                           const Tensor& b) { return grad * sigmoid(widen(a) - widen(b)); },
                        [](const Tensor& grad, const Tensor& a, const Tensor& b) {
                          return grad * sigmoid(widen(b) - widen(a));
                        }));

  define_pointwise(lib, "hypot(Tensor self, Tensor other) -> Tensor",
                   {.loop = STRATA_LOOP(hypot_loop), .dtype = only_floating, .in_place = true})
      .vjp(per_argument([](const Tensor& grad, const Result& length,
                           const Tensor& a) { return grad * (widen(a) / widen(length)); },
                        [](const Tensor& grad, const Result& length, Unused, const Tensor& b) {
                          return grad * (widen(b) / widen(length));
                        }));

  define_pointwise(lib, "copysign.Tensor(Tensor self, Tensor other) -> Tensor",
                   of_reals(STRATA_LOOP(copysign_loop)))
      .vjp(per_argument([](const Tensor& grad, const Result& y,
                           const Tensor& x) { return grad * (sign(y) * sign(x)); },
                        zero_gradient));
  define_forwarder(lib, "copysign.Scalar(Tensor self, Scalar other) -> Tensor", "copysign.Tensor");
  define_forwarder(lib, "copysign_.Scalar(Tensor(a!) self, Scalar other) -> Tensor(a!)",
                   "copysign_.Tensor");
}

DType shift_dtype(const PointwiseCall& call) {
  if (!is_integer(call.promoted)) {
    call.refuse(is_floating(call.dtype_of(1)) ? 1 : 0, "of an integer dtype");
  }
  return call.promoted;
}

/// `side` is "left" or "right". Python's `<<` and `<<=` have names of their own.
void define_shift(Library& lib, std::string_view side, cpu::BlockFunction loop) {
  const std::string name = fmt::format("bitwise_{}_shift", side);
  define_pointwise(lib, name + ".Tensor(Tensor self, Tensor other) -> Tensor",
                   {.loop = loop, .dtype = shift_dtype, .in_place = true});
  define_forwarder(lib, name + ".Scalar_Tensor(Scalar self, Tensor other) -> Tensor",
                   name + ".Tensor");
  define_forwarder(lib, name + ".Tensor_Scalar(Tensor self, Scalar other) -> Tensor",
                   name + ".Tensor");
  define_forwarder(lib, name + "_.Tensor_Scalar(Tensor(a!) self, Scalar other) -> Tensor(a!)",
                   name + "_.Tensor");
  for (const auto& [overload, original] :
       {std::pair{"Tensor", ".Tensor"}, {"Scalar", ".Tensor_Scalar"}}) {
    define_synonym(lib, fmt::format("__{}shift__.{}", side[0], overload), name + original);
    define_synonym(lib, fmt::format("__i{}shift__.{}", side[0], overload), name + "_" + original);
  }
}

}  // namespace

void define_special_function_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_pointwise(lib, "erfc(Tensor self) -> Tensor", of_reals(STRATA_LOOP(erfc_loop)))
      .vjp([](const Tensor& grad, const Tensor& x) {
        return -erf_peak * exp(-square(widen(x))) * grad;
      });
  define_pointwise(lib, "erfinv(Tensor self) -> Tensor", of_reals(STRATA_LOOP(erfinv_loop)))
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Result& y) {
        return exp(square(widen(y))) / erf_peak * grad;
      });
  define_gamma_functions(lib);
  define_binary_functions(lib);
  define_shift(lib, "left", STRATA_LOOP(left_shift_loop));
  define_shift(lib, "right", STRATA_LOOP(right_shift_loop));
}

Tensor erfc(const Tensor& self) { return call<"aten::erfc">(self); }
Tensor erfinv(const Tensor& self) { return call<"aten::erfinv">(self); }
Tensor lgamma(const Tensor& self) { return call<"aten::lgamma">(self); }
Tensor digamma(const Tensor& self) { return call<"aten::digamma">(self); }
Tensor polygamma(int64_t n, const Tensor& self) { return call<"aten::polygamma">(n, self); }
Tensor logaddexp(const Tensor& self, const Tensor& other) {
  return call<"aten::logaddexp">(self, other);
}

}  // namespace strata
#endif
