#include <strata/dispatch/detail/module_place.h>
#include <strata/dispatch/module_scope.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

namespace strata {
namespace {

constinit thread_local const ModuleStack* dictated_stack = nullptr;
constinit thread_local detail::PlaceScope* innermost_place = nullptr;

bool is_stack_dictated() { return dictated_stack != nullptr && !dictated_stack->empty(); }

/// "b.c" and the empty path are tails of "a.b.c".
bool is_path_tail(std::string_view tail, std::string_view path) {
  return tail.empty() || tail == path ||
         (path.ends_with(tail) && path[path.size() - tail.size() - 1] == '.');
}

/// The place of a node, whose paths start from the root that its graph was captured under.
class RecordedPlace final : public detail::ModulePlace {
 public:
  RecordedPlace(detail::Ref<ModulePlace> outer, ModuleStack modules)
      : ModulePlace(std::move(outer)), modules_(std::move(modules)) {}

  [[nodiscard]] const ModuleStack& modules() const { return modules_; }

 private:
  /// The recorded call that `runner` makes now, as when a module runs its own body.
  [[nodiscard]] ModuleStack::const_iterator find_runner(const ModuleFrame& runner) const {
    auto found = modules_.end();
    for (auto frame = modules_.begin(); frame != modules_.end(); ++frame) {
      if (frame->type == runner.type && frame->path == runner.path) {
        return frame;
      }
      // Under another root, one of the two paths is longer.
      if (frame->type == runner.type &&
          (is_path_tail(frame->path, runner.path) || is_path_tail(runner.path, frame->path))) {
        found = frame;
      }
    }
    return found;
  }

  [[nodiscard]] ModuleStack find_stack() const override {
    if (outer() == nullptr) {
      return modules_;
    }
    const ModuleFrame& runner = outer()->stack().back();
    const auto own = find_runner(runner);
    const bool is_found = own != modules_.end();
    const auto prefix_of = [](const std::string& path) { return path.empty() ? "" : path + '.'; };
    const std::string from = is_found ? prefix_of(own->path) : "";
    const std::string to = prefix_of(runner.path);
    ModuleStack stack = outer()->stack();
    for (auto frame = is_found ? own + 1 : modules_.begin(); frame != modules_.end(); ++frame) {
      if (from == to && !frame->path.empty()) {
        stack.push_back(*frame);
      } else if (frame->path.size() > from.size() && frame->path.starts_with(from)) {
        stack.push_back({to + frame->path.substr(from.size()), frame->type, frame->call});
      }
    }
    return stack;
  }

  ModuleStack modules_;
};

}  // namespace

ModuleScope::ModuleScope(const ModuleStack& stack)
    : outer_(std::exchange(dictated_stack, &stack)) {}

ModuleScope::~ModuleScope() { dictated_stack = outer_; }

const ModuleStack& current_modules() {
  static const ModuleStack none;
  if (is_stack_dictated()) {
    return *dictated_stack;
  }
  const auto place = detail::PlaceScope::current_place();  // Its scope holds it too.
  return place ? place->stack() : none;
}

namespace detail {

ModulePlace::~ModulePlace() { delete stack_.load(std::memory_order_relaxed); }

const ModuleStack& ModulePlace::stack() const {
  const ModuleStack* known = stack_.load(std::memory_order_acquire);
  if (known == nullptr) {
    auto found = std::make_unique<const ModuleStack>(find_stack());
    if (stack_.compare_exchange_strong(known, found.get())) {
      known = found.release();
    }
  }
  return *known;
}

PlaceScope::PlaceScope(Kind kind) noexcept
    : kind_(kind), outer_(std::exchange(innermost_place, this)), dictated_(dictated_stack) {}

PlaceScope::~PlaceScope() { innermost_place = outer_; }

Ref<ModulePlace> PlaceScope::current_place() {
  PlaceScope* const scope = innermost_place;
  return scope != nullptr && scope->dictated_ == dictated_stack && !is_stack_dictated()
             ? scope->place()
             : Ref<ModulePlace>();
}

PlaceScope* PlaceScope::outer() const {
  return outer_ != nullptr && outer_->dictated_ == dictated_ ? outer_ : nullptr;
}

Ref<ModulePlace> PlaceScope::outer_place() const {
  return outer() != nullptr ? outer()->place() : Ref<ModulePlace>();
}

const Ref<ModulePlace>& PlaceScope::place() {
  if (!place_) {
    place_ = make_place();
  }
  return place_;
}

Ref<ModulePlace> NodePlace::make_place() {
  if (!latest_ || static_cast<const RecordedPlace&>(*latest_).modules() != modules_) {
    latest_ = make_ref<RecordedPlace>(outer_place(), modules_);
  }
  return latest_;
}

}  // namespace detail
}  // namespace strata
