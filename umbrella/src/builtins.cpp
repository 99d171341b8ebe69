#include <strata/autograd/detail/register.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/detail/register.h>
#include <strata/modes/detail/register.h>

namespace strata {

void detail::register_builtins() {
  Library fallbacks("strata", Library::Kind::implementation);
  register_autograd(fallbacks);
  register_fake(fallbacks);
  register_transforms(fallbacks);
  std::move(fallbacks).release();
  register_operators();
}

}  // namespace strata
