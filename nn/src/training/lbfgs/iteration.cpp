#include "training/lbfgs/iteration.h"

#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/value.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include <algorithm>
#include <cmath>

#include "training/lbfgs/line_search.h"

namespace strata::nn {
namespace {

/// The line search does not look for a move in which no parameter would change by as much.
constexpr double least_searched_move = 1e-9;

/// For the optimiser's own arithmetic, though not for the closure.
class [[nodiscard]] PlainArithmetic {
  InferenceScope no_autograd_;
  ExcludeKeys no_autocast_{Key::autocast};
};

/// NaN if any element is.
double largest_magnitude(const Tensor& vector) {
  const PlainArithmetic plain;
  return vector.numel() == 0 ? 0 : amax(abs(vector)).item<double>();
}

class LbfgsStep {
 public:
  LbfgsStep(const Optimizer::Closure& closure, const FlatParameters& parameters,
            const LBFGSOptions& options, CurvatureHistory& history)
      : closure_(closure),
        parameters_(parameters),
        options_(options),
        history_(history),
        // `max_iter * 5 / 4`, which must not overflow.
        max_calls_(options.max_eval.value_or(
            options.max_iter + std::min(options.max_iter / 4, INT64_MAX - options.max_iter))) {}

  /// Gives the closure's first loss.
  Tensor run() {
    here_ = evaluate();
    bool goes_on = !is_stationary();
    for (int64_t left = options_.max_iter; goes_on && left > 0; --left) {
      goes_on = iterate(left == 1);
    }
    return first_loss_;
  }

 private:
  /// Gives whether to go on.
  bool iterate(bool is_last) {
    const double length = choose_direction();
    if (here_.slope > -options_.tolerance_change) {
      return false;
    }
    const double loss_before = here_.loss;
    if (options_.line_search_fn == LineSearch::strong_wolfe) {
      search(length);
    } else {
      move_by(length);
      if (is_last) {
        return false;  // The next step evaluates there anyway.
      }
      here_ = evaluate();
      here_.length = length;
    }
    return !is_stationary() && calls_ < max_calls_ &&
           here_.length * direction_size_ > options_.tolerance_change &&
           std::abs(here_.loss - loss_before) >= options_.tolerance_change;
  }

  /// Starts a line at the present point, and gives the length to try first.
  double choose_direction() {
    const PlainArithmetic plain;
    origin_ = parameters_.values();
    direction_ = history_.next_direction(here_.gradient, options_.history_size);
    direction_size_ = largest_magnitude(direction_);
    here_.length = 0;
    here_.slope = dot(here_.gradient, direction_).item<double>();
    if (!std::isfinite(here_.slope)) {
      throw ValueError(
          "LBFGS: the slope of iteration {} overflows {}, so the step was undone; scale the loss "
          "down",
          history_.iterations(), parameters_.dtype());
    }
    // Nothing is known of the curvature at first, so that move is a short one.
    const double length =
        options_.lr /
        (history_.iterations() == 1 ? std::max(sum(abs(here_.gradient)).item<double>(), 1.0) : 1);
    history_.note_move(direction_ * length);
    return length;
  }

  void search(double first_length) {
    const auto point_at = [this](double length) {
      move_by(length);
      LinePoint point = evaluate();
      const PlainArithmetic plain;
      point.length = length;
      point.slope = dot(point.gradient, direction_).item<double>();
      return point;
    };
    here_ = strong_wolfe_search(point_at, here_, first_length,
                                {max_calls_ - calls_, least_searched_move / direction_size_});
    move_by(here_.length);
    const PlainArithmetic plain;
    history_.note_move(direction_ * here_.length);
  }

  void move_by(double length) const {
    const PlainArithmetic plain;
    parameters_.assign(add(origin_, direction_, length));
  }

  /// The loss that is minimised and its gradient, where the parameters are.
  LinePoint evaluate() {
    const Tensor loss = call_closure();
    if (!loss.defined() || loss.numel() != 1 || is_complex(loss.dtype())) {
      throw TypeError("LBFGS: the closure gives {}, but must give the loss, as one real number",
                      Value(loss));
    }
    if (calls_++ == 0) {
      first_loss_ = loss;
    }
    const PlainArithmetic plain;
    const auto value = loss.item<double>();
    const Tensor gradient = parameters_.gradient();
    return {.loss = options_.maximize ? -value : value,
            .gradient = options_.maximize ? -gradient : gradient};
  }

  [[nodiscard]] Tensor call_closure() const {
    const GradScope with_grad(true);
    return closure_();
  }

  /// Throws if the present point is not finite.
  [[nodiscard]] bool is_stationary() const {
    const double largest = largest_magnitude(here_.gradient);
    if (!std::isfinite(largest) || !std::isfinite(here_.loss)) {
      throw ValueError(
          "LBFGS: call {} of the closure gives the loss {} and a gradient as large as {}, so the "
          "step was undone; {}",
          calls_, options_.maximize ? -here_.loss : here_.loss, largest,
          calls_ == 1 ? "start where both are finite"
                      : "lower 'lr', or set 'line_search_fn' to strong_wolfe");
    }
    return largest <= options_.tolerance_grad;
  }

  const Optimizer::Closure& closure_;
  const FlatParameters& parameters_;
  LBFGSOptions options_;
  CurvatureHistory& history_;
  int64_t max_calls_;
  int64_t calls_ = 0;
  Tensor first_loss_;
  LinePoint here_;
  /// The line of the present iteration.
  Tensor origin_;
  Tensor direction_;
  double direction_size_ = 0;
};

}  // namespace

Tensor iterate_lbfgs(const Optimizer::Closure& closure, const FlatParameters& parameters,
                     const LBFGSOptions& options, CurvatureHistory& history) {
  Tensor before;
  {
    const PlainArithmetic plain;
    history.follow(parameters);
    before = parameters.values();
  }
  try {
    return LbfgsStep(closure, parameters, options, history).run();
  } catch (...) {
    const PlainArithmetic plain;
    parameters.assign(before);
    throw;
  }
}

}  // namespace strata::nn
