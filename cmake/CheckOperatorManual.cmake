# cmake -DCOMMAND=strata -DPAGE=docs/operators.md -P CheckOperatorManual.cmake
execute_process(COMMAND ${COMMAND} ops --markdown OUTPUT_VARIABLE current COMMAND_ERROR_IS_FATAL ANY)
file(READ ${PAGE} committed)
if(NOT current STREQUAL committed)
  message(FATAL_ERROR "The page is out of date. Run: ${COMMAND} ops --markdown > ${PAGE}")
endif()
