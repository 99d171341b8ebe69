// The hinge loss for examples that have several classes.
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

#include <cmath>

#include "losses/loss_reduction.h"
#include "random/probability.h"
#include "special/definitions.h"
#include "support/checks.h"

namespace strata {
namespace {

/// The loss sums `rival - bar` over the pairs in which that is positive, where a rival is the score
/// of a class that is no label, and a bar is 1 less than that of a label. Counting the pairs of
/// each by sorting avoids a table of all pairs.
std::tuple<Tensor, Tensor> multilabel_margin_forward(const Tensor& self, const Tensor& target,
                                                     int64_t reduction) {
  require_floating(self.dtype(), "self");
  const Tensor scores = to(atleast_2d(self), DType::float64);
  const int64_t classes = scores.size(-1);
  if (self.dim() > 2 || classes == 0) {
    throw ShapeError(
        "argument 'self' has shape {}, but must be [classes] or [examples, classes], with at least "
        "one class",
        self.sym_sizes());
  }
  require_shape({"target", atleast_1d(target).spec()}, atleast_1d(self).sym_sizes());
  if (target.dtype() != DType::int64) {
    throw TypeError("argument 'target' is {}, but must be int64", target.dtype());
  }
  const Tensor listed = checked(to(atleast_2d(target), DType::float64), "target", -1,
                                static_cast<double>(classes - 1));
  const Tensor is_listed = cumsum(listed < 0, 1) == 0;
  const Tensor labels = to(clamp_min(listed, 0), DType::int64);
  const Tensor is_label =
      scatter_add(zeros_like(labels), 1, labels, to(is_listed, DType::int64)) > 0;

  // As in PyTorch, a NaN is in no pair.
  const Tensor rivals = masked_fill(scores, is_label | isnan(scores), -INFINITY);
  const Tensor chosen = gather(scores, 1, labels);
  const Tensor bars = masked_fill(chosen - 1, ~is_listed | isnan(chosen), INFINITY);
  const Tensor bars_below = searchsorted(std::get<0>(sort(detach(bars))), detach(rivals));
  const Tensor rivals_above =
      classes - searchsorted(std::get<0>(sort(detach(rivals))), detach(bars), {.right = true});
  const auto total = [](const Tensor& terms, const Tensor& counts) {
    return sum(masked_fill(terms, counts == 0, 0) * counts, 1);
  };
  const Tensor losses = (total(rivals, bars_below) - total(bars, rivals_above)) / classes;
  return {to(reduce(self.dim() < 2 ? squeeze(losses, 0) : losses, parse_reduction(reduction)),
             self.dtype()),
          to(view(is_label, target.sym_sizes()), self.dtype())};
}

}  // namespace

void define_multilabel_ops(Builtins& libs) {
  libs.aten
      .define(
          "multilabel_margin_loss_forward(Tensor self, Tensor target, int reduction) -> (Tensor "
          "output, Tensor is_target)")
      .composite(multilabel_margin_forward);
  libs.aten.define("multilabel_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor")
      .composite([](const Tensor& self, const Tensor& target, int64_t reduction) {
        return std::get<0>(multilabel_margin_forward(self, target, reduction));
      })
      .tag(Tag::autocast_wide);
}

}  // namespace strata
