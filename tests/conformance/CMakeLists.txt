# Cases recorded from PyTorch are too many to keep here, so these tests run only if given a folder.
set(STRATA_CONFORMANCE_DIR "" CACHE PATH "A folder of recorded calls, with a schemas.txt")

strata_add_program(conformance_schemas schemas.cpp)

if(STRATA_CONFORMANCE_DIR)
  add_test(NAME conformance.schemas COMMAND conformance_schemas
                                            ${STRATA_CONFORMANCE_DIR}/schemas.txt)
  foreach(under IN ITEMS eager schema-check fake functionalize trace vmap jvp)
    add_test(NAME conformance.${under} COMMAND strata_cli replay --under ${under}
                                               ${STRATA_CONFORMANCE_DIR})
    set_tests_properties(conformance.${under} PROPERTIES FAIL_REGULAR_EXPRESSION
                                                         "[1-9][0-9]* (skipped|took the loop)")
  endforeach()
  strata_add_limited_tests(conformance strata_cli replay ${STRATA_CONFORMANCE_DIR})
endif()
