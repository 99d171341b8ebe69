// Calls a function that nothing defines.
extern "C" const void* defined_nowhere();
extern "C" const void* strata_plugin_entry() { return defined_nowhere(); }
