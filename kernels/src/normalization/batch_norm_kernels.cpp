#include <strata/kernels/activations.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/ops/detail/channels.h>

#include <cmath>

#include "register.h"
#include "support/safe_range.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

Tensor in_accumulation_dtype(const Tensor& x) {
  return is_half_precision(x.dtype()) ? staged<float>(x) : x;
}

Tensor times_weight(const Tensor& x, const Tensor& weight) {
  return weight.defined() ? x * in_accumulation_dtype(weight) : x;
}

/// `input - centre` in the dtype of `centre`. It is kept in `out` if that has this dtype too.
Tensor centred(const detail::Channels& channels, const Tensor& input, const Tensor& centre,
               const Tensor& out) {
  if (out.dtype() != centre.dtype()) {
    return input - channels.broadcast(centre);
  }
  static const TypedOp<Tensor(Tensor, Tensor, Scalar, Tensor)> subtract(get_op("aten::sub.out"));
  return subtract(input, channels.broadcast(centre), Scalar(1), out);
}

/// Writes `x * scale + shift` to `out`.
void write_affine(const detail::Channels& channels, const Tensor& x, const Tensor& scale,
                  const Tensor& shift, const Tensor& out) {
  static const TypedOp<Tensor(Tensor, Tensor, Tensor, Scalar, Tensor)> multiply_add(
      get_op("aten::addcmul.out"));
  multiply_add(channels.broadcast(shift), x, channels.broadcast(scale), Scalar(1), out);
}

void batch_norm_training_cpu(const Tensor& input, const Tensor& weight, const Tensor& bias,
                             bool /*training*/, double /*momentum*/, double eps, Tensor& out,
                             Tensor& batch_mean, Tensor& invstd) {
  const detail::Channels channels(input.spec());
  // The mean is rounded, which matters when it is large beside the spread. What centring leaves of
  // it corrects the variance and the output.
  const Tensor rough_mean = channels.mean_of(in_accumulation_dtype(input));
  const Tensor x = centred(channels, input, rough_mean, out);
  const Tensor residue = channels.mean_of(x);
  const Tensor variance = relu(channels.mean_of(x * x) - (residue * residue));
  // An infinite mean leaves a residue of NaN.
  copy_(batch_mean, where(isinf(rough_mean), rough_mean, rough_mean + residue));
  if (const Tensor padded = variance + eps; all_in_safe_range(padded)) {
    copy_(invstd, rsqrt(padded));
  } else {
    static const TypedOp<Tensor(Tensor, Tensor)> hypotenuse(get_op("aten::hypot"));
    const Tensor spread = hypotenuse(channels.deviation_of(x), new_full(x, {}, std::sqrt(eps)));
    // As in ATen, a constant channel with no `eps` gives zeros rather than NaN.
    copy_(invstd, where(spread == 0, 0, reciprocal(spread)));
  }
  const Tensor scale = times_weight(invstd, weight);
  const Tensor shift = -(residue * scale);
  write_affine(channels, x, scale, bias.defined() ? shift + bias : shift, out);
}

void batch_norm_inference_cpu(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              const Tensor& running_mean, const Tensor& running_var,
                              double /*momentum*/, double eps, Tensor& out, Tensor& /*batch_mean*/,
                              Tensor& /*invstd*/) {
  const detail::Channels channels(input.spec());
  const Tensor scale = times_weight(rsqrt(in_accumulation_dtype(running_var) + eps), weight);
  write_affine(channels, centred(channels, input, in_accumulation_dtype(running_mean), out), scale,
               bias.defined() ? bias : zeros_like(scale), out);
}

}  // namespace

void register_batch_norm_kernels(Library& lib) {
  lib.extend("_native_batch_norm_legit.no_stats").kernel(Key::cpu, batch_norm_training_cpu);
  lib.extend("_native_batch_norm_legit_no_training").kernel(Key::cpu, batch_norm_inference_cpu);
}

}  // namespace strata::cpu
