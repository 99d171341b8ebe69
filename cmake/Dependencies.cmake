# Finds what the library is built on.

include(${CMAKE_CURRENT_LIST_DIR}/Lapack.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LinkedPackages.cmake)

find_package(fmt REQUIRED)
strata_find_linked_packages(REQUIRED)

# A prefix such as conda-forge's brings the C++ runtime that its libraries were built for. The
# compiler would link its own, which may be too old for them.
get_filename_component(fmt_folder "${fmt_DIR}/../.." ABSOLUTE)
set(strata_cxx_runtime "")
if(EXISTS ${fmt_folder}/libstdc++.so AND NOT fmt_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  set(strata_cxx_runtime ${fmt_folder}/libstdc++.so)
endif()

# These are headers alone, so even a static Strata's users need none of them.
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(dlpack REQUIRED) # But for those of the C interface.
find_package(nlohmann_json REQUIRED)
