#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/nn/any_module.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace strata::detail {

struct HookEntry {
  HookEntry(ModuleHook own, bool always) : hook(std::move(own)), always_call(always) {}

  ModuleHook hook;
  bool always_call;
  /// A call or a tape that still holds the entry then passes it over.
  std::atomic<bool> is_removed = false;
};

using HookEntries = std::vector<std::shared_ptr<HookEntry>>;

/// What handles and tapes know of a module: it follows a move, and outlives the module. Any thread
/// may use it at any time.
class ModuleCore : public std::enable_shared_from_this<ModuleCore> {
 public:
  explicit ModuleCore(nn::AnyModule& module) : module_(&module) {}

  /// Null for a module that has been moved from.
  [[nodiscard]] static const std::shared_ptr<ModuleCore>& of(const nn::AnyModule& module) {
    return module.core_;
  }

  /// Null once it has died.
  [[nodiscard]] nn::AnyModule* module() const { return module_; }
  void follow(nn::AnyModule& module) { module_ = &module; }
  void note_death() noexcept;

  /// Call this while the module lives, before `type()`.
  void note_type();
  [[nodiscard]] const std::string& type() const { return type_; }

  void add_parent(std::shared_ptr<const ModuleCore> parent, std::string name);
  void remove_parent(const ModuleCore& parent, std::string_view name);
  /// Nothing unless it lies beneath `ancestor`.
  [[nodiscard]] std::optional<std::string> path_from(const ModuleCore& ancestor) const;

  [[nodiscard]] HookHandle add_hook(ModuleHook hook, nn::HookOptions options);
  [[nodiscard]] bool has_hooks() const { return has_hooks_.load(std::memory_order_relaxed); }
  /// In the order in which they run.
  [[nodiscard]] HookEntries hooks(ModuleHook::Kind kind) const;

  /// Call when the module gets other members or another dtype.
  void note_change() const;

  /// If a function is being compiled, its plan serves only while `module` stays as it is.
  static void assume_unchanged(const nn::AnyModule& module);

  [[nodiscard]] static bool has_narrow_weights(const nn::AnyModule& root);
  /// Throws ModuleError if `root` has a member at `path`.
  static void check_free(const nn::AnyModule& root, std::string_view path);
  /// Null unless `path` names the codes or the scales of a quantised weight.
  [[nodiscard]] static Tensor* find_narrow_part(const nn::AnyModule& root, std::string_view path);

 private:
  struct Link {
    std::shared_ptr<const ModuleCore> parent;
    std::string name;
  };

  std::atomic<nn::AnyModule*> module_;
  std::atomic<bool> has_hooks_ = false;
  std::atomic<bool> has_type_ = false;
  /// It counts the changes beneath the module too.
  mutable std::atomic<uint64_t> revision_ = 0;
  mutable Mutex mutex_;
  std::string type_;
  std::vector<Link> parents_;
  HookEntries hooks_;
};

}  // namespace strata::detail
