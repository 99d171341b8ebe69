#include "cpu/onednn_convolution_key.h"

#include <functional>
#include <numeric>

namespace strata::cpu::onednn {

bool ConvolutionKey::is_ordinary() const {
  constexpr int64_t most_elements = int64_t{1} << 29;
  const auto count = [&](Part part) {
    const Sizes all = sizes(part);
    return std::reduce(all.begin(), all.end(), int64_t{1}, std::multiplies());
  };
  const auto fits = [](const WindowAxis& axis) {
    const int64_t reach = ((axis.kernel - 1) * axis.dilation) + 1;
    if (axis.padding >= reach || axis.padding > axis.size) {
      return false;
    }
    const int64_t padded = axis.size + (2 * axis.padding);
    return std::max(axis.stride, axis.dilation) <= padded &&
           axis.count == ((padded - reach) / axis.stride) + 1;
  };
  return std::max({count(image) / batch, count(features) / batch, count(weight), batch}) <
             most_elements &&
         std::ranges::all_of(windows, fits);
}

dnnl::primitive_desc ConvolutionKey::choose(const dnnl::post_ops& after) const {
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  const Descriptor x = offered(image);
  const Descriptor w = offered(weight);
  const Descriptor y = offered(features);
  const Sizes strides = along_axes(&WindowAxis::stride);
  const Sizes padding = along_axes(&WindowAxis::padding);
  Sizes gaps = along_axes(&WindowAxis::dilation);
  for (auto& gap : gaps) {
    --gap;
  }
  auto forward = choose_followed_by<dnnl::convolution_forward>(
      after,
      result == features ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training,
      direct, x, w, bias(), y, strides, gaps, padding, padding);
  if (result == features || !forward) {
    return forward;
  }
  if (result == image) {
    return choose_backward<dnnl::convolution_backward_data>(forward, direct, x, w, y, strides, gaps,
                                                            padding, padding);
  }
  return choose_backward<dnnl::convolution_backward_weights>(forward, direct, x, w, y, strides,
                                                             gaps, padding, padding);
}

}  // namespace strata::cpu::onednn
