#include "hooks/backward_hooks.h"

#include <strata/autograd/detail/companions.h>
#include <strata/autograd/detail/pass_locals.h>
#include <strata/dispatch/mode.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>
#include <strata/transforms/detail/all_examples.h>

#include <algorithm>

namespace strata::detail {
namespace {

bool takes_gradient(const Value& leaf) {
  return leaf.is_tensor() && leaf.as<Tensor>().requires_grad();
}

}  // namespace

std::shared_ptr<BackwardHooks> BackwardHooks::of(const std::shared_ptr<ModuleCore>& core) {
  HookEntries before = core->hooks(ModuleHook::Kind::backward_pre);
  HookEntries after = core->hooks(ModuleHook::Kind::backward);
  if (!is_grad_enabled() || (before.empty() && after.empty())) {
    return nullptr;
  }
  core->note_type();
  return std::make_shared<BackwardHooks>(core, std::move(before), std::move(after));
}

BackwardHooks::BackwardHooks(std::shared_ptr<const ModuleCore> core, HookEntries before,
                             HookEntries after)
    : core_(std::move(core)), before_(std::move(before)), after_(std::move(after)) {}

ValueTree BackwardHooks::gate_arguments(const ValueTree& args, const std::vector<bool>& fixed) {
  Values leaves;
  std::vector<Passing> passing;
  for (size_t i = 0; i < args.size(); ++i) {
    for (const Value& leaf : args[i].leaves()) {
      if (!after_.empty() && (i >= fixed.size() || !fixed[i]) && takes_gradient(leaf)) {
        passing.push_back({leaves.size(), false});
      }
      leaves.push_back(leaf);
    }
  }
  argument_count_ = leaves.size();
  gates_arguments_ = !passing.empty();
  gate(Side::arguments, leaves, passing);
  versions_.reserve(passing.size());
  for (const Passing& each : passing) {
    const Storage& memory = leaves[each.leaf].as<Tensor>().storage();
    versions_.emplace_back(memory, memory.version());
  }
  return args.with_leaves(leaves);
}

ValueTree BackwardHooks::gate_result(const ValueTree& inputs, const ValueTree& result) {
  for (const auto& [memory, version] : std::exchange(versions_, {})) {
    if (memory.version() != version) {
      throw nn::ModuleError(
          "this {} has written to an argument, so gradients would pass its backward hook by; have "
          "it write to a clone, or use register_hook on its tensors",
          core_->type());
    }
  }
  Values leaves = result.leaves();
  Values visible = inputs.leaves();
  for (const Value& leaf : leaves) {
    visible.push_back(leaf);
  }
  for (const nn::Slot& slot : core_->module()->slots()) {
    visible.emplace_back(*slot.tensor);
  }
  std::vector<Passing> passing;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!takes_gradient(leaves[i])) {
      continue;
    }
    // A write to a view goes to the history of its base, which lies behind the gate. So a result
    // is copied, unless somebody could tell.
    const auto shares = [&](const Value& other) {
      return other.is_tensor() && other.as<Tensor>().shares_storage(leaves[i].as<Tensor>());
    };
    passing.push_back({i, std::ranges::count_if(visible, shares) <= 1});
  }
  if (passing.empty() && current_mode(Key::proxy) != nullptr) {
    throw nn::ModuleError(
        "this {} has a backward hook, which a graph cannot hold; remove it, or capture the module "
        "under NoGradScope",
        core_->type());
  }
  result_count_ = leaves.size();
  gate(Side::results, leaves, passing);
  for (const auto& [leaf, is_copied] : passing) {
    if (!is_copied) {
      refuse_later_writes(leaves[leaf].as<Tensor>(), inputs);
    }
  }
  return result.with_leaves(leaves);
}

void BackwardHooks::gate(Side side, Values& leaves, const std::vector<Passing>& passing) {
  const size_t first = dims_.size();
  dims_.resize(first + leaves.size());
  const auto pass_all = [&](bool collects, bool replaces) {
    std::vector<Tensor> hooked;
    hooked.reserve(passing.size());
    for (const Passing& each : passing) {
      const size_t leaf = each.leaf;
      const Tensor& given = leaves[leaf].as<Tensor>();
      leaves[leaf] = each.is_copied ? clone(given) : alias(given);
      AllExamples all = all_examples(leaves[leaf].as<Tensor>());
      dims_[first + leaf] = std::move(all.dims);
      all.tensor.register_hook([=, self = shared_from_this()](const Tensor& grad) {
        if (collects) {
          self->collect(side, leaf, grad);
        }
        return replaces ? self->replacement(side, leaf, grad) : Tensor();
      });
      hooked.push_back(std::move(all.tensor));
    }
    return hooked;
  };
  const std::vector<Tensor> replacing = pass_all(passing.size() == 1, true);
  if (passing.size() > 1) {
    autograd::add_companions(pass_all(true, false), replacing);
  }
}

void BackwardHooks::refuse_later_writes(const Tensor& view, const ValueTree& inputs) {
  const auto check = [self = shared_from_this(), memory = view.storage(),
                      version = view.storage().version()](const Tensor& /*grad*/) {
    if (memory.version() != version && !self->is_removed()) {
      throw AutogradError(
          "a {} returned a view that has since been written to, so gradients would pass its "
          "backward hook by; write to a clone",
          self->core_->type());
    }
    return Tensor();
  };
  // A gradient that passes the gate by still comes to the base. A transform's tensor names none.
  const Tensor whole = all_examples(view).tensor;
  whole.register_hook(check);
  const auto watch = [&](const Tensor& tensor) {
    if (tensor.requires_grad() && !tensor.is_leaf()) {
      tensor.register_hook(check);
    }
  };
  if (whole.impl().base) {
    watch(Tensor(whole.impl().base));
    return;
  }
  for (const Value& input : inputs.leaves()) {
    if (input.is_tensor() && input.as<Tensor>().shares_storage(view)) {
      watch(all_examples(input.as<Tensor>()).tensor);
    }
  }
}

BackwardHooks::Pass& BackwardHooks::pass() {
  autograd::PassLocals* const locals = autograd::PassLocals::current();
  if (locals == nullptr) {
    throw AutogradError("the backward hook of a {} can run only in a backward pass", core_->type());
  }
  Pass& own = locals->state_of<Pass>(shared_from_this());
  own.arguments.grads.resize(argument_count_);
  own.results.grads.resize(result_count_);
  return own;
}

void BackwardHooks::collect(Side side, size_t leaf, const Tensor& grad) {
  Pass& own = pass();
  Gathered& gathered = side == Side::arguments ? own.arguments : own.results;
  if (std::exchange(gathered.is_settled, false)) {
    own.is_mixed_up = own.is_mixed_up || (side == Side::results && gates_arguments_);
    std::ranges::fill(gathered.grads, Tensor());
  }
  if (gathered.grads[leaf].defined() || (own.is_mixed_up && side == Side::arguments)) {
    throw AutogradError(
        "a graph holds the backward hook of a {}, and this pass mixes the gradients of several of "
        "its runs; give each run its own pass",
        core_->type());
  }
  gathered.grads[leaf] = grad;
}

Tensor BackwardHooks::replacement(Side side, size_t leaf, const Tensor& grad) {
  Pass& own = pass();
  Gathered& gathered = side == Side::arguments ? own.arguments : own.results;
  if (!std::exchange(gathered.is_settled, true)) {
    if (own.results.is_settled) {  // A second derivative may reach the arguments alone.
      gathered.grads = run(side, own);
    }
    if (side == Side::arguments) {
      own.results = {};
    }
  }
  const bool is_shown_later = side == Side::results && gates_arguments_;
  const Tensor given =
      is_shown_later ? gathered.grads[leaf] : std::exchange(gathered.grads[leaf], {});
  return given.defined() ? given : zeros_like(grad);
}

std::vector<Tensor> BackwardHooks::run(Side side, const Pass& pass) const {
  const auto of_one = [&](std::span<const Tensor> all) {
    const auto middle = all.begin() + static_cast<std::ptrdiff_t>(argument_count_);
    std::vector<Tensor> inputs(all.begin(), middle);
    std::vector<Tensor> outputs(middle, all.end());
    if (side == Side::arguments) {
      return run_each(after_, {inputs, outputs});
    }
    outputs = run_each(before_, {outputs});
    if (!gates_arguments_) {
      (void)run_each(after_, {inputs, outputs});
    }
    inputs.insert(inputs.end(), outputs.begin(), outputs.end());
    return inputs;
  };
  std::vector<Tensor> all = pass.arguments.grads;
  all.insert(all.end(), pass.results.grads.begin(), pass.results.grads.end());
  all = replace_per_example(of_one, all, dims_);
  if (side == Side::results) {
    all.erase(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(argument_count_));
  }
  return all;
}

std::vector<Tensor> BackwardHooks::run_each(const HookEntries& hooks,
                                            std::vector<std::vector<Tensor>> shown) const {
  const std::vector<Tensor> arrived = shown[0];
  const std::string_view noun = shown.size() == 1 ? "grad_output" : "grad_input";
  for (const auto& entry : hooks) {
    if (entry->is_removed) {
      continue;
    }
    nn::AnyModule* const module = core_->module();
    if (module == nullptr) {
      throw AutogradError(
          "a {} has died, so its backward hook cannot run; keep it until backward, or remove the "
          "hook",
          core_->type());
    }
    const ValueTree given = entry->hook.function(*module, {.gradients = shown});
    const Values leaves = given.leaves();
    if (leaves.empty() || (given.kind() == ValueTree::Kind::leaf && leaves[0].is_none())) {
      continue;
    }
    if (leaves.size() != arrived.size()) {
      throw AutogradError("a backward hook of a {} returned {} gradients, but {} has {}",
                          core_->type(), leaves.size(), noun, arrived.size());
    }
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (!leaves[i].is_none() && (!leaves[i].is_tensor() || !arrived[i].defined())) {
        throw AutogradError("a backward hook of a {} returned {} for {}[{}], which is {}",
                            core_->type(), leaves[i], noun, i,
                            arrived[i].defined() ? "a tensor" : "undefined and must stay so");
      }
      shown[0][i] = leaves[i].is_none() ? Tensor() : leaves[i].as<Tensor>();
    }
  }
  return std::move(shown[0]);
}

bool BackwardHooks::is_removed() const {
  const auto is_gone = [](const auto& entry) { return entry->is_removed.load(); };
  return std::ranges::all_of(before_, is_gone) && std::ranges::all_of(after_, is_gone);
}

}  // namespace strata::detail
