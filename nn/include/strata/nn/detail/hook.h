#pragma once

#include <strata/dispatch/value_tree.h>

#include <functional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::nn {
class AnyModule;
}

// From a user's function to a hook of a module.
namespace strata::detail {

struct ModuleHook {
  enum class Kind : uint8_t { forward_pre, forward, backward_pre, backward };

  /// What it is shown after the module: trees in forward, and lists of gradients in backward.
  struct Shown {
    std::span<const ValueTree> trees = {};
    std::span<const std::vector<Tensor>> gradients = {};
  };

  Kind kind;
  bool takes_keywords = false;
  /// Gives None to change nothing.
  std::function<ValueTree(nn::AnyModule&, Shown)> function = {};
};

template <class F, class... Shown>
concept HookOf = std::is_void_v<std::invoke_result_t<F&, nn::AnyModule&, const Shown&...>> ||
                 std::is_invocable_r_v<ValueTree, F&, nn::AnyModule&, const Shown&...>;

template <class F, class... Shown>
[[nodiscard]] ValueTree invoke_hook(F& hook, nn::AnyModule& module, const Shown&... shown) {
  if constexpr (std::is_void_v<decltype(hook(module, shown...))>) {
    hook(module, shown...);
    return {};
  } else {
    return hook(module, shown...);
  }
}

/// How many things `F` takes after the module, or 0 if it is no hook of that kind.
template <ModuleHook::Kind kind, class F>
consteval size_t hook_arity() {
  using enum ModuleHook::Kind;
  using Tree = ValueTree;
  using Gradients = std::vector<Tensor>;
  if constexpr (kind == backward_pre) {
    return HookOf<F, Gradients> ? 1 : 0;
  } else if constexpr (kind == backward) {
    return HookOf<F, Gradients, Gradients> ? 2 : 0;
  } else if constexpr (kind == forward_pre) {
    if constexpr (HookOf<F, Tree>) {
      return 1;
    } else {
      return HookOf<F, Tree, Tree> ? 2 : 0;
    }
  } else if constexpr (HookOf<F, Tree, Tree>) {
    return 2;
  } else {
    return HookOf<F, Tree, Tree, Tree> ? 3 : 0;
  }
}

template <class F>
constexpr void refuse_module_hook() {
  static_assert(always_false<F>,
                "a module's hook takes an nn::AnyModule& and then, by const reference: (args) "
                "before forward and (args, result) after it, as ValueTrees; (grad_output) before "
                "backward and (grad_input, grad_output) after it, as std::vector<Tensor>s. It "
                "returns nothing, or a tree");
}

template <ModuleHook::Kind kind, class F>
[[nodiscard]] ModuleHook make_module_hook(F hook) {
  using enum ModuleHook::Kind;
  constexpr size_t arity = hook_arity<kind, F>();
  if constexpr (arity == 0) {
    refuse_module_hook<F>();
    return {kind};
  } else {
    if constexpr (is_instance<F, std::function> || std::is_pointer_v<F>) {
      if (!hook) {
        return {kind};
      }
    }
    return {kind, arity == (kind == forward_pre ? 2U : 3U),
            [hook = std::move(hook)](nn::AnyModule& module, ModuleHook::Shown shown) mutable {
              return [&]<size_t... I>(std::index_sequence<I...>) {
                if constexpr (kind == forward_pre || kind == forward) {
                  return invoke_hook(hook, module, shown.trees[I]...);
                } else {
                  return invoke_hook(hook, module, shown.gradients[I]...);
                }
              }(std::make_index_sequence<arity>());
            }};
  }
}

}  // namespace strata::detail

#pragma GCC visibility pop
