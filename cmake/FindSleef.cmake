# Gives the target Sleef::sleef. SLEEF 3.5 ships no CMake package.

find_library(Sleef_LIBRARY sleef)
find_path(Sleef_INCLUDE_DIR sleef.h)
mark_as_advanced(Sleef_LIBRARY Sleef_INCLUDE_DIR)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Sleef REQUIRED_VARS Sleef_LIBRARY Sleef_INCLUDE_DIR)

if(Sleef_FOUND AND NOT TARGET Sleef::sleef)
  add_library(Sleef::sleef UNKNOWN IMPORTED)
  set_target_properties(Sleef::sleef PROPERTIES IMPORTED_LOCATION ${Sleef_LIBRARY}
                                                INTERFACE_INCLUDE_DIRECTORIES ${Sleef_INCLUDE_DIR})
endif()
