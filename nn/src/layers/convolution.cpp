#include <strata/kernels/padding.h>
#include <strata/nn/convolution.h>

#include "layers/default_init.h"
#include "layers/ranked.h"

namespace strata::nn {
namespace {

template <class PaddingType>
using ConvFunction = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const Shape&,
                                PaddingType, const Shape&, SymInt);

template <int Rank, class PaddingType>
ConvFunction<PaddingType> conv_function() {
  using F = ConvFunction<PaddingType>;
  return of_rank<Rank, F, F, F>(conv1d, conv2d, conv3d);
}

/// Checks what both kinds of convolution have, spells out its sizes, and makes the parameters.
template <int Rank, class Layer, class Options>
void set_up(Layer& layer, Options& options, const Checks& checks, int64_t in_channels,
            int64_t out_channels, const Sizes& kernel_size) {
  const int64_t groups = options.groups;
  checks.divides("groups", groups, "in_channels", checks.size("in_channels", in_channels));
  checks.divides("groups", groups, "out_channels", checks.size("out_channels", out_channels));
  options.stride = checks.sizes("stride", options.stride, Rank, 1);
  options.padding.values = checks.sizes("padding", options.padding, Rank, 0);
  options.dilation = checks.sizes("dilation", options.dilation, Rank, 1);

  Shape shape = std::is_same_v<Options, ConvOptions> ? Shape{out_channels, in_channels / groups}
                                                     : Shape{in_channels, out_channels / groups};
  SymInt fan_in = shape[1];
  for (const int64_t size : checks.sizes("kernel_size", kernel_size, Rank, 1)) {
    shape.push_back(size);
    fan_in *= size;
  }
  const DType dtype = checks.inexact("dtype", options.dtype);
  layer.weight = default_weights(shape, fan_in.guard(), dtype).requires_grad_();
  if (options.bias) {
    layer.bias = default_weights({out_channels}, fan_in.guard(), dtype).requires_grad_();
  }
}

/// `input` with the padding that a convolution's own zeros cannot give.
Tensor padded(const Tensor& input, const Tensor& weight, const ConvOptions& options) {
  const auto rank = static_cast<int64_t>(options.dilation.values.size());
  Shape amounts;
  for (int64_t d = rank - 1; d >= 0; --d) {
    const SymInt total = options.padding.is_same
                             ? options.dilation.values[d] * (weight.sym_size(d + 2) - 1)
                             : 2 * options.padding.values[d];
    amounts.push_back(total / 2);
    amounts.push_back(total - (total / 2));
  }
  return pad(input, amounts,
             options.padding_mode == PaddingMode::reflect     ? "reflect"
             : options.padding_mode == PaddingMode::replicate ? "replicate"
                                                              : "circular");
}

}  // namespace

template <int Rank>
Conv<Rank>::Conv(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
                 const ConvOptions& options)
    : options_(options) {
  const Checks checks = ranked_checks("Conv", Rank);
  set_up<Rank>(*this, options_, checks, in_channels, out_channels, kernel_size);
  checks.require(!options.padding.is_same || options_.stride.values == Dims(Rank, 1), "stride",
                 options.stride.values, "be 1 where the padding is 'same'");
}

template <int Rank>
Tensor Conv<Rank>::forward(const Tensor& input) const {
  const Shape stride = options_.stride.values;
  const Shape dilation = options_.dilation.values;
  const auto conv = conv_function<Rank, const Shape&>();
  if (options_.padding_mode != PaddingMode::zeros) {
    return conv(padded(input, weight, options_), weight, bias, stride, Shape(Rank, 0), dilation,
                options_.groups);
  }
  if (options_.padding.is_same) {
    return conv_function<Rank, ConvPadding>()(input, weight, bias, stride, ConvPadding::same,
                                              dilation, options_.groups);
  }
  return conv(input, weight, bias, stride, options_.padding.values, dilation, options_.groups);
}

template <int Rank>
std::string Conv<Rank>::type_name() const {
  return ranked_type_name("Conv", Rank);
}

template <int Rank>
ConvTranspose<Rank>::ConvTranspose(int64_t in_channels, int64_t out_channels,
                                   const Sizes& kernel_size, const ConvTransposeOptions& options)
    : options_(options) {
  const Checks checks = ranked_checks("ConvTranspose", Rank);
  set_up<Rank>(*this, options_, checks, in_channels, out_channels, kernel_size);
  options_.output_padding = checks.sizes("output_padding", options.output_padding, Rank, 0);
  for (int d = 0; d < Rank; ++d) {
    checks.require(options_.output_padding.values[d] <
                       std::max(options_.stride.values[d], options_.dilation.values[d]),
                   "output_padding", options.output_padding.values,
                   "be less than the stride or the dilation");
  }
}

template <int Rank>
Tensor ConvTranspose<Rank>::forward(const Tensor& input) const {
  return of_rank<Rank>(conv_transpose1d, conv_transpose2d, conv_transpose3d)(
      input, weight, bias, options_.stride.values, options_.padding.values,
      options_.output_padding.values, options_.groups, options_.dilation.values);
}

template <int Rank>
std::string ConvTranspose<Rank>::type_name() const {
  return ranked_type_name("ConvTranspose", Rank);
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;
template class ConvTranspose<1>;
template class ConvTranspose<2>;
template class ConvTranspose<3>;

}  // namespace strata::nn
