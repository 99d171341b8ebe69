#include "register.h"

#include <strata/kernels/detail/register.h>

#include "integer/integer_products.h"
#include "products/narrow_kernels.h"
#include "simd/instruction_set.h"
#include "special/registration.h"

namespace strata {

void detail::register_cpu_kernels(Library& lib) {
  cpu::apply_instruction_set_limit();
  cpu::register_advanced_indexing_kernels(lib);
  cpu::register_attention_kernels(lib);
  cpu::register_batch_norm_kernels(lib);
  cpu::register_convolution_kernels(lib);
  cpu::register_copy_kernels(lib);
  cpu::register_embedding_kernels(lib);
  cpu::register_factory_kernels(lib);
  cpu::register_fft_kernels(lib);
  cpu::register_flip_kernel(lib);
  cpu::register_gather_kernels(lib);
  cpu::register_indexing_kernels(lib);
  cpu::register_integer_product_kernels(lib);
  cpu::register_layer_norm_kernels(lib);
  cpu::register_linalg_kernels(lib);
  cpu::register_loss_kernels(lib);
  cpu::register_matmul_kernels(lib);
  cpu::register_narrow_kernels(lib);
  cpu::register_norm_kernels(lib);
  cpu::register_optimizer_kernels(lib);
  cpu::register_pointwise_kernels(lib);
  cpu::register_pooling_kernels(lib);
  cpu::register_random_kernels(lib);
  cpu::register_reduction_kernels(lib);
  cpu::register_scan_kernels(lib);
  cpu::register_ctc_kernels(lib);
  cpu::register_fractional_pooling_kernel(lib);
  cpu::register_grouping_kernels(lib);
  cpu::register_number_kernels(lib);
  cpu::register_polynomial_loop(lib);
  cpu::register_rejection_sampling_kernels(lib);
  cpu::register_scalar_function_loops(lib);
  cpu::register_softmax_kernels(lib);
  cpu::register_sorting_kernels(lib);
}

}  // namespace strata
