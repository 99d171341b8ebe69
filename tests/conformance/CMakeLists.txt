# Cases recorded from PyTorch are too many to keep here, so these tests run only if given a folder.
set(STRATA_CONFORMANCE_DIR "" CACHE STRING
    "Folders of recorded calls, each with a schemas.txt, with colons between them")

strata_add_program(conformance_schemas schemas.cpp)

string(REPLACE ":" ";" corpora "${STRATA_CONFORMANCE_DIR}")
foreach(corpus IN LISTS corpora)
  cmake_path(GET corpus FILENAME name)
  add_test(NAME ${name}.schemas COMMAND conformance_schemas ${corpus}/schemas.txt)
  foreach(under IN ITEMS eager schema-check fake functionalize trace vmap jvp compile)
    add_test(NAME ${name}.${under} COMMAND strata_cli replay --under ${under} ${corpus})
    set_tests_properties(${name}.${under} PROPERTIES FAIL_REGULAR_EXPRESSION
                                                     "[1-9][0-9]* (skipped|took the loop)")
  endforeach()
  strata_add_limited_tests(${name} strata_cli replay ${corpus})
endforeach()

# The same goes for models exported from PyTorch. models.cpp says what each one's folder holds.
set(STRATA_MODELS_DIR "" CACHE STRING
    "Folders of one exported model, or of such folders, with colons between them")

strata_add_program(conformance_model models.cpp)
target_include_directories(conformance_model PRIVATE ..)
target_compile_options(conformance_model PRIVATE -O0)
target_link_libraries(conformance_model PRIVATE strata_commands nlohmann_json::nlohmann_json)

string(REPLACE ":" ";" collections "${STRATA_MODELS_DIR}")
if(NOT BUILD_SHARED_LIBS) # They need the plugin.
  set(collections "")
endif()
foreach(collection IN LISTS collections)
  file(GLOB models CONFIGURE_DEPENDS ${collection}/model.pt2 ${collection}/*/model.pt2)
  if(NOT models)
    message(FATAL_ERROR "neither ${collection} nor a folder in it holds a model.pt2")
  endif()
  foreach(model IN LISTS models)
    cmake_path(GET model PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    add_test(NAME model.${name} COMMAND conformance_model ${folder} $<TARGET_FILE:demo_plugin>)
  endforeach()
endforeach()
