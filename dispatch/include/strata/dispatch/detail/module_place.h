#pragma once

#include <strata/core/detail/ref.h>
#include <strata/dispatch/module_scope.h>

#include <atomic>
#include <cstdint>
#include <utility>

#pragma GCC visibility push(default)

// What `current_modules()` is worked out from where no `ModuleScope` dictates it. Entering a module
// only links a `PlaceScope`. A `ModulePlace` is made when the tape wants to remember the spot, and
// names are put together only when somebody asks.
namespace strata::detail {

/// A spot among the calls of modules. It may outlive them, and threads may share it.
class ModulePlace : public RefCounted {
 public:
  ModulePlace(const ModulePlace&) = delete;
  ModulePlace& operator=(const ModulePlace&) = delete;
  virtual ~ModulePlace();
  static void destroy(ModulePlace* place) noexcept { delete place; }

  [[nodiscard]] const ModuleStack& stack() const;
  /// Where it was entered from, or null.
  [[nodiscard]] const ModulePlace* outer() const { return outer_.get(); }

 protected:
  explicit ModulePlace(Ref<ModulePlace> outer) : outer_(std::move(outer)) {}

 private:
  [[nodiscard]] virtual ModuleStack find_stack() const = 0;

  Ref<ModulePlace> outer_;
  mutable std::atomic<const ModuleStack*> stack_{nullptr};
};

/// Says where this thread is, while it lives.
class PlaceScope {
 public:
  enum class Kind : uint8_t { call, node, resumed };

  PlaceScope(const PlaceScope&) = delete;
  PlaceScope& operator=(const PlaceScope&) = delete;

  /// Null outside any module, and under a `ModuleScope` that names some.
  [[nodiscard]] static Ref<ModulePlace> current_place();

  [[nodiscard]] Kind kind() const { return kind_; }

 protected:
  explicit PlaceScope(Kind kind) noexcept;
  virtual ~PlaceScope();

  /// Null if there is none, or a `ModuleScope` stands between the two.
  [[nodiscard]] PlaceScope* outer() const;
  [[nodiscard]] Ref<ModulePlace> outer_place() const;

 private:
  [[nodiscard]] virtual Ref<ModulePlace> make_place() = 0;
  [[nodiscard]] const Ref<ModulePlace>& place();

  Kind kind_;
  PlaceScope* outer_;
  /// That of the innermost `ModuleScope` when this was entered.
  const ModuleStack* dictated_;
  Ref<ModulePlace> place_;
};

/// Goes back to `place`, which must outlive it. Null is outside any module.
class [[nodiscard]] ResumedPlace final : public PlaceScope {
 public:
  explicit ResumedPlace(ModulePlace* place) : PlaceScope(Kind::resumed), resumed_(place) {}

 private:
  Ref<ModulePlace> make_place() override { return Ref<ModulePlace>::share(resumed_); }

  ModulePlace* resumed_;
};

/// Enters the `modules` of a graph's node, beneath the module that runs the graph. The nodes of one
/// run share `latest`, so that those of one call share a place.
class [[nodiscard]] NodePlace final : public PlaceScope {
 public:
  NodePlace(const ModuleStack& modules, Ref<ModulePlace>& latest)
      : PlaceScope(Kind::node), modules_(modules), latest_(latest) {}

 private:
  Ref<ModulePlace> make_place() override;

  const ModuleStack& modules_;
  Ref<ModulePlace>& latest_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
