#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "losses/loss_reduction.h"
#include "random/probability.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

/// The dimension of `self` that runs over the classes.
int64_t class_dim(const TensorSpec& self) {
  if (self.dim() == 0) {
    throw ShapeError(
        "argument 'self' has shape [], but must be [classes] or [batch, classes, ...]");
  }
  return self.dim() == 1 ? 0 : 1;
}

/// The shape of `self` without its classes.
Shape example_shape(const TensorSpec& self) {
  const int64_t classes = class_dim(self);
  Shape shape;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (dim != classes) {
      shape.push_back(self.shape[dim]);
    }
  }
  return shape;
}

void check_class_indices(const TensorSpec& self, const TensorSpec& target) {
  require_floating(self.dtype, "self");
  if (target.dtype != DType::int64 && target.dtype != DType::uint8) {
    throw TypeError("argument 'target' has dtype {}, but class indices must be int64 or uint8",
                    target.dtype);
  }
  // A lone example may have its target in a list of one.
  const Shape wanted = self.dim() == 1 && target.dim() == 1 ? Shape{1} : example_shape(self);
  if (!expect_equal(target.shape, wanted)) {
    throw ShapeError(
        "argument 'target' has shape {}, but 'self' has shape {}; give one class index for each "
        "example, in shape {}",
        target.shape, self.shape, example_shape(self));
  }
}

void check_class_weights(const TensorSpec& self, const TensorSpec& weight) {
  require_shape({"weight", weight}, {self.shape[class_dim(self)]});
}

std::tuple<TensorSpec, TensorSpec> nll_forward_shape(const TensorSpec& self,
                                                     const TensorSpec& target,
                                                     const std::optional<TensorSpec>& weight,
                                                     int64_t reduction) {
  if (self.dim() != 1) {
    require_rank({"self", self}, 2);
  }
  check_class_indices(self, target);
  if (weight) {
    check_class_weights(self, *weight);
    require_same_dtype({"self", self}, {"weight", *weight});
  }
  const bool is_total = parse_reduction(reduction) != Reduction::none;
  return {{is_total ? Shape() : example_shape(self), self.dtype}, {Shape(), self.dtype}};
}

TensorSpec nll_backward_shape(const TensorSpec& grad_output, const TensorSpec& self,
                              const TensorSpec& target, const std::optional<TensorSpec>& weight,
                              int64_t reduction, Unused /*ignore_index*/,
                              const TensorSpec& total_weight) {
  const auto [output, total] = nll_forward_shape(self, target, weight, reduction);
  require_shape({"grad_output", grad_output}, output.shape);
  require_shape({"total_weight", total_weight}, total.shape);
  require_same_dtype({"self", self}, {"grad_output", grad_output});
  require_same_dtype({"self", self}, {"total_weight", total_weight});
  return same_as_input(self);
}

std::tuple<Tensor, Tensor> nll_forward(const Tensor& self, const Tensor& target,
                                       const Tensor& weight, Reduction reduction,
                                       SymInt ignore_index) {
  return call<"aten::nll_loss_forward", std::tuple<Tensor, Tensor>>(
      self, target, weight, static_cast<int64_t>(reduction), ignore_index);
}

Tensor nll_forward_vjp(std::span<const Tensor> grads, const ResultAt<1>& total_weight,
                       const Tensor& self, const Tensor& target, const Tensor& weight,
                       int64_t reduction, SymInt ignore_index) {
  if (self.dtype() == DType::float16 && parse_reduction(reduction) == Reduction::mean) {
    // The saved total is infinite beyond 65504 examples. The total does not depend on the scores.
    const Tensor scores = expand(new_zeros(self, {}, DType::float32), self.sym_sizes());
    const Tensor weights = widen(weight);
    const Tensor total =
        std::get<1>(nll_forward(scores, target, weights, Reduction::mean, ignore_index));
    return call<"aten::nll_loss_backward">(widen(grads[0]), scores, target, weights, reduction,
                                           ignore_index, total);
  }
  return call<"aten::nll_loss_backward">(grads[0], self, target, weight, reduction, ignore_index,
                                         static_cast<const Tensor&>(total_weight));
}

/// Both directions are linear, so each is the other's derivative.
Tensor nll_backward_vjp(const Tensor& grad, Unused /*grad_output*/, Unused /*self*/,
                        const Tensor& target, const Tensor& weight, int64_t reduction,
                        SymInt ignore_index, const Tensor& total_weight) {
  if (parse_reduction(reduction) != Reduction::mean) {
    return std::get<0>(nll_forward(grad, target, weight, parse_reduction(reduction), ignore_index));
  }
  // The forward direction would divide by its own total, rather than by the one that was given.
  return std::get<0>(
             nll_forward(widen(grad), target, widen(weight), Reduction::sum, ignore_index)) /
         widen(total_weight);
}

Tensor refuse_weight_gradient(std::span<const Tensor> /*grads*/) {
  throw ValueError(
      "nll_loss: argument 'weight' requires a gradient, but has none; pass weight.detach()");
}

/// A call under vmap as one list of rows, `rows` of them for each example, which is not reduced.
struct BatchedSamples {
  /// `self` is the argument at `first`, and the next four follow it as in `nll_loss_forward`.
  BatchedSamples(const BatchCall& call, size_t first)
      : input(example_spec(call, first)),
        grid{call.batch_size, input.dim() == 1 ? SymInt(1) : input.shape[0]},
        flat{numel(grid), input.shape.back()},
        target(reshape(batch_first(call, first + 1), {flat[0]})),
        reduction(parse_reduction(call.args[first + 3].as<int64_t>())),
        ignore_index(call.args[first + 4].as<SymInt>()) {
    if (const Tensor weight = batch_first(call, first + 2); weight.defined()) {
      weights = -losses_of(expand(unsqueeze(weight, 1), {grid[0], grid[1], flat[1]}));
    }
  }

  /// The losses before weighting, in the shape `grid`.
  [[nodiscard]] Tensor losses_of(const Tensor& scores) const {
    const Tensor rows = reshape(scores, flat);
    return widen(
        view(std::get<0>(nll_forward(rows, target, {}, Reduction::none, ignore_index)), grid));
  }

  [[nodiscard]] Tensor weighted(const Tensor& x) const {
    return weights.defined() ? x * weights : x;
  }

  TensorSpec input;
  Shape grid;
  Shape flat;
  Tensor target;
  Reduction reduction;
  SymInt ignore_index;
  /// That of each row, if the classes have weights.
  Tensor weights;
};

BatchResult nll_forward_batch(const BatchCall& call) {
  const BatchedSamples rows(call, 0);
  const DType dtype = rows.input.dtype;
  const Tensor losses = rows.weighted(rows.losses_of(batch_first(call, 0)));
  if (example_result(call).dim() == 1) {
    return {{to(losses, dtype), new_zeros(losses, {call.batch_size}, dtype)}};
  }
  const Tensor total = sum(
      rows.weights.defined() ? rows.weights
                             : view(to(rows.target, DType::int64) != rows.ignore_index, rows.grid),
      1, false, losses.dtype());
  const Tensor loss = sum(losses, 1);
  return {{to(rows.reduction == Reduction::mean ? loss / total : loss, dtype), to(total, dtype)}};
}

BatchResult nll_backward_batch(const BatchCall& call) {
  const BatchedSamples rows(call, 1);
  Tensor grad = widen(batch_aligned(call, 1, 0));
  if (rows.reduction == Reduction::mean) {
    grad = grad / widen(batch_aligned(call, 1, 6));
  }
  grad = reshape(expand(to(rows.weighted(grad), rows.input.dtype), rows.grid), {rows.flat[0]});
  const Tensor unread = new_zeros(grad, {});
  const Values result =
      call.op.call({grad, expand(unread, rows.flat), rows.target, Value(),
                    static_cast<int64_t>(Reduction::none), rows.ignore_index, unread});
  return {{view(result[0].as<Tensor>(), with_batch(call.batch_size, rows.input.shape))}};
}

/// The loss and the total weight, for inputs of any rank.
std::tuple<Tensor, Tensor> nll_of_any_rank(const Tensor& self, const Tensor& target,
                                           const Tensor& weight, Reduction reduction,
                                           SymInt ignore_index) {
  if (self.dim() == 1 || self.dim() == 2) {
    return nll_forward(self, target, weight, reduction, ignore_index);
  }
  check_class_indices(self.spec(), target.spec());
  Dims classes_last = {0};
  for (int64_t dim = 2; dim < self.dim(); ++dim) {
    classes_last.push_back(dim);
  }
  classes_last.push_back(1);
  const SymInt examples = target.sym_numel();
  const auto [loss, total_weight] =
      nll_forward(reshape(permute(self, classes_last), {examples, self.sym_size(1)}),
                  reshape(target, {examples}), weight, reduction, ignore_index);
  return {reduction == Reduction::none ? view(loss, target.sym_sizes()) : loss, total_weight};
}

Tensor nll_loss_composite(const Tensor& self, const Tensor& target, const Tensor& weight,
                          int64_t reduction, SymInt ignore_index) {
  return std::get<0>(
      nll_of_any_rank(self, target, weight, parse_reduction(reduction), ignore_index));
}

/// `terms` times the `weight` of their classes.
Tensor class_weighted(const Tensor& terms, const Tensor& weight) {
  if (!weight.defined()) {
    return terms;
  }
  const int64_t dim = class_dim(terms.spec());
  check_class_weights(terms.spec(), weight.spec());
  Shape along(terms.sym_sizes().size(), 1);
  along[dim] = weight.sym_size(0);
  return terms * reshape(weight, along);
}

Tensor cross_entropy_of_probabilities(const Tensor& log_probs, const Tensor& target,
                                      const Tensor& weight, Reduction reduction, double smoothing) {
  Tensor wanted = target;
  if (smoothing > 0) {
    wanted = widen(target);
    const SymInt classes = log_probs.sym_size(class_dim(log_probs.spec()));
    wanted = (wanted * (1 - smoothing)) + (fill(wanted, smoothing) / classes);
  }
  return reduce(-sum(class_weighted(log_probs * wanted, weight), class_dim(log_probs.spec())),
                reduction);
}

Tensor smoothed_cross_entropy(const Tensor& log_probs, const Tensor& target, const Tensor& weight,
                              Reduction reduction, SymInt ignore_index, double smoothing) {
  const auto [sharp, total_weight] =
      nll_of_any_rank(log_probs, target, weight, reduction, ignore_index);
  const Tensor ignored =
      reshape(to(target, DType::int64), example_shape(log_probs.spec())) == ignore_index;
  // Scores that are masked with a huge number have a mean, but no sum, so each division comes
  // first.
  Tensor even =
      where(ignored, 0,
            mean(class_weighted(log_probs, weight), class_dim(log_probs.spec())) * -smoothing);
  if (reduction != Reduction::none) {
    even = sum(reduction == Reduction::mean ? even / detach(total_weight) : even);
  }
  return add(even, sharp, 1 - smoothing);
}

Tensor cross_entropy_composite(const Tensor& self, const Tensor& target, const Tensor& weight,
                               int64_t reduction_code, SymInt ignore_index,
                               double label_smoothing) {
  const Reduction reduction = parse_reduction(reduction_code);
  require_probability(label_smoothing, "label_smoothing");
  require_floating(self.dtype(), "self");
  const int64_t dim = class_dim(self.spec());
  if (is_floating(target.dtype())) {
    if (!expect_equal(target.sym_sizes(), self.sym_sizes())) {
      throw ShapeError(
          "argument 'target' is {}, but 'self' has shape {}; give probabilities in that shape, or "
          "int64 class indices in shape {}",
          target.spec(), self.sym_sizes(), example_shape(self.spec()));
    }
    if (!expect(ignore_index < 0)) {
      throw ValueError(
          "argument 'ignore_index' is {}, but 'target' holds probabilities, not class indices",
          ignore_index);
    }
    DType dtype = promote_types(self.dtype(), target.dtype());
    dtype = weight.defined() ? promote_types(dtype, weight.dtype()) : dtype;
    return to(
        cross_entropy_of_probabilities(log_softmax(self, dim, accumulation_dtype(self.dtype())),
                                       target, weight, reduction, label_smoothing),
        dtype);
  }
  if (weight.defined()) {
    require_same_dtype({"self", self.spec()}, {"weight", weight.spec()});
  }
  const Tensor log_probs = log_softmax(self, dim, accumulation_dtype(self.dtype()));
  return round_to(label_smoothing == 0
                      ? nll_loss(log_probs, target, widen(weight), reduction, ignore_index)
                      : smoothed_cross_entropy(log_probs, target, widen(weight), reduction,
                                               ignore_index, label_smoothing),
                  self.dtype());
}

}  // namespace

Tensor nll_loss(const Tensor& self, const Tensor& target, const Tensor& weight, Reduction reduction,
                SymInt ignore_index) {
  return call<"aten::nll_loss">(self, target, weight, static_cast<int64_t>(reduction),
                                ignore_index);
}
Tensor cross_entropy_loss(const Tensor& self, const Tensor& target, const Tensor& weight,
                          Reduction reduction, SymInt ignore_index, double label_smoothing) {
  return call<"aten::cross_entropy_loss">(self, target, weight, static_cast<int64_t>(reduction),
                                          ignore_index, label_smoothing);
}

void define_loss_ops(Builtins& libs) {
  Library& aten = libs.aten;
  aten.define(
          "nll_loss_forward(Tensor self, Tensor target, Tensor? weight, int reduction, SymInt "
          "ignore_index) -> (Tensor output, Tensor total_weight)")
      .shape(nll_forward_shape)
      .vjp(per_argument(nll_forward_vjp, no_gradient, refuse_weight_gradient))
      .jvp(from_vjp)
      .batch(nll_forward_batch);
  aten.define(
          "nll_loss_backward(Tensor grad_output, Tensor self, Tensor target, Tensor? weight, int "
          "reduction, SymInt ignore_index, Tensor total_weight) -> Tensor")
      .shape(nll_backward_shape)
      .vjp(per_argument(nll_backward_vjp, no_gradient, no_gradient, refuse_weight_gradient))
      .jvp(from_vjp)
      .batch(nll_backward_batch);

  aten.define(
          "nll_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt "
          "ignore_index=-100) -> Tensor")
      .composite(nll_loss_composite)
      .tag(Tag::autocast_wide);
  aten.define(
          "cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
          "SymInt ignore_index=-100, float label_smoothing=0.) -> Tensor")
      .composite(cross_entropy_composite)
      .tag(Tag::autocast_wide);
}

}  // namespace strata
