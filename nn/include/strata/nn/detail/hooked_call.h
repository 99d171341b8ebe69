#pragma once

#include <strata/nn/detail/observer.h>

#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

// Running a module's hooks around its `forward`. Hooks see trees, and `forward` its own C++ types.
namespace strata::detail {

[[nodiscard]] bool has_hooks(const nn::AnyModule& module);

/// `forward(inputs)` between the module's hooks. `inputs` is what `call_inputs` gives.
ValueTree call_with_hooks(const nn::AnyModule& module, const ValueTree& inputs,
                          const TreeForward& forward);

/// Whether they have the very same tensors, and equal constants, in the same places.
[[nodiscard]] bool is_same_tree(const ValueTree& a, const ValueTree& b);

/// Unlike `as<T>()`, this keeps the members of a struct that are not among its `tree_fields`.
template <class T>
void assign_tree(T& value, const ValueTree& tree) {
  if constexpr (is_instance<T, std::optional>) {
    if (value && tree.size() > 0) {
      assign_tree(*value, tree);
      return;
    }
  } else if constexpr (tree_kind<T>() >= TreeStructure::Kind::tuple) {
    if (ValueTree(value).structure() == tree.structure()) {
      size_t position = 0;
      for_each_child(value, [&](std::string_view /*key*/, auto& child) {
        assign_tree(child, tree[position++]);
      });
      return;
    }
  }
  value = tree.as<T>();
}

/// An argument or the result of a `forward`. One that is no tree shows as None.
class HookedValue {
 public:
  enum class Access : uint8_t { hidden, shown, replaceable };

  explicit HookedValue(Access access = Access::hidden) : access_(access) {}
  HookedValue(const HookedValue&) = delete;
  HookedValue& operator=(const HookedValue&) = delete;
  virtual ~HookedValue() = default;

  [[nodiscard]] Access access() const { return access_; }
  [[nodiscard]] virtual ValueTree tree() const { return {}; }
  virtual void replace(const ValueTree& /*tree*/) {}
  /// Gives the caller's own object the value of its replacement.
  virtual void write_back() {}

 private:
  Access access_;
};

template <class T>
concept ReplaceableTree = TreeOfValues<T> && !std::is_array_v<T> && std::is_copy_assignable_v<T>;

/// `T` is the type of an argument with its `const`, or that of a result.
template <class T, bool = ReplaceableTree<std::remove_const_t<T>>>
class Hooked final : public HookedValue {
 public:
  Hooked(T& value, bool /*is_replaceable*/)
      : HookedValue(TreeOfValues<T> ? Access::shown : Access::hidden), value_(value) {}

  [[nodiscard]] T& get() const { return value_; }
  [[nodiscard]] ValueTree tree() const override {
    if constexpr (TreeOfValues<T>) {
      return ValueTree(value_);
    } else {
      return {};
    }
  }

 private:
  T& value_;
};

template <class T>
class Hooked<T, true> final : public HookedValue {
 public:
  Hooked(T& value, bool is_replaceable)
      : HookedValue(is_replaceable ? Access::replaceable : Access::shown), value_(value) {}

  [[nodiscard]] T& get() { return other_ ? *other_ : value_; }
  [[nodiscard]] ValueTree tree() const override { return ValueTree(other_ ? *other_ : value_); }
  void replace(const ValueTree& tree) override { assign_tree(other_.emplace(value_), tree); }
  void write_back() override {
    if constexpr (!std::is_const_v<T>) {
      if (other_) {
        value_ = *other_;
      }
    }
  }

 private:
  T& value_;
  std::optional<std::remove_const_t<T>> other_;
};

/// Holds a result once `forward` has given it.
template <class T>
struct HookedResult {
  HookedValue* keep(T&& result) { return &hooked.emplace(value.emplace(std::move(result)), true); }

  std::optional<T> value;
  std::optional<Hooked<T>> hooked;
};

/// Calls `run(forward)`, which gives the result or null for none, between the module's hooks.
void call_with_hooks(const nn::AnyModule& module, std::initializer_list<HookedValue*> arguments,
                     bool returns_tree, HookedValue* (*run)(const void*), const void* forward);

[[noreturn]] void throw_immovable_result(const nn::AnyModule& module);

template <class Result, class... Args, class M>
[[gnu::noinline]] Result forward_hooked(M& module,
                                        Hooked<std::remove_reference_t<Args>>&&... args) {
  if constexpr (!std::is_void_v<Result> && !std::is_move_constructible_v<Result>) {
    throw_immovable_result(module);
  } else {
    constexpr bool is_void = std::is_void_v<Result>;
    using Kept = std::conditional_t<is_void, bool, Result>;
    HookedResult<Kept> result;
    const auto forward = [&]() -> HookedValue* {
      if constexpr (is_void) {
        module.forward(static_cast<Args&&>(args.get())...);
        return nullptr;
      } else {
        return result.keep(static_cast<Result>(module.forward(static_cast<Args&&>(args.get())...)));
      }
    };
    call_with_hooks(
        module, {&args...}, !is_void && ReplaceableTree<Kept>,
        [](const void* own) { return (*static_cast<decltype(&forward)>(own))(); }, &forward);
    if constexpr (!is_void) {
      return std::move(result.hooked->get());
    }
  }
}

}  // namespace strata::detail

#pragma GCC visibility pop
