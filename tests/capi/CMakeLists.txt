set(data ${PROJECT_SOURCE_DIR}/tests/export/data)

strata_add_program(capi_test capi_test.cpp)
target_link_libraries(capi_test PRIVATE test_main strata::c)
add_test(NAME capi COMMAND capi_test --gtest_brief=1)

add_executable(capi_decode decode.c)
set_target_properties(capi_decode PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(capi_decode PRIVATE -Wall -Wextra -Wpedantic -Wstrict-prototypes
                                           $<$<BOOL:${STRATA_WARNINGS_AS_ERRORS}>:-Werror>)
target_link_libraries(capi_decode PRIVATE strata::c)
if(STRATA_SANITIZE) # Only the C++ driver brings the whole of a sanitizer's runtime.
  set_target_properties(capi_decode PROPERTIES LINKER_LANGUAGE CXX)
endif()
add_test(NAME capi.c COMMAND capi_decode ${data}/decoder/in_place.pt2)

# A sanitizer's runtime has to be in a process from its start.
if(BUILD_SHARED_LIBS AND NOT STRATA_SANITIZE)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  add_test(NAME capi.ctypes
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/decode_with_ctypes.py
                   $<TARGET_FILE:strata_c> ${data}/decoder/functional.pt2)
endif()
