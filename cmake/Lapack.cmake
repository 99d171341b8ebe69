# Finds LAPACK, and decides whether to link it or to open it at its first use.
#
# OpenBLAS has 60 KiB of thread-local variables. In a program that links it, those come out of the
# stack of every thread, so that one of 64 KiB cannot even start. It also reserves 128 MiB for each
# core as it loads. So a shared OpenBLAS is opened, and any other LAPACK is linked.

set(BLA_SIZEOF_INTEGER 4) # As the kernels declare the routines.
find_package(LAPACK REQUIRED)

set(strata_links_lapack ON)
set(strata_opened_lapack "")
if(LAPACK_LIBRARIES MATCHES "^([^;]+)/(libopenblas[^/;]*\\.so)(;|$)" AND CMAKE_OBJDUMP)
  set(lapack_folder ${CMAKE_MATCH_1})
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${lapack_folder}/${CMAKE_MATCH_2}
                  OUTPUT_VARIABLE lapack_headers ERROR_QUIET)
  if(lapack_headers MATCHES "SONAME +([^\n]+)")
    set(strata_links_lapack OFF)
    set(strata_opened_lapack ${lapack_folder}/${CMAKE_MATCH_1})
  endif()
endif()
