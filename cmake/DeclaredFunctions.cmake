# strata_list_functions(OUTPUT headers...) writes, as a string literal, a line "header function" for
# each function that the headers declare outside a class. The manual and its test so follow the
# headers themselves, and nobody keeps a list.
function(strata_list_functions output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  # clang-format starts such a declaration in the first column, and indents all that is nested.
  set(start "\n[A-Za-z][^\n(={;]*[ \n]")
  set(name "(operator[^ (]+|[A-Za-z_][A-Za-z0-9_]*)")
  set(lines "")
  foreach(header IN LISTS ARGN)
    file(READ ${header} text)
    string(REPLACE "[[nodiscard]] " "" text "${text}")
    string(REGEX MATCHALL "${start}${name}\\(" declarations "${text}")
    string(REGEX REPLACE ".*/include/strata/" "" path ${header})
    list(TRANSFORM declarations REPLACE "${start}${name}\\(" "\"${path} \\1\\\\n\"\n")
    list(REMOVE_DUPLICATES declarations)
    string(APPEND lines ${declarations})
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "${lines}" @ONLY)
endfunction()
