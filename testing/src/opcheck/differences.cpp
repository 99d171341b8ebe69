#include "differences.h"

#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "magnitudes.h"

namespace strata::opchecking {
namespace {

/// Between neighbouring steps. With a whole number, their rounding errors could grow in proportion
/// and pass for a slope.
constexpr double step_ratio = std::numbers::e;
/// How many times the measured error is allowed for.
constexpr double error_margin = 6;

Tensor part_for(const Projection& projection, const Tensor& vector) {
  return narrow(vector, 0, projection.start, projection.weights.numel());
}

double project(const Projection& projection, const Tensor& vector) {
  return sum(part_for(projection, vector) * projection.weights).item<double>();
}

/// How far `rung` is from the parabola through the next one. Rounding, a third derivative and a
/// kink all show in this.
double misfit(const Rung& rung, const Rung& next) {
  return (std::abs(next.slope() - rung.slope()) * rung.step) +
         std::abs(rung.bend() - (next.bend() / (step_ratio * step_ratio)));
}

/// The rounding error of the number, which is all the misfit of the smallest steps that change it.
double measured_noise(std::span<const Rung> rungs) {
  double noise = 0;
  for (size_t i = 0, measured = 0; i + 1 < rungs.size() && measured < 4; ++i) {
    if (measured > 0 || rungs[i + 1].ahead != 0 || rungs[i + 1].behind != 0) {
      noise = std::max(noise, misfit(rungs[i], rungs[i + 1]));
      ++measured;
    }
  }
  return noise;
}

/// The least error that `noise` allows. The largest step only serves to measure the one below it.
double blur_of(double noise, double largest_step) {
  return error_margin * noise * step_ratio / largest_step;
}

/// The slope with the least error. Larger steps count only while they bear the smaller ones out, as
/// beyond that they may be stepping over all that the function does nearby.
SlopeVerdict best_slope(std::span<const Rung> rungs, double noise) {
  SlopeVerdict best;
  for (size_t i = 0; i + 1 < rungs.size(); ++i) {
    const Rung& rung = rungs[i];
    const double error = error_margin * std::max(noise, misfit(rung, rungs[i + 1])) / rung.step;
    if (std::abs(rung.slope() - best.slope) > error + best.error) {
      break;
    }
    if (error < best.error) {
      best = {.slope = rung.slope(), .error = error, .step = rung.step};
    }
  }
  return best;
}

}  // namespace

Differences::Differences(const Problem& problem, Tensor results, Tensors directions, double reach)
    : problem_(problem),
      results_(std::move(results)),
      directions_(std::move(directions)),
      has_infinities_(!std::isfinite(sum(results_).item<double>())) {
  const bool is_double = problem.precision == DType::float64;
  const double usual = is_double ? 1e-6 : 1e-2;
  constexpr size_t most_steps = 32;
  steps_ = {is_double ? 1e-10 : 4e-6};
  while (steps_.back() * step_ratio < 0.3 * reach && steps_.size() < most_steps) {
    usual_rung_ += steps_.back() < usual ? 1 : 0;
    steps_.push_back(steps_.back() * step_ratio);
  }
}

std::optional<Differences::Changes> Differences::changes_at(double step) const {
  const auto change = [&](double distance) {
    const Tensors moved = problem_.fresh_inputs();
    for (size_t i = 0; i < moved.size(); ++i) {
      if (directions_[i].defined()) {
        moved[i].add_(directions_[i], distance);
      }
    }
    const Tensor results = as_one_vector(problem_.f(moved), results_.dtype());
    if (results.numel() != results_.numel()) {
      return Tensor();
    }
    // An infinity that stays one is a constant.
    return has_infinities_ ? where(results == results_, 0, results - results_) : results - results_;
  };
  try {
    Changes changes{change(step), change(-step)};
    return changes.ahead.defined() && changes.behind.defined() ? std::optional(std::move(changes))
                                                               : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

const std::optional<Differences::Changes>& Differences::changes_on(size_t rung) {
  if (!changes_.contains(rung)) {
    changes_[rung] = changes_at(steps_[rung]);
  }
  return changes_[rung];
}

std::optional<Tensor> Differences::usual_slopes() {
  const std::optional<Changes>& changes = changes_on(usual_rung_);
  return changes ? std::optional((changes->ahead - changes->behind) / (2 * steps_[usual_rung_]))
                 : std::nullopt;
}

double Differences::slope_at(double step, const Projection& projection) const {
  const std::optional<Changes> changes = changes_at(step);
  return changes ? project(projection, changes->ahead - changes->behind) / (2 * step) : NAN;
}

Rung Differences::rung_of(const Projection& projection, size_t rung) {
  const std::optional<Changes>& changes = changes_on(rung);
  return changes ? Rung{steps_[rung], project(projection, changes->ahead),
                        project(projection, changes->behind)}
                 : Rung{steps_[rung]};
}

double Differences::squares_reached(const Projection& projection, const Tensor& roundings) {
  for (size_t rung = steps_.size(); rung-- > 0;) {
    if (const std::optional<Changes>& changes = changes_on(rung)) {
      const Tensor moves =
          abs(part_for(projection, changes->ahead)) + abs(part_for(projection, changes->behind));
      return sum(square(where(moves != 0, roundings, 0).to(DType::float64))).item<double>();
    }
  }
  return 0;
}

SlopeVerdict Differences::judge(const Projection& projection, double claimed, double slack) {
  Tensor roundings =
      abs(part_for(projection, results_) * projection.weights) * epsilon_of(problem_.precision);
  roundings = has_infinities_ ? where(isfinite(roundings), roundings, 0) : roundings;
  const double largest = roundings.numel() > 0 ? max(roundings).item<double>() : 0;
  const auto agrees = [&](const Rung& rung) {
    // A step may also change nothing because it is lost in a rounding.
    return std::isfinite(claimed) && std::abs(rung.slope() - claimed) <= slack &&
           (rung.slope() != 0 || largest <= slack * rung.step ||
            rung_of(projection, steps_.size() - 1).slope() == 0);
  };

  std::vector<size_t> order(steps_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t rung) {
    return std::pair(std::max(rung, usual_rung_) - std::min(rung, usual_rung_), rung);
  });
  std::vector<Rung> rungs(steps_.size());
  for (const size_t i : order) {
    rungs[i] = rung_of(projection, i);
    if (agrees(rungs[i])) {
      return {.slope = rungs[i].slope(),
              .error = slack,
              .step = steps_[i],
              .blur = blur_of(largest, steps_.back())};
    }
  }
  // Small steps cannot measure a rounding that they never flip, as of a sum that absorbs them. So
  // each result that changes is taken to be off by one, and so is the largest, which none may have
  // changed.
  return weigh(std::move(rungs),
               std::sqrt((largest * largest) + squares_reached(projection, roundings)), claimed,
               slack);
}

SlopeVerdict Differences::weigh(std::vector<Rung> rungs, double least_noise, double claimed,
                                double slack) const {
  // Steps from the first that fails lie beyond the edge of the domain.
  rungs.erase(std::ranges::find_if(rungs, [](const Rung& r) { return !std::isfinite(r.slope()); }),
              rungs.end());
  if (rungs.size() < 4) {
    return {};
  }
  const double epsilon = epsilon_of(problem_.precision);
  const double measured = measured_noise(rungs);
  // Where nothing moves, nothing shows how large the terms are that cancel, in the rule or the
  // kernel.
  const bool is_flat = std::ranges::all_of(rungs, [](const Rung& r) { return r.slope() == 0; });
  const double hidden = is_flat ? std::max(64 * epsilon, 1e-10) : 0;
  const double noise = std::max({measured, least_noise, hidden, problem_.noise});
  SlopeVerdict verdict = best_slope(rungs, noise);
  verdict.blur = blur_of(least_noise, rungs.back().step);

  // What moves results by a hundredth is no rounding, but a function too steep for the steps.
  if (measured > 0.01 * ((least_noise / epsilon) + std::abs(verdict.slope * verdict.step))) {
    return verdict;
  }
  // A staircase has one slope on a stair and another over many, and a rule may give the first.
  const double gap = std::abs(claimed - verdict.slope);
  const auto is_on_a_stair = [&](const Rung& rung) {
    const double rise = claimed * rung.step;
    const double miss = std::min(std::abs(rung.ahead - rise), std::abs(rung.behind + rise));
    return rung.step < verdict.step && std::max(20 * miss, 8 * least_noise) <= gap * rung.step;
  };
  verdict.is_refuted = !std::isfinite(claimed) ||
                       (gap > verdict.error + slack && std::ranges::none_of(rungs, is_on_a_stair));
  return verdict;
}

}  // namespace strata::opchecking
