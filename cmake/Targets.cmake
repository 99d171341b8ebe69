# How Strata's targets are declared. Flags are set on each target, so that none reaches a project
# that adds Strata as a subdirectory.

function(strata_set_options target)
  file(RELATIVE_PATH source_from_build ${CMAKE_BINARY_DIR} ${PROJECT_SOURCE_DIR})
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(
    ${target}
    PRIVATE $<$<CONFIG:>:-O2> # A build without a type should not be a slow one.
            -Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Woverloaded-virtual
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

# strata_batch_sources(TARGET) compiles a dozen sources as one, since each would spend half of its
# time on the same headers and templates. The private names of a target's sources must differ.
function(strata_batch_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${STRATA_UNITY_BUILD}
                                             UNITY_BUILD_BATCH_SIZE 12)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(
      ${target}
      PRIVATE -Wno-subobject-linkage # GCC takes the sources of a batch for headers.
              # Below 1 GiB it then collects no garbage, which would take a tenth of its time.
              --param=ggc-min-heapsize=1048576)
  endif()
endfunction()

# strata_add_layer(NAME [libraries...]) declares the calling folder as the next layer.
function(strata_add_layer name)
  set(target strata_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(${target} OBJECT ${sources})
  strata_set_options(${target})
  strata_batch_sources(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -fno-plt
                                           $<$<BOOL:${STRATA_FUZZ}>:-fsanitize=fuzzer-no-link>)
  get_property(earlier_folders GLOBAL PROPERTY STRATA_INCLUDE_FOLDERS)
  target_include_directories(${target} PRIVATE include src ${earlier_folders})
  target_link_libraries(${target} PRIVATE fmt::fmt ${ARGN})
  set_property(GLOBAL APPEND PROPERTY STRATA_INCLUDE_FOLDERS ${CMAKE_CURRENT_SOURCE_DIR}/include)
endfunction()

# strata_add_library(NAME [STATIC] sources...) builds strata::NAME, which users link, into lib/.
# Its headers are those in the calling folder's include/.
function(strata_add_library name)
  set(target strata_${name})
  add_library(${target} ${ARGN})
  add_library(strata::${name} ALIAS ${target})
  strata_set_options(${target})
  set_target_properties(
    ${target}
    PROPERTIES EXPORT_NAME ${name}
               POSITION_INDEPENDENT_CODE ON
               CXX_VISIBILITY_PRESET hidden # Public headers export what they declare.
               VISIBILITY_INLINES_HIDDEN ON
               VERSION ${PROJECT_VERSION}
               # Headers hold inline code, so a program is built again for each minor version.
               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
               ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT STRATA_INSTALL)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON) # Built only if it is linked.
  endif()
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
