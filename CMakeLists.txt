cmake_minimum_required(VERSION 3.25)

set(version_header ${CMAKE_CURRENT_SOURCE_DIR}/core/include/strata/core/version.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(STRINGS ${version_header} version REGEX "define STRATA_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")

project(
  strata
  VERSION ${version}
  DESCRIPTION "An eager tensor runtime with a key-ordered dispatcher"
  LANGUAGES C CXX)

option(STRATA_BUILD_TESTS "Build the tests, the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(STRATA_BUILD_COMMAND "Build the strata command" ${PROJECT_IS_TOP_LEVEL})
option(STRATA_INSTALL "Give Strata install rules" ${PROJECT_IS_TOP_LEVEL})
option(STRATA_UNITY_BUILD "Compile sources in batches, which halves a clean build" ON)
option(STRATA_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
option(STRATA_FUZZ "Build the fuzz targets for libFuzzer, which needs Clang" OFF)
set(STRATA_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize")
set(STRATA_PEER "" CACHE PATH "A conda environment with PyTorch, for the bridge and the benchmarks")

# Plain variables, since cache entries would reach a project that adds Strata as a subdirectory.
if(NOT DEFINED BUILD_SHARED_LIBS)
  set(BUILD_SHARED_LIBS ON)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Each layer sees the headers of those before it and no others.
set(STRATA_LAYERS core dispatch ops autograd transforms graph modes higher_order backend kernels plan
                  io nn export)
foreach(layer IN LISTS STRATA_LAYERS)
  add_subdirectory(${layer})
endforeach()
add_subdirectory(umbrella)
add_subdirectory(capi)
add_subdirectory(testing)
add_subdirectory(distributed)
add_subdirectory(bridge)

if(STRATA_BUILD_COMMAND OR STRATA_BUILD_TESTS)
  add_subdirectory(tools)
endif()
if(STRATA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
  add_subdirectory(tests)
endif()
if(STRATA_INSTALL)
  include(cmake/Install.cmake)
endif()
