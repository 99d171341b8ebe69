#include <strata/autograd/detail/register.h>
#include <strata/dispatch/library.h>
#include <strata/higher_order/detail/register.h>
#include <strata/kernels/detail/register.h>
#include <strata/modes/detail/register.h>

namespace strata {

void detail::register_builtins() {
  Library lib("strata", Library::Kind::fragment);
  register_autograd(lib);
  register_fake(lib);
  register_transforms(lib);
  std::move(lib).release();
  register_operators();
  register_higher_order();
}

}  // namespace strata
