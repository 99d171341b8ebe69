#include "slopes.h"

#include <fmt/ranges.h>
#include <strata/core/unravel.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <numeric>

#include "conjugation.h"
#include "differences.h"
#include "magnitudes.h"

namespace strata::opchecking {
namespace {

/// How far to move each element, as a vector: in proportion to itself, so that none crosses a pole
/// or a kink at zero. Zeros stay, unless there is nothing else.
Tensor extents_of(const Tensor& input) {
  const Tensor sizes = abs(as_one_vector({input}, DType::float64));
  return where(isfinite(sizes), typical_magnitude(sizes, 0) > 0 ? sizes : sizes + 1, 0);
}

Tensor shaped_like(const Tensor& input, const Tensor& vector) {
  return from_parts(reshape(vector, parts_of(input).sym_sizes()), input.dtype()).to(input.device());
}

/// Holds the gradient of one input to differences. Each part of a complex number counts as an
/// element.
class GradientProbe {
 public:
  GradientProbe(const Problem& problem, size_t input, const Tensor& gradient, Tensor results,
                Projection loss, std::string_view what)
      : problem_(problem),
        input_(input),
        x_(problem.inputs[input]),
        gradient_(as_one_vector({gradient}, DType::float64)),
        extents_(extents_of(x_)),
        results_(std::move(results)),
        loss_(std::move(loss)),
        subject_(fmt::format("the {} by '{}'", what, problem.names[input])),
        typical_input_(typical_magnitude(x_, 1)),
        typical_gradient_(typical_magnitude(gradient_, 0)) {}

  void run() const {
    const std::vector<int64_t> tried = positions();
    const auto blurred =
        std::ranges::count_if(tried, [&](int64_t at) { return is_blurred(at, try_element(at)); });
    if (const Tensor is_finite = isfinite(gradient_); !all(is_finite).item<bool>()) {
      (void)try_element(argmin(is_finite.to(DType::int64)).item<int64_t>());
      return;
    }
    // One direction meets all the elements that were not tried.
    const bool are_some_left = std::ssize(tried) < gradient_.numel();
    if (are_some_left) {
      try_direction(extents_ * signed_random_like({extents_}, 5)[0], "a random direction");
    }
    // One element of a long sum is lost in its rounding. Many that all move uphill are not.
    const bool are_many_blurred = 4 * blurred >= std::ssize(tried);
    if (are_many_blurred) {
      try_direction(uphill(), "a direction that moves every element");
    }
    if ((are_some_left || are_many_blurred) && x_.dim() > 1) {
      try_tails();
    }
  }

 private:
  /// Of a large tensor some elements are enough: the first, the last, and others at a step that
  /// meets every row and column.
  [[nodiscard]] std::vector<int64_t> positions() const {
    const int64_t count = gradient_.numel();
    const int64_t most = problem_.is_thorough || count <= 1024 ? 24 : 6;
    std::vector<int64_t> all(std::min(count, most));
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      all[i] = count <= most ? i : (i == 1 ? count - 1 : i * 1'000'003 % count);
    }
    return all;
  }

  [[nodiscard]] Differences along(const Tensor& direction, double size) const {
    Tensors directions(problem_.inputs.size());
    directions[input_] = shaped_like(x_, direction);
    return {problem_, results_, std::move(directions),
            std::max({size, typical_input_, 1.0}) / size};
  }

  /// Whether `blur` hides an error of a percent or two in an element.
  [[nodiscard]] bool is_blurred(int64_t position, double blur) const {
    return blur > 0.01 * std::max(std::abs(gradient_[position].item<double>()), typical_gradient_);
  }

  /// Gives the error in its gradient that rounding would hide.
  [[nodiscard]] double try_element(int64_t position) const {
    const auto extent = extents_[position].item<double>();
    const double size = extent > 0 ? extent : typical_input_;
    const Tensor direction = zeros({gradient_.numel()}, to_real(x_.dtype()));
    direction[position].fill_(size);
    const auto claimed = gradient_[position].item<double>();
    const double slack = problem_.tolerance * (std::abs(claimed) + (typical_gradient_ / 8));
    const SlopeVerdict verdict = along(direction, size).judge(loss_, claimed * size, slack * size);
    if (verdict.is_refuted) {
      throw Mismatch("{}{} at {} is {:.6}, but finite differences give {:.6}, to within {:.1e}",
                     part_name(x_.dtype(), position), subject_,
                     unravel(position / parts_per_element(x_.dtype()), x_.sizes()), claimed,
                     verdict.slope / size, verdict.error / size);
    }
    return verdict.blur / size;
  }

  [[nodiscard]] Tensor uphill() const {
    const Tensor sizes = extents_ * random_like({extents_}, 6)[0];
    return where(gradient_ < 0, -sizes, sizes);
  }

  /// What a vector loop or a tiling leaves over.
  void try_tails() const {
    const Tensor direction = uphill();
    const int64_t width = x_.size(-1);
    const Tensor places = floor_divide(arange(gradient_.numel()), parts_per_element(x_.dtype()));
    try_direction(where(remainder(places, width) == width - 1, direction, 0),
                  "a direction that moves the last column");
    try_direction(where(places >= x_.numel() - width, direction, 0),
                  "a direction that moves the last row");
  }

  void try_direction(const Tensor& direction, std::string_view name) const {
    const Tensor terms = gradient_ * direction;
    const auto claimed = sum(terms).item<double>();
    const double slack =
        problem_.tolerance * (std::abs(claimed) + std::sqrt(sum(terms * terms).item<double>()));
    const SlopeVerdict verdict = along(direction, typical_input_).judge(loss_, claimed, slack);
    if (!verdict.is_refuted) {
      return;
    }
    // Many small jumps, as of floor(), add up to a slope that no element has. So an element must
    // bear the fault out, if one can.
    const int64_t suspect = most_to_blame(direction, verdict.step);
    const double blur = try_element(suspect);
    const double mean_fault =
        std::abs(claimed - verdict.slope) / sum(abs(direction)).item<double>();
    if (is_blurred(suspect, blur) && 10 * blur > mean_fault) {
      throw Mismatch(
          "along {}, {} makes a slope of {:.6}, but finite differences give {:.6}, to within "
          "{:.1e}",
          name, subject_, claimed, verdict.slope, verdict.error);
    }
  }

  /// Halves the direction until one element is left.
  [[nodiscard]] int64_t most_to_blame(const Tensor& direction, double step) const {
    const auto fault_of = [&](int64_t from, int64_t to) {
      const Tensor part = zeros_like(direction);
      slice(part, 0, from, to).copy_(slice(direction, 0, from, to));
      return std::abs(along(part, typical_input_).slope_at(step, loss_) -
                      sum(gradient_ * part).item<double>());
    };
    int64_t begin = 0;
    for (int64_t end = gradient_.numel(); end - begin > 1;) {
      const int64_t middle = std::midpoint(begin, end);
      (fault_of(begin, middle) > fault_of(middle, end) ? end : begin) = middle;
    }
    return begin;
  }

  const Problem& problem_;
  size_t input_;
  Tensor x_;
  Tensor gradient_;
  Tensor extents_;
  Tensor results_;
  Projection loss_;
  std::string subject_;
  double typical_input_;
  double typical_gradient_;
};

/// Some of the places at which `misses` exceeds 1: the worst, and others from the first to the
/// last.
std::vector<int64_t> suspects_among(const Tensor& misses) {
  const Tensor places = nonzero(logical_not(misses <= 1));
  const int64_t count = places.size(0);
  if (count == 0) {
    return {};
  }
  constexpr int64_t most = 24;
  std::vector<int64_t> suspects = {argmax(misses).item<int64_t>()};
  for (int64_t i = 0; i < std::min(count, most); ++i) {
    suspects.push_back(places[count <= most ? i : i * (count - 1) / (most - 1)].item<int64_t>());
  }
  return suspects;
}

void compare_tangents_along(const Problem& problem, const Tensor& results, const Tensors& tangents,
                            std::string_view moved) {
  const Tensors found = push_tangents(problem, tangents);
  double size = 0;
  for (const Tensor& tangent : tree_leaves(tangents)) {
    size = std::max(size, typical_magnitude(tangent, 1));
  }
  Differences differences(problem, results, tangents, std::max(1.0, 1 / size));
  const std::optional<Tensor> usual = differences.usual_slopes();
  int64_t start = 0;
  for (size_t i = 0; i < found.size(); start += parts_of(found[i++]).numel()) {
    const Tensor claims = as_one_vector({found[i]}, results.dtype());
    const Tensor slack = problem.tolerance * (abs(claims) + (typical_magnitude(claims, 0) / 8));
    const Tensor misses =
        usual ? abs(claims - narrow(*usual, 0, start, claims.numel())) : full_like(claims, NAN);
    for (const int64_t at : suspects_among(where(misses == 0, 0, misses / slack))) {
      const auto claimed = claims[at].item<double>();
      const SlopeVerdict verdict = differences.judge({ones({1}, results.dtype()), start + at},
                                                     claimed, slack[at].item<double>());
      if (verdict.is_refuted) {
        throw Mismatch(
            "with a tangent for {}, {}that of floating result {} at {} is {:.6}, but finite "
            "differences give {:.6}, to within {:.1e}",
            moved, part_name(found[i].dtype(), at), i,
            unravel(at / parts_per_element(found[i].dtype()), found[i].sizes()), claimed,
            verdict.slope, verdict.error);
      }
    }
  }
}

}  // namespace

void compare_gradients(const Problem& problem, std::string_view what) {
  const Tensors outputs = problem.f(problem.fresh_inputs());
  const Tensors weights = signed_random_like(outputs, 1);
  const Tensors found = gradients_at(problem, problem.fresh_inputs(), weights);
  const Tensor results = as_one_vector(outputs, problem.precision);
  const Projection loss{as_one_vector(weights, problem.precision)};
  for (size_t input = 0; input < found.size(); ++input) {
    const auto probe = [&](const Tensor& gradient) {
      GradientProbe(problem, input, gradient, results, loss, what).run();
    };
    try {
      if (found[input].numel() > 0) {
        probe(found[input]);
      }
    } catch (const Mismatch& fault) {
      throw Mismatch("{}{}", fault.what(),
                     diagnose_complex_gradient(problem, input, weights, probe));
    }
  }
}

void compare_tangents(const Problem& problem) {
  const Tensor results = as_one_vector(problem.f(problem.fresh_inputs()), problem.precision);
  const auto scaled = [](const Tensor& input, const Tensor& factors) {
    return shaped_like(input, extents_of(input) * as_one_vector({factors}, DType::float64));
  };
  const Tensors all = tree_map(scaled, problem.inputs, random_like(problem.inputs, 3));
  // Each input alone, since a rule must cope with tangents that are missing.
  for (size_t only = 0; only < all.size(); ++only) {
    Tensors tangents(all.size());
    tangents[only] = all[only];
    try {
      compare_tangents_along(problem, results, tangents, fmt::format("'{}'", problem.names[only]));
    } catch (const Mismatch& fault) {
      throw Mismatch("{}{}", fault.what(), diagnose_complex_tangent(problem, only, all[only]));
    }
  }
  if (all.size() > 1) {
    compare_tangents_along(problem, results, all, "every argument");
  }
}

}  // namespace strata::opchecking
