#pragma once

#include <strata/core/tensor.h>

#include <optional>
#include <string>

#pragma GCC visibility push(default)

// `sub`, `mul`, `div` and the comparisons, spelled out as NumPy has them.
//
// <strata/strata.h> leaves this header out. Programs have a `multiply` of their own, and `less` and
// `greater` are classes in `std`, so beside `using namespace strata` these names would be
// ambiguous.
namespace strata {

[[nodiscard]] Tensor subtract(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
[[nodiscard]] Tensor subtract(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
Tensor subtract_(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
Tensor subtract_(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
Tensor subtract_out(const Tensor& out, const Tensor& self, const Tensor& other,
                    const Scalar& alpha = 1);
Tensor subtract_out(const Tensor& out, const Tensor& self, const Scalar& other,
                    const Scalar& alpha = 1);

[[nodiscard]] Tensor multiply(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor multiply(const Tensor& self, const Scalar& other);
Tensor multiply_(const Tensor& self, const Tensor& other);
Tensor multiply_(const Tensor& self, const Scalar& other);
Tensor multiply_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor multiply_out(const Tensor& out, const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor divide(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor divide(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor divide(const Tensor& self, const Tensor& other,
                            const std::optional<std::string>& rounding_mode);
[[nodiscard]] Tensor divide(const Tensor& self, const Scalar& other,
                            const std::optional<std::string>& rounding_mode);
Tensor divide_(const Tensor& self, const Tensor& other);
Tensor divide_(const Tensor& self, const Scalar& other);
Tensor divide_(const Tensor& self, const Tensor& other,
               const std::optional<std::string>& rounding_mode);
Tensor divide_(const Tensor& self, const Scalar& other,
               const std::optional<std::string>& rounding_mode);
Tensor divide_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor divide_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor divide_out(const Tensor& out, const Tensor& self, const Tensor& other,
                  const std::optional<std::string>& rounding_mode);
Tensor divide_out(const Tensor& out, const Tensor& self, const Scalar& other,
                  const std::optional<std::string>& rounding_mode);

[[nodiscard]] Tensor less(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor less(const Tensor& self, const Scalar& other);
Tensor less_(const Tensor& self, const Tensor& other);
Tensor less_(const Tensor& self, const Scalar& other);
Tensor less_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor less_out(const Tensor& out, const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor less_equal(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor less_equal(const Tensor& self, const Scalar& other);
Tensor less_equal_(const Tensor& self, const Tensor& other);
Tensor less_equal_(const Tensor& self, const Scalar& other);
Tensor less_equal_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor less_equal_out(const Tensor& out, const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor greater(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor greater(const Tensor& self, const Scalar& other);
Tensor greater_(const Tensor& self, const Tensor& other);
Tensor greater_(const Tensor& self, const Scalar& other);
Tensor greater_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor greater_out(const Tensor& out, const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor greater_equal(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor greater_equal(const Tensor& self, const Scalar& other);
Tensor greater_equal_(const Tensor& self, const Tensor& other);
Tensor greater_equal_(const Tensor& self, const Scalar& other);
Tensor greater_equal_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor greater_equal_out(const Tensor& out, const Tensor& self, const Scalar& other);

[[nodiscard]] Tensor not_equal(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor not_equal(const Tensor& self, const Scalar& other);
Tensor not_equal_(const Tensor& self, const Tensor& other);
Tensor not_equal_(const Tensor& self, const Scalar& other);
Tensor not_equal_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor not_equal_out(const Tensor& out, const Tensor& self, const Scalar& other);

}  // namespace strata

#pragma GCC visibility pop
