# opcheck and the op database. It needs no test framework, and is a shared library wherever Strata
# is, so that a program and its plugins have one database.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/opcheck/*.cpp src/database/*.cpp src/sample_ops/*.cpp
     src/test_device/*.cpp src/backend_check/*.cpp)
strata_add_library(opcheck ${sources})
strata_batch_sources(strata_opcheck)
target_link_libraries(strata_opcheck PUBLIC strata::strata)
# The library does the heavy work. Optimising more than this would only add to the build time.
target_compile_options(strata_opcheck PRIVATE -Og)

# A project that adds Strata as a subdirectory may have brought its own Google Test.
if(NOT TARGET GTest::gmock)
  find_package(GTest CONFIG QUIET GLOBAL)
endif()
if(NOT TARGET GTest::gmock)
  if(STRATA_BUILD_TESTS)
    message(FATAL_ERROR "The tests need Google Test and Google Mock. Install them, or set "
                        "-DSTRATA_BUILD_TESTS=OFF.")
  endif()
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/gtest/*.cpp)
strata_add_library(testing STATIC ${sources})
strata_batch_sources(strata_testing)
target_link_libraries(strata_testing PUBLIC strata::opcheck GTest::gmock)
# STRATA_SCHEMA_CHECK must reach programs that use nothing else of this archive.
target_link_options(strata_testing INTERFACE
                    LINKER:-u,$<$<PLATFORM_ID:Darwin>:_>strata_schema_check_from_environment)
