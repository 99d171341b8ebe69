# What `cpack` makes: one .tar.gz, and two .deb files, so that only those who want it get MPI.

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_VENDOR Strata)
set(CPACK_PACKAGE_CONTACT "The Strata project")
set(CPACK_PACKAGE_DESCRIPTION "Tensors, autograd, transforms, modules and export for C++20.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # Which also has dpkg run ldconfig.

set(CPACK_DEBIAN_STRATA_PACKAGE_NAME strata)
set(CPACK_DEBIAN_STRATA_PACKAGE_DEPENDS libfmt-dev)
set(CPACK_DEBIAN_STRATA_PACKAGE_RECOMMENDS "libdlpack-dev, libgmock-dev")

set(CPACK_DEBIAN_DISTRIBUTED_PACKAGE_NAME strata-distributed)
set(CPACK_DEBIAN_DISTRIBUTED_PACKAGE_DEPENDS "strata (= ${PROJECT_VERSION}), openmpi-bin")

# dpkg sees only the shared libraries that are linked.
if(NOT strata_links_lapack)
  string(APPEND CPACK_DEBIAN_STRATA_PACKAGE_DEPENDS ", libopenblas0-openmp")
elseif(NOT BUILD_SHARED_LIBS)
  string(APPEND CPACK_DEBIAN_STRATA_PACKAGE_DEPENDS ", liblapack-dev")
endif()

if(NOT BUILD_SHARED_LIBS)
  string(APPEND CPACK_DEBIAN_STRATA_PACKAGE_DEPENDS
         ", libdnnl-dev, ocl-icd-opencl-dev, libhwy-dev, libsleef-dev, libspdlog-dev, zlib1g-dev"
         ", libzip-dev, zipcmp, zipmerge, ziptool")
  string(APPEND CPACK_DEBIAN_DISTRIBUTED_PACKAGE_DEPENDS ", libopenmpi-dev")
endif()

include(CPack)
