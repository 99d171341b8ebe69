#include "agreement.h"

#include <fmt/ranges.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/reductions.h>

#include <algorithm>
#include <cmath>

#include "guarded_call.h"
#include "magnitudes.h"

namespace strata::opchecking {
namespace {

double roundoff_of(DType dtype) { return epsilon_of(dtype) / 2; }

/// Of the finite elements.
double root_mean_square(const Tensor& values) {
  const Tensor finite = where(isfinite(values), abs(values), 0);
  const auto largest = values.numel() == 0 ? 0.0 : max(finite).item<double>();
  return largest == 0 ? 0 : largest * std::sqrt(mean(square(finite / largest)).item<double>());
}

/// A number as a tensor, so that a rounding may move it too.
Value comparable(const Value& value) {
  if (!value.is_number()) {
    return value;
  }
  const auto& number = value.as<Scalar>();
  return tensor(number, number.exact_dtype());
}

bool holds_whole_numbers(const Tensor& tensor) {
  return all(parts_of(tensor) == floor(parts_of(tensor))).item<bool>();
}

struct Perturbed {
  Outcome outcome;
  /// How many times further than usual the arguments were moved.
  double gain;
};

class Agreement {
 public:
  Agreement(const Trial& trial, const Outcome& expected, const Oracle& oracle)
      : trial_(trial),
        expected_(expected),
        oracle_(oracle),
        is_lenient_(!oracle.is_same_kernel &&
                    (trial.is_degenerate || oracle.judges_only_overflow)) {
    for_each_tensor(trial.args, [&](const Tensor& tensor) {
      if (is_differentiable(tensor)) {
        roundoff_ = std::max(roundoff_, roundoff_of(tensor.dtype()));
      }
    });
  }

  std::optional<std::string> judge(const Outcome& actual) {
    const auto is_as_long = [](const Value& a, const Value& b) {
      return !a.is_tensor() || !b.is_tensor() || a.as<Tensor>().sizes() == b.as<Tensor>().sizes();
    };
    if (is_lenient_ && !std::ranges::equal(actual.values, expected_.values, is_as_long)) {
      return std::nullopt;
    }
    if (actual.values.size() != expected_.values.size()) {
      return is_shape_unstable()
                 ? std::nullopt
                 : std::optional(fmt::format("the call gives ({}), but should give ({})",
                                             fmt::join(actual.values, ", "),
                                             fmt::join(expected_.values, ", ")));
    }
    for (size_t i = 0; i < actual.values.size(); ++i) {
      if (const auto found = judge(comparable(actual.values[i]), i)) {
        return is_shape_unstable()
                   ? std::nullopt
                   : std::optional(fmt::format("{} is wrong: {}", actual.names[i], *found));
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<std::string> judge(const Value& found, size_t i) {
    const Value wanted = comparable(expected_.values[i]);
    if (!found.is_tensor() || !wanted.is_tensor()) {
      return trial_.difference(found, wanted, false);
    }
    const auto& actual = found.as<Tensor>();
    const auto& exact = wanted.as<Tensor>();
    if (trial_.op.has_tag(Tag::uninitialized) || actual.sizes() != exact.sizes() ||
        is_inexact(actual.dtype()) != is_inexact(exact.dtype()) ||
        is_complex(actual.dtype()) != is_complex(exact.dtype())) {
      return trial_.difference(found, wanted, false);
    }
    const bool is_float = is_inexact(actual.dtype());
    const Tensor expected = exact.to(actual.dtype());
    const Tolerance usual = is_float ? trial_.tolerance_for(actual.dtype()) : Tolerance();
    std::optional<std::string> difference = describe_difference(actual, expected, usual);
    if (!difference || is_strict(actual.dtype())) {
      return difference;
    }
    if (!is_float) {
      return oracle_.is_same_kernel || !are_close_calls(actual, expected, i) ? difference
                                                                             : std::nullopt;
    }
    // Such results jump by a whole step where a rounding tips them, as integers do.
    if (!oracle_.is_same_kernel && holds_whole_numbers(actual) && holds_whole_numbers(exact) &&
        describe_difference(actual, expected, {{.relative = 0, .absolute = 1}}) == std::nullopt &&
        are_close_calls(actual, expected, i)) {
      return std::nullopt;
    }
    const Tensor is_wrong = wrong_elements(actual, to_double(exact), i, usual);
    return describe_difference(where(is_wrong, actual, expected), expected, Tolerance());
  }

  /// Whether roundings explain that these integers differ. One close call can move many positions
  /// in an order, but not a good part of those that no rounding was seen to move.
  bool are_close_calls(const Tensor& actual, const Tensor& expected, size_t i) {
    const Tensor is_steady = noise_of(i) == 0;
    const auto steady = sum(is_steady).item<int64_t>();
    const auto wrong = sum(logical_and(is_steady, actual != expected)).item<int64_t>();
    return is_lenient_ || (steady < actual.numel() && (wrong < 16 || 8 * wrong < steady ||
                                                       trial_.op.has_tag(Tag::data_dependent)));
  }

  /// A tolerance that the user has chosen is the last word on their own sample.
  [[nodiscard]] bool is_strict(DType dtype) const {
    return trial_.options.tolerance && trial_.origin == Origin::sample && is_inexact(dtype) &&
           oracle_.least_error == 0 && std::max(roundoff_, roundoff_of(dtype)) < 1e-6;
  }

  Tensor wrong_elements(const Tensor& found, const Tensor& exact, size_t i, Tolerance usual) {
    const Tensor actual = to_double(found);
    const double roundoff = std::max(roundoff_, roundoff_of(found.dtype()));
    const Tensor noise = noise_of(i);
    const Tensor size = abs(exact) + root_mean_square(exact);
    const Tensor rounding = noise + root_mean_square(noise) + (roundoff * size);
    const Tensor allowed =
        usual.absolute + maximum(usual.relative * abs(exact), (growth(found, roundoff) * rounding) +
                                                                  (oracle_.least_error * size));
    const Tensor is_same = logical_or(actual == to_double(exact.to(found.dtype())),
                                      logical_and(isnan(actual), isnan(exact)));
    const double largest =
        std::ldexp(1.0, std::min<int>(dtype_traits(found.dtype()).max_exponent, 1023));
    // These comparisons are false for NaN, so an element with no limit to its error is not judged.
    Tensor is_wrong =
        logical_and(logical_not(abs(actual - exact) <= allowed), abs(exact) + allowed < largest);
    if (is_lenient_) {
      is_wrong = logical_and(is_wrong, logical_not(isfinite(actual)));
    }
    if (trial_.origin != Origin::rescaled) {  // A reference may be careless about extremes too.
      const Tensor is_sure = logical_and(logical_not(isfinite(exact)), noise == 0);
      is_wrong = logical_or(is_wrong, is_sure);
    }
    return logical_and(is_wrong, logical_not(is_same));
  }

  /// How many roundings a result may collect. Sums are taken to run in order, in float32 at least.
  [[nodiscard]] double growth(const Tensor& result, double roundoff) const {
    double terms = 1;
    for_each_tensor(trial_.args, [&](const Tensor& tensor) {
      terms = std::max(terms,
                       static_cast<double>(tensor.numel()) / static_cast<double>(result.numel()));
      for (const int64_t size : tensor.sizes()) {
        terms = std::max(terms, static_cast<double>(size));
      }
    });
    const double of_sums = std::min(roundoff, roundoff_of(DType::float32));
    return 1 + ((4 + std::sqrt(terms) + (terms / 64)) * of_sums / roundoff);
  }

  /// The oracle's outcomes on arguments that are off by one or two roundings. They come in opposite
  /// pairs, so that every tie is broken both ways. In a precise dtype the second pair is off by
  /// more, so as to meet each close call that a few roundings could decide.
  const std::vector<Perturbed>& perturbed() {
    if (perturbed_) {
      return *perturbed_;
    }
    perturbed_.emplace();
    for (int run = 0; run < 4; ++run) {
      const Generator generator(run / 2);
      const double gain = run >= 2 && roundoff_ <= roundoff_of(DType::float32) ? 8 : 1;
      const auto perturb = [&](const Tensor& tensor) {
        if (!is_differentiable(tensor)) {
          return tensor;
        }
        const Tensor draws =
            (2 * rand(parts_of(tensor).sym_sizes(), DType::float64, generator)) - 1;
        const Tensor factors =
            1 + ((draws + sign(draws)) * gain * (run % 2 == 0 ? roundoff_ : -roundoff_));
        return from_parts(parts_of(to_double(on_host(tensor).detach())) * factors, tensor.dtype())
            .to(tensor.device());
      };
      try {
        perturbed_->push_back({oracle_.call(map_tensors(oracle_.args, perturb)), gain});
      } catch (const std::exception&) {
        continue;  // The arguments lie at the edge of what it takes.
      }
    }
    return *perturbed_;
  }

  [[nodiscard]] bool has_expected_shapes(const Outcome& outcome) const {
    return std::ranges::equal(outcome.values, expected_.values, [](const Value& a, const Value& b) {
      return !a.is_tensor() || strata::to_string(a) == strata::to_string(b);
    });
  }

  /// Whether a rounding can change what is selected, so that results cannot be compared at all.
  bool is_shape_unstable() {
    const auto is_stable = [&](const Perturbed& run) { return has_expected_shapes(run.outcome); };
    return !oracle_.is_same_kernel && !std::ranges::all_of(perturbed(), is_stable);
  }

  /// How far each element of value `i` moves, in float64.
  Tensor noise_of(size_t i) {
    const Tensor exact = to_double(comparable(expected_.values[i]).as<Tensor>());
    Tensor noise = zeros_like(exact, DType::float64);
    for (const auto& [outcome, gain] : perturbed()) {
      if (has_expected_shapes(outcome)) {
        const Tensor moved = to_double(comparable(outcome.values[i]).as<Tensor>());
        const Tensor is_same = logical_or(moved == exact, logical_and(isnan(moved), isnan(exact)));
        noise = maximum(noise, where(is_same, 0, abs(moved - exact) / gain));
      }
    }
    return noise;
  }

  const Trial& trial_;
  const Outcome& expected_;
  const Oracle& oracle_;
  bool is_lenient_;
  /// Of the coarsest floating argument.
  double roundoff_ = 0;
  std::optional<std::vector<Perturbed>> perturbed_;
};

}  // namespace

std::optional<std::string> disagreement(const Trial& trial, const Outcome& actual,
                                        const Outcome& expected, const Oracle& oracle) {
  if (!difference_in_bits(actual, expected)) {
    return std::nullopt;
  }
  const std::optional<std::string> found = Agreement(trial, expected, oracle).judge(actual);
  return found ? std::optional(fmt::format("{}, {}", oracle.whose, *found)) : std::nullopt;
}

void require_agreement(const Trial& trial, const Outcome& actual, const Outcome& expected,
                       const Oracle& oracle) {
  if (std::optional<std::string> found = disagreement(trial, actual, expected, oracle)) {
    throw Mismatch(std::move(*found));
  }
}

Oracle oracle_from(const Trial& trial, std::string_view whose, Values args, Caller caller) {
  return {.whose = whose,
          .args = std::move(args),
          .call = [&trial, caller = std::move(caller)](Arguments given) {
            const Trial other{trial.op, Values(given), trial.options};
            return snapshot(other.run(other.copies(), caller));
          }};
}

Oracle same_operator(const Trial& trial, std::string_view whose, Values args) {
  return oracle_from(trial, whose, std::move(args), trial.eager_caller());
}

}  // namespace strata::opchecking
