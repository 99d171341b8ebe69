#include "convolution/ranked_convolutions.h"

#include <strata/kernels/convolution.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/views.h>

#include <string>

#include "builtin.h"
#include "families/window.h"

namespace strata {
namespace {

/// `convolve(input)`, for which `input` is given a batch dimension if it has none.
template <class Convolve>
Tensor on_batch(int64_t rank, const Tensor& input, const Tensor& weight, const Convolve& convolve) {
  require_images({"input", input.spec()}, rank);
  require_rank({"weight", weight.spec()}, rank + 2);
  return input.dim() == rank + 2 ? convolve(input) : squeeze(convolve(unsqueeze(input, 0)), 0);
}

template <int64_t Rank>
Tensor conv_composite(const Tensor& input, const Tensor& weight, const Tensor& bias,
                      const Shape& stride, const Shape& padding, const Shape& dilation,
                      SymInt groups) {
  return on_batch(Rank, input, weight, [&](const Tensor& batch) {
    return convolution(batch, weight, bias, stride, padding, dilation, false, Shape(Rank, 0),
                       groups);
  });
}

template <int64_t Rank>
Tensor transposed_composite(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Shape& stride, const Shape& padding, const Shape& output_padding,
                            SymInt groups, const Shape& dilation) {
  return on_batch(Rank, input, weight, [&](const Tensor& batch) {
    return convolution(batch, weight, bias, stride, padding, dilation, true, output_padding,
                       groups);
  });
}

template <int64_t Rank>
Tensor named_padding_composite(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               const Shape& stride, const std::string& padding,
                               const Shape& dilation, SymInt groups) {
  if (padding == "valid") {
    return conv_composite<Rank>(input, weight, bias, stride, Shape(Rank, 0), dilation, groups);
  }
  if (padding != "same") {
    throw ValueError("argument 'padding' is '{}', but must be 'valid' or 'same'", padding);
  }
  return on_batch(Rank, input, weight, [&](const Tensor& batch) {
    SlidingWindow window(Rank, spatial_sizes(weight.sym_sizes(), Rank), stride, {0}, dilation);
    Shape odd(2 * Rank, 0);
    bool is_even = true;
    for (int64_t d = 0; d < Rank; ++d) {
      if (!expect(window.stride[d] == 1)) {
        throw ValueError("argument 'stride' is {}, but must be 1 for the padding 'same'", stride);
      }
      const SymInt total = window.reach(d) - 1;
      window.padding[d] = total / 2;
      odd[(2 * (Rank - d)) - 1] = total % 2;
      is_even = is_even && guard_or_false(total % 2 == 0);
    }
    return conv_composite<Rank>(is_even ? batch : constant_pad_nd(batch, odd), weight, bias, stride,
                                window.padding, dilation, groups);
  });
}

std::string name_of(ConvPadding padding) { return padding == ConvPadding::same ? "same" : "valid"; }

template <int64_t Rank>
void define_convolutions(Library& aten) {
  const auto define = [&](fmt::string_view schema, auto composite) {
    aten.define(fmt::format(fmt::runtime(schema), fmt::arg("n", Rank),
                            fmt::arg("zeros", Dims(Rank, 0)), fmt::arg("ones", Dims(Rank, 1)),
                            fmt::arg("overload", Rank == 1 ? "" : ".input")))
        .composite(composite)
        .tag(Tag::autocast_narrow);
  };
  define(
      "conv{n}d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{n}] stride={ones}, "
      "SymInt[{n}] padding={zeros}, SymInt[{n}] dilation={ones}, SymInt groups=1) -> Tensor",
      conv_composite<Rank>);
  define(
      "conv{n}d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{n}] stride={ones}, "
      "str padding=\"valid\", SymInt[{n}] dilation={ones}, SymInt groups=1) -> Tensor",
      named_padding_composite<Rank>);
  define(
      "conv_transpose{n}d{overload}(Tensor input, Tensor weight, Tensor? bias=None, SymInt[{n}] "
      "stride={ones}, SymInt[{n}] padding={zeros}, SymInt[{n}] output_padding={zeros}, SymInt "
      "groups=1, SymInt[{n}] dilation={ones}) -> Tensor",
      transposed_composite<Rank>);
}

}  // namespace

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
              const Shape& padding, const Shape& dilation, SymInt groups) {
  return call<"aten::conv1d">(input, weight, bias, stride, padding, dilation, groups);
}
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
              const Shape& padding, const Shape& dilation, SymInt groups) {
  return call<"aten::conv2d">(input, weight, bias, stride, padding, dilation, groups);
}
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
              const Shape& padding, const Shape& dilation, SymInt groups) {
  return call<"aten::conv3d">(input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
              ConvPadding padding, const Shape& dilation, SymInt groups) {
  return call<"aten::conv1d.padding">(input, weight, bias, stride, name_of(padding), dilation,
                                      groups);
}
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
              ConvPadding padding, const Shape& dilation, SymInt groups) {
  return call<"aten::conv2d.padding">(input, weight, bias, stride, name_of(padding), dilation,
                                      groups);
}
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
              ConvPadding padding, const Shape& dilation, SymInt groups) {
  return call<"aten::conv3d.padding">(input, weight, bias, stride, name_of(padding), dilation,
                                      groups);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const Shape& stride, const Shape& padding, const Shape& output_padding,
                        SymInt groups, const Shape& dilation) {
  return call<"aten::conv_transpose1d">(input, weight, bias, stride, padding, output_padding,
                                        groups, dilation);
}
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const Shape& stride, const Shape& padding, const Shape& output_padding,
                        SymInt groups, const Shape& dilation) {
  return call<"aten::conv_transpose2d.input">(input, weight, bias, stride, padding, output_padding,
                                              groups, dilation);
}
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const Shape& stride, const Shape& padding, const Shape& output_padding,
                        SymInt groups, const Shape& dilation) {
  return call<"aten::conv_transpose3d.input">(input, weight, bias, stride, padding, output_padding,
                                              groups, dilation);
}

void define_ranked_convolutions(Library& aten) {
  define_convolutions<1>(aten);
  define_convolutions<2>(aten);
  define_convolutions<3>(aten);
}

}  // namespace strata
