#include <strata/autograd/detail/pass_scope.h>
#include <strata/autograd/detail/slots.h>

#include <utility>

namespace strata {
namespace {

constinit thread_local Phase thread_phase = Phase::forward;
constinit thread_local autograd::PassScope* innermost_pass = nullptr;

}  // namespace

Phase current_phase() { return thread_phase; }

std::string_view to_string(Phase phase) {
  switch (phase) {
    case Phase::forward: return "forward";
    case Phase::recomputation: return "recomputation";
    case Phase::backward: break;
  }
  return "backward";
}

detail::PhaseScope::PhaseScope(Phase phase) : outer_(std::exchange(thread_phase, phase)) {}

detail::PhaseScope::~PhaseScope() { thread_phase = outer_; }

namespace autograd {

PassScope::PassScope() : outer_(std::exchange(innermost_pass, this)) {}

PassScope::~PassScope() { innermost_pass = outer_; }

PassScope* PassScope::current() { return innermost_pass; }

void PassScope::keep(std::shared_ptr<const void> key, Tensor tensor) {
  const void* const address = key.get();
  const detail::ContentStamp stamp(tensor);
  ready_.insert_or_assign(address, Ready{std::move(key), stamp, std::move(tensor)});
}

Tensor PassScope::use(const void* key) {
  const auto found = ready_.find(key);
  if (found == ready_.end()) {
    return {};
  }
  check_unchanged(found->second.tensor, found->second.stamp);  // Another may share its memory.
  used_.push_back(key);
  return found->second.tensor;
}

}  // namespace autograd

}  // namespace strata
