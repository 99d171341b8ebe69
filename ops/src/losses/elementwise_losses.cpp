// Losses that compare each element with one of the target.
#include <strata/core/promotion.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/special.h>
#include <strata/kernels/views.h>

#include <cmath>
#include <numbers>

#include "builtin.h"
#include "losses/loss_reduction.h"
#include "random/probability.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

/// Reduces `loss` of the differences, which is given half types as float32.
template <class Loss>
Tensor distance_loss(const Tensor& self, const Tensor& target, int64_t reduction, Loss loss) {
  (void)broadcast_shapes(self.sym_sizes(), target.sym_sizes(), "self", "target");
  const DType dtype = promoted_dtype(self.spec(), target.spec());
  const Tensor difference = widen(to(self, dtype)) - widen(to(target, dtype));
  const Tensor result = reduce(loss(difference), parse_reduction(reduction));
  return round_to(result, dtype);
}

Tensor mse_loss_composite(const Tensor& self, const Tensor& target, int64_t reduction) {
  require_floating(promoted_dtype(self.spec(), target.spec()), "self");
  return distance_loss(self, target, reduction, square);
}

Tensor l1_loss_composite(const Tensor& self, const Tensor& target, int64_t reduction) {
  return distance_loss(self, target, reduction, abs);
}

Tensor smooth_l1_loss_composite(const Tensor& self, const Tensor& target, int64_t reduction,
                                double beta) {
  if (std::isnan(beta) || beta < 0) {
    throw ValueError("argument 'beta' is {}, but must be at least 0", beta);
  }
  require_floating(promoted_dtype(self.spec(), target.spec()), "self");
  return distance_loss(self, target, reduction, [beta](const Tensor& difference) {
    // A beta that the dtype rounds to zero would give 0 / 0 below.
    if (difference.dtype() == DType::float64 ? beta == 0 : static_cast<float>(beta) == 0) {
      return abs(difference);
    }
    // One formula for both pieces, so that neither spoils the other's derivatives.
    const Tensor near = clamp(difference, -beta, beta);
    return near / beta * sub(difference, near, 0.5);
  });
}

Tensor logit_cross_entropy_composite(const Tensor& self, const Tensor& target, const Tensor& weight,
                                     const Tensor& pos_weight, int64_t reduction) {
  require_floating(self.dtype(), "self");
  require_floating(target.dtype(), "target");
  const auto operand = [&](std::string_view name, const Tensor& x) {
    require_broadcasts_to({name, x.spec()}, {"target", target.spec()});
    return widen(x);
  };
  const Tensor logits = operand("self", self);
  const Tensor wanted = widen(target);
  // -log(p) and -log(1 - p). Either is the other plus or minus the logits, but that cancels.
  Tensor if_yes = softplus(-logits, 1, INFINITY);
  const Tensor if_no = softplus(logits, 1, INFINITY);
  if (pos_weight.defined()) {
    if_yes = if_yes * operand("pos_weight", pos_weight);
  }
  Tensor losses = addcmul(wanted * if_yes, 1 - wanted, if_no);
  if (weight.defined()) {
    losses = losses * operand("weight", weight);
  }
  return to(reduce(losses, parse_reduction(reduction)), target.dtype());
}

Tensor huber_loss_composite(const Tensor& self, const Tensor& target, int64_t reduction,
                            double delta) {
  if (std::isnan(delta) || delta <= 0) {
    throw ValueError("argument 'delta' is {}, but must be positive", delta);
  }
  require_floating(promoted_dtype(self.spec(), target.spec()), "self");
  return distance_loss(self, target, reduction, [delta](const Tensor& difference) {
    const Tensor near = clamp(difference, -delta, delta);
    return near * sub(difference, near, 0.5);
  });
}

Tensor binary_cross_entropy_composite(const Tensor& self, const Tensor& target,
                                      const Tensor& weight, int64_t reduction) {
  require_same_dtype({"self", self.spec()}, {"target", target.spec()});
  require_shape({"target", target.spec()}, self.sym_sizes());
  const Tensor p = widen(self);
  // The checked copy gives the value, and `target` the gradient.
  const Tensor wanted = widen(checked(target, "target", 0, 1) + (target - detach(target)));
  // As in PyTorch, a logarithm is at least -100, and its slope at most 1e12. That leaves the
  // gradient room to be scaled, and to be multiplied by the tiny slope of whatever gave `self`.
  constexpr double floor = -100;
  constexpr double steepest = 1e12;
  const Tensor constant = checked(p, "self", 0, 1);
  const Tensor near_zero = constant < 1 / steepest;
  const Tensor near_one = 1 - constant < 1 / steepest;
  const Tensor ramp = (p - constant) * steepest;
  const Tensor log_yes =
      where(near_zero, clamp_min(log(constant), floor) + ramp, log(where(near_zero, 1, p)));
  const Tensor log_no =
      where(near_one, clamp_min(log1p(-constant), floor) - ramp, log1p(-where(near_one, 0, p)));
  Tensor losses = ((wanted - 1) * log_no) - (wanted * log_yes);
  if (weight.defined()) {
    require_broadcasts_to({"weight", weight.spec()}, {"target", target.spec()});
    losses = losses * widen(weight);
  }
  return to(reduce(losses, parse_reduction(reduction)), self.dtype());
}

Tensor kl_div_composite(const Tensor& self, const Tensor& target, int64_t reduction,
                        bool log_target) {
  require_floating(self.dtype(), "self");
  require_floating(target.dtype(), "target");
  const Tensor x = widen(self);
  const Tensor y = widen(target);
  const Tensor losses = log_target ? exp(y) * (y - x) : xlogy(y, y) - (y * x);
  return to(reduce(losses, parse_reduction(reduction)), promoted_dtype(self.spec(), target.spec()));
}

Tensor soft_margin_composite(const Tensor& self, const Tensor& target, int64_t reduction) {
  require_floating(self.dtype(), "self");
  return to(reduce(-log_sigmoid(widen(self) * target), parse_reduction(reduction)), self.dtype());
}

Tensor poisson_composite(const Tensor& input, const Tensor& target, bool log_input, bool full,
                         double eps, int64_t reduction) {
  const Tensor x = widen(input);
  const Tensor count = widen(target);
  Tensor losses = log_input ? exp(x) - (count * x) : x - (count * log(x + eps));
  if (full) {  // Stirling's estimate of log(target!).
    const Tensor is_small = target <= 1;
    const Tensor n = where(is_small, 1, count);
    losses = losses + where(is_small, 0, (n * log(n)) - n + (0.5 * log(2 * std::numbers::pi * n)));
  }
  return round_to(reduce(losses, parse_reduction(reduction)),
                  promoted_dtype(input.spec(), target.spec()));
}

}  // namespace

void define_elementwise_loss_ops(Builtins& libs) {
  Library& aten = libs.aten;
  aten.define("mse_loss(Tensor self, Tensor target, int reduction=1) -> Tensor")
      .composite(mse_loss_composite)
      .tag(Tag::autocast_wide);
  aten.define("l1_loss(Tensor self, Tensor target, int reduction=1) -> Tensor")
      .composite(l1_loss_composite)
      .tag(Tag::autocast_wide);
  aten.define(
          "smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.) -> Tensor")
      .composite(smooth_l1_loss_composite)
      .tag(Tag::autocast_wide);
  aten.define(
          "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, "
          "Tensor? pos_weight=None, int reduction=1) -> Tensor")
      .composite(logit_cross_entropy_composite)
      .tag(Tag::autocast_wide);
  aten.define("huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.) -> Tensor")
      .composite(huber_loss_composite)
      .tag(Tag::autocast_wide);
  aten.define(
          "binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1) "
          "-> Tensor")
      .composite(binary_cross_entropy_composite)
      .tag(Tag::autocast_wide);
  aten.define(
          "kl_div(Tensor self, Tensor target, int reduction=1, *, bool log_target=False) -> Tensor")
      .composite(kl_div_composite)
      .tag(Tag::autocast_wide);
  aten.define("soft_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor")
      .composite(soft_margin_composite)
      .tag(Tag::autocast_wide);
  aten.define(
          "poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int "
          "reduction) -> Tensor")
      .composite(poisson_composite)
      .tag(Tag::autocast_wide);
}

Tensor mse_loss(const Tensor& self, const Tensor& target, Reduction reduction) {
  return call<"aten::mse_loss">(self, target, static_cast<int64_t>(reduction));
}
Tensor l1_loss(const Tensor& self, const Tensor& target, Reduction reduction) {
  return call<"aten::l1_loss">(self, target, static_cast<int64_t>(reduction));
}
Tensor smooth_l1_loss(const Tensor& self, const Tensor& target, Reduction reduction, double beta) {
  return call<"aten::smooth_l1_loss">(self, target, static_cast<int64_t>(reduction), beta);
}
Tensor binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target,
                                        const Tensor& weight, const Tensor& pos_weight,
                                        Reduction reduction) {
  return call<"aten::binary_cross_entropy_with_logits">(self, target, weight, pos_weight,
                                                        static_cast<int64_t>(reduction));
}
Tensor huber_loss(const Tensor& self, const Tensor& target, Reduction reduction, double delta) {
  return call<"aten::huber_loss">(self, target, static_cast<int64_t>(reduction), delta);
}
Tensor binary_cross_entropy(const Tensor& self, const Tensor& target, const Tensor& weight,
                            Reduction reduction) {
  return call<"aten::binary_cross_entropy">(self, target, weight, static_cast<int64_t>(reduction));
}
Tensor kl_div(const Tensor& self, const Tensor& target, Reduction reduction, bool log_target) {
  return call<"aten::kl_div">(self, target, static_cast<int64_t>(reduction), log_target);
}

}  // namespace strata
