#include <strata/autograd/detail/effect_recorder.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/nn/schedules.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "arguments.h"
#include "training/saved_state.h"

namespace strata::nn {
namespace {

std::string rate_key(size_t group) { return fmt::format("base_lrs.{}", group); }

/// The step and the first rates of one of PyTorch's schedulers. Its options stand for the curve,
/// which is code here, so the two are held to give the same rates.
TensorMap from_pytorch_scheduler(const TensorMap& state, const Curve& factor) {
  TensorMap own{{"step", state.at("last_epoch")}};
  for (size_t group = 0; state.contains(rate_key(group)); ++group) {
    const Tensor& first = own[rate_key(group)] = state.at(rate_key(group));
    const auto last = state.find(fmt::format("_last_lr.{}", group));
    if (last == state.end()) {
      continue;
    }
    const auto step = own.at("step").item<int64_t>();
    const double rate = first.item<double>() * factor(std::max<int64_t>(step, 0));
    if (const auto saved = last->second.item<double>();
        !(std::abs(rate - saved) <= 1e-6 * std::abs(saved) + 1e-12 * first.item<double>())) {
      throw StateError(
          "the state does not fit this Schedule: at step {} its curve gives group {} a rate of {}, "
          "but PyTorch's scheduler gave {}",
          step, group, rate, saved);
    }
  }
  return own;
}

}  // namespace

Schedule::Schedule(Optimizer& optimizer, Curve factor, Curve momentum)
    : optimizer_(&optimizer), factor_(std::move(factor)), momentum_(std::move(momentum)) {
  Checks{"Schedule"}.require(factor_ != nullptr, "factor", "empty", "be a function");
  move_to(0, all_first_rates());
}

Schedule::Life::Life()
    : maker_(std::make_shared<detail::EffectRecorder::Place>(detail::EffectRecorder::place())) {}

bool Schedule::Life::is_local() const {
  using detail::EffectRecorder;
  return *static_cast<const EffectRecorder::Place*>(maker_.get()) == EffectRecorder::place();
}

void Schedule::step() {
  using detail::EffectRecorder;
  EffectRecorder* const recorder =
      life_.is_local() ? nullptr : EffectRecorder::for_effect("steps a schedule");
  if (recorder == nullptr) {
    move_to(steps_ + 1, all_first_rates());
    return;
  }
  if (detail::Assumptions* const compiled = detail::Assumptions::current()) {
    compiled->add(this, [life = life_.watch()] { return !life.expired(); });
  }
  recorder->record_effect(
      "Schedule step", {}, false, [this, life = life_.watch()](std::span<const Tensor> /*none*/) {
        if (life.expired()) {
          throw ValueError("Schedule: a graph steps one that has been destroyed");
        }
        step();
      });
}

int64_t Schedule::steps() const {
  if (!life_.is_local()) {
    detail::EffectRecorder::refuse("reads the step of a schedule that it captures",
                                   "do that between the runs of the graph");
  }
  return steps_;
}

/// A group that was added since the last step still has its first rate.
std::vector<double> Schedule::all_first_rates() const {
  std::vector<double> rates = first_rates_;
  while (rates.size() < optimizer_->group_count()) {
    rates.push_back(optimizer_->lr(rates.size()));
  }
  return rates;
}

void Schedule::move_to(int64_t step, std::vector<double> first_rates) {
  const double factor = factor_(step);
  if (!std::isfinite(factor) || factor < 0) {
    throw ValueError("Schedule: the curve gives {} at step {}, but must be finite and at least 0",
                     factor, step);
  }
  const double momentum = momentum_ ? momentum_(step) : 0;
  for (size_t group = 0; group < first_rates.size(); ++group) {
    if (momentum_) {
      optimizer_->set_momentum(group, momentum);
    }
    optimizer_->set_lr(group, first_rates[group] * factor);
  }
  steps_ = step;
  first_rates_ = std::move(first_rates);
}

TensorMap Schedule::state_dict() const {
  TensorMap state{{"step", saved_number(steps_)}};
  for (size_t group = 0; const double rate : all_first_rates()) {
    state[rate_key(group++)] = saved_number(rate);
  }
  return state;
}

void Schedule::load_state_dict(const TensorMap& state) {
  const TensorMap own =
      state.contains("last_epoch") ? from_pytorch_scheduler(state, factor_) : state;
  StateReader reader(own);
  int64_t step = 0;
  reader.read_count("step", step);
  std::vector<double> rates(optimizer_->group_count());
  for (size_t group = 0; group < rates.size(); ++group) {
    reader.read(rate_key(group), rates[group]);
    reader.check(rate_key(group), [&] { Checks{"Schedule"}.non_negative("lr", rates[group]); });
  }
  reader.finish("Schedule");
  move_to(step, std::move(rates));
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options)
    : optimizer_(&optimizer),
      options_(options),
      progress_{(options.maximize ? -1 : 1) * std::numeric_limits<double>::infinity()} {
  const Checks checks{"ReduceLROnPlateau"};
  checks.require(checks.non_negative("factor", options.factor) < 1, "factor", options.factor,
                 "be less than 1");
  checks.size("patience", options.patience);
  checks.non_negative("threshold", options.threshold);
  checks.size("cooldown", options.cooldown);
  checks.non_negative("min_lr", options.min_lr);
  checks.non_negative("eps", options.eps);
}

void ReduceLROnPlateau::step(double metric) {
  (void)optimizer_->lr(0);  // A trace refuses this, before anything is counted.
  auto& [best, bad_steps, cooldown_left] = progress_;
  const double gain = options_.maximize ? metric - best : best - metric;
  const bool scales = options_.is_relative && std::isfinite(best);
  if (gain > options_.threshold * (scales ? std::abs(best) : 1)) {
    best = metric;
    bad_steps = 0;
  } else {
    ++bad_steps;
  }
  if (cooldown_left > 0) {
    --cooldown_left;
    bad_steps = 0;
  }
  if (bad_steps <= options_.patience) {
    return;
  }
  for (size_t group = 0; group < optimizer_->group_count(); ++group) {
    const double rate = optimizer_->lr(group);
    if (const double lower = std::max(rate * options_.factor, options_.min_lr);
        rate - lower > options_.eps) {
      optimizer_->set_lr(group, lower);
    }
  }
  cooldown_left = options_.cooldown;
  bad_steps = 0;
}

TensorMap ReduceLROnPlateau::state_dict() const {
  return {{"maximize", saved_number(options_.maximize)},
          {"best", saved_number(progress_.best)},
          {"bad_steps", saved_number(progress_.bad_steps)},
          {"cooldown_left", saved_number(progress_.cooldown_left)}};
}

void ReduceLROnPlateau::load_state_dict(const TensorMap& state) {
  StateReader reader(state);
  Progress progress = progress_;
  reader.match("maximize", options_.maximize);
  reader.read("best", progress.best);
  reader.read_count("bad_steps", progress.bad_steps);
  reader.read_count("cooldown_left", progress.cooldown_left);
  reader.finish("ReduceLROnPlateau");
  progress_ = progress;
}

}  // namespace strata::nn
