// Losses that ask for one score or distance to lead another by a margin.
#include <strata/kernels/activations.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "ops/checks.h"
#include "ops/loss_reduction.h"

namespace strata {
namespace {

/// Unlike `relu`, it passes the gradient on at 0, as PyTorch's losses do.
Tensor hinge(const Tensor& x) { return clamp_min(x, 0); }

Tensor margin_ranking_composite(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                double margin, int64_t reduction) {
  require_rank({"input2", input2.spec()}, input1.dim());
  require_rank({"target", target.spec()}, input1.dim());
  return reduce(hinge(margin - (target * (input1 - input2))), parse_reduction(reduction));
}

Tensor hinge_embedding_composite(const Tensor& self, const Tensor& target, double margin,
                                 int64_t reduction) {
  return reduce(where(target != 1, hinge(margin - self), 0) + where(target != -1, self, 0),
                parse_reduction(reduction));
}

Tensor cosine_embedding_composite(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                  double margin, int64_t reduction) {
  if (target.dim() > 1) {
    require_rank({"target", target.spec()}, 1);
  }
  require_rank({"input1", input1.spec()}, target.dim() + 1);
  require_rank({"input2", input2.spec()}, target.dim() + 1);
  const auto squared_length = [](const Tensor& x) { return sum(x * x, -1) + 1e-12; };
  const Tensor cosine =
      sum(input1 * input2, -1) / sqrt(squared_length(input1) * squared_length(input2));
  return reduce(where(target == 1, 1 - cosine, where(target == -1, hinge(cosine - margin), 0)),
                parse_reduction(reduction));
}

Tensor triplet_margin_composite(const Tensor& anchor, const Tensor& positive,
                                const Tensor& negative, double margin, double p, double eps,
                                bool swap, int64_t reduction) {
  require_rank({"positive", positive.spec()}, anchor.dim());
  require_rank({"negative", negative.spec()}, anchor.dim());
  const auto distance = [=](const Tensor& a, const Tensor& b) {
    return call<"aten::pairwise_distance">(a, b, p, eps, false);
  };
  Tensor far = distance(anchor, negative);
  if (swap) {
    far = minimum(far, distance(positive, negative));
  }
  return reduce(hinge(margin + distance(anchor, positive) - far), parse_reduction(reduction));
}

Tensor multi_margin_composite(const Tensor& self, const Tensor& target, const Scalar& p,
                              const Scalar& margin, const Tensor& weight, int64_t reduction) {
  if (!p.is(1) && !p.is(2)) {
    throw ValueError("argument 'p' is {}, but must be 1 or 2", p);
  }
  require_floating(self.dtype(), "self");
  const Tensor scores = self.dim() < 2 ? view(self, {1, self.sym_numel()}) : self;
  require_rank({"self", scores.spec()}, 2);
  const Tensor classes = target.dim() == 0 ? unsqueeze(target, 0) : target;
  require_shape({"target", classes.spec()}, {scores.sym_size(0)});
  const SymInt count = scores.sym_size(1);
  const Tensor column = unsqueeze(classes, 1);
  const Tensor excess = relu(scores - gather(scores, 1, column) + margin);
  Tensor losses = sum(scatter(p.is(1) ? excess : square(excess), 1, column, 0), 1) / count;
  if (weight.defined()) {
    require_shape({"weight", weight.spec()}, {count});
    losses = losses * index_select(weight, 0, classes);
  }
  return reduce(view(losses, target.sym_sizes()), parse_reduction(reduction));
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
