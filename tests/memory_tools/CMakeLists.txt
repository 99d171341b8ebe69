# A program as a user builds it: for a memory checker, against a library that was built for none.
include(CheckCXXSourceCompiles)

function(strata_add_watched_program target)
  strata_add_program(${target} watched_program.cpp)
  target_compile_options(${target} PRIVATE -O0)
endfunction()

set(CMAKE_REQUIRED_LINK_OPTIONS -fsanitize=address)
check_cxx_source_compiles("int main() {}" STRATA_HAS_ASAN)
if(STRATA_HAS_ASAN)
  strata_add_watched_program(watched_by_asan)
  target_compile_options(watched_by_asan PRIVATE -fsanitize=address)
  target_link_options(watched_by_asan PRIVATE -fsanitize=address)
  add_test(NAME memory_tools.asan COMMAND watched_by_asan)
endif()

find_program(STRATA_VALGRIND valgrind)
find_path(STRATA_VALGRIND_HEADERS valgrind/memcheck.h)
if(STRATA_VALGRIND AND STRATA_VALGRIND_HEADERS)
  strata_add_watched_program(watched_by_valgrind)
  target_compile_definitions(watched_by_valgrind PRIVATE STRATA_TEST_VALGRIND)
  target_include_directories(watched_by_valgrind SYSTEM PRIVATE ${STRATA_VALGRIND_HEADERS})
  add_test(NAME memory_tools.valgrind
           COMMAND ${STRATA_VALGRIND} --quiet --error-exitcode=1 --leak-check=full
                   $<TARGET_FILE:watched_by_valgrind>)
  # OpenMP's threads outlive main, and Valgrind counts their thread-local tables as possibly lost.
  set_tests_properties(memory_tools.valgrind PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
endif()
