find_package(rapidcheck REQUIRED)

# One program for each folder, built from every source in it.
foreach(folder IN LISTS STRATA_LAYERS ITEMS testing tools)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources OR (folder STREQUAL "tools" AND NOT STRATA_BUILD_PROGRAMS))
    continue()
  endif()
  set(target ${folder}_test)
  strata_add_program(${target} ${sources})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE strata::testing GTest::gmock_main rapidcheck)
  # The library does the heavy work; optimising the tests would only triple their build time.
  target_compile_options(${target} PRIVATE -O0)
  if(first_test)
    target_precompile_headers(${target} REUSE_FROM ${first_test})
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
  else()
    strata_precompile(${target} <gmock/gmock.h>)
    set(first_test ${target})
  endif()
  add_test(NAME ${folder} COMMAND ${target} --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endforeach()

target_link_libraries(io_test PRIVATE ZLIB::ZLIB)
if(STRATA_BUILD_PROGRAMS)
  target_link_libraries(tools_test PRIVATE strata_commands)
  add_subdirectory(conformance)
endif()

# So that the vector loops can be tried on each instruction set that the processor has.
target_link_libraries(kernels_test PRIVATE hwy::hwy)
