# Compiles the C++ in README.md and docs/: see docs/contributing.md.
include(${PROJECT_SOURCE_DIR}/cmake/DocExamples.cmake)

function(strata_add_doc_program target source)
  strata_add_program(${target} ${source})
  # An example names results that it does not go on to use.
  target_compile_options(${target} PRIVATE -O0 -Wno-unused -Wunused-result)
  target_link_libraries(${target} PRIVATE strata::testing
                                          $<TARGET_NAME_IF_EXISTS:strata::distributed>)
  # This keeps clang-tidy off them.
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
file(GLOB contexts CONFIGURE_DEPENDS *.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} ${contexts})
if(NOT TARGET strata::distributed)
  message(STATUS "Without strata::distributed, the code in docs/distributed.md is not compiled")
  list(REMOVE_ITEM pages ${PROJECT_SOURCE_DIR}/docs/distributed.md)
endif()
if(NOT TARGET strata::torch)
  list(REMOVE_ITEM pages ${PROJECT_SOURCE_DIR}/docs/pytorch_extensions.md)
endif()

# All pages make one source, since each would spend most of its time on the same templates.
set(examples "#include \"example.h\"\n")
foreach(page IN LISTS pages)
  cmake_path(GET page STEM stem)
  string(TOLOWER ${stem} stem)
  strata_extract_examples(${page} ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.h ${CMAKE_CURRENT_BINARY_DIR})
  string(APPEND examples "${source}")
  foreach(program IN LISTS programs)
    cmake_path(GET program STEM name)
    strata_add_doc_program(docs_${name} ${program})
    add_test(NAME docs.${name} COMMAND docs_${name})
  endforeach()
endforeach()
strata_write_if_changed(${CMAKE_CURRENT_BINARY_DIR}/examples.cpp "${examples}")

strata_add_doc_program(docs_test ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp)
target_sources(docs_test PRIVATE ${PROJECT_SOURCE_DIR}/testing/src/database/makers.cpp)
find_package(Eigen3 REQUIRED NO_MODULE)
target_link_libraries(docs_test PRIVATE test_main Eigen3::Eigen $<TARGET_NAME_IF_EXISTS:strata::torch>)
target_compile_definitions(docs_test PRIVATE STRATA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/export/data")
# contributing.md shows files that would stand in the last three.
target_include_directories(docs_test PRIVATE . ${PROJECT_SOURCE_DIR}/ops/src ${PROJECT_SOURCE_DIR}/kernels/src
                                             ${PROJECT_SOURCE_DIR}/testing/src/database/entries)
add_test(NAME docs.examples COMMAND docs_test --gtest_brief=1)

add_test(NAME docs.rules COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P
                                 ${PROJECT_SOURCE_DIR}/cmake/CheckRuleManual.cmake)
add_test(NAME docs.links COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P
                                 ${PROJECT_SOURCE_DIR}/cmake/CheckDocLinks.cmake)
