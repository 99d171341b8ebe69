#pragma once

#include <strata/core/tensor.h>

#include <cstdint>

#pragma GCC visibility push(default)

namespace strata {

/// What becomes of the losses of the single examples. The numbers are those of a schema's
/// `int reduction`.
enum class Reduction : uint8_t { none = 0, mean = 1, sum = 2 };

/// The negative of the log-probability that `self` gives to each example's class.
///
/// `self` is [classes], [batch, classes] or [batch, classes, ...]. `target` has its shape without
/// the classes, and holds int64 or uint8 class indices. Examples whose target is `ignore_index`
/// count for nothing. `weight` scales each class's loss, and the mean divides by the total weight
/// of the examples that count. Throws IndexError for a target that is no class.
[[nodiscard]] Tensor nll_loss(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                              Reduction reduction = Reduction::mean, SymInt ignore_index = -100);

/// `nll_loss` of the `log_softmax` of the scores in `self`.
///
/// `target` may instead hold class probabilities, in the shape of `self`; the mean then divides by
/// the number of examples. `label_smoothing`, from 0 to 1, is the share of each target that is
/// spread evenly over all classes.
[[nodiscard]] Tensor cross_entropy_loss(const Tensor& self, const Tensor& target,
                                        const Tensor& weight = {},
                                        Reduction reduction = Reduction::mean,
                                        SymInt ignore_index = -100, double label_smoothing = 0);

/// The squared differences of `self` and `target`, which broadcast.
[[nodiscard]] Tensor mse_loss(const Tensor& self, const Tensor& target,
                              Reduction reduction = Reduction::mean);

/// The absolute differences of `self` and `target`, which broadcast.
[[nodiscard]] Tensor l1_loss(const Tensor& self, const Tensor& target,
                             Reduction reduction = Reduction::mean);

/// For an absolute difference `d`: `d^2 / (2 * beta)` below `beta`, and `d - beta / 2` from there
/// on. Throws ValueError if `beta` is negative.
[[nodiscard]] Tensor smooth_l1_loss(const Tensor& self, const Tensor& target,
                                    Reduction reduction = Reduction::mean, double beta = 1);

/// The cross entropy between the probabilities `sigmoid(self)` and `target`, without overflow.
/// `weight` scales each loss, and `pos_weight` only the part that `target` contributes, not that of
/// `1 - target`. The result has the dtype of `target`, to whose shape the other tensors must
/// broadcast.
[[nodiscard]] Tensor binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target,
                                                      const Tensor& weight = {},
                                                      const Tensor& pos_weight = {},
                                                      Reduction reduction = Reduction::mean);

/// The same for the probabilities themselves, in the shape of `target`. Each logarithm counts as at
/// least -100, and its slope as at most 1e12. Throws ValueError for an element of `self` outside
/// [0, 1].
[[nodiscard]] Tensor binary_cross_entropy(const Tensor& self, const Tensor& target,
                                          const Tensor& weight = {},
                                          Reduction reduction = Reduction::mean);

/// `delta` times the `smooth_l1_loss` whose `beta` it is. Throws ValueError unless it is positive.
[[nodiscard]] Tensor huber_loss(const Tensor& self, const Tensor& target,
                                Reduction reduction = Reduction::mean, double delta = 1);

/// `target * (log(target) - self)`, for log-probabilities in `self`, and with `log_target` in
/// `target` too. The mean is over all elements; for a divergence, divide the sum by the batch's
/// size.
[[nodiscard]] Tensor kl_div(const Tensor& self, const Tensor& target,
                            Reduction reduction = Reduction::mean, bool log_target = false);

/// `exp(input) - target * input`, or without `log_input` `input - target * log(input + eps)`.
/// `full` adds Stirling's approximation of `log(target!)`.
[[nodiscard]] Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input,
                                      bool full, double eps, Reduction reduction);

// In these four, each element of `target` is 1 or -1.

/// `log(1 + exp(-target * self))`
[[nodiscard]] Tensor soft_margin_loss(const Tensor& self, const Tensor& target,
                                      Reduction reduction = Reduction::mean);

/// `self` where `target` is 1, and `max(0, margin - self)` where it is -1.
[[nodiscard]] Tensor hinge_embedding_loss(const Tensor& self, const Tensor& target,
                                          double margin = 1, Reduction reduction = Reduction::mean);

/// `max(0, margin - target * (input1 - input2))`
[[nodiscard]] Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2,
                                         const Tensor& target, double margin = 0,
                                         Reduction reduction = Reduction::mean);

/// For the cosine `c` of each pair of rows: `1 - c` where `target` is 1, and `max(0, c - margin)`
/// where it is -1.
[[nodiscard]] Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2,
                                           const Tensor& target, double margin = 0,
                                           Reduction reduction = Reduction::mean);

/// For the scores `x` of an example of class `y`, the sum of `max(0, margin - x[y] + x[i])^p` over
/// the other classes, divided by the number of classes. `p` is 1 or 2.
[[nodiscard]] Tensor multi_margin_loss(const Tensor& self, const Tensor& target,
                                       const Scalar& p = 1, const Scalar& margin = 1,
                                       const Tensor& weight = {},
                                       Reduction reduction = Reduction::mean);

/// `max(0, margin + d(anchor, positive) - d(anchor, negative))`, where `d` is `pairwise_distance`.
/// With `swap`, `d(positive, negative)` replaces the second if it is less.
[[nodiscard]] Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive,
                                         const Tensor& negative, double margin = 1, double p = 2,
                                         double eps = 1e-6, bool swap = false,
                                         Reduction reduction = Reduction::mean);

}  // namespace strata

#pragma GCC visibility pop
