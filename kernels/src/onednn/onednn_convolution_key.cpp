#include "onednn/onednn_convolution_key.h"

#include <functional>
#include <numeric>
#include <string_view>

#include "onednn/onednn.h"

namespace strata::cpu::onednn {
namespace {

/// oneDNN counts in 32 bits, and expects as many windows as fit, each of which meets the image.
bool is_ordinary(const ConvolutionKey& key) {
  using enum Convolution::Part;
  constexpr int64_t most_elements = int64_t{1} << 29;
  const auto count = [&](Convolution::Part part) {
    const ConvolutionKey::Sizes all = key.sizes(part);
    return std::reduce(all.begin(), all.end(), int64_t{1}, std::multiplies());
  };
  const auto fits = [](const WindowAxis& axis) {
    const int64_t reach = axis.reach();
    if (axis.padding >= reach || axis.padding > axis.size) {
      return false;
    }
    const int64_t padded = axis.size + (2 * axis.padding);
    return std::max(axis.stride, axis.dilation) <= padded &&
           axis.count == ((padded - reach) / axis.stride) + 1;
  };
  return std::max({count(image) / key.batch, count(features) / key.batch, count(weight),
                   key.batch}) < most_elements &&
         std::ranges::all_of(key.windows, fits);
}

bool is_pointwise(const ConvolutionKey& key) {
  return std::ranges::all_of(key.windows, [](const WindowAxis& axis) { return axis.kernel == 1; });
}

/// Its tables and its code grow with the length of a row and of the kernel's rows.
bool has_short_rows(const ConvolutionKey& key) {
  const WindowAxis& row = key.windows.back();
  return is_pointwise(key) || (row.count <= 2 * most_windows_per_row && row.kernel <= 1024);
}

/// Its "gemm" kernels may unfold a whole sample for each thread. `convolve` does that in tiles.
bool unfolds_too_much(const ConvolutionKey& key, const dnnl::primitive_desc& choice) {
  constexpr size_t in_all = 16 << 20;
  constexpr size_t per_thread = 1 << 20;
  const size_t weight_bytes = key.given(Convolution::Part::weight).get_size();
  return std::string_view(choice.impl_info_str()).find("gemm:") != std::string_view::npos &&
         choice.scratchpad_desc().get_size() >
             in_all + (static_cast<size_t>(key.threads) * (per_thread + weight_bytes));
}

/// Beyond these, its bfloat16 kernels give wrong sums or leave their buffers here and there.
bool suits_bfloat16(const ConvolutionKey& key) {
  const auto is_common = [&](const WindowAxis& axis) {
    const bool skips = axis.stride > axis.kernel && !is_pointwise(key);
    return axis.dilation == 1 && axis.stride <= 2 && !skips && axis.kernel <= axis.size &&
           2 * axis.padding <= axis.kernel;
  };
  return key.result != Convolution::Part::weight && !key.is_volume &&
         std::ranges::all_of(key.windows, is_common);
}

/// With a stride, its weight gradient on AVX-512 is wrong from a padding of 15 on. A pointwise one
/// overruns the buffer that it gathers pixels into, unless their channels fill a vector.
bool spoils_weight_gradient(const ConvolutionKey& key) {
  constexpr int64_t most_padding = 8;
  constexpr int64_t lanes = 16;
  const bool overruns = is_pointwise(key) && key.is_channels_last && key.in / key.groups < lanes;
  return key.result == Convolution::Part::weight &&
         std::ranges::any_of(key.windows, [&](const WindowAxis& axis) {
           return axis.stride > 1 && (axis.padding > most_padding || overruns);
         });
}

/// From a padding of 4 on, it reads before the start of a row at some widths.
bool misreads_padding(const ConvolutionKey& key, const dnnl::primitive_desc& choice) {
  return !has_sound_padding && key.windows.back().padding >= 4 &&
         std::string_view(choice.impl_info_str()).starts_with("brgconv");
}

/// Moves `choice` on to the first implementation that is sound, and small enough to keep.
dnnl::primitive_desc first_acceptable(const ConvolutionKey& key, dnnl::primitive_desc choice) {
  constexpr size_t most_bytes = 2 << 20;
  while (choice && (misreads_padding(key, choice) || estimate_bytes(choice) > most_bytes)) {
    if (!choice.next_impl()) {
      return {};
    }
  }
  return choice;
}

}  // namespace

bool ConvolutionKey::is_safe() const {
  return is_ordinary(*this) && has_short_rows(*this) &&
         (type == DataType::f32 || suits_bfloat16(*this)) && !spoils_weight_gradient(*this);
}

dnnl::primitive_desc ConvolutionKey::choose() const {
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
  auto forward = onednn::choose<dnnl::convolution_forward>(
      result == features ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training,
      direct, x, w, bias(), y, strides, gaps, padding, padding);
  dnnl::primitive_desc best = forward;
  if (forward && result == image) {
    best = choose_backward<dnnl::convolution_backward_data>(forward, direct, x, w, y, strides, gaps,
                                                            padding, padding);
  } else if (forward && result == weight) {
    best = choose_backward<dnnl::convolution_backward_weights>(forward, direct, x, w, y, strides,
                                                               gaps, padding, padding);
  }
  best = first_acceptable(*this, best);
  return best && unfolds_too_much(*this, best) ? dnnl::primitive_desc() : best;
}

}  // namespace strata::cpu::onednn
