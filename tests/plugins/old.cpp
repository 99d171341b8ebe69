namespace strata::detail {
struct PluginEntry;
}  // namespace strata::detail

// All that one version knows of another's entry is that it begins with the version.
extern "C" const strata::detail::PluginEntry* strata_plugin_entry() {
  static const char* const version = "0.0.1";
  return reinterpret_cast<const strata::detail::PluginEntry*>(&version);
}
