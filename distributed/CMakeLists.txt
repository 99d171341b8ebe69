# Collectives and data-parallel training. It is a library of its own, so that only the programs that
# use it depend on MPI.
set(STRATA_DISTRIBUTED AUTO CACHE STRING "Build strata::distributed: ON, OFF, or AUTO if MPI is found")
set_property(CACHE STRATA_DISTRIBUTED PROPERTY STRINGS AUTO ON OFF)

if(STRATA_DISTRIBUTED STREQUAL "AUTO")
  find_package(MPI 3.0 QUIET COMPONENTS C GLOBAL)
  if(NOT MPI_C_FOUND)
    message(STATUS "MPI was not found, so strata::distributed is left out")
    return()
  endif()
elseif(STRATA_DISTRIBUTED)
  find_package(MPI 3.0 REQUIRED COMPONENTS C GLOBAL)
else()
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
strata_add_library(distributed ${sources})
strata_batch_sources(strata_distributed)
target_link_libraries(strata_distributed PUBLIC strata::strata PRIVATE MPI::MPI_C)
# Otherwise mpi.h brings in C++ bindings, which need a further library.
target_compile_definitions(strata_distributed PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
