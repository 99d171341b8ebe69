// Pointwise primitives that few programs spend their time in.
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/special.h>

#include <numbers>

#include "families/derived.h"
#include "families/pointwise.h"
#include "support/precision.h"

namespace strata {
namespace {

constexpr double erf_peak = 2 * std::numbers::inv_sqrtpi;

DType polygamma_dtype(const PointwiseCall& call) {
  if (const auto n = call.args[0].as<int64_t>(); n < 0) {
    throw ValueError("argument 'n' is {}, but may not be negative", n);
  }
  return to_floating(call);
}

void define_gamma_functions(Library& lib) {
  define_pointwise(lib, "lgamma(Tensor self) -> Tensor", real_function)
      .vjp([](const Tensor& grad, const Tensor& x) { return grad * digamma(widen(x)); });
  define_pointwise(lib, "polygamma(int n, Tensor self) -> Tensor", {.dtype = polygamma_dtype})
      .vjp([](const Tensor& grad, int64_t n, const Tensor& x) {
        return grad * polygamma(n + 1, widen(x));
      });
  define_assigning_form(lib, lib.define("digamma(Tensor self) -> Tensor")
                                 .composite([](const Tensor& self) { return polygamma(0, self); })
                                 .tag(Tag::pointwise));
}

void define_binary_functions(Library& lib) {
  define_pointwise(lib, "logaddexp(Tensor self, Tensor other) -> Tensor",
                   {.dtype = only_floating, .complex = OnComplex::holomorphic})
      .vjp(per_argument([](const Tensor& grad, const Tensor& a,
                           const Tensor& b) { return grad * sigmoid(widen(a) - widen(b)); },
                        [](const Tensor& grad, const Tensor& a, const Tensor& b) {
                          return grad * sigmoid(widen(b) - widen(a));
                        }));

  define_pointwise(lib, "hypot(Tensor self, Tensor other) -> Tensor",
                   {.dtype = only_floating, .in_place = true})
      .vjp(per_argument([](const Tensor& grad, const Result& length,
                           const Tensor& a) { return grad * (widen(a) / widen(length)); },
                        [](const Tensor& grad, const Result& length, Unused, const Tensor& b) {
                          return grad * (widen(b) / widen(length));
                        }));

  define_pointwise(lib, "copysign.Tensor(Tensor self, Tensor other) -> Tensor", real_function)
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
void define_shift(Library& lib, std::string_view side) {
  const std::string name = fmt::format("bitwise_{}_shift", side);
  define_pointwise(lib, name + ".Tensor(Tensor self, Tensor other) -> Tensor",
                   {.dtype = shift_dtype, .in_place = true});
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
  define_pointwise(lib, "erfc(Tensor self) -> Tensor", real_function)
      .vjp([](const Tensor& grad, const Tensor& x) {
        return -erf_peak * exp(-square(widen(x))) * grad;
      });
  define_pointwise(lib, "erfinv(Tensor self) -> Tensor", real_function)
      .tag(Tag::autocast_wide)
      .vjp([](const Tensor& grad, const Result& y) {
        return exp(square(widen(y))) / erf_peak * grad;
      });
  define_gamma_functions(lib);
  define_binary_functions(lib);
  define_shift(lib, "left");
  define_shift(lib, "right");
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
