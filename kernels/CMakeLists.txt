find_package(OpenMP REQUIRED COMPONENTS CXX GLOBAL)
find_package(hwy REQUIRED GLOBAL)
# Debian's package also looks for OpenCL, which ocl-icd-opencl-dev provides.
find_package(dnnl CONFIG REQUIRED GLOBAL)
# SLEEF 3.5 ships no CMake package.
find_library(STRATA_SLEEF_LIBRARY sleef REQUIRED)

strata_add_layer(kernels PRIVATE OpenMP::OpenMP_CXX hwy::hwy hwy::hwy_contrib DNNL::dnnl
                 ${STRATA_SLEEF_LIBRARY})
# Without optimisation, GCC 12 cannot compile the AVX-512 intrinsics that take an immediate.
target_compile_options(strata_kernels PRIVATE $<$<CONFIG:Debug>:-O1> $<$<CONFIG:>:-O2>)
