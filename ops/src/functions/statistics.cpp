#include <strata/kernels/calculus.h>
#include <strata/kernels/distributions.h>
#include <strata/kernels/fractional_pooling.h>
#include <strata/kernels/label_losses.h>
#include <strata/kernels/statistics.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor cov(const Tensor& self, int64_t correction, const Tensor& fweights, const Tensor& aweights) {
  return call_boxed<"aten::cov">(self, correction, fweights, aweights);
}

Tensor corrcoef(const Tensor& self) { return call_boxed<"aten::corrcoef">(self); }

std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim, bool keepdim) {
  return call_boxed<"aten::mode", std::tuple<Tensor, Tensor>>(self, dim, keepdim);
}
std::tuple<Tensor, Tensor> mode_out(const Tensor& values, const Tensor& indices, const Tensor& self,
                                    int64_t dim, bool keepdim) {
  return call_out<"aten::mode", std::tuple<Tensor, Tensor>>(values, indices, self, dim, keepdim);
}

std::tuple<Tensor, Tensor, Tensor> unique_dim(const Tensor& self, int64_t dim, bool sorted,
                                              bool return_inverse, bool return_counts) {
  return call_boxed<"aten::unique_dim", std::tuple<Tensor, Tensor, Tensor>>(
      self, dim, sorted, return_inverse, return_counts);
}

std::tuple<Tensor, Tensor, Tensor> unique_dim_consecutive(const Tensor& self, int64_t dim,
                                                          bool return_inverse, bool return_counts) {
  return call_boxed<"aten::unique_dim_consecutive", std::tuple<Tensor, Tensor, Tensor>>(
      self, dim, return_inverse, return_counts);
}

Tensor combinations(const Tensor& self, int64_t r, bool with_replacement) {
  return call_boxed<"aten::combinations">(self, r, with_replacement);
}

std::tuple<Tensor, Tensor> histogram(const Tensor& self, int64_t bins,
                                     const HistogramOptions& options) {
  return call_boxed<"aten::histogram.bin_ct", std::tuple<Tensor, Tensor>>(
      self, bins, options.range, options.weight, options.density);
}

std::tuple<Tensor, Tensor> histogram(const Tensor& self, const Tensor& bins,
                                     const HistogramOptions& options) {
  return call_boxed<"aten::histogram.bins_tensor", std::tuple<Tensor, Tensor>>(
      self, bins, options.weight, options.density);
}

std::tuple<Tensor, std::vector<Tensor>> histogramdd(const Tensor& self, int64_t bins,
                                                    const HistogramOptions& options) {
  return call_boxed<"aten::histogramdd.int_bins", std::tuple<Tensor, std::vector<Tensor>>>(
      self, bins, options.range, options.weight, options.density);
}

std::tuple<Tensor, std::vector<Tensor>> histogramdd(const Tensor& self, const Dims& bins,
                                                    const HistogramOptions& options) {
  return call_boxed<"aten::histogramdd", std::tuple<Tensor, std::vector<Tensor>>>(
      self, bins, options.range, options.weight, options.density);
}

std::tuple<Tensor, std::vector<Tensor>> histogramdd(const Tensor& self,
                                                    const std::vector<Tensor>& bins,
                                                    const HistogramOptions& options) {
  return call_boxed<"aten::histogramdd.TensorList_bins", std::tuple<Tensor, std::vector<Tensor>>>(
      self, bins, options.range, options.weight, options.density);
}

Tensor segment_reduce(const Tensor& data, std::string_view reduce, const SegmentOptions& options) {
  return call_boxed<"aten::segment_reduce">(data, reduce, options.lengths, Tensor(),
                                            options.offsets, options.axis, options.unsafe,
                                            options.initial);
}

Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  return call_boxed<"aten::trapezoid.x">(y, x, dim);
}

Tensor trapezoid(const Tensor& y, const Scalar& dx, int64_t dim) {
  return call_boxed<"aten::trapezoid.dx">(y, dx, dim);
}

Tensor trapz(const Tensor& y, const Tensor& x, int64_t dim) {
  return call_boxed<"aten::trapz.x">(y, x, dim);
}

Tensor trapz(const Tensor& y, double dx, int64_t dim) {
  return call_boxed<"aten::trapz.dx">(y, dx, dim);
}

Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  return call_boxed<"aten::cumulative_trapezoid.x">(y, x, dim);
}

Tensor cumulative_trapezoid(const Tensor& y, const Scalar& dx, int64_t dim) {
  return call_boxed<"aten::cumulative_trapezoid.dx">(y, dx, dim);
}

std::vector<Tensor> gradient(const Tensor& self, const Scalar& spacing, const DimList& dim,
                             int64_t edge_order) {
  return dim.dims.empty() ? call_boxed<"aten::gradient.scalarint", std::vector<Tensor>>(
                                self, spacing, std::optional<int64_t>(), edge_order)
                          : call_boxed<"aten::gradient.scalararray", std::vector<Tensor>>(
                                self, spacing, dim.dims, edge_order);
}

std::vector<Tensor> gradient(const Tensor& self, const std::vector<Scalar>& spacing,
                             const DimList& dim, int64_t edge_order) {
  return dim.dims.empty() ? call_boxed<"aten::gradient.scalarrayint", std::vector<Tensor>>(
                                self, spacing, std::optional<int64_t>(), edge_order)
                          : call_boxed<"aten::gradient.scalarrayarray", std::vector<Tensor>>(
                                self, spacing, dim.dims, edge_order);
}

std::vector<Tensor> gradient(const Tensor& self, const std::vector<Tensor>& spacing,
                             const DimList& dim, int64_t edge_order) {
  return dim.dims.empty() ? call_boxed<"aten::gradient.tensorarrayint", std::vector<Tensor>>(
                                self, spacing, std::optional<int64_t>(), edge_order)
                          : call_boxed<"aten::gradient.tensorarray", std::vector<Tensor>>(
                                self, spacing, dim.dims, edge_order);
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Dims& input_lengths,
                const Dims& target_lengths, int64_t blank, Reduction reduction,
                bool zero_infinity) {
  return call_boxed<"aten::ctc_loss.IntList">(log_probs, targets, input_lengths, target_lengths,
                                              blank, reduction, zero_infinity);
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank, Reduction reduction,
                bool zero_infinity) {
  return call_boxed<"aten::ctc_loss.Tensor">(log_probs, targets, input_lengths, target_lengths,
                                             blank, reduction, zero_infinity);
}

Tensor multilabel_margin_loss(const Tensor& self, const Tensor& target, Reduction reduction) {
  return call_boxed<"aten::multilabel_margin_loss">(self, target, reduction);
}

std::tuple<Tensor, Tensor> fractional_max_pool2d(const Tensor& self, const Dims& kernel_size,
                                                 const Dims& output_size,
                                                 const Tensor& random_samples) {
  return call_boxed<"aten::fractional_max_pool2d", std::tuple<Tensor, Tensor>>(
      self, kernel_size, output_size, random_samples);
}

std::tuple<Tensor, Tensor> fractional_max_pool3d(const Tensor& self, const Dims& kernel_size,
                                                 const Dims& output_size,
                                                 const Tensor& random_samples) {
  return call_boxed<"aten::fractional_max_pool3d", std::tuple<Tensor, Tensor>>(
      self, kernel_size, output_size, random_samples);
}

Tensor standard_gamma(const Tensor& self, const std::optional<Generator>& generator) {
  return call_boxed<"aten::_standard_gamma">(self, generator);
}

Tensor sample_dirichlet(const Tensor& self, const std::optional<Generator>& generator) {
  return call_boxed<"aten::_sample_dirichlet">(self, generator);
}

Tensor poisson(const Tensor& self, const std::optional<Generator>& generator) {
  return call_boxed<"aten::poisson">(self, generator);
}

Tensor binomial(const Tensor& count, const Tensor& prob,
                const std::optional<Generator>& generator) {
  return call_boxed<"aten::binomial">(count, prob, generator);
}

}  // namespace strata
