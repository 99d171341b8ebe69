# cmake -DROOT=checkout -P CheckRuleManual.cmake
# Fails if docs/rules.md has no table row for a tag, a ready-made batch rule or a part of one.
cmake_minimum_required(VERSION 3.25)

file(READ ${ROOT}/docs/rules.md page)

# The group in `pattern` is a name that `header` declares.
function(require_rows header pattern)
  file(READ ${ROOT}/${header} text)
  string(REGEX MATCHALL "${pattern}" names "${text}")
  if(names STREQUAL "")
    message(SEND_ERROR "${header} declares nothing like '${pattern}'")
  endif()
  list(TRANSFORM names REPLACE "${pattern}" "\\1")
  foreach(name IN LISTS names)
    if(NOT page MATCHES "\n\\| `${name}[`(]")
      message(SEND_ERROR "docs/rules.md has no row for `${name}`, from ${header}")
    endif()
  endforeach()
endfunction()

require_rows(dispatch/include/strata/dispatch/tag.h "\n  ([a-z0-9_]+)[ 0-9=]*,")
require_rows(ops/include/strata/kernels/batching.h " [A-Z][A-Za-z]*&? ([a-z0-9_]+)\\(")
