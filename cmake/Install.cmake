# Install rules, the CMake package, and the files for pkg-config.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/strata)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME strata)

# strata_install(EXPORT_SET COMPONENT targets...). Each set can be loaded without the others'
# dependencies.
function(strata_install export_set component)
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  # So that the installed tree can be moved, and finds libraries that are not the system's.
  set_property(TARGET ${ARGN} APPEND PROPERTY INSTALL_RPATH $ORIGIN $ORIGIN/${lib_from_bin})
  set_property(TARGET ${ARGN} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${ARGN} EXPORT ${export_set} COMPONENT ${component}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${export_set} NAMESPACE strata:: DESTINATION ${package_folder}
          COMPONENT ${component})
endfunction()

# strata_install_pc(NAME COMPONENT REQUIRES LIBS)
function(strata_install_pc name component requires libs)
  set(folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH include_from_here ${folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/strata.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${component})
endfunction()

# The linker flags that a static library's users need for the imported targets that it links.
function(strata_static_flags out)
  set(files "")
  foreach(target IN LISTS ARGN)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "INTERFACE_LIBRARY")
      get_target_property(linked ${target} INTERFACE_LINK_LIBRARIES)
    else()
      get_target_property(linked ${target} LOCATION)
    endif()
    list(APPEND files ${linked})
  endforeach()
  set(flags "")
  foreach(file IN LISTS files)
    if(NOT BUILD_SHARED_LIBS AND file MATCHES "^(.+)/lib([^/]+)\\.(so|a)[.0-9]*$")
      list(APPEND flags -L${CMAKE_MATCH_1} -l${CMAKE_MATCH_2})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES flags)
  list(JOIN flags " " flags)
  set(${out} "${flags}" PARENT_SCOPE)
endfunction()

foreach(folder IN LISTS STRATA_LAYERS ITEMS umbrella capi testing)
  install(DIRECTORY ${folder}/include/ TYPE INCLUDE)
endforeach()
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

strata_install(strataTargets strata strata_strata strata_opcheck)
strata_static_flags(flags ${strata_linked_targets})
strata_install_pc(strata strata fmt "-lstrata ${flags}")
strata_install_pc(strata-opcheck strata strata -lstrata_opcheck)

strata_install(strataC strata strata_c)
if(BUILD_SHARED_LIBS)
  strata_install_pc(strata-c strata "" -lstrata_c)
else()
  # A C compiler links no C++ runtime by itself.
  strata_install_pc(strata-c strata fmt "-lstrata_c -lstrata ${flags} -lstdc++ -lm")
endif()

if(STRATA_BUILD_COMMAND)
  strata_install(strataCommand strata strata_cli)
endif()

if(TARGET strata_testing)
  strata_install(strataTesting strata strata_testing)
  strata_install_pc(strata-testing strata "strata-opcheck gmock"
                    "-Wl,-u,strata_schema_check_from_environment -lstrata_testing")
endif()

if(TARGET strata_distributed)
  install(DIRECTORY distributed/include/ TYPE INCLUDE COMPONENT distributed)
  strata_install(strataDistributed distributed strata_distributed)
  strata_static_flags(flags MPI::MPI_C)
  strata_install_pc(strata-distributed distributed strata "-lstrata_distributed ${flags}")
endif()

if(TARGET strata_torch)
  install(DIRECTORY bridge/include/ TYPE INCLUDE COMPONENT torch)
  strata_install(strataTorch torch strata_torch)
  get_target_property(flags strata_torch PKG_CONFIG_FLAGS)
  strata_install_pc(strata-torch torch strata "-lstrata_torch ${flags}")
  if(STRATA_BUILD_COMMAND)
    strata_install(strataTorchCommand torch strata_torch_cli)
  endif()
endif()

configure_package_config_file(cmake/strataConfig.cmake.in strataConfig.cmake
                              INSTALL_DESTINATION ${package_folder})
# Programs written for a release build with every later one.
write_basic_package_version_file(strataConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/strataConfig.cmake ${PROJECT_BINARY_DIR}/strataConfigVersion.cmake
              cmake/LinkedPackages.cmake cmake/FindSleef.cmake
        DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()
