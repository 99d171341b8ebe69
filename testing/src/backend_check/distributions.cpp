#include <strata/kernels/copy.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "../opcheck/parts.h"
#include "probe.h"

// Each call on the device is paired with one on the CPU, and a statistic of one is subtracted from
// that of the other. If both draw from one distribution, whatever it is, each difference is as
// likely to be negative as positive. By Hoeffding's inequality, their sum then exceeds `t` times
// the root of their summed squares with a probability below `2 exp(-t^2 / 2)`.
namespace strata::backend_checking {
namespace {

constexpr int pilot_calls = 64;
constexpr int paired_calls = 256;
/// The `t` above, with which a right kernel fails a comparison less than once in 10^10.
constexpr double most_deviations = 7;

using Elements = std::vector<double>;

std::vector<Tensor> drawn_outputs(Arguments results) {
  std::vector<Tensor> outputs;
  for_each_tensor(results, [&](const Tensor& output) { outputs.push_back(output); });
  return outputs;
}

Elements drawn_elements(const Tensor& output) {
  return opchecking::parts_of(output.to(Device())).to_vector<double>();
}

/// Compares the draws of one output.
class DrawComparison {
 public:
  /// Learns from a call on the CPU where the numbers lie.
  void add_pilot(const Tensor& output) {
    rounding_ = is_half_precision(output.dtype()) ? 2e-2 : 1e-3;
    for (const double x : drawn_elements(output)) {
      if (std::isfinite(x)) {
        low_ = std::min(low_, x);
        high_ = std::max(high_, x);
      }
    }
  }

  void add_pair(const Tensor& actual, const Tensor& expected) {
    if (low_ > high_ || actual.numel() == 0 || expected.numel() == 0) {
      return;
    }
    const auto found = statistics(drawn_elements(actual));
    const auto wanted = statistics(drawn_elements(expected));
    for (size_t i = 0; i < sums_.size(); ++i) {
      sums_[i].actual += found[i];
      sums_[i].expected += wanted[i];
      sums_[i].squared_differences += std::pow(found[i] - wanted[i], 2);
    }
  }

  void check(size_t output) const {
    for (size_t i = 0; low_ <= high_ && i < sums_.size(); ++i) {
      const Sums& sums = sums_[i];
      // Rounding moves a mean in step with the numbers, and a variance in step with their spread.
      const double width = (high_ - low_) + margin();
      const std::array slack{0.0, margin(), margin(), margin() * width, margin() * width};
      if (std::abs(sums.actual - sums.expected) >
          (most_deviations * std::sqrt(sums.squared_differences)) + (slack[i] * paired_calls)) {
        throw Divergence(
            "output {} has the wrong distribution: over {} calls {} is {:.3g}, but on the CPU it "
            "is {:.3g}",
            output, paired_calls, names[i], sums.actual / paired_calls,
            sums.expected / paired_calls);
      }
    }
  }

 private:
  static constexpr std::array names{"the share that leaves the CPU's range", "the mean",
                                    "the mean of the first element", "the variance within a call",
                                    "the mean square about the middle of the CPU's range"};

  struct Sums {
    double actual = 0;
    double expected = 0;
    double squared_differences = 0;
  };

  [[nodiscard]] double margin() const {
    return rounding_ * std::max(std::abs(low_), std::abs(high_));
  }

  [[nodiscard]] std::array<double, names.size()> statistics(Elements elements) const {
    const double middle = std::midpoint(low_, high_);
    bool leaves_range = false;
    for (double& x : elements) {
      leaves_range = leaves_range || std::isnan(x) || x < low_ - margin() || x > high_ + margin();
      x = std::isfinite(x) ? x : middle;
    }
    const auto count = static_cast<double>(elements.size());
    const double mean = std::reduce(elements.begin(), elements.end()) / count;
    double variance = 0;
    for (const double x : elements) {
      variance += std::pow(x - mean, 2) / count;
    }
    return {leaves_range ? 1.0 : 0.0, mean, elements[0], variance,
            variance + std::pow(mean - middle, 2)};
  }

  /// How far another order of arithmetic may move a number, relative to the largest.
  double rounding_ = 0;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  std::array<Sums, names.size()> sums_;
};

}  // namespace

void compare_distributions(Device device, const std::function<Values(Device)>& call) {
  std::vector<DrawComparison> outputs;
  for (int i = 0; i < pilot_calls; ++i) {
    const std::vector<Tensor> drawn = drawn_outputs(call(Device()));
    outputs.resize(drawn.size());
    for (size_t j = 0; j < outputs.size(); ++j) {
      outputs[j].add_pilot(drawn[j]);
    }
  }
  for (int i = 0; i < paired_calls; ++i) {
    const std::vector<Tensor> actual = drawn_outputs(call(device));
    const std::vector<Tensor> expected = drawn_outputs(call(Device()));
    for (size_t j = 0; j < outputs.size(); ++j) {
      outputs[j].add_pair(actual.at(j), expected.at(j));
    }
  }
  for (size_t j = 0; j < outputs.size(); ++j) {
    outputs[j].check(j);
  }
}

}  // namespace strata::backend_checking
