#include "register.h"

#include <strata/kernels/detail/register.h>

#include <unordered_set>

#include "cpu/instruction_set.h"

namespace strata {
namespace {

std::unordered_set<const detail::Kernel*>& builtin_kernels() {
  // Never destroyed, so that it serves static destructors too.
  static auto* const kernels = new std::unordered_set<const detail::Kernel*>;
  return *kernels;
}

const detail::Kernel* own_cpu_kernel(const Op& op) {
  const detail::TableGuard guard;
  const detail::Table& table = guard.load(op.record());
  return table.own.has(Key::cpu) ? table.kernel(Key::cpu) : nullptr;
}

}  // namespace

const detail::Kernel* detail::builtin_kernel(const Op& op) {
  const Kernel* const kernel = own_cpu_kernel(op);
  return builtin_kernels().contains(kernel) ? kernel : nullptr;
}

void detail::register_cpu_kernels([[maybe_unused]] Library& lib) {
  cpu::apply_instruction_set_limit();
  // Pointwise.
  cpu::register_pointwise_kernels(lib);

  // Reductions, indexing, copies and random numbers.

  // Layers.

  builtin_kernels().clear();
  for (const Op& op : all_ops()) {
    builtin_kernels().insert(own_cpu_kernel(op));
  }
}

}  // namespace strata
