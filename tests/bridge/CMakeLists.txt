# `./dev bridge` builds torch_test and runs the tests whose names begin with torch.

# strata_add_extension(NAME SOURCE [libraries...]) builds lib/libNAME_extension.so.
function(strata_add_extension name source)
  add_library(${name}_extension SHARED ${source})
  strata_set_options(${name}_extension)
  target_compile_options(${name}_extension PRIVATE -O0 -Wno-pedantic) # libtorch uses __COUNTER__.
  target_link_libraries(${name}_extension PRIVATE ${ARGN})
  set_target_properties(${name}_extension PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(torch_test ${name}_extension)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
strata_add_program(torch_test ${sources})
strata_batch_sources(torch_test)
target_link_libraries(torch_test PRIVATE test_main strata::torch)
strata_add_plugin(entries_plugin extensions/entries_plugin.cpp)
add_dependencies(torch_test strata_cli strata_torch_cli entries_plugin)

strata_add_extension(norms ${PROJECT_SOURCE_DIR}/examples/torch_extension/norms.cpp strata_libtorch)
strata_add_extension(kinds extensions/kinds.cpp strata_libtorch)
strata_add_extension(stable extensions/stable.cpp strata_libtorch)
strata_add_extension(mixed_openmp extensions/mixed_openmp.cpp)
strata_add_extension(other_onednn extensions/other_onednn.cpp)
strata_add_extension(uses_other_onednn extensions/uses_other_onednn.cpp other_onednn_extension)
foreach(name IN ITEMS norms kinds) # As PyTorch builds extensions.
  target_compile_options(${name}_extension PRIVATE -fopenmp)
  target_link_options(${name}_extension PRIVATE -fopenmp)
endforeach()

get_target_property(torch_folder strata_libtorch FOLDER_OF_LIBRARIES)
if(EXISTS ${torch_folder}/libtorch_python.so)
  target_link_libraries(stable_extension PRIVATE -Wl,--no-as-needed ${torch_folder}/libtorch_python.so)
  set_target_properties(stable_extension PROPERTIES SKIP_BUILD_RPATH ON)
endif()

set(test torch_test --gtest_brief=1)
add_test(NAME torch COMMAND ${test} --gtest_filter=-Exported*:Linked*)

if(EXISTS ${torch_folder}/../bin/python)
  add_test(NAME torch.export
           COMMAND ${torch_folder}/../bin/python -B ${CMAKE_CURRENT_SOURCE_DIR}/export_model.py
                   $<TARGET_FILE:kinds_extension> ${PROJECT_BINARY_DIR}/lib)
  add_test(NAME torch.exported COMMAND ${test} --gtest_filter=Exported*)
  set_tests_properties(torch.export PROPERTIES FIXTURES_SETUP exported_model)
  set_tests_properties(torch.exported PROPERTIES FIXTURES_REQUIRED exported_model)
endif()

# The other orders in which a process may come by its libraries: libtorch before Strata, as when a
# program links an extension; and libtorch's OpenMP runtime before all.
set(preload "")
if(EXISTS ${torch_folder}/libstdc++.so)
  set(preload ${torch_folder}/libstdc++.so.6:)
endif()
add_test(NAME torch.libtorch_first COMMAND ${test} --gtest_filter=Runtimes*:Linked*)
set_tests_properties(
  torch.libtorch_first
  PROPERTIES ENVIRONMENT
             LD_PRELOAD=${preload}${torch_folder}/libtorch_cpu.so:$<TARGET_FILE:norms_extension>)
if(EXISTS ${torch_folder}/libgomp.so.1)
  add_test(NAME torch.one_runtime COMMAND ${test} --gtest_filter=Runtimes*:Rules*)
  set_tests_properties(torch.one_runtime PROPERTIES ENVIRONMENT LD_PRELOAD=${torch_folder}/libgomp.so.1)
endif()
