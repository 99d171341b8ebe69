#pragma once

#include <strata/dispatch/value_tree.h>

#include <functional>

#pragma GCC visibility push(default)

namespace strata::nn {
class AnyModule;
}

namespace strata::detail {

using TreeForward = std::function<ValueTree(const ValueTree&)>;

/// Hears of each call of a module on the thread that made it, while it lives.
class ModuleObserver {
 public:
  ModuleObserver();
  ModuleObserver(const ModuleObserver&) = delete;
  ModuleObserver& operator=(const ModuleObserver&) = delete;
  virtual ~ModuleObserver();

  /// This thread's innermost, or null.
  [[nodiscard]] static ModuleObserver* current();

  virtual void enter(const nn::AnyModule& module) = 0;
  virtual void leave() noexcept = 0;

  /// Whether to be given the calls of `module` whole, through `call`, where they are made of trees.
  [[nodiscard]] virtual bool wants_trees(const nn::AnyModule& module) const = 0;
  virtual ValueTree call(const nn::AnyModule& module, const ValueTree& inputs,
                         const TreeForward& forward) = 0;

  /// Gives the answer for a module that asks for its mode. The first flag is that mode, and the
  /// second tells `training_argument()` from `is_training()`.
  std::function<bool(const nn::AnyModule&, bool, bool)> mode_of;

 private:
  ModuleObserver* outer_;
};

/// Tells the thread's observer, if there is one, that a module is being called.
class [[nodiscard]] ObservedCall {
 public:
  explicit ObservedCall(const nn::AnyModule& module) : observer_(ModuleObserver::current()) {
    if (observer_ != nullptr) [[unlikely]] {
      observer_->enter(module);
    }
  }
  ObservedCall(const ObservedCall&) = delete;
  ObservedCall& operator=(const ObservedCall&) = delete;
  ~ObservedCall() {
    if (observer_ != nullptr) [[unlikely]] {
      observer_->leave();
    }
  }

 private:
  ModuleObserver* observer_;
};

/// The observer if it wants the calls of `module` as trees, and otherwise null.
[[nodiscard]] ModuleObserver* observer_of_trees(const nn::AnyModule& module);

}  // namespace strata::detail

#pragma GCC visibility pop
