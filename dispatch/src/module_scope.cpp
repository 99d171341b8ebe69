#include <strata/dispatch/module_scope.h>

#include <utility>

namespace strata {
namespace {

constinit thread_local const ModuleStack* innermost = nullptr;

}  // namespace

ModuleScope::ModuleScope(const ModuleStack& stack) : outer_(std::exchange(innermost, &stack)) {}

ModuleScope::~ModuleScope() { innermost = outer_; }

const ModuleStack& current_modules() {
  static const ModuleStack none;
  return innermost != nullptr ? *innermost : none;
}

}  // namespace strata
