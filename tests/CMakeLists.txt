find_package(rapidcheck REQUIRED)

# What the programs share: main() and their settings.
add_library(test_main OBJECT main.cpp)
strata_set_options(test_main)
target_include_directories(test_main PUBLIC .)
target_link_libraries(test_main PUBLIC strata::testing rapidcheck)
# The library does the heavy work; optimising the tests would only triple their build time.
target_compile_options(test_main PUBLIC -O0)

# strata_add_limited_tests(NAME command...) runs a test as lesser machines would.
function(strata_add_limited_tests name)
  set(avx2 STRATA_MAX_ISA=avx2 ONEDNN_MAX_CPU_ISA=AVX2)
  set(baseline STRATA_MAX_ISA=baseline ONEDNN_MAX_CPU_ISA=SSE41)
  set(one_thread OMP_NUM_THREADS=1)
  foreach(limit IN ITEMS avx2 baseline one_thread)
    add_test(NAME ${name}.${limit} COMMAND ${ARGN})
    set_tests_properties(${name}.${limit} PROPERTIES ENVIRONMENT "${${limit}}")
  endforeach()
endfunction()

set(folders ${STRATA_LAYERS} devices testing tools faults threads compatibility gallery)
if(STRATA_SANITIZE STREQUAL "thread")
  list(REMOVE_ITEM folders faults) # They replace operator new, as that sanitizer does.
  list(REMOVE_ITEM folders gallery) # Its kernels race on purpose.
endif()

# One program for each folder, built from every source in it.
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT BUILD_SHARED_LIBS)
    list(FILTER sources EXCLUDE REGEX "/plugin_test.cpp$")
  endif()
  if(STRATA_SANITIZE) # A sanitizer's own locks and threads do not survive a fork.
    list(FILTER sources EXCLUDE REGEX "/fork_test.cpp$")
  endif()
  set(target ${folder}_test)
  strata_add_program(${target} ${sources})
  target_link_libraries(${target} PRIVATE test_main)
  strata_batch_sources(${target})
  add_test(NAME ${folder} COMMAND ${target} --gtest_brief=1)
  # opcheck starts from a clean state, so these would only be checked twice in the same way.
  if(folder STREQUAL "gallery")
    continue()
  endif()
  add_test(NAME ${folder}.schema_check COMMAND ${target} --gtest_brief=1
           --gtest_filter=-Database/*:SampleOps.AllElevenPassOpcheck)
  set_tests_properties(${folder}.schema_check PROPERTIES ENVIRONMENT STRATA_SCHEMA_CHECK=1)
endforeach()

set_tests_properties(testing PROPERTIES COST 100) # The longest starts first.

if(TARGET gallery_test)
  target_include_directories(gallery_test PRIVATE gallery)
  if(STRATA_SANITIZE) # It would end the process at the bugs that opcheck is to report.
    target_compile_options(gallery_test PRIVATE -fno-sanitize=all)
  endif()
endif()

strata_add_limited_tests(kernels kernels_test --gtest_brief=1)
strata_add_limited_tests(plan plan_test --gtest_brief=1)
target_link_libraries(threads_test PRIVATE OpenMP::OpenMP_CXX)
foreach(limit IN ITEMS 1 2)
  add_test(NAME threads.limit_${limit} COMMAND threads_test --gtest_brief=1 --gtest_filter=Teams.*)
  set_tests_properties(threads.limit_${limit} PROPERTIES ENVIRONMENT OMP_THREAD_LIMIT=${limit})
endforeach()
add_subdirectory(capi)
add_subdirectory(docs)
add_subdirectory(messages)

# Programs with tests that fail on purpose, which testing_test runs.
add_library(child_suite OBJECT testing_children/suite.cpp)
strata_set_options(child_suite)
target_link_libraries(child_suite PUBLIC strata::testing)
target_compile_options(child_suite PUBLIC -O0)
strata_add_program(child_stock_main)
strata_add_program(child_own_main testing_children/own_main.cpp)
target_link_libraries(child_stock_main PRIVATE child_suite GTest::gtest_main)
target_link_libraries(child_own_main PRIVATE child_suite)
add_dependencies(testing_test child_stock_main child_own_main)

find_package(Eigen3 REQUIRED NO_MODULE) # For <strata/eigen.h>, which the library itself leaves out.
target_link_libraries(ops_test PRIVATE Eigen3::Eigen)
target_link_libraries(io_test PRIVATE dlpack::dlpack ZLIB::ZLIB)
foreach(folder IN ITEMS io export compatibility)
  target_compile_definitions(${folder}_test
                             PRIVATE STRATA_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/${folder}/data")
endforeach()
target_compile_definitions(tools_test
                           PRIVATE STRATA_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/export/data")
target_link_libraries(tools_test PRIVATE strata_commands)
target_link_libraries(compatibility_test PRIVATE strata_commands)
strata_add_program(save_release_files save_release_files.cpp)
target_link_libraries(save_release_files PRIVATE strata::opcheck)
set_target_properties(save_release_files PROPERTIES EXCLUDE_FROM_ALL ON)
add_subdirectory(conformance)
add_test(NAME docs.operators
         COMMAND ${CMAKE_COMMAND} -DCOMMAND=$<TARGET_FILE:strata_cli>
                 -DPAGE=${PROJECT_SOURCE_DIR}/docs/operators.md
                 -P ${PROJECT_SOURCE_DIR}/cmake/CheckOperatorManual.cmake)

# Each of these checks its own outcome.
foreach(example IN ITEMS backend clip_per_sample gaussian_process lora physics_informed quantized
                        recurrent repeat_operator state_space)
  add_test(NAME example.${example} COMMAND ${example})
endforeach()
add_test(NAME example.fuse_rms_norm COMMAND fuse_rms_norm)
add_test(NAME example.gpt COMMAND gpt ${PROJECT_SOURCE_DIR}/README.md 40)
set(classifier ${CMAKE_CURRENT_SOURCE_DIR}/export/data/classifier)
add_test(NAME example.fine_tune COMMAND fine_tune ${classifier}.pt2 head ${classifier}.npz tuned.pt2)

# strata_add_generation_test(NAME PATTERN options...). The greedy tokens are PyTorch's.
function(strata_add_generation_test name pattern)
  add_test(NAME example.generate.${name}
           COMMAND generate ${CMAKE_CURRENT_SOURCE_DIR}/export/data/decoder/in_place.pt2 --count 12
                   ${ARGN} 5 17 42 9)
  set_tests_properties(example.generate.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}")
endfunction()
set(greedy "^24 35 30 0 50 2 63 54 19 19 63 57\n")
strata_add_generation_test(greedy ${greedy})
strata_add_generation_test(top_k ${greedy} --temperature 5 --top-k 1)
strata_add_generation_test(top_p ${greedy} --temperature 5 --top-p 0.01)
strata_add_generation_test(sampled "^43 60 49 3 7 49 37 63 50 10 39 63\n" --temperature 2 --top-k 8 --top-p 0.9 --seed 1)
strata_add_generation_test(stop "^24 35 30\n" --stop 30)
strata_add_generation_test(full "the cache is full.*capacity of 16" --count 20)

add_subdirectory(fuzz)

if(NOT STRATA_SANITIZE)
  add_subdirectory(memory_tools)
endif()

if(BUILD_SHARED_LIBS)
  add_test(NAME exported_symbols
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:strata_strata>
                   -P ${PROJECT_SOURCE_DIR}/cmake/CheckExportedSymbols.cmake)
  add_subdirectory(plugins)
  add_dependencies(dispatch_test test_plugins)
  add_dependencies(tools_test test_plugins demo_plugin)
endif()

# So that the vector loops can be tried on each instruction set that the processor has.
target_link_libraries(kernels_test PRIVATE hwy::hwy)

if(TARGET strata::distributed)
  add_subdirectory(distributed)
endif()

if(TARGET strata::torch)
  add_subdirectory(bridge)
endif()

# `./dev package` builds the sources in consumer/. This target lets clang-tidy see them.
file(GLOB sources CONFIGURE_DEPENDS consumer/*.cpp)
add_library(consumer_sources OBJECT EXCLUDE_FROM_ALL ${sources})
strata_set_options(consumer_sources)
target_link_libraries(consumer_sources PRIVATE strata::testing
                                               $<TARGET_NAME_IF_EXISTS:strata::distributed>)
