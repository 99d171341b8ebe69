// Random operators whose parameters are tensors, and dropout. Each is a plain draw followed by
// calls that are not random, so `vmap` and the other transforms need no rules for their randomness.
#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "families/pointwise.h"
#include "random/probability.h"
#include "support/checks.h"

namespace strata {
namespace {

using MaybeGenerator = std::optional<Generator>;

/// True with probability `p` for each element of `self`.
Tensor coin_tosses(const Tensor& self, const Tensor& p, std::string_view name,
                   const MaybeGenerator& generator) {
  const Tensor chance = checked(p, name, 0, 1);
  // Half types have too few values below 1 to tell a small chance from none.
  return rand(self.sym_sizes(), {promote_types(p.dtype(), DType::float32), self.device()},
              generator) < chance;
}

Tensor tosses_for(const Tensor& self, const Tensor& p, const MaybeGenerator& generator) {
  require_broadcasts_to({"p", p.spec()}, {"self", self.spec()});
  return coin_tosses(self, p, "p", generator);
}

void define_bernoulli(Library& lib) {
  lib.define("bernoulli(Tensor self, *, Generator? generator=None) -> Tensor")
      .composite([](const Tensor& self, const MaybeGenerator& generator) {
        return to(coin_tosses(self, self, "self", generator), self.dtype());
      })
      .tag(Tag::random);
  lib.define("bernoulli.Tensor(Tensor self, Tensor p, *, Generator? generator=None) -> Tensor")
      .composite([](const Tensor& self, const Tensor& p, const MaybeGenerator& generator) {
        return copy(self, tosses_for(self, p, generator));
      })
      .tag(Tag::random);
  lib.define(
         "bernoulli_.Tensor(Tensor(a!) self, Tensor p, *, Generator? generator=None) -> Tensor(a!)")
      .composite([](const Tensor& self, const Tensor& p, const MaybeGenerator& generator) {
        return copy_(self, tosses_for(self, p, generator));
      })
      .tag(Tag::random);
}

Tensor normal_of_means(const Tensor& mean, double deviation, const MaybeGenerator& generator) {
  require_floating(mean.dtype(), "mean");
  return normal(0, deviation, mean.sym_sizes(), {mean.dtype(), mean.device()}, generator) +
         detach(mean);
}

Tensor normal_of_deviations(double mean, const Tensor& deviation, const MaybeGenerator& generator) {
  const Tensor spread = checked(deviation, "std", 0, INFINITY);
  return (randn(spread.sym_sizes(), {spread.dtype(), spread.device()}, generator) * spread) + mean;
}

Tensor normal_of_both(const Tensor& mean, const Tensor& deviation,
                      const MaybeGenerator& generator) {
  require_floating(mean.dtype(), "mean");
  const Shape shape = broadcast_shapes(mean.sym_sizes(), deviation.sym_sizes(), "mean", "std");
  const Tensor spread = checked(deviation, "std", 0, INFINITY);
  const Tensor noise = randn(shape, {mean.dtype(), mean.device()}, generator);
  return to(addcmul(detach(mean), noise, spread), mean.dtype());
}

void define_normal(Library& lib) {
  lib.define(
         "normal.Tensor_float(Tensor mean, float std=1., *, Generator? generator=None) -> Tensor")
      .composite(normal_of_means)
      .tag(Tag::random);
  lib.define("normal.float_Tensor(float mean, Tensor std, *, Generator? generator=None) -> Tensor")
      .composite(normal_of_deviations)
      .tag(Tag::random);
  lib.define(
         "normal.Tensor_Tensor(Tensor mean, Tensor std, *, Generator? generator=None) -> Tensor")
      .composite(normal_of_both)
      .tag(Tag::random);
}

TensorSpec pick_categories_shape(const TensorSpec& self, const TensorSpec& fractions,
                                 bool replacement) {
  require_floating(self.dtype, "self");
  require_floating(fractions.dtype, "fractions");
  if (self.dim() == 0 || !expect(self.shape.back() > 0)) {
    throw ShapeError("argument 'self' has shape {}, but needs categories along its last dimension",
                     self.shape);
  }
  require_rank({"fractions", fractions}, self.dim());
  Shape shape = self.shape;
  shape.back() = fractions.shape.back();
  require_shape({"fractions", fractions}, shape);
  if (!replacement && !expect(shape.back() <= self.shape.back())) {
    throw ValueError(
        "{} samples cannot be drawn from the {} categories of argument 'self' without "
        "'replacement'",
        shape.back(), self.shape.back());
  }
  return {std::move(shape), DType::int64};
}

Tensor pick_categories(const Tensor& self, const Tensor& fractions, bool replacement) {
  return call<"strata::pick_categories">(self, fractions, replacement);
}

Tensor multinomial_composite(const Tensor& self, SymInt num_samples, bool replacement,
                             const MaybeGenerator& generator) {
  if (self.dim() != 1 && self.dim() != 2) {
    throw ShapeError("argument 'self' has shape {}, but must have 1 or 2 dimensions",
                     self.sym_sizes());
  }
  if (!expect(num_samples > 0)) {
    throw ValueError("argument 'num_samples' is {}, but must be at least 1", num_samples);
  }
  Shape shape = self.sym_sizes();
  shape.back() = num_samples;
  return pick_categories(self, rand(shape, {DType::float64, self.device()}, generator),
                         replacement);
}

void define_multinomial(Builtins& libs) {
  libs.strata.define("pick_categories(Tensor self, Tensor fractions, bool replacement) -> Tensor")
      .shape(pick_categories_shape)
      .batch([](const BatchCall& call) {
        return BatchResult{
            call.op.call({batch_first(call, 0), batch_first(call, 1), call.args[2]})};
      })
      .tag(Tag::non_differentiable);
  libs.aten
      .define(
          "multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, Generator? "
          "generator=None) -> Tensor")
      .composite(multinomial_composite)
      .tag(Tag::random);
}

DType masked_scale_dtype(const PointwiseCall& call) {
  if (call.dtype_of(1) != DType::boolean) {
    call.refuse(1, "bool");
  }
  return only_floating(call);
}

/// Dropout is linear, so one primitive serves both directions.
Tensor masked_scale(const Tensor& x, const Tensor& mask, double scale) {
  return call<"aten::native_dropout_backward">(x, mask, scale);
}

std::tuple<Tensor, Tensor> native_dropout_composite(const Tensor& input, double p,
                                                    std::optional<bool> train) {
  if (!train.value_or(true)) {
    return {clone(input), ones_like(input, DType::boolean)};
  }
  require_probability(p, "p");
  require_inexact(input.dtype(), "input");
  const Tensor kept = bernoulli(empty_like(input, DType::boolean), 1 - p);
  const double scale = p == 1 ? 0 : 1 / (1 - p);
  return {is_complex(input.dtype()) ? input * kept * scale : masked_scale(input, kept, scale),
          kept};
}

Tensor dropout_composite(const Tensor& input, double p, bool train) {
  require_probability(p, "p");
  return train && p != 0 ? std::get<0>(native_dropout(input, p)) : input;
}

Tensor dropout_in_place_composite(const Tensor& self, double p, bool train) {
  require_probability(p, "p");
  return train && p != 0 ? copy_(self, dropout(self, p)) : self;
}

void define_native_dropout(Library& lib) {
  define_pointwise(
      lib, "native_dropout_backward(Tensor grad_output, Tensor mask, float scale) -> Tensor",
      {.dtype = masked_scale_dtype, .operands = 1, .exact = 2})
      .vjp(per_argument([](const Tensor& grad, Unused, const Tensor& mask, double scale) {
        return masked_scale(grad, mask, scale);
      }));
  lib.define("native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)")
      .composite(native_dropout_composite)
      .tag(Tag::random);
  lib.define("dropout(Tensor input, float p, bool train) -> Tensor")
      .composite(dropout_composite)
      .tag(Tag::random);
  lib.define("dropout_(Tensor(a!) self, float p, bool train) -> Tensor(a!)")
      .composite(dropout_in_place_composite)
      .tag(Tag::random);
}

}  // namespace

Tensor checked(const Tensor& x, std::string_view name, double low, double high) {
  require_floating(x.dtype(), name);
  return call<"strata::checked">(x, Scalar(low), Scalar(high), std::string(name));
}

void define_sampling_ops(Builtins& libs) {
  define_pointwise(libs.strata, "checked(Tensor self, Scalar low, Scalar high, str name) -> Tensor",
                   {.dtype = only_floating, .operands = 1})
      .tag(Tag::non_differentiable);
  define_bernoulli(libs.aten);
  define_normal(libs.aten);
  define_multinomial(libs);
  define_native_dropout(libs.aten);
}

Tensor bernoulli(const Tensor& self, const MaybeGenerator& generator) {
  return call<"aten::bernoulli">(self, generator);
}

Tensor bernoulli(const Tensor& self, const Tensor& p, const MaybeGenerator& generator) {
  return call<"aten::bernoulli.Tensor">(self, p, generator);
}

Tensor bernoulli_(const Tensor& self, const Tensor& p, const MaybeGenerator& generator) {
  return call<"aten::bernoulli_.Tensor">(self, p, generator);
}

Tensor normal(const Tensor& mean, const Tensor& std, const MaybeGenerator& generator) {
  return call<"aten::normal.Tensor_Tensor">(mean, std, generator);
}

Tensor normal(const Tensor& mean, double std, const MaybeGenerator& generator) {
  return call<"aten::normal.Tensor_float">(mean, std, generator);
}

Tensor normal(double mean, const Tensor& std, const MaybeGenerator& generator) {
  return call<"aten::normal.float_Tensor">(mean, std, generator);
}

Tensor multinomial(const Tensor& self, SymInt num_samples, bool replacement,
                   const MaybeGenerator& generator) {
  return call<"aten::multinomial">(self, num_samples, replacement, generator);
}

Tensor dropout(const Tensor& input, double p, bool train) {
  return call<"aten::dropout">(input, p, train);
}

Tensor dropout_(const Tensor& self, double p, bool train) {
  return call<"aten::dropout_">(self, p, train);
}

std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p,
                                          std::optional<bool> train) {
  return call<"aten::native_dropout", std::tuple<Tensor, Tensor>>(input, p, train);
}

}  // namespace strata
