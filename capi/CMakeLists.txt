# The C interface. It is a library of its own, so that only its users need DLPack's header, and they
# need none of Strata's C++ headers.
strata_add_library(c src/instances.cpp src/programs.cpp src/status.cpp)
strata_batch_sources(strata_c)
target_link_libraries(strata_c PUBLIC dlpack::dlpack PRIVATE strata::strata)
