#include <strata/core/log.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/detail/capture_watch.h>
#include <strata/nn/detail/hooked_call.h>

#include <algorithm>
#include <array>

#include "hooks/backward_hooks.h"
#include "module_core.h"

namespace strata::detail {
namespace {

bool is_none_tree(const ValueTree& tree) {
  return tree.kind() == ValueTree::Kind::leaf && tree.value().is_none();
}

/// One call of a module that has hooks.
class HookedCall {
 public:
  HookedCall(const nn::AnyModule& module, const ValueTree& inputs)
      : kept_(module.weak_from_this().lock()),
        core_(ModuleCore::of(module)),
        args_(inputs[0]),
        keywords_(inputs[1]) {}

  /// `fixed` has a flag for each argument that cannot be replaced, or is empty.
  ValueTree run(const TreeForward& forward, const std::vector<bool>& fixed, bool returns_tree) {
    note_effect("calls a module that has hooks");
    Assumptions::refuse("calls a module that has hooks");
    const std::shared_ptr<BackwardHooks> backward = BackwardHooks::of(core_);
    if (backward && !returns_tree) {
      throw nn::ModuleError(
          "this {} has a backward hook, but returns no tree, so its gradients cannot be found; "
          "return tensors, or a struct with tree_fields",
          module().type_name());
    }
    try {
      run_before();
      if (backward) {
        args_ = backward->gate_arguments(args_, fixed);
      }
      result_ = forward(inputs());
      for (const auto& entry : core_->hooks(ModuleHook::Kind::forward)) {
        run_after(entry);
      }
    } catch (...) {
      run_after_failure();
      throw;
    }
    return backward ? backward->gate_result(inputs(), result_) : result_;
  }

 private:
  [[nodiscard]] nn::AnyModule& module() const { return *core_->module(); }
  [[nodiscard]] ValueTree inputs() const { return {ValueTree::Kind::tuple, {args_, keywords_}}; }

  void run_before() {
    using enum ValueTree::Kind;
    for (const auto& entry : core_->hooks(ModuleHook::Kind::forward_pre)) {
      if (entry->is_removed) {
        continue;
      }
      ValueTree given = entry->hook.function(module(), {std::array{args_, keywords_}});
      if (is_none_tree(given)) {
        continue;
      }
      if (entry->hook.takes_keywords) {
        if (given.kind() != tuple || given.size() != 2 || given[1].kind() != map) {
          throw TypeError(
              "a forward pre-hook that takes keywords returns nothing or a pair of the arguments "
              "and the keywords, but one of a {} returned {}",
              module().type_name(), given);
        }
        keywords_ = given[1];
        given = given[0];
      }
      args_ = given.kind() == tuple ? given : ValueTree(tuple, std::vector<ValueTree>(1, given));
    }
  }

  void run_after(const std::shared_ptr<HookEntry>& entry) {
    if (entry->is_removed) {
      return;
    }
    called_.push_back(entry);
    const std::array shown{args_, entry->hook.takes_keywords ? keywords_ : result_, result_};
    if (ValueTree given = entry->hook.function(module(), {shown}); !is_none_tree(given)) {
      result_ = std::move(given);
    }
  }

  void run_after_failure() {
    for (const auto& entry : core_->hooks(ModuleHook::Kind::forward)) {
      try {
        if (entry->always_call && std::ranges::count(called_, entry) == 0) {
          run_after(entry);
        }
      } catch (const std::exception& error) {
        log_message(LogLevel::warn, "a forward hook threw while its call was failing: {}",
                    error.what());
      }
    }
  }

  /// A hook may have the parent replace the module.
  std::shared_ptr<const nn::AnyModule> kept_;
  std::shared_ptr<ModuleCore> core_;
  ValueTree args_;
  ValueTree keywords_;
  ValueTree result_;
  HookEntries called_;
};

/// Gives `value` what the hooks have made of it, and says whether that is something else.
bool take_from_hooks(const nn::AnyModule& module, HookedValue& value, const ValueTree& tree,
                     std::optional<size_t> position) {
  if (is_same_tree(value.tree(), tree)) {
    return false;
  }
  const std::string subject = fmt::format(
      "a hook has replaced {} of a {}",
      position ? fmt::format("argument {}", *position) : "the result", module.type_name());
  if (value.access() != HookedValue::Access::replaceable) {
    throw TypeError("{} by {}, but {}", subject, tree,
                    value.access() == HookedValue::Access::hidden
                        ? "that is no tree; leave it None"
                        : "forward may need the caller's own object; pass a const one");
  }
  try {
    value.replace(tree);
  } catch (const Error& error) {
    throw TypeError("{} by something that its C++ type cannot hold: {}", subject, error.what());
  }
  return true;
}

}  // namespace

bool has_hooks(const nn::AnyModule& module) {
  const std::shared_ptr<ModuleCore>& core = ModuleCore::of(module);
  return core && core->has_hooks();
}

bool is_same_tree(const ValueTree& a, const ValueTree& b) {
  const auto is_same = [](const Value& x, const Value& y) {
    return x.kind() == y.kind() &&
           (x.is_tensor() ? x.as<Tensor>().is_same(y.as<Tensor>()) : to_string(x) == to_string(y));
  };
  return a.structure() == b.structure() && std::ranges::equal(a.leaves(), b.leaves(), is_same);
}

ValueTree call_with_hooks(const nn::AnyModule& module, const ValueTree& inputs,
                          const TreeForward& forward) {
  return has_hooks(module) ? HookedCall(module, inputs).run(forward, {}, true) : forward(inputs);
}

void call_with_hooks(const nn::AnyModule& module, std::initializer_list<HookedValue*> arguments,
                     bool returns_tree, HookedValue* (*run)(const void*), const void* forward) {
  const std::span<HookedValue* const> args(arguments.begin(), arguments.size());
  std::vector<ValueTree> trees;
  std::vector<bool> fixed;
  trees.reserve(args.size());
  fixed.reserve(args.size());
  for (const HookedValue* const argument : args) {
    trees.push_back(argument->tree());
    fixed.push_back(argument->access() != HookedValue::Access::replaceable);
  }
  HookedValue nothing;
  HookedValue* result = nullptr;
  const auto forward_typed = [&](const ValueTree& inputs) {
    if (inputs[0].size() != args.size() || inputs[1].size() != 0) {
      throw TypeError("a {} was called with {} arguments, but its hooks have made them {}",
                      module.type_name(), args.size(), inputs);
    }
    std::vector<std::pair<HookedValue*, ValueTree>> replaced;
    for (size_t i = 0; i < args.size(); ++i) {
      if (take_from_hooks(module, *args[i], inputs[0][i], i)) {
        replaced.emplace_back(args[i], args[i]->tree());
      }
    }
    result = run(forward);
    result = result != nullptr ? result : &nothing;
    // What `forward` assigns to a reference is meant for its caller.
    for (const auto& [argument, given] : replaced) {
      if (!is_same_tree(argument->tree(), given)) {
        argument->write_back();
      }
    }
    return result->tree();
  };
  using enum ValueTree::Kind;
  const ValueTree inputs(tuple, {ValueTree(tuple, trees), call_inputs()[1]});
  HookedCall call(module, inputs);
  const ValueTree outputs = call.run(forward_typed, fixed, returns_tree);
  (void)take_from_hooks(module, *result, outputs, std::nullopt);
}

void throw_immovable_result(const nn::AnyModule& module) {
  throw nn::ModuleError("this {} has hooks, but its result cannot be moved; return a pointer to it",
                        module.type_name());
}

}  // namespace strata::detail
