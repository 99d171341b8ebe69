#pragma once

#include <strata/dispatch/library.h>

// One for each file of kernels for special functions, statistics and the like.
namespace strata::cpu {

void register_ctc_kernels(Library& lib);
void register_fractional_pooling_kernel(Library& lib);
void register_grouping_kernels(Library& lib);
void register_number_kernels(Library& lib);
void register_polynomial_loop(Library& lib);
void register_rejection_sampling_kernels(Library& lib);
void register_scalar_function_loops(Library& lib);

}  // namespace strata::cpu
