#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/dispatch/library.h>

#include <unordered_set>

namespace strata {
namespace {

std::unordered_set<const detail::Kernel*>& builtin_kernels() {
  // Never destroyed, so that it serves static destructors too.
  static auto* const kernels = new std::unordered_set<const detail::Kernel*>;
  return *kernels;
}

const detail::Kernel* cpu_kernel(const Op& op) {
  return detail::TableGuard().load(op.record()).kernel(Key::cpu);
}

}  // namespace

const detail::Kernel* detail::builtin_kernel(const Op& op) {
  const TableGuard guard;
  return guard.load(op.record()).own.has(Key::cpu) && runs_builtin_code(op) ? cpu_kernel(op)
                                                                            : nullptr;
}

bool detail::runs_builtin_code(const Op& op) {
  const Kernel* const kernel = cpu_kernel(op);
  return kernel != nullptr && builtin_kernels().contains(kernel);
}

void detail::mark_builtin_kernels() {
  builtin_kernels().clear();
  for (const Op& op : all_ops()) {
    builtin_kernels().insert(cpu_kernel(op));
  }
}

}  // namespace strata
