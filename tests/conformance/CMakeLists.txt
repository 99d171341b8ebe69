# Cases recorded from PyTorch are too many to keep here, so these tests run only if given a folder.
set(STRATA_CONFORMANCE_DIR "" CACHE PATH "A folder of recorded calls, with a schemas.txt")

strata_add_program(conformance_schemas schemas.cpp)

if(STRATA_CONFORMANCE_DIR)
  add_test(NAME conformance.schemas COMMAND conformance_schemas
                                            ${STRATA_CONFORMANCE_DIR}/schemas.txt)
  foreach(under IN ITEMS eager schema-check fake functionalize trace vmap jvp compile)
    add_test(NAME conformance.${under} COMMAND strata_cli replay --under ${under}
                                               ${STRATA_CONFORMANCE_DIR})
    set_tests_properties(conformance.${under} PROPERTIES FAIL_REGULAR_EXPRESSION
                                                         "[1-9][0-9]* (skipped|took the loop)")
  endforeach()
  strata_add_limited_tests(conformance strata_cli replay ${STRATA_CONFORMANCE_DIR})
endif()

# The same goes for models exported from PyTorch. models.cpp says what each one's folder holds.
set(STRATA_MODELS_DIR "" CACHE PATH "A folder with a folder for each exported model")

strata_add_program(conformance_model models.cpp)
target_include_directories(conformance_model PRIVATE ..)
target_compile_options(conformance_model PRIVATE -O0)
target_link_libraries(conformance_model PRIVATE strata_commands nlohmann_json::nlohmann_json)

if(STRATA_MODELS_DIR AND BUILD_SHARED_LIBS)
  file(GLOB models CONFIGURE_DEPENDS ${STRATA_MODELS_DIR}/*/model.pt2)
  if(NOT models)
    message(FATAL_ERROR "no folder in ${STRATA_MODELS_DIR} holds a model.pt2")
  endif()
  foreach(model IN LISTS models)
    cmake_path(GET model PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    add_test(NAME model.${name} COMMAND conformance_model ${folder} $<TARGET_FILE:demo_plugin>)
  endforeach()
endif()
