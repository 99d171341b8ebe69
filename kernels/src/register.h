#pragma once

#include <strata/dispatch/library.h>

// Each adds the CPU's kernels to operators that ops/ has defined.
namespace strata::cpu {

void register_advanced_indexing_kernels(Library& lib);
void register_attention_kernels(Library& lib);
void register_batch_norm_kernels(Library& lib);
void register_convolution_kernels(Library& lib);
void register_copy_kernels(Library& lib);
void register_embedding_kernels(Library& lib);
void register_factory_kernels(Library& lib);
void register_fft_kernels(Library& lib);
void register_flip_kernel(Library& lib);
void register_gather_kernels(Library& lib);
void register_indexing_kernels(Library& lib);
void register_layer_norm_kernels(Library& lib);
void register_loss_kernels(Library& lib);
void register_linalg_kernels(Library& lib);
void register_matmul_kernels(Library& lib);
void register_norm_kernels(Library& lib);
void register_optimizer_kernels(Library& lib);
void register_pointwise_kernels(Library& lib);
void register_pooling_kernels(Library& lib);
void register_random_kernels(Library& lib);
void register_reduction_kernels(Library& lib);
void register_scan_kernels(Library& lib);
void register_softmax_kernels(Library& lib);
void register_sorting_kernels(Library& lib);

}  // namespace strata::cpu
