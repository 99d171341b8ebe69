#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/copy.h>
#include <strata/nn/any_module.h>
#include <strata/nn/optimizers.h>

#include <algorithm>

#include "member_path.h"
#include "training/methods.h"
#include "training/parameters.h"
#include "training/pytorch_state.h"
#include "training/saved_state.h"

namespace strata::nn {
namespace {

struct OptimizerEntry {
  Tensor parameter;
  size_t group = 0;
  /// The updates that have gone into the buffers. Until the first, there are no buffers.
  int64_t steps = 0;
  StepBuffers buffers = {};
};

bool has_buffers(const BufferUse& use) { return use != BufferUse{}; }

/// Gives a parameter the buffers in `use`, keeping those that it has. It may have changed its dtype
/// or its device.
void fit_buffers(StepBuffers& buffers, const BufferUse& use, const Tensor& parameter) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    Tensor& buffer = buffers[i];
    if (!use[i]) {
      buffer = Tensor();
    } else if (!buffer.defined()) {
      buffer = new_buffer(parameter);
    } else if (buffer.dtype() != buffer_dtype(parameter) || buffer.device() != parameter.device()) {
      buffer = to(buffer, parameter.device(), buffer_dtype(parameter));
    }
  }
}

template <class Options>
void check_options(const Options& options) {
  const Checks checks{Method<Options>::name};
  Method<Options>::for_each_option(
      options, [&](const char* name, double value) { checks.non_negative(name, value); });
  Method<Options>::check(options);
}

std::string group_key(size_t group, std::string_view name = {}) {
  return join_path(fmt::format("param_groups.{}", group), name);
}

std::string state_key(size_t position, std::string_view name) {
  return fmt::format("state.{}.{}", position, name);
}

/// Adam's and AdamW's states would otherwise pass for each other.
template <class Options>
std::string kind_key() {
  return fmt::format("is_{}", Method<Options>::name);
}

}  // namespace

Tensor Optimizer::step(const Closure& closure) {
  if (!closure) {
    throw ValueError("step: argument 'closure' is empty, but must be a function");
  }
  return step_with(closure);
}

Tensor Optimizer::step_with(const Closure& closure) {
  const GradScope with_grad(true);
  Tensor loss = closure();
  step();
  return loss;
}

template <class Options>
struct BasicOptimizer<Options>::State : std::enable_shared_from_this<State> {
  /// A handle for optimisers. A graph has its own, and so keeps the state when they have all gone.
  static std::shared_ptr<State> make() {
    auto state = std::make_shared<State>();
    return {state.get(), [state](State* /*same*/) mutable {
              std::exchange(state, nullptr)->is_abandoned = true;
            }};
  }

  /// Has a trace serve only while the parameters are these.
  void guard_members() {
    detail::EffectRecorder* const recorder =
        is_local() ? nullptr : detail::EffectRecorder::current();
    if (recorder == nullptr) {
      return;
    }
    const std::shared_ptr<State> self = this->shared_from_this();
    recorder->record_guard("an optimiser had fewer groups", [self, count = entries.size()] {
      return self->entries.size() == count;
    });
    if (detail::Assumptions* const compiled = detail::Assumptions::current()) {
      compiled->add(this, [self] { return !self->is_abandoned; });
    }
  }

  /// One that a traced function makes is new on each call, so its graph may hold all that it does.
  [[nodiscard]] bool is_local() const { return maker == detail::EffectRecorder::place(); }

  std::vector<Options> groups;
  std::vector<OptimizerEntry> entries;
  /// Their parameters.
  ParameterSet members;
  detail::EffectRecorder::Place maker = detail::EffectRecorder::place();
  std::atomic<bool> is_abandoned = false;
};

template <class Options>
void BasicOptimizer<Options>::refuse_in_trace(std::string_view what) const {
  if (!state_->is_local()) {
    detail::EffectRecorder::refuse(fmt::format("{} of an optimiser that it captures", what),
                                   "do that between the runs of the graph");
  }
}

template <class Options>
size_t BasicOptimizer<Options>::group_count() const {
  return state_->groups.size();
}

template <class Options>
BasicOptimizer<Options>::BasicOptimizer(const std::vector<Tensor>& parameters,
                                        const Options& options)
    : state_(State::make()) {
  Checks{Method<Options>::name}.require(!parameters.empty(), "parameters", "empty",
                                        "hold a tensor");
  add_group(parameters, options);
}

template <class Options>
void BasicOptimizer<Options>::add_group(const std::vector<Tensor>& parameters,
                                        const Options& options) {
  refuse_in_trace("changes the groups");
  check_options(options);
  ParameterSet seen =
      check_new_group(Method<Options>::name, state_->groups.size(), parameters, state_->members);
  for (const Tensor& parameter : parameters) {
    state_->entries.push_back({parameter, state_->groups.size()});
  }
  state_->groups.push_back(options);
  state_->members.merge(seen);
}

template <class Options>
const Options& BasicOptimizer<Options>::options(size_t group) const {
  refuse_in_trace("reads or sets the options");
  if (group >= state_->groups.size()) {
    throw IndexError("{}: there is no group {}; there are {}", Method<Options>::name, group,
                     state_->groups.size());
  }
  return state_->groups[group];
}

template <class Options>
void BasicOptimizer<Options>::set_options(size_t group, const Options& options) {
  check_options(options);
  const BufferUse use = Method<Options>::buffer_use(options);
  if (use != Method<Options>::buffer_use(this->options(group))) {
    for (OptimizerEntry& entry : state_->entries) {
      if (entry.group == group && entry.steps > 0) {
        fit_buffers(entry.buffers, use, entry.parameter);
        entry.steps = has_buffers(use) ? entry.steps : 0;
      }
    }
  }
  state_->groups[group] = options;
}

template <class Options>
void BasicOptimizer<Options>::set_lr(size_t group, double lr) {
  Options changed = options(group);
  changed.lr = lr;
  set_options(group, changed);
}

template <class Options>
void BasicOptimizer<Options>::set_momentum(size_t group, double momentum) {
  Options changed = options(group);
  Method<Options>::momentum(changed) = momentum;
  set_options(group, changed);
}

template <class Options>
void BasicOptimizer<Options>::step() {
  take_step(state_);
}

template <class Options>
void BasicOptimizer<Options>::take_step(const std::shared_ptr<State>& state) {
  using detail::EffectRecorder;
  const InferenceScope no_autograd;
  if (EffectRecorder* const recorder =
          state->is_local() ? nullptr : EffectRecorder::for_effect("steps an optimiser")) {
    // The step would neither see the writes that functionalize has put off, nor be put off itself.
    if (current_mode(Key::functionalize) != nullptr) {
      EffectRecorder::refuse("steps an optimiser under a transform",
                             "trace the step without the transform");
    }
    state->guard_members();
    std::vector<Tensor> parameters(state->entries.size());
    std::ranges::transform(state->entries, parameters.begin(), &OptimizerEntry::parameter);
    recorder->record_effect(fmt::format("{} step", Method<Options>::name), parameters, true,
                            [kept = state->shared_from_this()](
                                std::span<const Tensor> /*parameters*/) { take_step(kept); });
    return;
  }
  for (auto& [parameter, group, steps, buffers] : state->entries) {
    if (const Tensor grad = parameter.grad(); grad.defined()) {
      const BufferUse use = Method<Options>::buffer_use(state->groups[group]);
      fit_buffers(buffers, use, parameter);
      Method<Options>::update(
          real_numbers_of(parameter), real_numbers_of(grad),
          {real_numbers_of(buffers[0]), real_numbers_of(buffers[1]), real_numbers_of(buffers[2])},
          steps + 1, state->groups[group]);
      steps += has_buffers(use) ? 1 : 0;
    }
  }
}

template <class Options>
void BasicOptimizer<Options>::zero_grad() {
  state_->guard_members();
  for (const OptimizerEntry& entry : state_->entries) {
    entry.parameter.set_grad({});
  }
}

template <class Options>
int64_t BasicOptimizer<Options>::group_size(size_t group) const {
  return std::ranges::count(state_->entries, group, &OptimizerEntry::group);
}

template <class Options>
TensorMap BasicOptimizer<Options>::state_dict() const {
  refuse_in_trace("reads the state");
  TensorMap state{{kind_key<Options>(), saved_number(true)}};
  for (size_t group = 0; group < state_->groups.size(); ++group) {
    state[group_key(group, "size")] = saved_number(group_size(group));
    Method<Options>::for_each_option(state_->groups[group], [&](const char* name, auto value) {
      state[group_key(group, name)] = saved_number(value);
    });
  }
  for (size_t position = 0; position < state_->entries.size(); ++position) {
    const OptimizerEntry& entry = state_->entries[position];
    state[state_key(position, "step")] = saved_number(entry.steps);
    for (size_t i = 0; entry.steps > 0 && i < Method<Options>::buffer_names.size(); ++i) {
      if (entry.buffers[i].defined()) {
        state[state_key(position, Method<Options>::buffer_names[i])] = entry.buffers[i];
      }
    }
  }
  return state;
}

template <class Options>
void BasicOptimizer<Options>::load_state_dict(const TensorMap& state) {
  refuse_in_trace("loads the state");
  const InferenceScope no_autograd;
  const TensorMap native = as_native_state(state, Method<Options>::name);
  StateReader reader(native);
  reader.match(kind_key<Options>(), true);
  std::vector<Options> groups = state_->groups;
  for (size_t group = 0; group < groups.size(); ++group) {
    reader.match(group_key(group, "size"), group_size(group));
    Method<Options>::for_each_option(groups[group], [&](const char* name, auto& value) {
      reader.read(group_key(group, name), value);
    });
    reader.check(group_key(group), [&] { check_options(groups[group]); });
  }
  std::vector<OptimizerEntry> entries;
  for (const OptimizerEntry& own : state_->entries) {
    const size_t position = entries.size();
    OptimizerEntry& entry = entries.emplace_back(OptimizerEntry{own.parameter, own.group});
    const BufferUse use = Method<Options>::buffer_use(groups[own.group]);
    reader.read_count(state_key(position, "step"), entry.steps,
                      has_buffers(use) ? INT64_MAX - 1 : 0);
    for (size_t i = 0; i < Method<Options>::buffer_names.size(); ++i) {
      const std::string key = state_key(position, Method<Options>::buffer_names[i]);
      if (use[i] && (entry.steps > 0 || native.contains(key))) {
        const Tensor saved =
            reader.find(key, own.parameter.sym_sizes(), buffer_dtype(own.parameter), true);
        if (saved.defined() && entry.steps > 0) {
          entry.buffers[i] = new_buffer(own.parameter).copy_(saved);
        }
      }
    }
  }
  reader.finish(Method<Options>::name);
  state_->groups = std::move(groups);
  state_->entries = std::move(entries);
}

template class BasicOptimizer<SGDOptions>;
template class BasicOptimizer<AdamOptions>;
template class BasicOptimizer<AdamWOptions>;
template class BasicOptimizer<RMSpropOptions>;

}  // namespace strata::nn
