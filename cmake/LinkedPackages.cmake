# The libraries that Strata links but that its headers do not show. The package of a static Strata
# has to find them again, so this file is installed with it.

set(strata_linked_targets spdlog::spdlog OpenMP::OpenMP_CXX hwy::hwy_contrib hwy::hwy DNNL::dnnl
                          Sleef::sleef libzip::zip ZLIB::ZLIB)
if(strata_links_lapack)
  list(APPEND strata_linked_targets LAPACK::LAPACK BLAS::BLAS)
endif()
set(strata_find_modules ${CMAKE_CURRENT_LIST_DIR})

# A function, since some of these packages change the compiler flags of the scope that finds them.
function(strata_find_linked_packages)
  list(PREPEND CMAKE_MODULE_PATH ${strata_find_modules})
  find_package(spdlog ${ARGN})
  find_package(OpenMP ${ARGN} COMPONENTS CXX)
  find_package(hwy ${ARGN})
  # Debian's package also looks for OpenCL, which ocl-icd-opencl-dev provides.
  find_package(dnnl CONFIG ${ARGN})
  find_package(Sleef MODULE ${ARGN})
  find_package(libzip ${ARGN})
  find_package(ZLIB ${ARGN})
  if(strata_links_lapack)
    set(BLA_SIZEOF_INTEGER 4)
    find_package(LAPACK ${ARGN})
  endif()
endfunction()
