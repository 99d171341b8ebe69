#include "training/lbfgs/line_search.h"

#include <algorithm>
#include <numeric>
#include <utility>

// Algorithms 3.5 and 3.6 of Nocedal and Wright's "Numerical Optimization". Where they leave a
// choice, it is made so that the points tried are those that PyTorch tries.
namespace strata::nn {
namespace {

/// The share of the first slope's promise by which the loss must fall.
constexpr double wolfe_decrease = 1e-4;
/// The share of the first slope that may remain.
constexpr double wolfe_curvature = 0.9;

/// Where the cubic through two points and their slopes has its minimum, brought between `least` and
/// `most`. Halfway between those if it has none.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double least, double most) {
  const double width = b.length - a.length;
  const double bend = a.slope + b.slope - (3 * (b.loss - a.loss) / width);
  const double root = std::copysign(std::sqrt((bend * bend) - (a.slope * b.slope)), width);
  const double length =
      b.length - (width * (b.slope + root - bend) / (b.slope - a.slope + (2 * root)));
  return std::isnan(length) ? std::midpoint(least, most) : std::clamp(length, least, most);
}

class WolfeSearch {
 public:
  WolfeSearch(const std::function<LinePoint(double)>& evaluate, const LinePoint& start,
              LineLimits limits)
      : evaluate_(evaluate), start_(start), limits_(limits) {}

  /// Goes ever further, until it finds a good point or must have passed one.
  LinePoint bracket(double first_length) {
    LinePoint previous = start_;
    LinePoint latest = evaluate_(first_length);
    while (trials_ < limits_.trials) {
      if (!falls_enough(latest) || (trials_ > 1 && latest.loss >= previous.loss)) {
        return zoom(previous, latest);
      }
      if (is_flat_enough(latest)) {
        return latest;
      }
      if (latest.slope >= 0) {
        return zoom(previous, latest);
      }
      const double least = latest.length + (0.01 * (latest.length - previous.length));
      const double length = cubic_minimum(previous, latest, least, 10 * latest.length);
      previous = std::exchange(latest, try_at(length));
    }
    return zoom(latest.is_finite() ? start_ : previous, latest);
  }

 private:
  /// Narrows an interval that holds a good point. `best` is kept as the end with the lower loss.
  LinePoint zoom(LinePoint best, LinePoint other) {
    put_in_order(best, other);
    // To give up on leaving the start would leave every later step to do the same.
    const bool must_move = !other.is_finite();
    while ((trials_ < limits_.trials || (best.length == 0 && must_move)) &&
           std::abs(other.length - best.length) > limits_.resolution) {
      LinePoint point = try_at(length_between(best, other));
      if (!falls_enough(point) || point.loss >= best.loss) {
        other = std::move(point);
        put_in_order(best, other);
      } else if (is_flat_enough(point)) {
        return point;
      } else {
        if (point.slope * (other.length - best.length) >= 0) {
          other = best;
        }
        best = std::move(point);
      }
    }
    return best;
  }

  static void put_in_order(LinePoint& best, LinePoint& other) {
    if (other.is_finite() && other.loss < best.loss) {
      std::swap(best, other);
    }
  }

  /// A point near an end hardly narrows the interval, so that is not allowed twice in a row.
  double length_between(const LinePoint& best, const LinePoint& other) {
    const auto [least, most] = std::minmax(best.length, other.length);
    if (!other.is_finite()) {
      return std::midpoint(least, most);
    }
    const double length = cubic_minimum(best, other, least, most);
    const double inside =
        std::clamp(length, std::lerp(least, most, 0.1), std::lerp(least, most, 0.9));
    was_near_end_ = !was_near_end_ && length != inside && length != least && length != most;
    return was_near_end_ ? length : inside;
  }

  LinePoint try_at(double length) {
    ++trials_;
    return evaluate_(length);
  }

  [[nodiscard]] bool falls_enough(const LinePoint& point) const {
    return point.is_finite() &&
           point.loss <= start_.loss + (wolfe_decrease * point.length * start_.slope);
  }

  [[nodiscard]] bool is_flat_enough(const LinePoint& point) const {
    return std::abs(point.slope) <= -wolfe_curvature * start_.slope;
  }

  const std::function<LinePoint(double)>& evaluate_;
  const LinePoint& start_;
  LineLimits limits_;
  int64_t trials_ = 0;
  bool was_near_end_ = false;
};

}  // namespace

LinePoint strong_wolfe_search(const std::function<LinePoint(double)>& evaluate,
                              const LinePoint& start, double first_length, LineLimits limits) {
  return WolfeSearch(evaluate, start, limits).bracket(first_length);
}

}  // namespace strata::nn
