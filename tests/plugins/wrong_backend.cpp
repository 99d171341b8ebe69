// A backend whose one kernel is wrong.
#include <strata/backend/cpu_fallback.h>
#include <strata/dispatch/plugin.h>

STRATA_PLUGIN(plugin) {
  using namespace strata;
  const Key key = claim_key("wrong", KeyPlace::backend);
  Library& lib = plugin.library("aten", Library::Kind::implementation);
  lib.extend("neg").kernel(key, [](const Tensor& self) { return self.clone(); });
  lib.fallback(key, cpu_fallback);
}
