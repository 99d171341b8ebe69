strata_add_layer(dispatch ${CMAKE_DL_LIBS})
set_source_files_properties(
  src/plugin.cpp PROPERTIES COMPILE_DEFINITIONS STRATA_PROJECT_VERSION="${PROJECT_VERSION}")
