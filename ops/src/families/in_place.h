#pragma once

#include <strata/dispatch/library.h>
#include <strata/ops/destination.h>

#include <string_view>

// In-place and `out=` forms, derived from the functional form.
namespace strata {

/// `f(Tensor self, ...) -> Tensor` as `f_(Tensor(a!) self, ...) -> Tensor(a!)`.
[[nodiscard]] Schema in_place_schema(const Schema& functional);

/// `f(...) -> Tensor` as `f.overload(..., *, Tensor(a!) out) -> Tensor(a!)`.
[[nodiscard]] Schema out_schema(const Schema& functional, std::string_view overload = "out");

/// `abs` and its like give real numbers, which a complex tensor is not to take in place of its own.
void check_real_result(DType operands, const TensorSpec& destination, DType result,
                       std::string_view name);

/// Defines the form with this schema, with its link to `functional` and its shape rule. The caller
/// adds the kernel.
OpBuilder<Op> define_written_form(Library& lib, Schema schema, const Op& functional,
                                  SourceLocation where = {});

}  // namespace strata
