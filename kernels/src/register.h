#pragma once

#include <strata/dispatch/library.h>

// Each adds the CPU's kernels to operators that ops/ has defined.
namespace strata::cpu {

void register_pointwise_kernels(Library& lib);

void register_copy_kernels(Library& lib);
void register_factory_kernels(Library& lib);
void register_random_kernels(Library& lib);
void register_reduction_kernels(Library& lib);

void register_convolution_kernels(Library& lib);

}  // namespace strata::cpu
