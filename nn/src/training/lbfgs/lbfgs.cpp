#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/nn/lbfgs.h>

#include <algorithm>

#include "arguments.h"
#include "training/lbfgs/iteration.h"
#include "training/parameters.h"
#include "training/saved_state.h"

namespace strata::nn {
namespace {

void check_lbfgs_options(const LBFGSOptions& options) {
  const Checks checks{"LBFGS"};
  checks.non_negative("lr", options.lr);
  checks.size("max_iter", options.max_iter);
  checks.size("max_eval", options.max_eval.value_or(0));
  checks.non_negative("tolerance_grad", options.tolerance_grad);
  checks.non_negative("tolerance_change", options.tolerance_change);
  checks.size("history_size", options.history_size, 1);
}

/// Visits the key of each option, and the option as a number, which `visit` may change.
void for_each_lbfgs_option(LBFGSOptions& options, const auto& visit) {
  constexpr int64_t unset = -1;
  int64_t max_eval = options.max_eval.value_or(unset);
  bool searches = options.line_search_fn == LineSearch::strong_wolfe;
  visit("param_groups.0.lr", options.lr);
  visit("param_groups.0.max_iter", options.max_iter);
  visit("param_groups.0.max_eval", max_eval);
  visit("param_groups.0.tolerance_grad", options.tolerance_grad);
  visit("param_groups.0.tolerance_change", options.tolerance_change);
  visit("param_groups.0.history_size", options.history_size);
  visit("param_groups.0.strong_wolfe", searches);
  visit("param_groups.0.maximize", options.maximize);
  options.max_eval = max_eval == unset ? std::nullopt : std::optional(max_eval);
  options.line_search_fn = searches ? LineSearch::strong_wolfe : LineSearch::none;
}

void refuse_lbfgs_in_trace(std::string_view what) {
  detail::EffectRecorder::refuse(fmt::format("{} of an LBFGS optimiser", what),
                                 "trace or compile only the closure");
}

}  // namespace

struct LBFGS::State {
  std::vector<Tensor> parameters;
  LBFGSOptions options;
  CurvatureHistory history = {};
};

LBFGS::LBFGS(const std::vector<Tensor>& parameters, const LBFGSOptions& options)
    : state_(std::make_shared<State>(State{parameters, options})) {
  const Checks checks{"LBFGS"};
  checks.require(!parameters.empty(), "parameters", "empty", "hold a tensor");
  check_new_group(checks.owner, 0, parameters, {});
  checks.require(std::ranges::any_of(parameters, is_inexact, &Tensor::dtype), "parameters",
                 "all integers", "hold a floating or complex tensor");
  check_lbfgs_options(options);
}

const LBFGSOptions& LBFGS::options(size_t group) const {
  refuse_lbfgs_in_trace("reads or sets the options");
  if (group != 0) {
    throw IndexError("LBFGS: there is no group {}; all its parameters are in group 0", group);
  }
  return state_->options;
}

void LBFGS::set_options(size_t group, const LBFGSOptions& options) {
  (void)this->options(group);
  check_lbfgs_options(options);
  state_->options = options;
  state_->history.keep_newest(options.history_size);
}

void LBFGS::set_lr(size_t group, double lr) {
  LBFGSOptions changed = options(group);
  changed.lr = lr;
  set_options(group, changed);
}

void LBFGS::set_momentum(size_t /*group*/, double /*momentum*/) {
  throw ValueError("LBFGS: there is no momentum to set; give its schedule no second curve");
}

int64_t LBFGS::iterations() const {
  refuse_lbfgs_in_trace("reads the state");
  return state_->history.iterations();
}

void LBFGS::step() {
  throw TypeError(
      "LBFGS: step() needs a closure, which computes the gradients anew and gives the loss");
}

Tensor LBFGS::step_with(const Closure& closure) {
  refuse_lbfgs_in_trace("takes a step");
  CurvatureHistory history = state_->history;
  Tensor loss =
      iterate_lbfgs(closure, FlatParameters(state_->parameters), state_->options, history);
  history.keep_newest(state_->options.history_size);  // The closure may have changed that.
  state_->history = std::move(history);
  return loss;
}

void LBFGS::zero_grad() {
  // A compiled closure must trace again if another optimiser takes this one's place.
  if (detail::Assumptions* const compiled = detail::Assumptions::current()) {
    compiled->add(this, [state = std::weak_ptr(state_)] { return !state.expired(); });
  }
  for (const Tensor& parameter : state_->parameters) {
    parameter.set_grad({});
  }
}

TensorMap LBFGS::state_dict() const {
  refuse_lbfgs_in_trace("reads the state");
  TensorMap state{{"is_LBFGS", saved_number(true)},
                  {"param_groups.0.size", saved_number<int64_t>(std::ssize(state_->parameters))}};
  LBFGSOptions options = state_->options;
  for_each_lbfgs_option(options,
                        [&](const char* key, auto value) { state[key] = saved_number(value); });
  const InferenceScope no_autograd;
  CurvatureHistory history = state_->history;
  history.follow(FlatParameters(state_->parameters));  // So that it can be loaded again.
  history.save(state);
  return state;
}

void LBFGS::load_state_dict(const TensorMap& state) {
  refuse_lbfgs_in_trace("loads the state");
  const InferenceScope no_autograd;
  StateReader reader(state);
  reader.match("is_LBFGS", true);
  reader.match<int64_t>("param_groups.0.size", std::ssize(state_->parameters));
  LBFGSOptions options = state_->options;
  for_each_lbfgs_option(options, [&](const char* key, auto& value) { reader.read(key, value); });
  reader.check("param_groups.0", [&] { check_lbfgs_options(options); });
  CurvatureHistory history =
      CurvatureHistory::load(reader, FlatParameters(state_->parameters),
                             std::min<int64_t>(options.history_size, std::ssize(state)));
  reader.finish("LBFGS");
  state_->options = options;
  state_->history = std::move(history);
}

}  // namespace strata::nn
