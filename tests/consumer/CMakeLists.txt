# A project that depends on Strata. `./dev package` builds a copy of it by each route.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

set(settings BUILD_SHARED_LIBS BUILD_TESTING CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD
             CMAKE_MODULE_PATH)
foreach(setting IN LISTS settings)
  set(earlier_${setting} "${${setting}}")
endforeach()

if(STRATA_URL)
  include(FetchContent)
  FetchContent_Declare(strata GIT_REPOSITORY ${STRATA_URL} GIT_TAG ${STRATA_TAG})
  FetchContent_MakeAvailable(strata)
  if(TARGET core_test OR TARGET strata_bench OR TARGET strata_cli)
    message(FATAL_ERROR "Strata has added its tests or its programs")
  endif()
else()
  find_package(strata 0.1 REQUIRED COMPONENTS c testing distributed)
endif()

foreach(setting IN LISTS settings)
  if(NOT "${${setting}}" STREQUAL "${earlier_${setting}}")
    message(FATAL_ERROR "Strata has changed ${setting} to '${${setting}}'")
  endif()
endforeach()

enable_testing()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE strata::strata)
add_test(NAME train COMMAND train)

add_executable(operator_test operator_test.cpp)
target_link_libraries(operator_test PRIVATE strata::testing GTest::gtest_main)
add_test(NAME operator COMMAND operator_test)

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE strata::c)
add_test(NAME from_c COMMAND from_c)

add_executable(ranks ranks.cpp)
target_link_libraries(ranks PRIVATE strata::distributed)
add_test(NAME ranks COMMAND ranks)
