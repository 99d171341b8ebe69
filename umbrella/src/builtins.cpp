#include <strata/dispatch/library.h>
#include <strata/kernels/detail/register.h>

namespace strata {

void detail::register_builtins() {
  Library fallbacks("strata", Library::Kind::implementation);
  fallbacks.fallthrough(Key::autograd);
  std::move(fallbacks).release();
  register_operators();
}

}  // namespace strata
