#include <strata/autograd/detail/register.h>
#include <strata/dispatch/library.h>
#include <strata/higher_order/detail/custom_call.h>
#include <strata/kernels/detail/register.h>
#include <strata/modes/detail/register.h>

namespace strata {

void detail::register_builtins() {
  Library lib("strata", Library::Kind::fragment);
  register_autograd(lib);
  register_fake(lib);
  register_transforms(lib);
  register_custom_call(lib);
  std::move(lib).release();
  register_operators();
}

}  // namespace strata
