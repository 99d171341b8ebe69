#include <strata/nn/detail/observer.h>

#include <algorithm>
#include <bit>

#include "member_path.h"
#include "module_core.h"

// How an eager call of a module comes by its path.
namespace strata::detail {
namespace {

class CallPlace final : public ModulePlace {
 public:
  CallPlace(Ref<ModulePlace> outer, std::shared_ptr<const ModuleCore> core, int64_t call,
            bool is_resumed)
      : ModulePlace(std::move(outer)),
        core_(std::move(core)),
        call_(call),
        is_resumed_(is_resumed) {}

 private:
  /// As in export, a module goes by the path that its nearest caller has to it, and one that none
  /// of them holds counts as a part of its caller.
  [[nodiscard]] ModuleStack find_stack() const override {
    for (const ModulePlace* place = outer(); place != nullptr; place = place->outer()) {
      const auto* const caller = dynamic_cast<const CallPlace*>(place);
      if (caller == nullptr || !caller->has_frame()) {
        continue;
      }
      if (caller->core_ == core_) {
        return caller->stack();
      }
      if (const std::optional<std::string> path = core_->path_from(*caller->core_)) {
        ModuleStack stack = (is_resumed_ ? caller : outer())->stack();
        stack.push_back({nn::join_path(caller->stack().back().path, *path), core_->type(), call_});
        return stack;
      }
    }
    if (outer() == nullptr || is_resumed_) {
      return {{.path = "", .type = core_->type()}};
    }
    is_foreign_ = true;
    return outer()->stack();
  }

  [[nodiscard]] bool has_frame() const {
    (void)stack();
    return !is_foreign_;
  }

  std::shared_ptr<const ModuleCore> core_;
  int64_t call_;
  /// Whether backward made the call, as a recomputation does. The layer that happened to be in its
  /// backward pass is then not the caller.
  bool is_resumed_;
  mutable std::atomic<bool> is_foreign_ = false;
};

}  // namespace

CallCounts::Count& CallCounts::find(const void* module) {
  const size_t mask = table_.size() - 1;
  size_t at = (std::bit_cast<uintptr_t>(module) * 0x9e3779b97f4a7c15U) >> 32U;
  while (table_[at & mask].module != module && table_[at & mask].module != nullptr) {
    ++at;
  }
  return table_[at & mask];
}

int64_t CallCounts::next(const void* module) {
  if (2 * used_ >= table_.size()) {
    const auto old = std::exchange(table_, Table(std::max<size_t>(16, 2 * table_.size())));
    for (const Count& count : old) {
      if (count.module != nullptr) {
        find(count.module) = count;
      }
    }
  }
  Count& count = find(module);
  used_ += std::exchange(count.module, module) == nullptr ? 1 : 0;
  return count.calls++;
}

EnteredModule::EnteredModule(const nn::AnyModule& module)
    : PlaceScope(Kind::call), module_(module), observer_(ModuleObserver::current()) {
  if (PlaceScope* const caller = outer(); caller != nullptr && caller->kind() == Kind::call) {
    counts_ = static_cast<EnteredModule*>(caller)->counts_;
    call_ = counts_->next(&module);
  }
  ModuleCore::assume_unchanged(module);
  if (observer_ != nullptr) [[unlikely]] {
    observer_->enter(module);
  }
}

EnteredModule::~EnteredModule() {
  if (observer_ != nullptr) [[unlikely]] {
    observer_->leave();
  }
}

Ref<ModulePlace> EnteredModule::make_place() {
  const std::shared_ptr<ModuleCore>& core = ModuleCore::of(module_);
  if (!core) {
    return outer_place();
  }
  core->note_type();
  return make_ref<CallPlace>(outer_place(), core, call_,
                             outer() != nullptr && outer()->kind() == Kind::resumed);
}

}  // namespace strata::detail
