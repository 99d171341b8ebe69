cmake_minimum_required(VERSION 3.25)
project(
  strata
  VERSION 0.1.0
  DESCRIPTION "An eager tensor runtime with a key-ordered dispatcher"
  LANGUAGES C CXX)

option(BUILD_SHARED_LIBS "Build Strata as a shared library" ON)
option(STRATA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(STRATA_BUILD_PROGRAMS "Build the strata command, the examples and the benchmarks"
       ${PROJECT_IS_TOP_LEVEL})
option(STRATA_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
set(STRATA_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize")

include(cmake/Targets.cmake)

# Each layer sees the headers of those before it and no others.
set(STRATA_LAYERS core dispatch kernels autograd graph modes higher_order plan io nn export)
foreach(layer IN LISTS STRATA_LAYERS)
  add_subdirectory(${layer})
endforeach()
add_subdirectory(umbrella)

add_subdirectory(testing)

foreach(folder IN ITEMS tools examples benchmarks)
  if(STRATA_BUILD_PROGRAMS AND EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(STRATA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
