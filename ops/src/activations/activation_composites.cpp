// Activation functions and kinds of dropout that are made of others.
#include <strata/kernels/activations.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>

#include <cmath>

#include "builtin.h"
#include "families/derived.h"
#include "random/probability.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

// From Klambauer and others, "Self-normalizing neural networks".
constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;

Tensor selu_composite(const Tensor& self) { return elu(self, selu_alpha, selu_scale); }

Tensor celu_composite(const Tensor& self, const Scalar& alpha) {
  if (alpha.is(0)) {
    throw ValueError("argument 'alpha' is 0, but the input is divided by it");
  }
  return elu(self, alpha, 1, 1 / alpha.to<double>());
}

Tensor mish_composite(const Tensor& self) {
  const Tensor x = widen(self);
  return to(x * tanh(softplus(x)), self.dtype());
}

Tensor log_sigmoid_composite(const Tensor& self) { return softplus(self, -1, INFINITY); }

Tensor broadcast_prelu(const Tensor& self, const Tensor& weight) {
  require_floating(self.dtype(), "self");
  require_same_dtype({"self", self.spec()}, {"weight", weight.spec()});
  return where(self > 0, self, self * weight);
}

Tensor prelu_composite(const Tensor& self, const Tensor& weight) {
  if (weight.dim() > 1 ||
      !broadcasts_to(weight.sym_sizes(), {self.dim() > 1 ? self.sym_size(1) : 1})) {
    throw ShapeError(
        "argument 'weight' has shape {}, but must hold one slope, or one for each channel of shape "
        "{}",
        weight.sym_sizes(), self.sym_sizes());
  }
  Shape along(self.sym_sizes().size(), 1);
  if (self.dim() > 1) {
    along[1] = weight.sym_numel();
  }
  return broadcast_prelu(self, view(weight, along));
}

Tensor threshold_composite(const Tensor& self, const Scalar& threshold, const Scalar& value) {
  return masked_fill(self, self <= threshold, value);
}

Tensor hardshrink_composite(const Tensor& self, const Scalar& lambd) {
  require_floating(self.dtype(), "self");
  return masked_fill(self, abs(self) <= lambd, 0);
}

Tensor softshrink_composite(const Tensor& self, const Scalar& lambd) {
  if (lambd.to<double>() < 0) {
    throw ValueError("argument 'lambd' is {}, but may not be negative", lambd);
  }
  const Tensor kept = hardshrink_composite(self, lambd);
  return sub(kept, sign(kept), lambd);
}

Tensor rrelu_composite(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training,
                       const std::optional<Generator>& generator) {
  const auto low = lower.to<double>();
  const auto high = upper.to<double>();
  if (low > high) {
    throw ValueError("argument 'lower' is {}, but may not exceed 'upper', {}", lower, upper);
  }
  return training ? broadcast_prelu(self, uniform(detach(self), low, high, generator))
                  : leaky_relu(self, (low + high) / 2);
}

/// Whether elements are dropped one by one, or whole channels at a time.
enum class Unit : uint8_t { element, channel };

Shape mask_shape(const Tensor& input, Unit unit) {
  Shape shape = input.sym_sizes();
  if (unit == Unit::channel) {
    if (input.dim() < 2) {
      throw ShapeError("argument 'input' has shape {}, but needs a batch and a channel dimension",
                       shape);
    }
    std::fill(shape.begin() + 2, shape.end(), 1);
  }
  return shape;
}

Tensor drop_to_zero(const Tensor& input, const Shape& mask, double p) {
  return input * dropout(ones(mask, {input.dtype(), input.device()}), p);
}

/// Drops to the least value of `selu`, and then restores the mean and the variance.
Tensor drop_to_saturation(const Tensor& input, const Shape& mask, double p) {
  constexpr double least = -selu_alpha * selu_scale;
  const double scale = p == 1 ? 0 : 1 / std::sqrt((1 - p) * (1 + (p * least * least)));
  const Tensor is_dropped = bernoulli(empty(mask, {DType::boolean, input.device()}), p);
  return round_to((masked_fill(widen(input), is_dropped, least) - (p * least)) * scale,
                  input.dtype());
}

void define_dropout(Library& lib, std::string_view name, Unit unit, decltype(&drop_to_zero) drop) {
  const auto functional = [=](const Tensor& input, double p, bool train) {
    require_probability(p, "p");
    if (!train || p == 0) {
      return input;
    }
    require_floating(input.dtype(), "input");
    return drop(input, mask_shape(input, unit), p);
  };
  lib.define(fmt::format("{}(Tensor input, float p, bool train) -> Tensor", name))
      .composite(functional)
      .tag(Tag::random);
  lib.define(fmt::format("{}_(Tensor(a!) self, float p, bool train) -> Tensor(a!)", name))
      .composite([functional](const Tensor& self, double p, bool train) {
        const Tensor result = functional(self, p, train);
        return result.is_same(self) ? self : copy_(self, result);
      })
      .tag(Tag::random);
}

}  // namespace

void define_activation_composite_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (const Op& op : {
           lib.define("selu(Tensor self) -> Tensor").composite(selu_composite).tag(Tag::pointwise),
           lib.define("celu(Tensor self, Scalar alpha=1.) -> Tensor")
               .composite(celu_composite)
               .tag(Tag::pointwise),
           lib.define("mish(Tensor self) -> Tensor").composite(mish_composite).tag(Tag::pointwise),
           lib.define("threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor")
               .composite(threshold_composite)
               .tag(Tag::pointwise),
           lib.define("rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.33333333333333331, "
                      "bool training=False, Generator? generator=None) -> Tensor")
               .composite(rrelu_composite)
               .tag(Tag::random),
       }) {
    define_assigning_form(lib, op);
  }
  lib.define("log_sigmoid(Tensor self) -> Tensor")
      .composite(log_sigmoid_composite)
      .tag(Tag::pointwise);
  lib.define("hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor")
      .composite(hardshrink_composite)
      .tag(Tag::pointwise);
  lib.define("softshrink(Tensor self, Scalar lambd=0.5) -> Tensor")
      .composite(softshrink_composite)
      .tag(Tag::pointwise);
  lib.define("_prelu_kernel(Tensor self, Tensor weight) -> Tensor")
      .composite(broadcast_prelu)
      .tag(Tag::pointwise);
  lib.define("prelu(Tensor self, Tensor weight) -> Tensor")
      .composite(prelu_composite)
      .tag(Tag::autocast_narrow);

  define_dropout(lib, "feature_dropout", Unit::channel, drop_to_zero);
  define_dropout(lib, "alpha_dropout", Unit::element, drop_to_saturation);
  define_dropout(lib, "feature_alpha_dropout", Unit::channel, drop_to_saturation);
}

Tensor prelu(const Tensor& self, const Tensor& weight) { return call<"aten::prelu">(self, weight); }
Tensor selu(const Tensor& self) { return call<"aten::selu">(self); }
Tensor mish(const Tensor& self) { return call<"aten::mish">(self); }
Tensor log_sigmoid(const Tensor& self) { return call<"aten::log_sigmoid">(self); }

}  // namespace strata
