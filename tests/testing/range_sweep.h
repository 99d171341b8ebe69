#pragma once

#include <strata/strata.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

// Compares an operator and its gradients in a narrow dtype with the same call in float64.
//
// No formula can do better than its arguments allow. So an element may be wrong by a few times
//
//     its own rounding + what rounding each argument once more would change in it
//
// A gradient may also lose what the results cannot show: an error that adds up to their rounding
// over one step of the argument. That is the price of taking the slope of a saturated `sigmoid` or
// `softmax` from its result.
namespace strata::sweep {

struct Format {
  DType dtype;
  double epsilon;
  double largest;
  /// Errors this small are underflow.
  double negligible;
  /// How many roundings may add up. The half types compute in float32, so they have few.
  double roundings;
  /// Factors for arguments near 1. Squares of the two last, and of the two first, are out of range.
  std::vector<double> scales;
};

inline const std::vector<double> wide_scales = {0x1p-100, 0x1p-70, 0x1p-20, 8, 32, 0x1p70, 0x1p100};
inline const std::vector<Format> formats = {
    {DType::float32, 0x1p-23, 0x1.fffffep127, 0x1p-126, 16, wide_scales},
    {DType::bfloat16, 0x1p-7, 0x1.fep127, 0x1p-126, 2, wide_scales},
    {DType::float16, 0x1p-10, 65504, 0x1p-22, 2, {0x1p-12, 0x1p-8, 4, 16, 0x1p8, 0x1p13}}};

/// What becomes of the elements of a sample.
struct Regime {
  std::string name;
  std::function<Tensor(const Tensor&)> apply;
};

/// Whether it solves with matrices or decomposes them.
inline bool is_linear_algebra(const Op& op) {
  return std::ranges::any_of(op.registrations(), [](const Registration& each) {
    return std::string_view(each.location.file).find("ops/src/linalg/") != std::string_view::npos;
  });
}

/// A matrix of nearly equal elements is singular but for its rounding. Its pivots and the signs of
/// its factors then jump with the last bit, which no nudge measures, so linear algebra is only
/// scaled.
inline std::vector<Regime> regimes(const Format& format, bool only_scales) {
  std::vector<Regime> all = {
      {"as drawn", [](const Tensor& x) { return x; }},
      {"just below 1",
       [&format](const Tensor& x) { return 1 - ((abs(x) + 1) * (4 * format.epsilon)); }},
      {"far from 0", [&format](const Tensor& x) { return x + (1 / (64 * format.epsilon)); }}};
  all.resize(only_scales ? 1 : all.size());
  for (const double scale : format.scales) {
    all.push_back(
        {fmt::format("times {:.0e}", scale), [scale](const Tensor& x) { return x * scale; }});
  }
  return all;
}

inline bool holds_reals(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

/// `args` with `change` applied to each floating tensor.
inline Values with_reals(const Values& args, const std::function<Tensor(const Tensor&)>& change) {
  return map_tensors(args, [&](const Tensor& x) { return holds_reals(x) ? change(x) : x; });
}

inline std::vector<Tensor> reals_of(const Values& values) {
  std::vector<Tensor> reals;
  for_each_tensor(values, [&](const Tensor& x) {
    if (holds_reals(x)) {
      reals.push_back(x);
    }
  });
  return reals;
}

/// One call, whose floating tensors are float64 but hold only numbers of the narrow dtype.
class Trial {
 public:
  Trial(const Op& op, const Values& args, const Format& format, double weight_scale,
        bool has_products)
      : op_(op),
        format_(format),
        weight_scale_(weight_scale),
        has_products_(has_products),
        args_(with_reals(args, [this](const Tensor& x) { return rounded(x); })) {}

  /// What is wrong, if anything. `absolute` is an error that the operator documents.
  [[nodiscard]] std::string fault(double absolute) {
    std::vector<Tensor> exact;
    std::vector<Tensor> actual;
    try {
      exact = evaluate(DType::float64, false);
      actual = evaluate(format_.dtype, false);
    } catch (const Error&) {
      return {};  // A refusal is no wrong number.
    }
    std::vector<Tensor> leeway;
    for (size_t i = 0; i < exact.size(); ++i) {
      // Nothing can be asked of the gradients of results that the dtype cannot hold.
      if (i == weights_.size() &&
          !std::ranges::all_of(std::span(exact).first(i), [&](const Tensor& y) {
            return all(abs(y) <= format_.largest).item<bool>();
          })) {
        break;
      }
      compared_ += exact[i].numel();
      const Tensor error = abs(actual[i] - exact[i]);
      const double floor = (format_.negligible + absolute) *
                           (i < weights_.size() ? 1 : 4 * std::max(weight_scale_, 1.0));
      const Tensor bound = (abs(exact[i]) * (format_.roundings * format_.epsilon)) + floor;
      if (all(error <= bound).item<bool>()) {
        continue;
      }
      if (leeway.empty()) {
        leeway = conditioning(exact);
      }
      const Tensor allowed = bound + (leeway[i] * format_.roundings);
      const Tensor overflows = (abs(exact[i]) + allowed > format_.largest) & ~isfinite(actual[i]);
      const Tensor is_wrong = flatten(isfinite(allowed) & ~((error <= allowed) | overflows));
      if (any(is_wrong).item<bool>()) {
        const auto at = argmax(to(is_wrong, DType::int64)).item<int64_t>();
        const auto element = [at](const Tensor& x) { return flatten(x)[at].item<double>(); };
        return fmt::format("element {} of {} {} is {:.6g}, but should be within {:.2g} of {:.6g}",
                           at, i < weights_.size() ? "result" : "gradient",
                           i < weights_.size() ? i : i - weights_.size(), element(actual[i]),
                           element(allowed), element(exact[i]));
      }
    }
    return {};
  }

  [[nodiscard]] int64_t compared() const { return compared_; }

 private:
  [[nodiscard]] Tensor rounded(const Tensor& x) const {
    return to(to(detach(x), format_.dtype), DType::float64).requires_grad_(x.requires_grad());
  }

  [[nodiscard]] Tensor noise(const Tensor& like) const {
    return rand(like.sym_sizes(), DType::float64, generator_);
  }

  [[nodiscard]] Tensor nudged(const Tensor& x) const {
    return x * ((sign(noise(x) - 0.5) * format_.epsilon) + 1);
  }

  /// The floating results and then the gradients of the floating arguments, all as float64.
  std::vector<Tensor> evaluate(DType dtype, bool nudges) {
    const auto prepared = [&](const Tensor& x) {
      return to(nudges ? nudged(detach(x)) : detach(x), dtype);
    };
    Values args = with_reals(
        args_, [&](const Tensor& x) { return prepared(x).requires_grad_(x.requires_grad()); });
    for (Value& arg : args) {
      if (arg.kind() == Value::Kind::dtype && arg.as<DType>() == DType::float64) {
        arg = dtype;
      } else if (nudges && arg.kind() == Value::Kind::floating &&
                 std::fmod(arg.as<double>(), 0.125) != 0) {
        arg = nudged(scalar_tensor(arg.as<double>(), DType::float64)).item<double>();
      }
    }
    std::vector<Tensor> found = reals_of(op_.call(args));
    std::vector<Tensor> outputs;
    std::vector<Tensor> weights;
    for (size_t i = 0; i < found.size(); ++i) {
      if (i == weights_.size()) {
        weights_.push_back(
            rounded(sign(noise(found[i]) - 0.5) * (noise(found[i]) + 0.5) * weight_scale_));
      }
      if (found[i].requires_grad()) {
        outputs.push_back(found[i]);
        weights.push_back(to(prepared(weights_[i]), found[i].dtype()));
      }
    }
    std::vector<Tensor> inputs = reals_of(args);
    std::erase_if(inputs, [](const Tensor& x) { return !x.requires_grad(); });
    if (!outputs.empty()) {
      const std::vector<Tensor> slopes = gradients(outputs, inputs, weights);
      for (size_t i = 0; i < inputs.size(); ++i) {
        found.push_back(slopes[i].defined() ? slopes[i] : zeros_like(inputs[i]));
      }
    }
    for (Tensor& x : found) {
      x = to(detach(x), DType::float64);
    }
    return found;
  }

  /// The distance over which an error in the gradient of `x` is held against the results' rounding.
  [[nodiscard]] Tensor step_of(const Tensor& x) const {
    constexpr double saturated = 256;  // No exponential has any slope left to lose beyond this.
    if (op_.has_tag(Tag::pointwise) || x.numel() == 0) {
      return where(abs(x) > saturated, abs(x), 1);
    }
    const Tensor span = x.numel() == 1 ? abs(x) : amax(x) - amin(x);
    if (!has_products_) {
      return where(span > saturated, span, clamp_max(span, 1));
    }
    // What saturates is then a product, such as the scores of attention. A step of 1 in that is
    // shorter in `x` by the size of the other factors.
    Tensor step = clamp_max(span, 1);
    for (const Tensor& other : reals_of(args_)) {
      if (!other.shares_storage(x) && other.numel() > 0) {
        step = step / clamp_min(amax(abs(detach(other))), 1);
      }
    }
    return step;
  }

  /// The error that one rounding excuses in each of `exact`.
  std::vector<Tensor> conditioning(const std::vector<Tensor>& exact) {
    constexpr int probes = 12;

    std::vector<Tensor> leeway;
    leeway.reserve(exact.size());
    for (const Tensor& x : exact) {
      leeway.push_back(zeros_like(x));
    }
    for (int probe = 0; probe < probes; ++probe) {
      try {
        const std::vector<Tensor> nearby = evaluate(DType::float64, true);
        for (size_t i = 0; i < exact.size(); ++i) {
          leeway[i] = maximum(leeway[i], abs(nearby[i] - exact[i]));
        }
      } catch (const Error&) {
        continue;  // The nudge left the operator's domain.
      }
    }
    size_t slot = weights_.size();
    for (const Tensor& input : reals_of(args_)) {
      if (!input.requires_grad() || slot == exact.size()) {
        continue;
      }
      for (size_t i = 0; i < weights_.size(); ++i) {
        const Tensor size = abs(exact[i] * weights_[i]);
        const Tensor felt =
            op_.has_tag(Tag::pointwise) ? sum_to_size(size, input.sym_sizes()) : sum(size);
        leeway[slot] = leeway[slot] + (felt * format_.epsilon / step_of(detach(input)));
      }
      ++slot;
    }
    return leeway;
  }

  Op op_;
  const Format& format_;
  double weight_scale_;
  bool has_products_;
  Values args_;
  /// The gradient that is given to each floating result.
  std::vector<Tensor> weights_;
  Generator generator_{1};
  int64_t compared_ = 0;
};

struct Outcome {
  /// The first for each sample and dtype.
  std::vector<std::string> faults;
  int64_t compared = 0;
};

inline bool multiplies_matrices(const Op& op, const Values& args) {
  FlopCounter counter;
  const ModeScope scope(counter);
  op.call(args);
  return counter.total().guard() != 0;
}

/// Tries each regime on each tensor that requires grad in turn, and then on all at once. Products
/// of matrices are defined to hand on sums in their own dtype, so they get one large factor at a
/// time.
inline void run(const Op& op, const Values& sample, double absolute, Outcome& outcome) {
  const int64_t count = std::ranges::count_if(reals_of(sample), &Tensor::requires_grad);
  const bool has_products = multiplies_matrices(op, sample);
  const int64_t turns = count > 1 && !has_products ? count + 1 : count;
  for (const Format& format : formats) {
    std::string fault;
    size_t number = 0;
    for (const Regime& regime : regimes(format, is_linear_algebra(op))) {
      for (int64_t turn = 0; turn < turns && fault.empty(); ++turn) {
        int64_t place = 0;
        const Values args = with_reals(sample, [&](const Tensor& x) {
          const bool is_chosen = x.requires_grad() && (place++ == turn || turn == count);
          return (is_chosen ? regime.apply(detach(x)) : detach(x))
              .requires_grad_(x.requires_grad());
        });
        // Loss scaling and means move the incoming gradient far from 1.
        const double weight_scale =
            std::array{1.0, 0x1p-6, has_products ? 1 : 0x1p6}.at(number++ % 3);
        Trial trial(op, args, format, weight_scale, has_products);
        fault = trial.fault(absolute);
        outcome.compared += trial.compared();
        if (!fault.empty()) {
          outcome.faults.push_back(fmt::format(
              "{} in {}, with {} {}: {}", op, format.dtype,
              turn == count ? "all tensors" : fmt::format("tensor {}", turn), regime.name, fault));
        }
      }
    }
  }
}

}  // namespace strata::sweep
