// Quotients and remainders.
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include "families/pointwise.h"
#include "support/precision.h"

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
  if (is_complex(call.promoted)) {
    call.refuse(is_complex(call.dtype_of(0)) ? 0 : 1, "real, for the quotient to be rounded");
  }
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
  const PointwiseRule div{
      .dtype = to_floating, .exact = 1, .complex = OnComplex::holomorphic, .in_place = true};
  const PointwiseRule rounded{
      .dtype = rounded_div_dtype, .exact = 1, .complex = OnComplex::holomorphic, .in_place = true};

  define_pointwise(lib, "div.Scalar(Tensor self, Scalar other) -> Tensor", div)
      .vjp(dividend_vjp<Scalar>);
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
void define_remainder(Library& lib, std::string_view name, const char* mode) {
  const PointwiseRule rule{.dtype = whole_division_dtype, .in_place = true};
  const auto by_dividend = [](const Tensor& grad) { return grad; };
  const auto by_divisor = [mode](const Tensor& grad, const Tensor& self, const Tensor& other) {
    return -grad * div(widen(self), widen(other), mode);
  };
  define_pointwise(lib, fmt::format("{}.Scalar(Tensor self, Scalar other) -> Tensor", name), rule)
      .vjp(by_dividend);
  define_pointwise(lib, fmt::format("{}.Tensor(Tensor self, Tensor other) -> Tensor", name), rule)
      .vjp(per_argument(by_dividend, by_divisor));
}

}  // namespace

void define_division_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_quotients(lib);
  define_floor_divide(lib);
  define_remainder(lib, "remainder", "floor");
  define_remainder(lib, "fmod", "trunc");
  lib.define("remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor")
      .composite([](const Scalar& self, const Tensor& other) { return self % other; })
      .tag(Tag::pointwise);
}

}  // namespace strata
