#include <strata/kernels/pooling.h>
#include <strata/nn/pooling.h>

#include "layers/ranked.h"

namespace strata::nn {
namespace {

/// Checks the stride and the padding, spells them out, and gives the kernel's sizes.
template <class Options>
Dims set_up_window(Options& options, const Checks& checks, const Sizes& kernel_size, int rank) {
  Dims kernel = checks.sizes("kernel_size", kernel_size, rank, 1);
  options.stride =
      options.stride.values.empty() ? kernel : checks.sizes("stride", options.stride, rank, 1);
  options.padding = checks.sizes("padding", options.padding, rank, 0);
  for (int d = 0; d < rank; ++d) {
    checks.require(options.padding.values[d] <= kernel[d] / 2, "padding", options.padding.values,
                   fmt::format("be at most half of the kernel's size {}", kernel));
  }
  return kernel;
}

}  // namespace

template <int Rank>
MaxPool<Rank>::MaxPool(const Sizes& kernel_size, const MaxPoolOptions& options)
    : options_(options) {
  const Checks checks = ranked_checks("MaxPool", Rank);
  kernel_size_ = set_up_window(options_, checks, kernel_size, Rank);
  options_.dilation = checks.sizes("dilation", options.dilation, Rank, 1);
}

template <int Rank>
Tensor MaxPool<Rank>::forward(const Tensor& input) const {
  return of_rank<Rank>(max_pool1d, max_pool2d, max_pool3d)(
      input, kernel_size_, options_.stride.values, options_.padding.values,
      options_.dilation.values, options_.ceil_mode);
}

template <int Rank>
std::string MaxPool<Rank>::type_name() const {
  return ranked_type_name("MaxPool", Rank);
}

template <int Rank>
AvgPool<Rank>::AvgPool(const Sizes& kernel_size, const AvgPoolOptions& options)
    : options_(options) {
  const Checks checks = ranked_checks("AvgPool", Rank);
  kernel_size_ = set_up_window(options_, checks, kernel_size, Rank);
  if (const std::optional<int64_t> divisor = options.divisor_override) {
    checks.require(Rank > 1, "divisor_override", *divisor, "be left out in one dimension");
    checks.require(*divisor != 0, "divisor_override", *divisor, "not be 0");
  }
}

template <int Rank>
Tensor AvgPool<Rank>::forward(const Tensor& input) const {
  const auto& [stride, padding, ceil_mode, count_include_pad, divisor] = options_;
  if constexpr (Rank == 1) {
    return avg_pool1d(input, kernel_size_, stride.values, padding.values, ceil_mode,
                      count_include_pad);
  } else {
    return of_rank<Rank>(avg_pool1d, avg_pool2d, avg_pool3d)(
        input, kernel_size_, stride.values, padding.values, ceil_mode, count_include_pad, divisor);
  }
}

template <int Rank>
std::string AvgPool<Rank>::type_name() const {
  return ranked_type_name("AvgPool", Rank);
}

template <int Rank>
AdaptiveAvgPool<Rank>::AdaptiveAvgPool(const Sizes& output_size)
    : output_size_(
          ranked_checks("AdaptiveAvgPool", Rank).sizes("output_size", output_size, Rank, 0)) {}

template <int Rank>
Tensor AdaptiveAvgPool<Rank>::forward(const Tensor& input) const {
  return of_rank<Rank>(adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)(input,
                                                                                      output_size_);
}

template <int Rank>
std::string AdaptiveAvgPool<Rank>::type_name() const {
  return ranked_type_name("AdaptiveAvgPool", Rank);
}

template class MaxPool<1>;
template class MaxPool<2>;
template class MaxPool<3>;
template class AvgPool<1>;
template class AvgPool<2>;
template class AvgPool<3>;
template class AdaptiveAvgPool<1>;
template class AdaptiveAvgPool<2>;
template class AdaptiveAvgPool<3>;

}  // namespace strata::nn
