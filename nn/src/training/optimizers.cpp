#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/nn/any_module.h>
#include <strata/nn/optimizers.h>

#include <algorithm>
#include <unordered_set>

#include "member_path.h"
#include "training/methods.h"
#include "training/saved_state.h"

namespace strata::nn {
namespace {

struct OptimizerEntry {
  Tensor parameter;
  size_t group = 0;
  /// The updates that have gone into the buffers. Until the first, there are no buffers.
  int64_t steps = 0;
  std::vector<Tensor> buffers = {};
};

/// The squares of ordinary gradients vanish in float16, and small changes do in either half type.
DType buffer_dtype(const Tensor& parameter) {
  return parameter.dtype() == DType::float64 ? DType::float64 : DType::float32;
}

Tensor new_buffer(const Tensor& parameter) {
  // It lasts as long as the parameter, so it belongs to no `functionalize` that was entered since.
  const ExcludeKeys outside(parameter.keys().has(Key::functionalize) ? KeySet()
                                                                     : KeySet(Key::functionalize));
  return zeros_like(parameter, buffer_dtype(parameter));
}

/// Gives a parameter `count` buffers, keeping those that it has. It may have changed its dtype or
/// its device.
void fit_buffers(std::vector<Tensor>& buffers, size_t count, const Tensor& parameter) {
  buffers.resize(count);
  for (Tensor& buffer : buffers) {
    if (!buffer.defined()) {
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
  std::unordered_set<const void*> members;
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
  std::unordered_set<const void*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    const char* const fault = !parameter.defined() ? "is undefined"
                              : !parameter.is_leaf()
                                  ? "was computed from others; pass those, or its detach()"
                              : state_->members.contains(parameter.impl_or_null()) ||
                                      !seen.insert(parameter.impl_or_null()).second
                                  ? "is given twice; list a tied one once"
                                  : nullptr;
    if (fault != nullptr) {
      throw ValueError("{}: parameter {} of group {} {}", Method<Options>::name, i,
                       state_->groups.size(), fault);
    }
  }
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
  const size_t count = Method<Options>::buffer_count(options);
  if (count != Method<Options>::buffer_count(this->options(group))) {
    for (OptimizerEntry& entry : state_->entries) {
      if (entry.group == group && entry.steps > 0) {
        fit_buffers(entry.buffers, count, entry.parameter);
        entry.steps = count == 0 ? 0 : entry.steps;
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
      fit_buffers(buffers, Method<Options>::buffer_count(state->groups[group]), parameter);
      Method<Options>::update(parameter, grad, buffers, steps + 1, state->groups[group]);
      steps += buffers.empty() ? 0 : 1;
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
    for (size_t i = 0; entry.steps > 0 && i < entry.buffers.size(); ++i) {
      state[state_key(position, Method<Options>::buffer_names[i])] = entry.buffers[i];
    }
  }
  return state;
}

template <class Options>
void BasicOptimizer<Options>::load_state_dict(const TensorMap& state) {
  refuse_in_trace("loads the state");
  const InferenceScope no_autograd;
  StateReader reader(state);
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
    const size_t count = Method<Options>::buffer_count(groups[own.group]);
    reader.read_count(state_key(position, "step"), entry.steps, count == 0 ? 0 : INT64_MAX - 1);
    for (size_t i = 0; i < count; ++i) {
      const std::string key = state_key(position, Method<Options>::buffer_names[i]);
      if (entry.steps > 0 || state.contains(key)) {
        const Tensor saved =
            reader.find(key, own.parameter.sym_sizes(), buffer_dtype(own.parameter), true);
        entry.buffers.push_back(saved.defined() ? new_buffer(own.parameter).copy_(saved) : saved);
      }
    }
    entry.buffers.resize(entry.steps > 0 ? count : 0);
  }
  reader.finish(Method<Options>::name);
  state_->groups = std::move(groups);
  state_->entries = std::move(entries);
}

template class BasicOptimizer<SGDOptions>;
template class BasicOptimizer<AdamOptions>;
template class BasicOptimizer<AdamWOptions>;

}  // namespace strata::nn
