# The one library that users link: every layer, the header that includes them all, and the call that
# registers their operators.
get_property(layers GLOBAL PROPERTY STRATA_LAYER_TARGETS)

add_library(strata_library src/builtins.cpp)
add_library(strata::strata ALIAS strata_library)
strata_set_options(strata_library)
set_target_properties(
  strata_library
  PROPERTIES OUTPUT_NAME strata
             POSITION_INDEPENDENT_CODE ON
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
             ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(strata_library PUBLIC include)
target_link_libraries(strata_library PUBLIC ${layers})
if(BUILD_SHARED_LIBS AND NOT APPLE)
  # Calls within the library bind directly, which small operators notice.
  target_link_options(strata_library PRIVATE LINKER:-Bsymbolic-functions)
endif()
