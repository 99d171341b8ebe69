#include <strata/autograd/detail/register.h>
#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/dispatch/library.h>
#include <strata/graph/detail/fakes.h>
#include <strata/higher_order/detail/register.h>
#include <strata/kernels/detail/register.h>
#include <strata/modes/detail/register.h>
#include <strata/ops/detail/register.h>
#include <strata/transforms/detail/register.h>

namespace strata {

void detail::register_builtins() {
  Library aten("aten");
  Library strata("strata");
  Library quantized("quantized_decomposed");
  Library higher_order("higher_order");
  register_autograd(strata);
  register_fake(strata);
  register_transforms(strata);
  register_trace_effects(strata);
  register_operators(aten, strata, quantized);
  register_cpu_kernels(aten);
  register_higher_order(higher_order);
  mark_builtin_kernels();
  // Only now, so that a failure above leaves nothing in the way of another try.
  std::move(aten).release();
  std::move(strata).release();
  std::move(quantized).release();
  std::move(higher_order).release();
}

}  // namespace strata
