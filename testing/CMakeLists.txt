# opcheck and the op database. It needs no test framework, and is a shared library wherever Strata
# is, so that a program and its plugins have one database.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/opcheck/*.cpp src/database/*.cpp src/sample_ops/*.cpp)
add_library(strata_opcheck ${sources})
add_library(strata::opcheck ALIAS strata_opcheck)
strata_set_options(strata_opcheck)
strata_precompile(strata_opcheck)
set_target_properties(
  strata_opcheck
  PROPERTIES POSITION_INDEPENDENT_CODE ON
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
             ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(strata_opcheck PUBLIC include)
target_link_libraries(strata_opcheck PUBLIC strata::strata)
# The library does the heavy work; optimising this would only triple its build time.
target_compile_options(strata_opcheck PRIVATE -O0)

if(STRATA_BUILD_TESTS)
  find_package(GTest REQUIRED GLOBAL)
else()
  find_package(GTest QUIET GLOBAL)
endif()
if(NOT TARGET GTest::gmock)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/gtest/*.cpp)
add_library(strata_testing STATIC ${sources})
add_library(strata::testing ALIAS strata_testing)
strata_set_options(strata_testing)
target_link_libraries(strata_testing PUBLIC strata::opcheck GTest::gmock)
# STRATA_SCHEMA_CHECK must reach programs that use nothing else of this archive.
target_link_options(strata_testing INTERFACE
                    LINKER:-u,$<$<PLATFORM_ID:Darwin>:_>strata_schema_check_from_environment)
