#include <strata/nn/schedules.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "arguments.h"

namespace strata::nn::curves {
namespace {

/// How far `step` has come from `begin` to `end`, from 0 to 1.
double progress(int64_t step, double begin, double end) {
  const auto at = static_cast<double>(step);
  return at >= end ? 1 : (at - begin) / (end - begin);
}

double along_half_wave(double from, double to, double share) {
  return std::lerp(to, from, (1 + std::cos(std::numbers::pi * share)) / 2);
}

Curve cycle(int64_t total_steps, double pct_start, double first, double turn, double last) {
  const Checks checks{"one_cycle"};
  const auto total = static_cast<double>(checks.size("total_steps", total_steps, 1));
  const double turning_step = (checks.fraction("pct_start", pct_start) * total) - 1;
  return [=](int64_t step) {
    return static_cast<double>(step) <= turning_step
               ? along_half_wave(first, turn, progress(step, 0, turning_step))
               : along_half_wave(turn, last, progress(step, turning_step, total - 1));
  };
}

}  // namespace

Curve step(int64_t step_size, double gamma) {
  const Checks checks{"step"};
  checks.size("step_size", step_size, 1);
  checks.non_negative("gamma", gamma);
  return [=](int64_t step) {
    const int64_t falls = step / step_size;
    return std::pow(gamma, falls);
  };
}

Curve multi_step(std::vector<int64_t> milestones, double gamma) {
  Checks{"multi_step"}.non_negative("gamma", gamma);
  return [gamma, milestones = std::move(milestones)](int64_t step) {
    return std::pow(gamma,
                    std::ranges::count_if(milestones, [&](int64_t at) { return at <= step; }));
  };
}

Curve exponential(double gamma) {
  return step(1, Checks{"exponential"}.non_negative("gamma", gamma));
}

Curve cosine(int64_t steps, double last) {
  const Checks checks{"cosine"};
  const auto end = static_cast<double>(checks.size("steps", steps, 1));
  checks.non_negative("last", last);
  return [=](int64_t step) { return along_half_wave(1, last, progress(step, 0, end)); };
}

Curve linear(int64_t steps, double first, double last) {
  const Checks checks{"linear"};
  const auto end = static_cast<double>(checks.size("steps", steps, 1));
  checks.non_negative("first", first);
  checks.non_negative("last", last);
  return [=](int64_t step) { return std::lerp(first, last, progress(step, 0, end)); };
}

Curve warm_up(int64_t steps, Curve rest) {
  const auto end = static_cast<double>(Checks{"warm_up"}.size("steps", steps));
  return [=, rest = std::move(rest)](int64_t step) {
    return step < steps ? progress(step + 1, 0, end) : rest ? rest(step - steps) : 1;
  };
}

Curve one_cycle(int64_t total_steps, const OneCycleOptions& options) {
  const Checks checks{"one_cycle"};
  const double first = 1 / checks.positive("div_factor", options.div_factor);
  return cycle(total_steps, options.pct_start, first, 1,
               first / checks.positive("final_div_factor", options.final_div_factor));
}

Curve one_cycle_momentum(int64_t total_steps, const OneCycleOptions& options) {
  const Checks checks{"one_cycle"};
  const double most = checks.fraction("max_momentum", options.max_momentum);
  return cycle(total_steps, options.pct_start, most,
               checks.fraction("base_momentum", options.base_momentum), most);
}

}  // namespace strata::nn::curves
