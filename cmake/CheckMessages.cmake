# cmake -DCOMPILER=g++ -DMOST_LINES=20 -DSOURCES=files -DINCLUDES=folders -DWORK=folder [-DONLY=regex]
#       -P CheckMessages.cmake
# Compiles each mistake that a line "#elif defined(NAME)  // words" begins. Fails unless the compiler
# gives one short error, which has those words and leads back to the source.
cmake_minimum_required(VERSION 3.25)

set(ENV{LC_ALL} C)
list(FILTER INCLUDES EXCLUDE REGEX "^(/usr/include)?$")
list(TRANSFORM INCLUDES PREPEND -I)
set(compile ${COMPILER} -std=c++20 -Wall -Wextra ${INCLUDES})

# Otherwise each case would spend seconds on the same headers.
file(WRITE ${WORK}/all.h "#include <strata/strata.h>\n")
execute_process(COMMAND ${compile} -x c++-header ${WORK}/all.h -o ${WORK}/all.h.gch
                COMMAND_ERROR_IS_FATAL ANY)

set(count 0)
foreach(source IN LISTS SOURCES)
  file(STRINGS ${source} cases REGEX "^#elif .*${ONLY}")
  foreach(case IN LISTS cases)
    if(NOT case MATCHES "^#elif defined\\(([A-Z_]+)\\) +// (.+)")
      message(FATAL_ERROR "${source}: '${case}' does not say what error it expects")
    endif()
    set(name ${CMAKE_MATCH_1})
    set(words "${CMAKE_MATCH_2}")
    execute_process(COMMAND ${compile} -fsyntax-only -include ${WORK}/all.h -DMISTAKE -D${name} ${source}
                    ERROR_VARIABLE output)
    string(REGEX MATCHALL "error: " errors "${output}")
    string(REGEX MATCHALL "\n" lines "${output}")
    list(LENGTH errors errors)
    list(LENGTH lines lines)
    # Quoted source lines do not count: they may show the words of an assertion that held.
    string(REGEX REPLACE "\n *[0-9]* \\|[^\n]*" "" said "${output}")
    string(FIND "${said}" "${words}" words_at)
    string(FIND "${said}" "${source}:" source_at)
    message(STATUS "${name}: ${lines} lines")
    if(NOT errors EQUAL 1 OR lines GREATER MOST_LINES OR words_at EQUAL -1 OR source_at EQUAL -1)
      message(NOTICE "${output}")
      message(SEND_ERROR "${name} gave ${errors} errors in ${lines} lines. It must give one in at most "
                         "${MOST_LINES}, which says '${words}' and names the line of the mistake.")
    endif()
    math(EXPR count "${count} + 1")
  endforeach()
endforeach()

file(REMOVE ${WORK}/all.h.gch) # It is hundreds of megabytes.
if(count EQUAL 0)
  message(FATAL_ERROR "There is no mistake to compile in ${SOURCES}")
endif()
