#include <strata/core/version.h>
#include <strata/dispatch/plugin.h>

// The entry that a plugin has when Strata is linked into it statically.
extern "C" const strata::detail::PluginEntry* strata_plugin_entry() {
  static const strata::detail::PluginEntry entry{STRATA_VERSION,
                                                 []() -> const void* { return &entry; }, nullptr};
  return &entry;
}
