# The one library that users link: every layer, the header that includes them all, and the call that
# registers their operators.
strata_add_library(strata src/builtins.cpp)
set_target_properties(strata_strata PROPERTIES OUTPUT_NAME strata)
foreach(layer IN LISTS STRATA_LAYERS)
  target_sources(strata_strata PRIVATE $<TARGET_OBJECTS:strata_${layer}>)
  target_include_directories(strata_strata
                             PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${layer}/include>)
endforeach()
target_link_libraries(strata_strata PUBLIC fmt::fmt ${strata_cxx_runtime}
                                    PRIVATE ${strata_linked_targets} ${CMAKE_DL_LIBS})
if(BUILD_SHARED_LIBS AND NOT APPLE)
  # Calls within the library bind directly, which small operators notice.
  target_link_options(strata_strata PRIVATE LINKER:-Bsymbolic-functions)
endif()
