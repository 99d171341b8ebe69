extern "C" const void* dnnl_version();

extern "C" const void* version_in_use() { return dnnl_version(); }
