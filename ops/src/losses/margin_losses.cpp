// Losses that ask for one score or distance to lead another by a margin.
#include <strata/core/promotion.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "losses/loss_reduction.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

Tensor hinge(const Tensor& x) { return clamp_min(x, 0); }

Tensor margin_ranking_composite(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                double margin, int64_t reduction) {
  require_rank({"input2", input2.spec()}, input1.dim());
  require_rank({"target", target.spec()}, input1.dim());
  const Tensor losses = hinge(margin - (widen(target) * (widen(input1) - widen(input2))));
  return round_to(reduce(losses, parse_reduction(reduction)),
                  promoted_dtype(input1.spec(), input2.spec(), target.spec()));
}

Tensor hinge_embedding_composite(const Tensor& self, const Tensor& target, double margin,
                                 int64_t reduction) {
  const Tensor x = widen(self);
  const Tensor losses = where(target != 1, hinge(margin - x), 0) + where(target != -1, x, 0);
  return round_to(reduce(losses, parse_reduction(reduction)), self.dtype());
}

/// Vectors over their lengths. PyTorch adds 1e-12 to the square of each length, so `shortfall` is
/// what their squares lack of 1.
struct Directions {
  explicit Directions(const Tensor& vectors) {
    constexpr double least_length = 1e-6;
    const Tensor x = is_floating(vectors.dtype()) ? widen(vectors) : to(vectors, default_dtype);
    const Tensor norm = linalg_vector_norm(x, 2, -1, true);
    const Tensor length = call<"aten::hypot">(norm, new_full(norm, {}, least_length));
    unit = x / length;
    shortfall = square(least_length / squeeze(length, -1));
  }

  Tensor unit;
  Tensor shortfall;
};

Tensor cosine_embedding_composite(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                  double margin, int64_t reduction) {
  require_real(input1.dtype(), "input1");
  require_real(input2.dtype(), "input2");
  if (target.dim() > 1) {
    require_rank({"target", target.spec()}, 1);
  }
  require_rank({"input1", input1.spec()}, target.dim() + 1);
  require_rank({"input2", input2.spec()}, target.dim() + 1);
  const Shape shape = broadcast_shapes(input1.sym_sizes(), input2.sym_sizes(), "input1", "input2");
  const Directions a(expand(input1, shape));
  const Directions b(expand(input2, shape));
  // 1 less the cosine, which would cancel for vectors that are nearly parallel.
  const Tensor apart = (sum(square(a.unit - b.unit), -1) + a.shortfall + b.shortfall) / 2;
  const Tensor losses =
      where(target == 1, apart, where(target == -1, hinge(sum(a.unit * b.unit, -1) - margin), 0));
  return round_to(reduce(losses, parse_reduction(reduction)),
                  promoted_dtype(input1.spec(), input2.spec()));
}

Tensor triplet_margin_composite(const Tensor& anchor, const Tensor& positive,
                                const Tensor& negative, double margin, double p, double eps,
                                bool swap, int64_t reduction) {
  require_rank({"positive", positive.spec()}, anchor.dim());
  require_rank({"negative", negative.spec()}, anchor.dim());
  // The two distances, and their slopes, may agree in most of their digits.
  const Tensor centre = to_double(anchor);
  const Tensor like = to_double(positive);
  const Tensor unlike = to_double(negative);
  const auto distance = [=](const Tensor& a, const Tensor& b) {
    return call<"aten::pairwise_distance">(a, b, p, eps, false);
  };
  Tensor far = distance(centre, unlike);
  if (swap) {
    far = minimum(far, distance(like, unlike));
  }
  const Tensor losses = hinge(distance(centre, like) - far + margin);
  const DType dtype = to_real(promoted_dtype(anchor.spec(), positive.spec(), negative.spec()));
  return to(reduce(losses, parse_reduction(reduction)), is_floating(dtype) ? dtype : default_dtype);
}

Tensor multi_margin_composite(const Tensor& self, const Tensor& target, const Scalar& p,
                              const Scalar& margin, const Tensor& weight, int64_t reduction) {
  if (!p.is(1) && !p.is(2)) {
    throw ValueError("argument 'p' is {}, but must be 1 or 2", p);
  }
  require_floating(self.dtype(), "self");
  const Tensor scores = widen(self.dim() < 2 ? view(self, {1, self.sym_numel()}) : self);
  require_rank({"self", scores.spec()}, 2);
  const Tensor classes = target.dim() == 0 ? unsqueeze(target, 0) : target;
  require_shape({"target", classes.spec()}, {scores.sym_size(0)});
  const SymInt count = scores.sym_size(1);
  const Tensor column = unsqueeze(classes, 1);
  const Tensor excess = relu(scores - gather(scores, 1, column) + margin);
  Tensor losses = sum(scatter(p.is(1) ? excess : square(excess), 1, column, 0), 1) / count;
  if (weight.defined()) {
    require_shape({"weight", weight.spec()}, {count});
    require_real(weight.dtype(), "weight");
    losses = losses * index_select(weight, 0, classes);
  }
  return round_to(reduce(view(losses, target.sym_sizes()), parse_reduction(reduction)),
                  weight.defined() ? promote_types(self.dtype(), weight.dtype()) : self.dtype());
}

}  // namespace

void define_margin_loss_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define(
         "margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int "
         "reduction=1) -> Tensor")
      .composite(margin_ranking_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "hinge_embedding_loss(Tensor self, Tensor target, float margin=1., int reduction=1) -> "
         "Tensor")
      .composite(hinge_embedding_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int "
         "reduction=1) -> Tensor")
      .composite(cosine_embedding_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1., "
         "float p=2., float eps=1e-06, bool swap=False, int reduction=1) -> Tensor")
      .composite(triplet_margin_composite)
      .tag(Tag::autocast_wide);
  lib.define(
         "multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? "
         "weight=None, int reduction=1) -> Tensor")
      .composite(multi_margin_composite)
      .tag(Tag::autocast_wide);
}

}  // namespace strata
