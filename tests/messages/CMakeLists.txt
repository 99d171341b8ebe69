# Common mistakes in using the templates. The build compiles their corrected twins.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(corrected_mistakes OBJECT ${sources})
strata_set_options(corrected_mistakes)
target_link_libraries(corrected_mistakes PRIVATE strata::strata)
target_compile_options(corrected_mistakes PRIVATE -O0)

# Clang quotes the source at each step of an instantiation, which takes three lines for GCC's one.
set(most_lines 45)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(most_lines 20)
endif()
add_test(NAME messages
         COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DSOURCES=${sources}"
                 "-DINCLUDES=$<TARGET_PROPERTY:corrected_mistakes,INCLUDE_DIRECTORIES>"
                 -DMOST_LINES=${most_lines}
                 -DWORK=${CMAKE_CURRENT_BINARY_DIR}/precompiled
                 -P ${PROJECT_SOURCE_DIR}/cmake/CheckMessages.cmake)
