// The forward-backward algorithm of connectionist temporal classification. Its variables are
// logarithms, and doubles whatever the dtype: they grow with the number of steps, and the gradient
// depends on their differences.
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "special/registration.h"
#include "support/scratch_vector.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

constexpr double log_of_zero = -std::numeric_limits<double>::infinity();

/// `exp` of the distance below a leading term, or 0 where that would not show beside 1.
double share_of_leader(double gap) { return gap < -40 ? 0 : std::exp(gap); }

double log_sum_of_three(double a, double b, double c) {
  if (b > a) {
    std::swap(a, b);
  }
  if (c > a) {
    std::swap(a, c);
  }
  if (a == log_of_zero) {
    return a + b + c;  // One of them may be NaN.
  }
  return a + std::log(1 + share_of_leader(b - a) + share_of_leader(c - a));
}

struct CtcSequence {
  /// Where its first step lies in `log_probs`.
  int64_t start;
  int64_t steps;
  std::span<const int64_t> labels;
};

/// The sequences of a call, whose lengths and labels have been checked.
class CtcBatch {
 public:
  CtcBatch(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
           const Tensor& target_lengths)
      : steps(log_probs.size(-3)),
        classes(log_probs.size(-1)),
        stride(log_probs.size(-2) * classes),
        labels_(staged_contiguous<int64_t>(targets)) {
    const Tensor inputs = staged_contiguous<int64_t>(input_lengths);
    const Tensor outputs = staged_contiguous<int64_t>(target_lengths);
    const int64_t count = log_probs.size(-2);
    const bool is_padded = targets.dim() > target_lengths.dim();
    const auto width = static_cast<size_t>(targets.size(-1));
    std::span<const int64_t> row;
    for (int64_t i = 0; i < inputs.numel(); ++i) {
      if (is_padded || i % count == 0) {
        row = {labels_.borrowed_data<int64_t>() + ((is_padded ? i : i / count) * width), width};
      }
      const int64_t length = outputs.borrowed_data<int64_t>()[i];
      if (length < 0 || length > std::ssize(row)) {
        throw ValueError("argument 'target_lengths' holds {}, but 'targets' has {} labels for it",
                         length, row.size());
      }
      add({(i / count * steps * stride) + (i % count * classes), inputs.borrowed_data<int64_t>()[i],
           row.first(length)});
      row = row.subspan(length);
      if (!is_padded && (i + 1) % count == 0 && !row.empty()) {
        throw ValueError("argument 'target_lengths' adds up to {}, but 'targets' has {} labels",
                         width - row.size(), width);
      }
    }
  }

  int64_t steps;
  int64_t classes;
  /// From one step to the next.
  int64_t stride;
  std::vector<CtcSequence> sequences;

 private:
  void add(const CtcSequence& sequence) {
    if (sequence.steps < 0 || sequence.steps > steps) {
      throw ValueError("argument 'input_lengths' holds {}, but 'log_probs' has {} steps",
                       sequence.steps, steps);
    }
    for (const int64_t label : sequence.labels) {
      if (label < 0 || label >= classes) {
        throw IndexError("argument 'targets' holds {}, but 'log_probs' has {} classes", label,
                         classes);
      }
    }
    sequences.push_back(sequence);
  }

  Tensor labels_;
};

/// The states of an alignment are the labels, with a blank before, between and after them.
class CtcStates {
 public:
  CtcStates(std::span<const int64_t> labels, int64_t blank)
      : classes_((2 * labels.size()) + 1, blank) {
    for (size_t i = 0; i < labels.size(); ++i) {
      classes_[(2 * i) + 1] = labels[i];
    }
  }

  [[nodiscard]] int64_t count() const { return std::ssize(classes_); }
  [[nodiscard]] int64_t class_of(int64_t state) const { return classes_[state]; }

  /// Sums the ways into each state, in place. With a `direction` of -1, the ways out of it.
  void spread(double* row, int64_t direction) const {
    const auto exists = [&](int64_t state) { return state >= 0 && state < count(); };
    for (int64_t s = direction > 0 ? count() - 1 : 0; exists(s); s -= direction) {
      const int64_t near = s - direction;
      const int64_t far = near - direction;
      // Only a blank between two different labels may be skipped.
      row[s] =
          log_sum_of_three(row[s], exists(near) ? row[near] : log_of_zero,
                           exists(far) && classes_[far] != classes_[s] ? row[far] : log_of_zero);
    }
  }

  template <class T>
  void emit(double* row, const T* log_probs) const {
    for (int64_t s = 0; s < count(); ++s) {
      row[s] += log_probs[classes_[s]];
    }
  }

  /// Gives the loss, and hands each step's forward variables to `keep(step, row)`.
  template <class T, class Keep>
  double forward(const T* log_probs, int64_t steps, int64_t stride, const Keep& keep) const {
    std::vector<double> row(classes_.size(), log_of_zero);
    row[0] = 0;
    for (int64_t t = 0; t < steps; ++t) {
      spread(row.data(), 1);
      emit(row.data(), log_probs + (t * stride));
      keep(t, row);
    }
    return -log_sum_of_three(row.back(), count() > 1 ? row[count() - 2] : log_of_zero, log_of_zero);
  }

 private:
  std::vector<int64_t> classes_;
};

/// The derivative by a log-probability is minus the share of the alignments that pass through it.
/// `slopes` holds zeros.
template <class T>
void find_ctc_slopes(const CtcBatch& batch, const CtcSequence& sequence, const T* log_probs,
                     int64_t blank, bool zero_infinity, T* slopes) {
  const CtcStates states(sequence.labels, blank);
  const int64_t count = states.count();
  ScratchVector<double> table(sequence.steps * count);
  const double loss = states.forward(
      log_probs, sequence.steps, batch.stride,
      [&](int64_t t, const auto& row) { std::ranges::copy(row, table.begin() + (t * count)); });
  if (!std::isfinite(loss)) {
    const T filler = zero_infinity && loss > 0 ? 0 : NAN;
    for (int64_t t = 0; t < sequence.steps; ++t) {
      std::fill_n(slopes + (t * batch.stride), batch.classes, filler);
    }
    return;
  }
  std::vector<double> onward(count, log_of_zero);
  onward.back() = 0;
  for (int64_t t = sequence.steps - 1; t >= 0; --t) {
    states.spread(onward.data(), -1);
    const std::span through(table.data() + (t * count), static_cast<size_t>(count));
    std::ranges::transform(through, onward, through.begin(), std::plus());
    const double leader = std::ranges::max(through);
    double total = 0;
    for (double& share : through) {
      share = share - leader < -700 ? 0 : std::exp(share - leader);
      total += share;
    }
    // The blanks are many, so they are summed before they are rounded.
    for (int64_t s = 2; s < count; s += 2) {
      through[0] += through[s];
    }
    for (int64_t s = 0; s < count; s += s == 0 ? 1 : 2) {
      slopes[(t * batch.stride) + states.class_of(s)] -= static_cast<T>(through[s] / total);
    }
    states.emit(onward.data(), log_probs + (t * batch.stride));
  }
}

int64_t ctc_grain(const CtcBatch& batch) { return 1 + (128 / (batch.steps + 1)); }

void ctc_forward_cpu(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                     const Tensor& target_lengths, int64_t blank, bool /*zero_infinity*/,
                     int64_t kept_states, Tensor& losses, Tensor& table) {
  const CtcBatch batch(log_probs, targets, input_lengths, target_lengths);
  visit_floating_accumulator(log_probs.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor source = staged_contiguous<T>(log_probs);
    const auto fill = [&](T* loss, T* kept) {
      std::fill_n(kept, table.numel(), log_of_zero);
      parallel_for(losses.numel(), ctc_grain(batch), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const CtcSequence& sequence = batch.sequences[i];
          const auto keep = [&](int64_t t, const std::vector<double>& row) {
            std::copy_n(row.begin(), std::min(kept_states, std::ssize(row)),
                        kept + (((i * batch.steps) + t) * kept_states));
          };
          loss[i] = static_cast<T>(CtcStates(sequence.labels, blank)
                                       .forward(source.borrowed_data<T>() + sequence.start,
                                                sequence.steps, batch.stride, keep));
        }
      });
    };
    fill_staged<T>(losses, [&](const Tensor& loss) {
      fill_staged<T>(table, [&](const Tensor& kept) {
        fill(loss.borrowed_data<T>(), kept.borrowed_data<T>());
      });
    });
  });
}

void ctc_backward_cpu(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                      const Tensor& target_lengths, int64_t blank, bool zero_infinity,
                      Tensor& out) {
  const CtcBatch batch(log_probs, targets, input_lengths, target_lengths);
  visit_floating_accumulator(log_probs.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor source = staged_contiguous<T>(log_probs);
    fill_staged<T>(out, [&](const Tensor& stage) {
      zero_(stage);
      parallel_for(std::ssize(batch.sequences), ctc_grain(batch), [&](int64_t begin, int64_t end) {
        for (const CtcSequence& sequence : std::span(batch.sequences).subspan(begin, end - begin)) {
          find_ctc_slopes(batch, sequence, source.borrowed_data<T>() + sequence.start, blank,
                          zero_infinity, stage.borrowed_data<T>() + sequence.start);
        }
      });
    });
  });
}

}  // namespace

void register_ctc_kernels(Library& lib) {
  lib.extend("strata::ctc_forward").kernel(Key::cpu, ctc_forward_cpu);
  lib.extend("strata::ctc_backward").kernel(Key::cpu, ctc_backward_cpu);
}

}  // namespace strata::cpu
