file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
strata_add_program(distributed_test ${sources})
target_link_libraries(distributed_test PRIVATE test_main strata::distributed)
strata_batch_sources(distributed_test)

strata_add_program(distributed_endings endings.cpp)
target_link_libraries(distributed_endings PRIVATE strata::distributed MPI::MPI_C)
target_compile_definitions(distributed_endings PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

# Open MPI is to stay on this machine, and to run as root, in a container and on few cores.
set(mpi_settings
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none OMP_NUM_THREADS=1)
# It does not free all that it allocates.
set(sanitizer_settings ASAN_OPTIONS=string_append::detect_leaks=0)

# strata_add_ranks_test(NAME RANKS PROGRAM arguments...) runs one rank without mpirun.
function(strata_add_ranks_test name ranks program)
  if(ranks GREATER 1)
    set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${MPIEXEC_PREFLAGS})
  endif()
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 180 ENVIRONMENT "${mpi_settings}"
                                          ENVIRONMENT_MODIFICATION "${sanitizer_settings}")
endfunction()

strata_add_ranks_test(distributed.alone 1 distributed_test --gtest_brief=1 --gtest_filter=-Discord.*)
strata_add_ranks_test(distributed.2_ranks 2 distributed_test --gtest_brief=1)
strata_add_ranks_test(distributed.3_ranks 3 distributed_test --gtest_brief=1)
strata_add_ranks_test(distributed.schema_check 2 distributed_test --gtest_brief=1)
set_property(TEST distributed.schema_check APPEND PROPERTY ENVIRONMENT STRATA_SCHEMA_CHECK=1)

foreach(ending IN ITEMS own_mpi exit stuck)
  strata_add_ranks_test(distributed.${ending} 2 distributed_endings ${ending})
endforeach()
set_tests_properties(distributed.exit PROPERTIES PASS_REGULAR_EXPRESSION "rank 1 has left")
set_tests_properties(distributed.stuck PROPERTIES PASS_REGULAR_EXPRESSION "not every rank answered")

strata_add_ranks_test(example.data_parallel 2 data_parallel)
