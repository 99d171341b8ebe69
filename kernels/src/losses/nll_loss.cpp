#include "losses/nll_loss.h"

#include <algorithm>

#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Calls `visit(example, its class, its weight)` for each example that is not ignored.
template <class T, class Visit>
void for_each_example(const ClassTargets& targets, int64_t classes, const Visit& visit) {
  const Tensor indices = staged_contiguous<int64_t>(targets.target);
  const Tensor weights = targets.weight.defined() ? staged_contiguous<T>(targets.weight) : Tensor();
  const T* const weight_of = weights.defined() ? weights.borrowed_data<T>() : nullptr;
  int64_t example = 0;
  for (const int64_t index : indices.borrowed_span<int64_t>()) {
    if (index != targets.ignore_index) {
      if (index < 0 || index >= classes) {
        throw IndexError(
            "argument 'target' is {} for example {}, but 'self' has {} classes, counted from 0, "
            "and 'ignore_index' is {}",
            index, example, classes, targets.ignore_index);
      }
      visit(example, index, weight_of == nullptr ? T{1} : weight_of[index]);
    }
    ++example;
  }
}

template <class T>
void store(double value, const Tensor& out) {
  fill_staged<T>(out,
                 [&](const Tensor& stage) { *stage.borrowed_data<T>() = static_cast<T>(value); });
}

}  // namespace

void nll_loss(const Tensor& self, const ClassTargets& targets, Reduction reduction,
              const Tensor& output, const Tensor& total_weight) {
  visit_floating_accumulator(self.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor input = staged<T>(self);
    const T* const log_probs = input.borrowed_data<T>();
    const int64_t example_stride = input.stride(0);
    const int64_t class_stride = input.stride(-1);
    double loss = 0;
    double weights = 0;
    fill_staged<T>(output, [&](const Tensor& stage) {
      const std::span<T> losses = stage.borrowed_span<T>();
      std::ranges::fill(losses, T{0});
      for_each_example<T>(targets, input.size(-1), [&](int64_t example, int64_t index, T weight) {
        const T term = -weight * log_probs[(example * example_stride) + (index * class_stride)];
        if (reduction == Reduction::none) {
          losses[example] = term;
        }
        loss += term;
        weights += weight;
      });
      if (reduction != Reduction::none) {
        losses[0] = static_cast<T>(reduction == Reduction::mean ? loss / weights : loss);
      }
    });
    // As in ATen, a batch that is not reduced has no total.
    store<T>(output.dim() == 0 ? weights : 0, total_weight);
  });
}

void nll_loss_backward(const Tensor& grad_output, const ClassTargets& targets, Reduction reduction,
                       const Tensor& total_weight, const Tensor& out) {
  visit_floating_accumulator(out.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor grads = staged<T>(grad_output);
    const T* const grad = grads.borrowed_data<T>();
    const int64_t grad_stride = grads.dim() == 0 ? 0 : grads.stride(0);
    const T divisor =
        reduction == Reduction::mean ? *staged<T>(total_weight).template borrowed_data<T>() : T{1};
    const int64_t classes = out.size(-1);
    fill_staged<T>(out, [&](const Tensor& stage) {
      const std::span<T> result = stage.borrowed_span<T>();
      std::ranges::fill(result, T{0});
      for_each_example<T>(targets, classes, [&](int64_t example, int64_t index, T weight) {
        result[(example * classes) + index] = -weight * (grad[example * grad_stride] / divisor);
      });
    });
  });
}

}  // namespace strata::cpu
