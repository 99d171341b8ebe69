#include "module_core.h"

#include <strata/dispatch/detail/assumptions.h>

#include <algorithm>
#include <mutex>

#include "member_path.h"

namespace strata::detail {

void ModuleCore::note_death() noexcept {
  module_ = nullptr;
  HookEntries dropped;  // A hook's captures die outside the lock, since they may remove others.
  const std::scoped_lock lock(mutex_);
  dropped.swap(hooks_);
}

void ModuleCore::assume_unchanged(const nn::AnyModule& module) {
  Assumptions* const compiled = Assumptions::current();
  if (compiled == nullptr || !module.core_) {
    return;
  }
  compiled->add(module.core_.get(),
                [core = module.core_, revision = module.core_->revision_.load(),
                 had_hooks = module.core_->has_hooks(), was_training = module.is_training_] {
                  const nn::AnyModule* const now = core->module();
                  return now != nullptr && now->is_training_ == was_training &&
                         core->revision_ == revision && core->has_hooks() == had_hooks;
                });
  // The function may have found it by going through a list.
  const std::scoped_lock lock(module.core_->mutex_);
  for (const Link& link : module.core_->parents_) {
    compiled->add(&link.parent->revision_,
                  [parent = link.parent, revision = link.parent->revision_.load()] {
                    return parent->revision_ == revision;
                  });
  }
}

void ModuleCore::note_change() const {
  ++revision_;
  const std::vector<Link> links = [&] {
    const std::scoped_lock lock(mutex_);
    return parents_;
  }();
  for (const Link& link : links) {
    link.parent->note_change();
  }
}

void ModuleCore::note_type() {
  if (has_type_.load(std::memory_order_acquire)) [[likely]] {
    return;
  }
  std::string type = module()->type_name();
  const std::scoped_lock lock(mutex_);
  if (!has_type_) {
    type_ = std::move(type);
    has_type_ = true;
  }
}

void ModuleCore::add_parent(std::shared_ptr<const ModuleCore> parent, std::string name) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(parents_, [](const Link& link) { return link.parent->module() == nullptr; });
  parents_.push_back({std::move(parent), std::move(name)});
}

void ModuleCore::remove_parent(const ModuleCore& parent, std::string_view name) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(parents_, [&](const Link& link) {
    return link.parent.get() == &parent && link.name == name;
  });
  if (found != parents_.end()) {
    parents_.erase(found);
  }
}

std::optional<std::string> ModuleCore::path_from(const ModuleCore& ancestor) const {
  const std::vector<Link> links = [&] {
    const std::scoped_lock lock(mutex_);
    return parents_;
  }();
  for (const auto& [parent, name] : links) {
    if (parent.get() == &ancestor) {
      return name;
    }
    if (const std::optional<std::string> path = parent->path_from(ancestor)) {
      return nn::join_path(*path, name);
    }
  }
  return std::nullopt;
}

HookHandle ModuleCore::add_hook(ModuleHook hook, nn::HookOptions options) {
  const auto entry = std::make_shared<HookEntry>(std::move(hook), options.always_call);
  HookHandle handle([own = weak_from_this(), added = std::weak_ptr(entry)] {
    const std::shared_ptr<HookEntry> removed = added.lock();
    if (!removed) {
      return;
    }
    removed->is_removed = true;
    if (const std::shared_ptr<ModuleCore> core = own.lock()) {
      const std::scoped_lock lock(core->mutex_);
      std::erase(core->hooks_, removed);
      core->has_hooks_ = !core->hooks_.empty();
    }
  });
  const std::scoped_lock lock(mutex_);
  hooks_.insert(options.prepend ? hooks_.begin() : hooks_.end(), entry);
  has_hooks_ = true;
  return handle;
}

HookEntries ModuleCore::hooks(ModuleHook::Kind kind) const {
  HookEntries found;
  const std::scoped_lock lock(mutex_);
  std::ranges::copy_if(hooks_, std::back_inserter(found),
                       [kind](const auto& entry) { return entry->hook.kind == kind; });
  return found;
}

}  // namespace strata::detail
