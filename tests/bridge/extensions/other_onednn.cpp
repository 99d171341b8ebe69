// Stands for a shared oneDNN of another version.
extern "C" const void* dnnl_version() { return nullptr; }
