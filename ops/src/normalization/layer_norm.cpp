#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/normalization.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <limits>

#include "builtin.h"
#include "convolution/image_layout.h"
#include "support/checks.h"
#include "support/precision.h"
#include "support/shape_parts.h"

// Layer, group and RMS normalization are one primitive, `strata::standardize`, on other shapes:
//
//     input and output           [examples, groups, channels, positions]
//     weight and bias                      [groups, channels, 1]
//     mean and 1 / deviation     [examples, groups, 1,        1]
//
// Unless it `centres`, the mean is taken to be 0. The statistics have gradients of their own, which
// is how second derivatives pass through them. They have the accumulation dtype, as do the
// gradients of the weight and the bias.
namespace strata {
namespace {

using MaybeSpec = std::optional<TensorSpec>;
using Specs = std::tuple<TensorSpec, TensorSpec, TensorSpec>;
using Results = std::tuple<Tensor, Tensor, Tensor>;

Shape parameter_shape(const Shape& grouped) { return {grouped[1], grouped[2], 1}; }
Shape statistic_shape(const Shape& grouped) { return {grouped[0], grouped[1], 1, 1}; }

/// It has the dtype of `input`, or the accumulation dtype.
void check_operand(const TensorSpec& input, std::string_view name, const MaybeSpec& operand,
                   const Shape& shape) {
  if (operand) {
    require_shape({name, *operand}, shape);
    if (operand->dtype != accumulation_dtype(input.dtype)) {
      require_same_dtype({"input", input}, {name, *operand});
    }
  }
}

Specs forward_shape(const TensorSpec& input, const MaybeSpec& weight, const MaybeSpec& bias) {
  require_rank({"input", input}, 4);
  require_floating(input.dtype, "input");
  check_operand(input, "weight", weight, parameter_shape(input.shape));
  check_operand(input, "bias", bias, parameter_shape(input.shape));
  const TensorSpec statistic(statistic_shape(input.shape), accumulation_dtype(input.dtype));
  return {same_as_input(input), statistic, statistic};
}

Specs backward_shape(const TensorSpec& grad, const TensorSpec& grad_mean,
                     const TensorSpec& grad_rstd, const TensorSpec& input, const TensorSpec& mean,
                     const TensorSpec& rstd, const MaybeSpec& weight) {
  const auto [out, statistic, same] = forward_shape(input, weight, std::nullopt);
  check_operand(input, "grad", grad, out.shape);
  for (const NamedSpec x : {NamedSpec{"grad_mean", grad_mean},
                            {"grad_rstd", grad_rstd},
                            {"mean", mean},
                            {"rstd", rstd}}) {
    require_shape(x, statistic.shape);
    if (x.spec.dtype != statistic.dtype) {
      throw TypeError("argument '{}' is {}, but the statistics of a {} input are {}", x.name,
                      x.spec.dtype, input.dtype, statistic.dtype);
    }
  }
  const TensorSpec parameter(parameter_shape(input.shape), statistic.dtype);
  return {out, parameter, parameter};
}

Results standardize_backward(const Tensor& grad, const Tensor& grad_mean, const Tensor& grad_rstd,
                             const Tensor& input, const Tensor& mean, const Tensor& rstd,
                             const Tensor& weight, bool centres) {
  return call<"strata::standardize_backward", Results>(grad, grad_mean, grad_rstd, input, mean,
                                                       rstd, weight, centres);
}

auto forward_vjp(VjpContext& context, const Tensor& input, const Tensor& weight, Unused /*bias*/,
                 bool centres) {
  return [input = context.save(input), weight = context.save(weight), mean = context.save_result(1),
          rstd = context.save_result(2), centres](std::span<const Tensor> grads) {
    return standardize_backward(grads[0], grads[1], grads[2], input.get(), mean.get(), rstd.get(),
                                weight.get(), centres);
  };
}

Tensor row_sum(const Tensor& x) { return sum(x, {2, 3}, true); }

/// With `z` the standardized input, `g = grad * weight`, and sums over the `count` elements of a
/// row, the three results that this differentiates are
///
///     rstd * g + (grad_mean - rstd * sum(g)) / count - rstd * z * pull / count
///     grad * z
///     grad
///
/// where `pull = sum(g * z) + grad_rstd * rstd`. The second term is there only if it `centres`.
Gradients backward_vjp(std::span<const Tensor> grads, const Tensor& grad_out, Unused /*grad_mean*/,
                       const Tensor& grad_rstd, const Tensor& input, const Tensor& mean,
                       const Tensor& rstd, const Tensor& weight, bool centres) {
  const auto weighted = [&](const Tensor& x) { return weight.defined() ? x * weight : x; };
  const SymInt count = sym_max(input.sym_size(2) * input.sym_size(3), 1);
  const Tensor grad = widen(grad_out);
  const Tensor u = widen(grads[0]);
  const Tensor deviation = input - mean;
  const Tensor z = deviation * rstd;
  const Tensor g = weighted(grad);
  const Tensor pull = row_sum(g * z) + (grad_rstd * rstd);
  const Tensor level = centres ? row_sum(u) / count : zeros_like(mean);
  const Tensor tilt = row_sum(u * z) / count;

  const Tensor of_g = rstd * (u - level - (z * tilt));
  const Tensor of_z = (grads[1] * grad) - (rstd * ((u * (pull / count)) + (g * tilt)));
  const Tensor of_input = of_z * rstd;
  return {weighted(of_g) + (grads[1] * z) + grads[2],
          level,
          -(tilt * rstd * rstd),
          of_input,
          -of_input,
          row_sum((of_z * deviation) + ((u - level) * g)) - (tilt * (pull + (grad_rstd * rstd))),
          weight.defined() ? of_g * grad : Tensor()};
}

/// Each example's groups become further groups of one call. They are dimension -3 of every tensor.
BatchResult batch_as_groups(const BatchCall& call) {
  Values args;
  for (size_t i = 0; i < call.args.size(); ++i) {
    const Tensor x = batch_first(call, i);
    args.push_back(x.defined() ? Value(flatten(movedim(x, 0, -4), -4, -3)) : call.args[i]);
  }
  BatchResult result{call.op.call(args), {}};
  for (size_t i = 0; i < result.values.size(); ++i) {
    Shape shape = std::get<TensorSpec>(call.example_results[i]).shape;
    const int64_t dim = std::ssize(shape) - 3;
    shape.insert(shape.begin() + dim, call.batch_size);
    result.values[i] = view(result.values[i].as<Tensor>(), shape);
    result.dims.emplace_back(dim);
  }
  return result;
}

/// Where all examples share the parameters, the batch joins the examples, which needs no copy.
BatchResult forward_batch(const BatchCall& call) {
  if (call.dim_of(1) || call.dim_of(2)) {
    return batch_as_groups(call);
  }
  Values args(call.args.begin(), call.args.end());
  args[0] = flatten(batch_first(call, 0), 0, 1);
  BatchResult result{call.op.call(args)};
  for (size_t i = 0; i < result.values.size(); ++i) {
    const Shape& shape = std::get<TensorSpec>(call.example_results[i]).shape;
    result.values[i] = view(result.values[i].as<Tensor>(), with_batch(call.batch_size, shape));
  }
  return result;
}

/// How the tensors of one of ATen's operators map to those of the primitive.
struct Grouping {
  /// The results, with statistics that have no gradient and are never of a half type.
  [[nodiscard]] Results forward(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                double eps) const {
    const auto [out, mean, rstd] = run(input, weight, bias, true, eps);
    return {ungroup(out, input), view(detach(mean), statistic), view(detach(rstd), statistic)};
  }

  /// The first result alone.
  [[nodiscard]] Tensor output(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              bool centres, double eps) const {
    return ungroup(std::get<0>(run(input, weight, bias, centres, eps)), input);
  }

  [[nodiscard]] Results backward(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                                 const Tensor& rstd, const Tensor& weight, DType parameter_dtype,
                                 const std::vector<bool>& output_mask) const {
    if (output_mask.size() != 3) {
      throw ValueError("argument 'output_mask' has {} elements, but must have 3",
                       output_mask.size());
    }
    const Tensor x = operand(input, "input", input, input.sym_sizes(), grouped);
    const Shape per_row = statistic_shape(grouped);
    const Tensor zero_gradient = new_zeros(x, per_row, accumulation_dtype(x.dtype()));
    const auto [of_input, of_weight, of_bias] = standardize_backward(
        operand(input, "grad_out", grad_out, input.sym_sizes(), grouped), zero_gradient,
        zero_gradient, x, widen(operand(input, "mean", mean, statistic, per_row)),
        widen(operand(input, "rstd", rstd, statistic, per_row)),
        operand(input, "weight", weight, parameter, parameter_shape(grouped)), true);
    const auto of_parameter = [&](const Tensor& gradient, bool is_wanted) {
      return is_wanted ? to(view(gradient, parameter), parameter_dtype) : Tensor();
    };
    return {output_mask[0] ? ungroup(of_input, input) : Tensor(),
            of_parameter(of_weight, output_mask[1]), of_parameter(of_bias, output_mask[2])};
  }

  [[nodiscard]] Results run(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            bool centres, double eps) const {
    const Tensor x = operand(input, "input", input, input.sym_sizes(), grouped);
    const Tensor w = operand(input, "weight", weight, parameter, parameter_shape(grouped));
    const Tensor b = operand(input, "bias", bias, parameter, parameter_shape(grouped));
    return call<"strata::standardize", Results>(x, w, b, centres, eps);
  }

  /// Checks the argument `x`, and gives it as the primitive takes it.
  static Tensor operand(const Tensor& input, std::string_view name, const Tensor& x,
                        const Shape& shape, const Shape& regrouped) {
    if (!x.defined()) {
      return {};
    }
    require_floating(x.dtype(), name);
    require_shape({name, x.spec()}, shape);
    if (x.dtype() != accumulation_dtype(input.dtype())) {
      require_same_dtype({"input", input.spec()}, {name, x.spec()});
    }
    return reshape(x, regrouped);
  }

  [[nodiscard]] Tensor ungroup(const Tensor& x, const Tensor& input) const {
    return contiguous(view(x, input.sym_sizes()), format);
  }

  /// The shape of the primitive's input.
  Shape grouped;
  // The shapes that the caller sees.
  Shape parameter;
  Shape statistic;
  MemoryFormat format = MemoryFormat::contiguous;
};

Grouping by_last_dims(const Tensor& input, const Shape& normalized_shape) {
  const Shape& shape = input.sym_sizes();
  const int64_t count = std::ssize(normalized_shape);
  const Shape leading = all_but_last(shape, count);
  if (count == 0 || !expect_equal(shape, joined(leading, normalized_shape))) {
    throw ShapeError(
        "argument 'normalized_shape' is {}, but must repeat one or more of the last sizes of "
        "'input', which has shape {}",
        normalized_shape, shape);
  }
  return {.grouped = {numel(leading), 1, numel(normalized_shape), 1},
          .parameter = normalized_shape,
          .statistic = joined(leading, Shape(count, 1))};
}

Grouping by_channels(const Tensor& input, int64_t groups) {
  const Shape& shape = input.sym_sizes();
  if (input.dim() < 2) {
    throw ShapeError("argument 'input' has shape {}, but needs a batch and a channel dimension",
                     shape);
  }
  const SymInt positions = numel(Shape(shape.begin() + 2, shape.end()));
  if (!expect(shape[1] * positions > 0)) {
    throw ShapeError("argument 'input' has shape {}, but only its batch may be empty", shape);
  }
  if (groups < 1 || !expect(shape[1] % groups == 0)) {
    throw ValueError("the number of groups is {}, but must divide the {} channels of 'input'",
                     groups, shape[1]);
  }
  return {.grouped = {shape[0], groups, shape[1] / groups, positions},
          .parameter = {shape[1]},
          .statistic = {shape[0], groups},
          .format = format_of(input.spec())};
}

/// The same, for the operators that are also told the sizes.
Grouping by_channels(const Tensor& input, int64_t groups, const Shape& told) {
  Grouping grouping = by_channels(input, groups);
  if (!expect_equal(told, {input.sym_size(0), input.sym_size(1), grouping.grouped[3]})) {
    throw ShapeError("arguments 'N', 'C' and 'HxW' are {}, but 'input' has shape {}", told,
                     input.sym_sizes());
  }
  return grouping;
}

Results native_layer_norm_backward(const Tensor& grad_out, const Tensor& input,
                                   const Shape& normalized_shape, const Tensor& mean,
                                   const Tensor& rstd, const Tensor& weight, const Tensor& bias,
                                   const std::vector<bool>& output_mask) {
  const Tensor& parameter = weight.defined() ? weight : bias.defined() ? bias : input;
  return by_last_dims(input, normalized_shape)
      .backward(grad_out, input, mean, rstd, weight, parameter.dtype(), output_mask);
}

Results native_group_norm_backward(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                                   const Tensor& rstd, const Tensor& weight, SymInt batch,
                                   SymInt channels, SymInt positions, int64_t group,
                                   const std::vector<bool>& output_mask) {
  return by_channels(input, group, {batch, channels, positions})
      .backward(grad_out, input, mean, rstd, weight, (weight.defined() ? weight : input).dtype(),
                output_mask);
}

Tensor rms_norm_composite(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                          std::optional<double> eps) {
  const double epsilon = to_real(input.dtype()) == DType::float64
                             ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
  if (is_complex(input.dtype())) {  // As in ATen, of the squares and not of the moduli.
    const Tensor rows = view(contiguous(input), by_last_dims(input, normalized_shape).grouped);
    Tensor scaled =
        view(rows * rsqrt(mean(square(rows), 2, true) + eps.value_or(epsilon)), input.sym_sizes());
    if (!weight.defined()) {
      return scaled;
    }
    require_shape({"weight", weight.spec()}, normalized_shape);
    return to(scaled * weight, input.dtype());
  }
  if (weight.defined()) {
    require_real(weight.dtype(), "weight");
  }
  // Unlike the other normalizations, ATen's takes a weight of any dtype.
  const Tensor scale = weight.defined() && weight.dtype() != input.dtype()
                           ? to(weight, accumulation_dtype(input.dtype()))
                           : weight;
  return by_last_dims(input, normalized_shape)
      .output(input, scale, {}, false, eps.value_or(epsilon));
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  return call<"aten::layer_norm">(input, normalized_shape, weight, bias, eps, true);
}
Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  return call<"aten::group_norm">(input, num_groups, weight, bias, eps, true);
}
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  return call<"aten::rms_norm">(input, normalized_shape, weight, eps);
}

void define_layer_norm_ops(Builtins& libs) {
  libs.strata
      .define(
          "standardize(Tensor input, Tensor? weight, Tensor? bias, bool centres, float eps) -> "
          "(Tensor, Tensor, Tensor)")
      .shape(forward_shape)
      .tag(Tag::autocast_wide)
      .vjp(forward_vjp)
      .jvp(from_vjp)
      .batch(forward_batch);
  libs.strata
      .define(
          "standardize_backward(Tensor grad, Tensor grad_mean, Tensor grad_rstd, Tensor input, "
          "Tensor mean, Tensor rstd, Tensor? weight, bool centres) -> (Tensor, Tensor, Tensor)")
      .shape(backward_shape)
      .vjp(backward_vjp)
      .jvp(from_vjp)
      .batch(batch_as_groups);

  Library& aten = libs.aten;
  aten.define(
          "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? "
          "bias=None, float eps=1e-05, bool cudnn_enable=True) -> Tensor")
      .tag(Tag::autocast_wide)
      .composite([](const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                    const Tensor& bias, double eps, bool /*cudnn_enable*/) {
        return by_last_dims(input, normalized_shape).output(input, weight, bias, true, eps);
      });
  aten.define(
          "native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? "
          "bias, float eps) -> (Tensor, Tensor, Tensor)")
      .tag(Tag::autocast_wide)
      .composite([](const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                    const Tensor& bias, double eps) {
        return by_last_dims(input, normalized_shape).forward(input, weight, bias, eps);
      });
  aten.define(
          "native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, "
          "Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> "
          "(Tensor, Tensor, Tensor)")
      .composite(native_layer_norm_backward);
  aten.define(
          "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float "
          "eps=1e-05, bool cudnn_enabled=True) -> Tensor")
      .tag(Tag::autocast_wide)
      .composite([](const Tensor& input, int64_t num_groups, const Tensor& weight,
                    const Tensor& bias, double eps, bool /*cudnn_enabled*/) {
        return by_channels(input, num_groups).output(input, weight, bias, true, eps);
      });
  aten.define(
          "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, "
          "SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)")
      .tag(Tag::autocast_wide)
      .composite([](const Tensor& input, const Tensor& weight, const Tensor& bias, SymInt batch,
                    SymInt channels, SymInt positions, int64_t group, double eps) {
        return by_channels(input, group, {batch, channels, positions})
            .forward(input, weight, bias, eps);
      });
  aten.define(
          "native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, "
          "Tensor? weight, SymInt N, SymInt C, SymInt HxW, int group, bool[3] output_mask) -> "
          "(Tensor, Tensor, Tensor)")
      .composite(native_group_norm_backward);
  aten.define(
          "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) "
          "-> Tensor")
      .tag(Tag::autocast_wide)
      .composite(rms_norm_composite);
}

}  // namespace strata
