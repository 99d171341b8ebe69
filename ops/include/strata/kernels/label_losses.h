#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/losses.h>

#include <cstdint>

#pragma GCC visibility push(default)

// Losses whose targets are lists of labels.
namespace strata {

/// Connectionist temporal classification: minus the log-probability of each target, summed over its
/// alignments. `log_probs` is [steps, sequences, classes], or [steps, classes] for one sequence.
/// `targets` has a padded row for each sequence, or holds them end to end. The mean first divides
/// each loss by the length of its target.
///
/// A target that does not fit its steps has an infinite loss and NaN gradients, or with
/// `zero_infinity` zeros for both. There is only a first derivative. It is the true one, where
/// PyTorch's adds `exp(log_probs)`; through `log_softmax` the two agree.
[[nodiscard]] Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets,
                              const Dims& input_lengths, const Dims& target_lengths,
                              int64_t blank = 0, Reduction reduction = Reduction::mean,
                              bool zero_infinity = false);
[[nodiscard]] Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets,
                              const Tensor& input_lengths, const Tensor& target_lengths,
                              int64_t blank = 0, Reduction reduction = Reduction::mean,
                              bool zero_infinity = false);

/// The sum of `max(0, 1 - self[label] + self[other])` over each label and each class that is none,
/// divided by the number of classes. `target` has the shape of `self`, and each of its rows lists
/// labels up to the first -1.
[[nodiscard]] Tensor multilabel_margin_loss(const Tensor& self, const Tensor& target,
                                            Reduction reduction = Reduction::mean);

}  // namespace strata

#pragma GCC visibility pop
