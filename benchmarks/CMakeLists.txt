find_package(benchmark REQUIRED)

set(rows_of_both shared_rows.cpp fft_rows.cpp linalg_rows.cpp)

strata_add_program(strata_bench main.cpp ${rows_of_both} strata/lapack_rows.cpp
                   strata/onednn_rows.cpp strata/own_rows.cpp strata/program_rows.cpp)
target_include_directories(strata_bench PRIVATE . strata)
target_link_libraries(strata_bench PRIVATE strata::opcheck benchmark::benchmark DNNL::dnnl
                                           LAPACK::LAPACK)

strata_add_program(decode_bench decode_bench.cpp)
strata_add_program(checkpoint_memory checkpoint_memory.cpp)
strata_add_program(map_memory map_memory.cpp)

if(NOT STRATA_PEER)
  return()
endif()
if(NOT EXISTS ${STRATA_PEER}/include/torch/library.h)
  message(FATAL_ERROR "STRATA_PEER is '${STRATA_PEER}', which has no include/torch/library.h. "
                      "It should be a conda environment with pytorch-cpu.")
endif()

# A program of its own, since libtorch brings another oneDNN and another OpenMP runtime.
add_executable(libtorch_bench EXCLUDE_FROM_ALL main.cpp ${rows_of_both} libtorch/own_rows.cpp)
target_compile_features(libtorch_bench PRIVATE cxx_std_20)
set_target_properties(libtorch_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_include_directories(libtorch_bench PRIVATE . libtorch)
target_include_directories(libtorch_bench SYSTEM PRIVATE ${STRATA_PEER}/include
                                                 ${STRATA_PEER}/include/torch/csrc/api/include)
target_link_directories(libtorch_bench PRIVATE ${STRATA_PEER}/lib)
target_link_libraries(libtorch_bench PRIVATE benchmark::benchmark torch_cpu c10)
target_link_options(libtorch_bench PRIVATE LINKER:--allow-shlib-undefined)
