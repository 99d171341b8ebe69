// The entry that a plugin has when Strata is linked into it statically.
extern "C" const void* strata_plugin_entry() {
  static const struct {
    const char* version;
    const void* (*linked_copy)();
  } entry{STRATA_PROJECT_VERSION, strata_plugin_entry};
  return &entry;
}
