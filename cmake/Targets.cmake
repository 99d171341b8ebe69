# How Strata's targets are declared. Flags are set on each target, so that none reaches a project
# that adds Strata as a subdirectory.

function(strata_set_options target)
  file(RELATIVE_PATH source_from_build ${CMAKE_BINARY_DIR} ${PROJECT_SOURCE_DIR})
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(
    ${target}
    PRIVATE -Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Woverloaded-virtual
            $<$<BOOL:${STRATA_WARNINGS_AS_ERRORS}>:-Werror>
            # GCC 12 reports these falsely inside std::string, std::optional and inline buffers.
            $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
            # Registrations record their file. Keep it relative to the checkout, also where ccache
            # has made it relative to the build folder.
            -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= -fmacro-prefix-map=${source_from_build}=)
  if(STRATA_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${STRATA_SANITIZE}
                                             -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${STRATA_SANITIZE})
  endif()
endfunction()

# strata_precompile(TARGET [headers...]) precompiles the outside headers that nearly every file
# includes, which saves a third of the build. Strata's own stay out, so editing them never rebuilds it.
function(strata_precompile target)
  target_precompile_headers(
    ${target} PRIVATE <fmt/format.h> <algorithm> <atomic> <functional> <map> <memory> <mutex>
    <optional> <span> <string> <variant> <vector> ${ARGN})
  # ccache needs this to see through a precompiled header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endfunction()

# strata_add_layer(NAME [PRIVATE libraries...]) declares the calling folder as the next layer.
function(strata_add_layer name)
  set(target strata_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(${target} OBJECT ${sources})
  strata_set_options(${target})
  strata_precompile(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -fno-plt)
  target_include_directories(${target} PUBLIC include PRIVATE src)
  get_property(earlier_layers GLOBAL PROPERTY STRATA_LAYER_TARGETS)
  target_link_libraries(${target} PUBLIC ${earlier_layers} ${ARGN})
  set_property(GLOBAL APPEND PROPERTY STRATA_LAYER_TARGETS ${target})
endfunction()

# strata_add_program(NAME sources...) builds a program against the library, into bin/.
function(strata_add_program target)
  add_executable(${target} ${ARGN})
  strata_set_options(${target})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(${target} PRIVATE strata::strata)
endfunction()

# strata_add_plugin(NAME sources...) builds a plugin, which may add to the op database, into lib/.
function(strata_add_plugin target)
  add_library(${target} MODULE ${ARGN})
  strata_set_options(${target})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_link_libraries(${target} PRIVATE strata::opcheck)
endfunction()
