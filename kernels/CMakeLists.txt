find_package(OpenMP REQUIRED COMPONENTS CXX GLOBAL)
find_package(hwy REQUIRED GLOBAL)
# SLEEF 3.5 ships no CMake package.
find_library(STRATA_SLEEF_LIBRARY sleef REQUIRED)

strata_add_layer(kernels PRIVATE OpenMP::OpenMP_CXX hwy::hwy ${STRATA_SLEEF_LIBRARY})
