#pragma once

#include <strata/kernels/factories.h>
#include <strata/ops/pointwise_form.h>

#include <cstdint>
#include <limits>
#include <string_view>

#include "builtin.h"

// The family of operators that work element by element. One is defined by its schema, its dtype
// rule and its vjp, and each backend adds a loop (see <strata/ops/pointwise_form.h>):
//
//     define_pointwise(lib, "sin(Tensor self) -> Tensor", {.dtype = to_floating, .in_place = true})
//         .vjp([](const Tensor& grad, const Tensor& self) { return grad * cos(self); });
namespace strata {

/// What a dtype rule sees of a call.
struct PointwiseCall {
  /// The dtype of a tensor or a number.
  [[nodiscard]] DType dtype_of(size_t argument) const {
    const Value& value = args[argument];
    return value.is_tensor() ? value.as<Tensor>().dtype() : value.as<Scalar>().dtype();
  }
  [[nodiscard]] const std::string& name_of(size_t argument) const {
    return schema.arguments[argument].name;
  }

  /// Throws TypeError, saying that the argument's dtype is not the `wanted` one.
  [[noreturn]] void refuse(size_t argument, std::string_view wanted) const;

  /// Throws ValueError if the argument is a number that `promoted` has no room for.
  void require_room(size_t argument) const;

  const Schema& schema;
  Arguments args;
  /// What the operands promote to.
  DType promoted;
};

/// Validates what is particular to an operator, and gives the dtype that it works in. Backends keep
/// its answer, so it may read nothing but the numbers, the string and the tensors' dtypes and
/// sizes.
using DTypeRule = DType (*)(const PointwiseCall&);

[[nodiscard]] DType any_dtype(const PointwiseCall& call);
// Whether complex dtypes pass is not for these to say, but for `PointwiseRule::complex`.

/// Integers and bools become the default float.
[[nodiscard]] DType to_floating(const PointwiseCall& call);
[[nodiscard]] DType only_floating(const PointwiseCall& call);
[[nodiscard]] DType not_floating(const PointwiseCall& call);
[[nodiscard]] DType not_bool(const PointwiseCall& call);

/// What an operator makes of complex operands.
enum class OnComplex : uint8_t {
  refuses,
  /// It takes them, and its vjp rule is right as it stands.
  takes,
  /// See `Tag::holomorphic`.
  holomorphic,
  /// The result is real, and the loop gives it with imaginary parts of 0.
  gives_real,
};

struct PointwiseRule {
  DTypeRule dtype = any_dtype;
  /// How many leading arguments are promoted. The rest, such as `alpha`, only follow.
  size_t operands = PointwiseForm::max_inputs;
  /// From this argument on, any that is one element keeps float32's precision beside half-precision
  /// tensors.
  size_t exact = std::numeric_limits<size_t>::max();
  /// The result is bool, and the loop gives ones and zeros.
  bool is_predicate = false;
  OnComplex complex = OnComplex::refuses;

  /// Whether it has an in-place form. Every one has an `out` form.
  bool in_place = false;
  /// For an in-place form whose overload ATen names differently.
  const char* in_place_overload = nullptr;
};

/// For a function of real numbers.
inline constexpr PointwiseRule real_function{.dtype = to_floating, .in_place = true};

/// For one that extends to complex numbers.
inline constexpr PointwiseRule analytic_function{
    .dtype = to_floating, .complex = OnComplex::holomorphic, .in_place = true};

/// Defines the operator and its forms, with shape rules, batch rules and tags. Returns the
/// functional form, to be given its vjp.
OpBuilder<Op> define_pointwise(Library& lib, std::string_view schema, const PointwiseRule& rule,
                               SourceLocation where = {});

/// The vjp of an operator that is constant but for its jumps.
[[nodiscard]] inline Tensor zero_gradient(const Tensor& grad) { return zeros_like(grad); }

/// Throws ValueError if `dtype` has no room for the number given for the argument `name`. As in
/// ATen, uint8 takes small negative integers, which wrap.
void require_room(const Scalar& number, DType dtype, std::string_view name);

/// Throws ShapeError unless the tensor given for the argument `name` has rank 0.
void require_no_dims(const TensorSpec& tensor, std::string_view name);

}  // namespace strata
