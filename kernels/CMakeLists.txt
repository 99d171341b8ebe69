find_package(OpenMP REQUIRED COMPONENTS CXX GLOBAL)

strata_add_layer(kernels PRIVATE OpenMP::OpenMP_CXX)
