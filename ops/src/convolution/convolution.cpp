#include <strata/kernels/batching.h>
#include <strata/kernels/convolution.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "convolution/ranked_convolutions.h"
#include "families/window.h"

// A convolution turns an *image*, by a *weight*, into *features*, and a transposed one turns
// features into an image. With `strata::convolution_weight_gradient`, each of the three can be had
// from the other two, so the derivatives of every order need no further primitive.
namespace strata {
namespace {

/// Checks what any two operands of a convolution have in common.
void check_operands(NamedSpec a, NamedSpec b, int64_t rank, SymInt groups) {
  for (const NamedSpec& x : {a, b}) {
    require_rank(x, rank + 2);
    require_images(x, rank);
  }
  require_same_dtype(a, b);
  if (a.spec.dtype == DType::boolean) {
    throw TypeError("argument '{}' has dtype bool; convert it to a number dtype with to()", a.name);
  }
  if (!expect(groups > 0)) {
    throw ValueError("argument 'groups' is {}, but must be at least 1", groups);
  }
}

void require_groups(NamedSpec x, int64_t dim, SymInt groups) {
  if (!expect(x.spec.shape[dim] % groups == 0)) {
    throw ShapeError(
        "argument '{}' has shape {}, but dimension {} must be a multiple of 'groups', which is {}",
        x.name, x.spec.shape, dim, groups);
  }
}

/// The spatial sizes that a transposed convolution makes of `features`.
Shape transposed_sizes(const SlidingWindow& window, const Shape& features,
                       const Shape& output_padding) {
  const Shape extra = per_dimension("output_padding", output_padding, window.rank(), 0);
  Shape sizes = window.covered_sizes(features);
  for (int64_t d = 0; d < window.rank(); ++d) {
    if (!expect(extra[d] < sym_max(window.stride[d], window.dilation[d]))) {
      throw ValueError(
          "argument 'output_padding' is {}, but must be less than the stride, {}, or the dilation, "
          "{}",
          output_padding, window.stride, window.dilation);
    }
    sizes[d] += extra[d];
    if (!expect(sizes[d] > 0)) {
      throw ShapeError("argument 'padding' is {}, which leaves nothing of an input of shape {}",
                       window.padding, features);
    }
  }
  return sizes;
}

/// The `output_padding` with which `features` give the sizes of `image`.
Shape output_padding_for(const SlidingWindow& window, const Shape& features, const Shape& image) {
  const Shape covered = window.covered_sizes(features);
  Shape extra = spatial_sizes(image, window.rank());
  for (int64_t d = 0; d < window.rank(); ++d) {
    extra[d] -= covered[d];
  }
  return extra;
}

TensorSpec result_of(const TensorSpec& a, const TensorSpec& b, SymInt first, SymInt second,
                     const Shape& sizes) {
  const Shape shape = with_batch(first, with_batch(second, sizes));
  return {shape, contiguous_strides(shape, suggest_memory_format(a, b)), a.dtype};
}

TensorSpec convolution_shape(const TensorSpec& input, const TensorSpec& weight,
                             const std::optional<TensorSpec>& bias, const Shape& stride,
                             const Shape& padding, const Shape& dilation, bool transposed,
                             const Shape& output_padding, SymInt groups) {
  const SlidingWindow window = convolution_window(weight, stride, padding, dilation);
  check_operands({"input", input}, {"weight", weight}, window.rank(), groups);
  if (!std::ranges::all_of(output_padding, [](SymInt each) { return expect(each >= 0); })) {
    throw ValueError("argument 'output_padding' is {}, but may not be negative", output_padding);
  }
  require_groups({"weight", weight}, 0, groups);
  const SymInt image_channels = weight.shape[1] * groups;
  const SymInt in = transposed ? weight.shape[0] : image_channels;
  const SymInt out = transposed ? image_channels : weight.shape[0];
  if (!expect(input.shape[1] == in)) {
    throw ShapeError(
        "argument 'input' has shape {}, but must have {} channels for a 'weight' of shape {} and "
        "'groups' of {}",
        input.shape, in, weight.shape, groups);
  }
  if (bias) {
    require_shape({"bias", *bias}, {out});
    require_same_dtype({"input", input}, {"bias", *bias});
  }
  return result_of(input, weight, input.shape[0], out,
                   transposed ? transposed_sizes(window, input.shape, output_padding)
                              : window.count_windows("input", input.shape));
}

TensorSpec weight_gradient_shape(const TensorSpec& image, const TensorSpec& features,
                                 const Shape& kernel_size, const Shape& stride,
                                 const Shape& padding, const Shape& dilation, SymInt groups) {
  if (kernel_size.empty() || kernel_size.size() > 3) {
    throw ValueError("argument 'kernel_size' is {}, but must have 1, 2 or 3 values", kernel_size);
  }
  const SlidingWindow window(std::ssize(kernel_size), kernel_size, stride, padding, dilation);
  check_operands({"image", image}, {"features", features}, window.rank(), groups);
  require_groups({"image", image}, 1, groups);
  require_groups({"features", features}, 1, groups);
  const Shape extra = output_padding_for(window, features.shape, image.shape);
  bool fits = expect(image.shape[0] == features.shape[0]);
  for (int64_t d = 0; d < window.rank(); ++d) {
    fits = fits && expect(extra[d] >= 0) &&
           expect(extra[d] < sym_max(window.stride[d], window.dilation[d]));
  }
  if (!fits) {
    throw ShapeError("argument 'features' has shape {}, which an 'image' of shape {} does not give",
                     features.shape, image.shape);
  }
  return result_of(image, features, features.shape[1], image.shape[1] / groups, kernel_size);
}

SymInt flops_of(const Shape& features, const Shape& weight) {
  return 2 * numel(features) * numel(spatial_sizes(weight, std::ssize(weight) - 1));
}

SymInt convolution_flops(const TensorSpec& input, const TensorSpec& weight, Unused /*bias*/,
                         const Shape& stride, const Shape& padding, const Shape& dilation,
                         bool transposed, const Shape& output_padding, SymInt groups) {
  const TensorSpec result = convolution_shape(input, weight, std::nullopt, stride, padding,
                                              dilation, transposed, output_padding, groups);
  return flops_of(transposed ? input.shape : result.shape, weight.shape);
}

SymInt weight_gradient_flops(const TensorSpec& image, const TensorSpec& features,
                             const Shape& kernel_size, const Shape& stride, const Shape& padding,
                             const Shape& dilation, SymInt groups) {
  return flops_of(
      features.shape,
      weight_gradient_shape(image, features, kernel_size, stride, padding, dilation, groups).shape);
}

/// Finds each of a convolution's three tensors from the other two.
struct Solver {
  [[nodiscard]] Tensor image(const Tensor& weight, const Tensor& features,
                             const Shape& shape) const {
    return convolution(features, weight, {}, window.stride, window.padding, window.dilation, true,
                       output_padding_for(window, features.sym_sizes(), shape), groups);
  }

  [[nodiscard]] Tensor weight(const Tensor& image, const Tensor& features) const {
    return call<"strata::convolution_weight_gradient">(
        image, features, window.kernel, window.stride, window.padding, window.dilation, groups);
  }

  [[nodiscard]] Tensor features(const Tensor& image, const Tensor& weight,
                                const Shape& shape) const {
    Tensor result = convolution(image, weight, {}, window.stride, window.padding, window.dilation,
                                false, {0}, groups);
    // An `output_padding` as long as the stride makes room for windows that were never there.
    for (int64_t dim = 2; dim < result.dim(); ++dim) {
      if (!is_known(result.sym_size(dim) == shape[dim])) {
        result = narrow(result, dim, 0, shape[dim]);
      }
    }
    return result;
  }

  SlidingWindow window;
  SymInt groups;
};

// A gradient is first laid out as the result was, so that the operands' gradients follow suit.

Tensor input_vjp(const Tensor& grad, const TensorSpec& input, const Tensor& weight, Unused /*bias*/,
                 const Shape& stride, const Shape& padding, const Shape& dilation, bool transposed,
                 Unused /*output_padding*/, SymInt groups) {
  const Solver solve{convolution_window(weight.spec(), stride, padding, dilation), groups};
  const Tensor dense = contiguous(grad, suggest_memory_format(input, weight.spec()));
  return transposed ? solve.features(dense, weight, input.shape)
                    : solve.image(weight, dense, input.shape);
}

Tensor weight_vjp(const Tensor& grad, const Tensor& input, const TensorSpec& weight,
                  Unused /*bias*/, const Shape& stride, const Shape& padding, const Shape& dilation,
                  bool transposed, Unused /*output_padding*/, SymInt groups) {
  const Solver solve{convolution_window(weight, stride, padding, dilation), groups};
  const Tensor dense = contiguous(grad, suggest_memory_format(input.spec(), weight));
  return transposed ? solve.weight(dense, input) : solve.weight(input, dense);
}

Tensor bias_vjp(const Tensor& grad) {
  Dims others = {0};
  for (int64_t dim = 2; dim < grad.dim(); ++dim) {
    others.push_back(dim);
  }
  return sum(grad, others, false, grad.dtype());
}

Tensor image_vjp(const Tensor& grad, const TensorSpec& image, const Tensor& features,
                 Unused /*kernel_size*/, const Shape& stride, const Shape& padding,
                 const Shape& dilation, SymInt groups) {
  const Solver solve{convolution_window(grad.spec(), stride, padding, dilation), groups};
  return solve.image(grad, features, image.shape);
}

Tensor features_vjp(const Tensor& grad, const Tensor& image, const TensorSpec& features,
                    Unused /*kernel_size*/, const Shape& stride, const Shape& padding,
                    const Shape& dilation, SymInt groups) {
  const Solver solve{convolution_window(grad.spec(), stride, padding, dilation), groups};
  return solve.features(image, grad, features.shape);
}

Tensor convolution_jvp(std::span<const Tensor> tangents, const Tensor& input, const Tensor& weight,
                       Unused /*bias*/, const Shape& stride, const Shape& padding,
                       const Shape& dilation, bool transposed, const Shape& output_padding,
                       SymInt groups) {
  Tensor total = tangents[2];
  while (total.defined() && total.dim() < input.dim() - 1) {
    total = unsqueeze(total, 1);
  }
  for (const auto& [x, w] : {std::pair{tangents[0], weight}, std::pair{input, tangents[1]}}) {
    if (x.defined() && w.defined()) {
      const Tensor term =
          convolution(x, w, {}, stride, padding, dilation, transposed, output_padding, groups);
      total = total.defined() ? term + total : term;
    }
  }
  return total;
}

// Examples that have weights of their own become groups of one convolution.

Tensor examples_as_channels(const BatchCall& call, size_t argument) {
  return flatten(transpose(batch_first(call, argument), 0, 1), 1, 2);
}

/// Calls with `args`, of which the last is `groups`, and finds the examples along `dim`.
BatchResult call_grouped(const BatchCall& call, Values args, SymInt factor, int64_t dim) {
  const TensorSpec& result = example_result(call);
  if (guard_or_false(factor == 0)) {
    return {{new_zeros(args[0].as<Tensor>(), with_batch(0, result.shape))}};
  }
  args.back() = args.back().as<SymInt>() * factor;
  return {{split_examples(call, call.op.call(args)[0].as<Tensor>(), dim, result.shape[dim])},
          {dim}};
}

BatchResult convolution_batch(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  if (!call.dim_of(1) && !call.dim_of(2)) {
    args[0] = flatten(batch_first(call, 0), 0, 1);
    return call_grouped(call, args, 1, 0);
  }
  args[1] = flatten(batch_first(call, 1), 0, 1);
  args[2] = args[2].is_none() ? Tensor() : flatten(batch_first(call, 2));
  if (!call.dim_of(0) && !args[6].as<bool>() && is_known(args.back().as<SymInt>() == 1)) {
    return call_grouped(call, args, 1, 1);  // They only add filters for the one input.
  }
  args[0] = examples_as_channels(call, 0);
  return call_grouped(call, args, call.batch_size, 1);
}

BatchResult weight_gradient_batch(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  args[0] = examples_as_channels(call, 0);
  args[1] = examples_as_channels(call, 1);
  return call_grouped(call, args, call.batch_size, 0);
}

std::tuple<Tensor, Tensor, Tensor> backward_composite(const Tensor& grad_output,
                                                      const Tensor& input, const Tensor& weight,
                                                      const std::optional<Shape>& /*bias_sizes*/,
                                                      const Shape& stride, const Shape& padding,
                                                      const Shape& dilation, bool transposed,
                                                      const Shape& output_padding, SymInt groups,
                                                      const std::vector<bool>& output_mask) {
  const TensorSpec result =
      convolution_shape(input.spec(), weight.spec(), std::nullopt, stride, padding, dilation,
                        transposed, output_padding, groups);
  require_real(input.dtype(), "input");
  require_shape({"grad_output", grad_output.spec()}, result.shape);
  require_same_dtype({"input", input.spec()}, {"grad_output", grad_output.spec()});
  if (!transposed && !expect_equal(output_padding, Shape(output_padding.size(), 0))) {
    throw ValueError("argument 'output_padding' is {}, but must be 0 unless 'transposed' is true",
                     output_padding);
  }
  if (output_mask.size() != 3) {
    throw ValueError("argument 'output_mask' has {} values, but must have 3", output_mask.size());
  }
  return {output_mask[0] ? input_vjp(grad_output, input.spec(), weight, {}, stride, padding,
                                     dilation, transposed, {}, groups)
                         : Tensor(),
          output_mask[1] ? weight_vjp(grad_output, input, weight.spec(), {}, stride, padding,
                                      dilation, transposed, {}, groups)
                         : Tensor(),
          output_mask[2] ? bias_vjp(grad_output) : Tensor()};
}

}  // namespace

Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Shape& stride, const Shape& padding, const Shape& dilation,
                   bool transposed, const Shape& output_padding, SymInt groups) {
  return call<"aten::convolution">(input, weight, bias, stride, padding, dilation, transposed,
                                   output_padding, groups);
}

std::tuple<Tensor, Tensor, Tensor> convolution_backward(const Tensor& grad_output,
                                                        const Tensor& input, const Tensor& weight,
                                                        const std::optional<Shape>& bias_sizes,
                                                        const Shape& stride, const Shape& padding,
                                                        const Shape& dilation, bool transposed,
                                                        const Shape& output_padding, SymInt groups,
                                                        std::array<bool, 3> output_mask) {
  return call<"aten::convolution_backward", std::tuple<Tensor, Tensor, Tensor>>(
      grad_output, input, weight, bias_sizes, stride, padding, dilation, transposed, output_padding,
      groups, std::vector<bool>(output_mask.begin(), output_mask.end()));
}

void define_convolution_ops(Builtins& libs) {
  libs.aten
      .define(
          "convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] "
          "padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> "
          "Tensor")
      .shape(convolution_shape)
      .flops(convolution_flops)
      .tag(Tag::autocast_narrow)
      .tag(Tag::holomorphic)
      .vjp(per_argument(input_vjp, weight_vjp, bias_vjp))
      .jvp(convolution_jvp)
      .batch(convolution_batch);
  libs.strata
      .define(
          "convolution_weight_gradient(Tensor image, Tensor features, SymInt[] kernel_size, "
          "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups) -> Tensor")
      .shape(weight_gradient_shape)
      .flops(weight_gradient_flops)
      .tag(Tag::holomorphic)
      .vjp(per_argument(image_vjp, features_vjp))
      .jvp(from_vjp)
      .batch(weight_gradient_batch);
  libs.aten
      .define(
          "convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? "
          "bias_sizes, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, "
          "SymInt[] output_padding, SymInt groups, bool[3] output_mask) -> (Tensor, Tensor, "
          "Tensor)")
      .composite(backward_composite);
  define_ranked_convolutions(libs.aten);
}

}  // namespace strata
