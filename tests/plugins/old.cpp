// All that one version knows of another's entry is that it begins with the version.
extern "C" const void* strata_plugin_entry() {
  static const char* const version = "0.0.1";
  return static_cast<const void*>(&version);
}
