#pragma once

#include <strata/dispatch/detail/module_place.h>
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

/// How often each module has been called. It allocates only for many modules.
class CallCounts {
 public:
  /// Counts a call, and gives the number of earlier ones.
  [[nodiscard]] int64_t next(const void* module);

 private:
  struct Count {
    const void* module;
    int64_t calls;
  };
  using Table = SmallVector<Count, 16>;

  [[nodiscard]] Count& find(const void* module);

  Table table_;
  size_t used_ = 0;
};

/// Tells `current_modules()` and the thread's observer that a module is being called.
class [[nodiscard]] EnteredModule final : public PlaceScope {
 public:
  explicit EnteredModule(const nn::AnyModule& module);
  EnteredModule(const EnteredModule&) = delete;
  EnteredModule& operator=(const EnteredModule&) = delete;
  ~EnteredModule() override;

 private:
  Ref<ModulePlace> make_place() override;

  const nn::AnyModule& module_;
  ModuleObserver* observer_;
  CallCounts own_counts_;
  /// Those of the outermost call.
  CallCounts* counts_ = &own_counts_;
  int64_t call_ = 0;
};

/// The observer if it wants the calls of `module` as trees, and otherwise null.
[[nodiscard]] ModuleObserver* observer_of_trees(const nn::AnyModule& module);

}  // namespace strata::detail

#pragma GCC visibility pop
