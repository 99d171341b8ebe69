find_package(CLI11 REQUIRED)

# All of the command but main(), so that tests can call it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(strata_commands STATIC ${sources})
strata_set_options(strata_commands)
strata_batch_sources(strata_commands)
target_include_directories(strata_commands PUBLIC src)
target_link_libraries(strata_commands PUBLIC strata::strata PRIVATE strata::opcheck CLI11::CLI11)
# Parsing a command line takes no time, but optimising CLI11 takes longer than any other file.
set_source_files_properties(src/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

include(${PROJECT_SOURCE_DIR}/cmake/DeclaredFunctions.cmake)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/include/strata/kernels/*.h
     ${PROJECT_SOURCE_DIR}/core/include/strata/core/promotion.h
     ${PROJECT_SOURCE_DIR}/ops/include/strata/kernels/linalg/low_level.h
     ${PROJECT_SOURCE_DIR}/modes/include/strata/modes/low_level.h
     ${PROJECT_SOURCE_DIR}/higher_order/include/strata/higher_order/*.h)
strata_list_functions(${CMAKE_CURRENT_BINARY_DIR}/declared_functions.inc ${headers})
target_include_directories(strata_commands PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

strata_add_program(strata_cli main.cpp)
set_target_properties(strata_cli PROPERTIES OUTPUT_NAME strata EXPORT_NAME command)
target_link_libraries(strata_cli PRIVATE strata_commands)

# The same command with the bridge, which `strata` hands over to when it is given an extension.
if(TARGET strata::torch)
  strata_add_program(strata_torch_cli torch_main.cpp)
  set_target_properties(strata_torch_cli PROPERTIES OUTPUT_NAME strata-torch EXPORT_NAME torch_command)
  target_link_libraries(strata_torch_cli PRIVATE strata_commands strata::torch)
endif()
