# The bridge to libtorch. It is built only where that is found, and nothing else depends on it.
find_path(torch_headers torch/headeronly/version.h HINTS ${STRATA_PEER}/include NO_CACHE)
if(NOT torch_headers OR NOT BUILD_SHARED_LIBS)
  message(STATUS "strata::torch is left out, as it needs libtorch and shared libraries")
  return()
endif()
file(READ ${torch_headers}/torch/headeronly/version.h torch_version)
string(REGEX MATCH "VERSION_MAJOR ([0-9]+).*define TORCH_VERSION_MINOR ([0-9]+)" unused "${torch_version}")
set(torch_version ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
find_library(torch_cpu torch_cpu HINTS ${torch_headers}/../lib NO_CACHE)
if(NOT torch_cpu OR torch_version VERSION_LESS 2.14)
  message(STATUS "strata::torch is left out, as it needs libtorch 2.14 and found ${torch_version}")
  return()
endif()
cmake_path(GET torch_cpu PARENT_PATH torch_folder)

# What an extension is built with. A conda environment also has headers of fmt and OpenMP, which
# must not come before those that Strata was built with.
add_library(strata_libtorch INTERFACE IMPORTED GLOBAL)
target_compile_options(strata_libtorch INTERFACE -idirafter${torch_headers})
target_link_libraries(strata_libtorch INTERFACE ${torch_cpu} ${torch_folder}/libc10.so)
set_target_properties(strata_libtorch PROPERTIES FOLDER_OF_LIBRARIES ${torch_folder})

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
strata_add_library(torch SHARED ${sources})
strata_batch_sources(strata_torch)
target_link_libraries(strata_torch PUBLIC strata::strata PRIVATE strata_libtorch ${CMAKE_DL_LIBS})
# The linker would look for libtorch's own dependencies among the system's older libraries.
target_link_options(strata_torch PUBLIC LINKER:--allow-shlib-undefined)
set(flags -Wl,--allow-shlib-undefined)
# A process has one C++ runtime, chosen as it starts, and libtorch's may be newer than the system's.
if(EXISTS ${torch_folder}/libstdc++.so)
  target_link_libraries(strata_torch PUBLIC ${torch_folder}/libstdc++.so)
  string(APPEND flags " -Wl,-rpath,${torch_folder}")
endif()
set_target_properties(strata_torch PROPERTIES PKG_CONFIG_FLAGS ${flags})
