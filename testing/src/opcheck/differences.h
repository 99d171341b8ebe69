#pragma once

#include <cmath>
#include <map>
#include <optional>

#include "problem.h"

// Central differences that know their own error.
//
// No one step suits every function: a small one drowns in rounding, and a large one meets curves
// and kinks. So a rule is right as soon as any step agrees with it. It is wrong only if steps of
// many sizes agree with each other, within an error that is measured from them and that excludes
// the rule.
namespace strata::opchecking {

/// A weighted sum of adjacent elements of a problem's results, taken as one vector.
struct Projection {
  Tensor weights;
  int64_t start = 0;
};

/// The changes of one number over a step forward and a step back. NaN if they are unknown.
struct Rung {
  [[nodiscard]] double slope() const { return (ahead - behind) / (2 * step); }
  [[nodiscard]] double bend() const { return (ahead + behind) / 2; }

  double step = 0;
  double ahead = NAN;
  double behind = NAN;
};

/// What differences say of a slope that a rule gave.
struct SlopeVerdict {
  bool is_refuted = false;
  double slope = 0;
  /// How far the true slope may be from that.
  double error = INFINITY;
  double step = 0;
  /// The error that rounding leaves at even the largest step.
  double blur = 0;
};

/// A problem's results along a line through its inputs.
class Differences {
 public:
  /// `results` are those at the inputs, as one vector. An undefined direction stands for zero, and
  /// the elements of the others should be about as large as those that they move. `reach` is how
  /// many times larger a change may have to be for the results to feel it.
  Differences(const Problem& problem, Tensor results, Tensors directions, double reach);

  /// The slope of each result at the step that suits most functions, if that step can be taken.
  [[nodiscard]] std::optional<Tensor> usual_slopes();

  /// NaN if the step cannot be taken.
  [[nodiscard]] double slope_at(double step, const Projection& projection) const;

  /// `slack` is the disagreement that is allowed beyond the error of the differences.
  [[nodiscard]] SlopeVerdict judge(const Projection& projection, double claimed, double slack);

 private:
  /// What a step forward and one back add to the results.
  struct Changes {
    Tensor ahead;
    Tensor behind;
  };

  /// Nothing if the operator refuses the moved inputs, or if they give results of other sizes.
  [[nodiscard]] std::optional<Changes> changes_at(double step) const;
  [[nodiscard]] const std::optional<Changes>& changes_on(size_t rung);
  [[nodiscard]] Rung rung_of(const Projection& projection, size_t rung);
  /// The squares of the roundings of all results that the largest step changes.
  [[nodiscard]] double squares_reached(const Projection& projection, const Tensor& roundings);
  [[nodiscard]] SlopeVerdict weigh(std::vector<Rung> rungs, double least_noise, double claimed,
                                   double slack) const;

  const Problem& problem_;
  Tensor results_;
  Tensors directions_;
  bool has_infinities_;
  /// From the smallest up.
  std::vector<double> steps_;
  size_t usual_rung_ = 0;
  std::map<size_t, std::optional<Changes>> changes_;
};

}  // namespace strata::opchecking
