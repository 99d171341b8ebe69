#pragma once

#include <strata/runtime.h>

#include <cmath>
#include <functional>
#include <stdexcept>

#include "support.h"

// Operators as kernel authors write them, for the tests of what opcheck must and must not report.
namespace strata::float32_ops {

/// Refuses as TORCH_CHECK does, with an exception that Strata knows nothing of.
inline void require_float32(const Tensor& x) {
  if (x.dtype() != DType::float32) {
    throw std::runtime_error("expected Float");
  }
}

inline void require_dense_float32(const Tensor& x) {
  require_float32(x);
  if (!x.is_contiguous()) {
    throw std::runtime_error("expected a contiguous tensor");
  }
}

using Formula = std::function<Tensor(const Tensor& x)>;
using Gradient = std::function<Tensor(const Tensor& grad, const Tensor& x)>;

/// An operator that takes only float32. It reduces to a scalar, or else keeps its argument's shape.
inline OpBuilder<Op> define_unary(Library& lib, const Formula& f, const Gradient& gradient) {
  const bool reduces = f(ones({2, 2})).dim() == 0;
  return lib.define("unary(Tensor x) -> Tensor")
      .shape([=](const TensorSpec& x) { return TensorSpec(reduces ? Shape{} : x.shape, x.dtype); })
      .kernel(Key::cpu,
              [=](const Tensor& x, Tensor& out) {
                require_float32(x);
                out.copy_(f(x.contiguous()));
              })
      .vjp([=](const Tensor& grad, const Tensor& x) { return gradient(grad, x); });
}

/// The sum of the squares, added one by one in a float.
inline Tensor chained_squares(const Tensor& x) {
  const auto* const from = x.data<const float>();
  float total = 0;
  for (int64_t i = 0, count = x.numel(); i < count; ++i) {
    total += from[i] * from[i];
  }
  return full({}, total);
}

/// 1, but `factor` in the last column.
inline Tensor last_column_times(const Tensor& x, double factor) {
  return where(arange(x.sym_size(-1)) == x.sym_size(-1) - 1, factor, ones_like(x));
}

inline void rms_norm_cpu(const Tensor& x, const Tensor& weight, Tensor& out) {
  require_dense_float32(x);
  require_dense_float32(weight);
  const int64_t width = x.size(-1);
  const auto* const scale = weight.data<const float>();
  for (int64_t start = 0; start < x.numel(); start += width) {
    const float* const row = x.data<const float>() + start;
    float* const to = out.data<float>() + start;
    float squares = 0;
    for (int64_t i = 0; i < width; ++i) {
      squares += row[i] * row[i];
    }
    const float factor = 1 / std::sqrt((squares / static_cast<float>(width)) + 1e-6F);
    for (int64_t i = 0; i < width; ++i) {
      to[i] = row[i] * factor * scale[i];
    }
  }
}

/// The gradients are right if the mean term and the weight's gradient are both taken once.
inline OpBuilder<Op> define_rms_norm(Library& lib, double mean_term = 1, double of_weight = 1) {
  return lib.define("rms_norm(Tensor x, Tensor weight) -> Tensor")
      .shape([](const TensorSpec& x, const TensorSpec& weight) {
        if (weight.dim() != 1 || !expect(weight.shape[0] == x.shape.back())) {
          throw ShapeError("argument 'weight' must be as long as a row");
        }
        return same_as_input(x);
      })
      .kernel(Key::cpu, rms_norm_cpu)
      .vjp([=](const Tensor& grad, const Tensor& x, const Tensor& weight) {
        const Tensor factor = rsqrt(mean(x * x, -1, true) + 1e-6);
        const Tensor unit = x * factor;
        const Tensor scaled = grad * weight;
        return std::pair(factor * (scaled - (mean_term * unit * mean(scaled * unit, -1, true))),
                         of_weight * sum(grad * unit, 0));
      })
      .jvp(from_vjp);
}

inline Tensor normal_sample(const Shape& shape, uint64_t seed = 0) {
  return randn(shape, {}, Generator(seed));
}

}  // namespace strata::float32_ops
