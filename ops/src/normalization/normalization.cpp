#include <strata/kernels/activations.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/normalization.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/channels.h>

#include "builtin.h"
#include "families/in_place.h"
#include "support/checks.h"
#include "support/precision.h"

// Each form of batch normalization has three results: the output, then the mean and the inverse
// standard deviation of the batch. Those two are float32 for half types, and empty outside
// training.
namespace strata {
namespace {

using detail::Channels;
using MaybeSpec = std::optional<TensorSpec>;
using Specs = std::tuple<TensorSpec, TensorSpec, TensorSpec>;
using Results = std::tuple<Tensor, Tensor, Tensor>;

void check_input(const TensorSpec& input) {
  require_floating(input.dtype, "input");
  if (input.dim() < 2) {
    throw ShapeError("argument 'input' has shape {}, but needs a batch and a channel dimension",
                     input.shape);
  }
}

void check_per_channel(const TensorSpec& input, std::string_view name, const MaybeSpec& vector) {
  if (!vector) {
    return;
  }
  require_shape({name, *vector}, {input.shape[1]});
  if (vector->dtype != accumulation_dtype(input.dtype)) {
    require_same_dtype({"input", input}, {name, *vector});
  }
}

Specs result_specs(const TensorSpec& input, const MaybeSpec& weight, const MaybeSpec& bias,
                   bool training) {
  check_input(input);
  check_per_channel(input, "weight", weight);
  check_per_channel(input, "bias", bias);
  const TensorSpec statistic({training ? input.shape[1] : SymInt(0)},
                             accumulation_dtype(input.dtype));
  return {input.like(input.dtype), statistic, statistic};
}

void check_running(const TensorSpec& input, const TensorSpec& running_mean,
                   const TensorSpec& running_var) {
  check_input(input);
  check_per_channel(input, "running_mean", running_mean);
  check_per_channel(input, "running_var", running_var);
}

Specs training_specs(const TensorSpec& input, const MaybeSpec& weight, const MaybeSpec& bias,
                     bool training) {
  if (!training) {
    throw ValueError("argument 'training' is false, which needs 'running_mean' and 'running_var'");
  }
  return result_specs(input, weight, bias, true);
}

Specs inference_specs(const TensorSpec& input, const MaybeSpec& weight, const MaybeSpec& bias,
                      const TensorSpec& running_mean, const TensorSpec& running_var) {
  check_running(input, running_mean, running_var);
  return result_specs(input, weight, bias, false);
}

Tensor weighted(const Tensor& x, const Tensor& weight) { return weight.defined() ? x * weight : x; }

/// The terms that the gradients are made of, in training and outside it.
struct BackwardTerms {
  BackwardTerms(const Tensor& grad_output, const Tensor& input, const Tensor& weight,
                const Tensor& centre, const Tensor& invstd)
      : channels(input.spec()),
        grad(widen(grad_output)),
        standard((input - channels.broadcast(centre)) * channels.broadcast(invstd)),
        scale(weighted(invstd, weight)),
        of_bias(channels.sum_of(grad)),
        of_weight(channels.sum_of(grad * standard)) {}

  Channels channels;
  Tensor grad;
  /// The input in units of its deviation, which keeps the products below in range.
  Tensor standard;
  Tensor scale;
  Tensor of_bias;
  Tensor of_weight;
};

Gradients only_needed(Gradients gradients, const Needs& needs) {
  for (size_t slot = 0; slot < gradients.size(); ++slot) {
    if (!needs[slot]) {
      gradients[slot] = Tensor();
    }
  }
  return gradients;
}

// The statistics have gradients of their own, which is how second derivatives pass through them.
auto training_vjp(VjpContext& context, const Tensor& input, const Tensor& weight) {
  return [input = context.save(input), weight = context.save(weight),
          batch_mean = context.save_result(1), saved_invstd = context.save_result(2)](
             std::span<const Tensor> grads, const Needs& needs) {
    const Tensor invstd = saved_invstd.get();
    const BackwardTerms terms(grads[0], input.get(), weight.get(), batch_mean.get(), invstd);
    Tensor of_input;
    if (needs[0]) {
      const Channels& channels = terms.channels;
      const Tensor via_mean = (grads[1] - (terms.scale * terms.of_bias)) / channels.count();
      const Tensor via_variance =
          ((terms.scale * terms.of_weight) + (grads[2] * invstd * invstd)) / channels.count();
      of_input = addcmul(
          addcmul(channels.broadcast(via_mean), terms.grad, channels.broadcast(terms.scale)),
          terms.standard, channels.broadcast(via_variance), -1);
    }
    return only_needed({of_input, terms.of_weight, terms.of_bias}, needs);
  };
}

auto inference_vjp(VjpContext& context, const Tensor& input, const Tensor& weight, Unused /*bias*/,
                   const Tensor& running_mean, const Tensor& running_var, Unused /*momentum*/,
                   double eps) {
  return [input = context.save(input), weight = context.save(weight),
          running_mean = context.save(running_mean), running_var = context.save(running_var),
          eps](std::span<const Tensor> grads, const Needs& needs) {
    const Tensor invstd = rsqrt(widen(running_var.get()) + eps);
    const BackwardTerms terms(grads[0], input.get(), weight.get(), widen(running_mean.get()),
                              invstd);
    return only_needed(
        {needs[0] ? terms.grad * terms.channels.broadcast(terms.scale) : Tensor(), terms.of_weight,
         terms.of_bias, needs[3] ? -(terms.scale * terms.of_bias) : Tensor(),
         needs[4] ? -0.5 * terms.scale * invstd * terms.of_weight : Tensor()},
        needs);
  };
}

/// Each example's channels become further channels of one call.
BatchResult batch_as_channels(const BatchCall& call) {
  const Tensor input = batch_first(call, 0);
  const Tensor interleaved = transpose(input, 0, 1);
  Values args = {flatten(interleaved, 1, 2)};
  for (size_t i = 1; i < call.args.size(); ++i) {
    args.push_back(call.args[i].is_tensor() ? Value(flatten(batch_first(call, i))) : call.args[i]);
  }
  const Values results = call.op.call(args);
  const Tensor out = transpose(reshape(results[0].as<Tensor>(), interleaved.sym_sizes()), 0, 1);
  const Shape statistic =
      with_batch(call.batch_size, std::get<TensorSpec>(call.example_results[1]).shape);
  // The copy lays each example out as its input is.
  return {{copy(detach(input), out), view(results[1].as<Tensor>(), statistic),
           view(results[2].as<Tensor>(), statistic)}};
}

Results with_batch_statistics(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              bool training, double momentum, double eps) {
  return call<"aten::_native_batch_norm_legit.no_stats", Results>(input, weight, bias, training,
                                                                  momentum, eps);
}

/// Undoes `invstd = 1 / sqrt(variance + eps)`. That is exact up to the rounding of `variance +
/// eps`, which is the only form in which a running variance is used.
Tensor unbiased_variance(const Tensor& invstd, double eps, SymInt count) {
  const Tensor padded = pow(invstd, -2);
  const Tensor variance = eps == 0 ? where(invstd == 0, 0, padded) : relu(padded - eps);
  // One element has no unbiased variance, and gives 0 / 0.
  return variance + (variance * sym_min(count - 1, 1) / (count - 1));
}

/// The running mean and variance after a batch that gave `results`. They have no gradient.
std::pair<Tensor, Tensor> moved_statistics(const Tensor& input, const Results& results,
                                           const Tensor& running_mean, const Tensor& running_var,
                                           double momentum, double eps) {
  const SymInt count = Channels(input.spec()).count();
  // An empty batch has nothing to teach. One whose size depends on data is asserted not to be.
  if (!expect(count > 0)) {
    return {clone(detach(running_mean)), clone(detach(running_var))};
  }
  const auto toward = [&](const Tensor& running, const Tensor& statistic) {
    return to(add(widen(detach(running)) * (1 - momentum), statistic, momentum), running.dtype());
  };
  const auto& [out, batch_mean, invstd] = results;
  return {toward(running_mean, detach(batch_mean)),
          toward(running_var, unbiased_variance(detach(invstd), eps, count))};
}

Results with_fixed_statistics(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              const Tensor& running_mean, const Tensor& running_var,
                              double momentum, double eps) {
  return call<"aten::_native_batch_norm_legit_no_training", Results>(
      input, weight, bias, running_mean, running_var, momentum, eps);
}

/// The three results, and then the new running statistics.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> with_new_statistics(
    const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, bool training, double momentum, double eps) {
  if (!training) {
    const Results results =
        with_fixed_statistics(input, weight, bias, running_mean, running_var, momentum, eps);
    return std::tuple_cat(results,
                          std::pair{clone(detach(running_mean)), clone(detach(running_var))});
  }
  check_running(input.spec(), running_mean.spec(), running_var.spec());
  const Results results = with_batch_statistics(input, weight, bias, true, momentum, eps);
  return std::tuple_cat(results,
                        moved_statistics(input, results, running_mean, running_var, momentum, eps));
}

Results with_running_statistics(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                const Tensor& running_mean, const Tensor& running_var,
                                bool training, double momentum, double eps) {
  if (!training) {
    return with_fixed_statistics(input, weight, bias, running_mean, running_var, momentum, eps);
  }
  check_writable(running_mean.spec(), "running_mean");
  check_writable(running_var.spec(), "running_var");
  const auto [out, batch_mean, invstd, new_mean, new_var] =
      with_new_statistics(input, weight, bias, running_mean, running_var, true, momentum, eps);
  copy_(detach(running_mean), new_mean);
  copy_(detach(running_var), new_var);
  return {out, batch_mean, invstd};
}

Results with_any_statistics(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Tensor& running_mean, const Tensor& running_var, bool training,
                            double momentum, double eps) {
  if (running_mean.defined() != running_var.defined()) {
    throw ValueError("argument '{}' is undefined; give both running statistics or neither",
                     running_mean.defined() ? "running_var" : "running_mean");
  }
  return running_mean.defined()
             ? with_running_statistics(input, weight, bias, running_mean, running_var, training,
                                       momentum, eps)
             : with_batch_statistics(input, weight, bias, training, momentum, eps);
}

Tensor batch_norm_composite(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Tensor& running_mean, const Tensor& running_var, bool training,
                            double momentum, double eps, bool /*cudnn_enabled*/) {
  if (input.dim() == 1 && guard_or_false(input.sym_numel() == 0)) {
    return clone(input);  // ATen asks no channel dimension of an empty input.
  }
  return std::get<0>(
      with_any_statistics(input, weight, bias, running_mean, running_var, training, momentum, eps));
}

}  // namespace

void define_normalization_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define(
         "_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool "
         "training, float momentum, float eps) -> (Tensor, Tensor, Tensor)")
      .shape(training_specs)
      .vjp(training_vjp)
      .jvp(from_vjp)
      .batch(batch_as_channels);
  lib.define(
         "_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor "
         "running_mean, Tensor running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)")
      .shape(inference_specs)
      .vjp(inference_vjp)
      .jvp(from_vjp)
      .batch(batch_as_channels);
  lib.define(
         "_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) "
         "running_mean, Tensor(b!) running_var, bool training, float momentum, float eps) -> "
         "(Tensor, Tensor, Tensor)")
      .composite(with_running_statistics);
  lib.define(
         "_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor "
         "running_mean, Tensor running_var, bool training, float momentum, float eps) -> (Tensor, "
         "Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)")
      .composite(with_new_statistics);
  lib.define(
         "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
         "running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor")
      .composite(batch_norm_composite);
  lib.define(
         "native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
         "Tensor? running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, "
         "Tensor)")
      .composite(with_any_statistics);
}

Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum, double eps) {
  return call<"aten::batch_norm">(input, weight, bias, running_mean, running_var, training,
                                  momentum, eps, false);
}

}  // namespace strata
