#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>

// The kernels of variances and norms, made of calls to operators. Squares leave the range of a
// dtype long before their roots do, so they scale the elements first.
namespace strata::detail {

/// Whether plain sums of squares have lost nothing to overflow or underflow. A backend that can
/// read them at no cost passes such a test, and is spared the scaling whenever it holds. Null
/// always scales.
using RangeTest = bool (*)(const Tensor& sums);

enum class Dispersion : uint8_t { variance, standard_deviation };

void write_dispersion(Dispersion kind, const Tensor& self, const std::optional<Dims>& dim,
                      const Scalar& correction, RangeTest in_range, const Tensor& out);

void write_vector_norm(const Tensor& self, double p, const std::optional<Dims>& dim,
                       RangeTest in_range, const Tensor& out);

}  // namespace strata::detail
