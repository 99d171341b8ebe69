# cmake -DNM=nm -DLIBRARY=libstrata.so -P CheckExportedSymbols.cmake
# Fails if the library exports anything of a private namespace.
execute_process(COMMAND ${NM} --dynamic --demangle --defined-only ${LIBRARY}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES " strata::tanh\\(")
  message(FATAL_ERROR "The public function strata::tanh is not among the symbols of ${LIBRARY}")
endif()
if(symbols MATCHES " [A-Za-z] (strata::(autograd|cpu|planning|symbolic|N_[A-Z0-9]+)::[^\n]*)")
  message(FATAL_ERROR "A private symbol is exported: ${CMAKE_MATCH_1}")
endif()
