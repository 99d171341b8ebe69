# With STRATA_FUZZ these are libFuzzer's programs. Without, they only replay the files in inputs/.
add_library(fuzz_support OBJECT support.cpp $<$<NOT:$<BOOL:${STRATA_FUZZ}>>:replay_main.cpp>)
strata_set_options(fuzz_support)
target_link_libraries(fuzz_support PUBLIC strata::strata ZLIB::ZLIB)
target_compile_options(fuzz_support PUBLIC -O0)

add_custom_target(fuzzers)
foreach(name IN ITEMS idx numpy pickle pt2 recorded_call safetensors schema shards size_expression)
  strata_add_program(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  target_link_options(fuzz_${name} PRIVATE $<$<BOOL:${STRATA_FUZZ}>:-fsanitize=fuzzer>)
  add_dependencies(fuzzers fuzz_${name})
  add_test(NAME fuzz.${name} COMMAND fuzz_${name} $<$<BOOL:${STRATA_FUZZ}>:-runs=0>
                                     ${CMAKE_CURRENT_SOURCE_DIR}/inputs/${name}
           COMMAND_EXPAND_LISTS)
endforeach()

# The parser of expressions has no public header.
target_include_directories(fuzz_size_expression PRIVATE ${PROJECT_SOURCE_DIR}/export/src)
