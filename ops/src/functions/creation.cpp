// The C++ functions of factories and random operators.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/random.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor empty_permuted(const Shape& size, const Dims& physical_layout,
                      const TensorOptions& options) {
  return call_boxed<"aten::empty_permuted">(size, physical_layout, options);
}
Tensor linspace(const Tensor& start, const Tensor& end, int64_t steps,
                const TensorOptions& options) {
  return call_boxed<"aten::linspace.Tensor_Tensor">(start, end, steps, options);
}
Tensor linspace(const Tensor& start, const Scalar& end, int64_t steps,
                const TensorOptions& options) {
  return call_boxed<"aten::linspace.Tensor_Scalar">(start, end, steps, options);
}
Tensor linspace(const Scalar& start, const Tensor& end, int64_t steps,
                const TensorOptions& options) {
  return call_boxed<"aten::linspace.Scalar_Tensor">(start, end, steps, options);
}
Tensor logspace(const Tensor& start, const Tensor& end, int64_t steps, double base,
                const TensorOptions& options) {
  return call_boxed<"aten::logspace.Tensor_Tensor">(start, end, steps, base, options);
}
Tensor logspace(const Tensor& start, const Scalar& end, int64_t steps, double base,
                const TensorOptions& options) {
  return call_boxed<"aten::logspace.Tensor_Scalar">(start, end, steps, base, options);
}
Tensor logspace(const Scalar& start, const Tensor& end, int64_t steps, double base,
                const TensorOptions& options) {
  return call_boxed<"aten::logspace.Scalar_Tensor">(start, end, steps, base, options);
}
Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base,
                const TensorOptions& options) {
  return call_boxed<"aten::logspace">(start, end, steps, base, options);
}
Tensor tril_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return call_boxed<"aten::tril_indices">(row, col, offset, options);
}
Tensor triu_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return call_boxed<"aten::triu_indices">(row, col, offset, options);
}
Tensor bartlett_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return call_boxed<"aten::bartlett_window.periodic">(window_length, periodic, options);
}
Tensor blackman_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return call_boxed<"aten::blackman_window.periodic">(window_length, periodic, options);
}
Tensor hann_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return call_boxed<"aten::hann_window.periodic">(window_length, periodic, options);
}
Tensor hamming_window(int64_t window_length, bool periodic, double alpha, double beta,
                      const TensorOptions& options) {
  return call_boxed<"aten::hamming_window.periodic_alpha_beta">(window_length, periodic, alpha,
                                                                beta, options);
}
Tensor new_empty_strided(const Tensor& self, const Shape& size, const Shape& stride,
                         const TensorOptions& options) {
  return call_boxed<"aten::new_empty_strided">(self, size, stride, options);
}
Tensor bartlett_window(int64_t window_length, const TensorOptions& options) {
  return call_boxed<"aten::bartlett_window">(window_length, options);
}
Tensor blackman_window(int64_t window_length, const TensorOptions& options) {
  return call_boxed<"aten::blackman_window">(window_length, options);
}
Tensor hann_window(int64_t window_length, const TensorOptions& options) {
  return call_boxed<"aten::hann_window">(window_length, options);
}
Tensor hamming_window(int64_t window_length, const TensorOptions& options) {
  return call_boxed<"aten::hamming_window">(window_length, options);
}
Tensor randint_like(const Tensor& self, SymInt high, const TensorOptions& options,
                    std::optional<MemoryFormat> memory_format) {
  return call_boxed<"aten::randint_like">(self, high, options, memory_format);
}
Tensor randint_like(const Tensor& self, SymInt low, SymInt high, const TensorOptions& options,
                    std::optional<MemoryFormat> memory_format) {
  return call_boxed<"aten::randint_like.low_dtype">(self, low, high, options, memory_format);
}
Tensor feature_dropout(const Tensor& input, double p, bool train) {
  return call_boxed<"aten::feature_dropout">(input, p, train);
}
Tensor feature_dropout_(const Tensor& self, double p, bool train) {
  return call_boxed<"aten::feature_dropout_">(self, p, train);
}
Tensor alpha_dropout(const Tensor& input, double p, bool train) {
  return call_boxed<"aten::alpha_dropout">(input, p, train);
}
Tensor alpha_dropout_(const Tensor& self, double p, bool train) {
  return call_boxed<"aten::alpha_dropout_">(self, p, train);
}
Tensor feature_alpha_dropout(const Tensor& input, double p, bool train) {
  return call_boxed<"aten::feature_alpha_dropout">(input, p, train);
}
Tensor feature_alpha_dropout_(const Tensor& self, double p, bool train) {
  return call_boxed<"aten::feature_alpha_dropout_">(self, p, train);
}
Tensor to(const Tensor& self, const TensorOptions& options) {
  return to(self, options.device.value_or(self.device()), options.dtype.value_or(self.dtype()));
}

}  // namespace strata
