#include <strata/ops/detail/register.h>

#include "builtin.h"
#include "fft/fft_ops.h"
#include "linalg/define_linalg.h"
#include "products/narrow.h"
#include "quantization/quantization.h"
#include "special/definitions.h"

namespace strata {

void detail::register_operators(Library& aten, Library& strata, Library& quantized) {
  Builtins libs{aten, strata};
  define_activation_ops(libs);
  define_advanced_indexing_ops(libs);
  define_arithmetic_ops(libs);
  define_as_strided_ops(libs);
  define_attention_ops(libs);
  define_bound_ops(libs);
  define_column_ops(libs);
  define_convolution_ops(libs);
  define_copy_ops(libs);
  define_cumulative_ops(libs);
  define_division_ops(libs);
  define_einsum_ops(libs);
  define_elementary_ops(libs);
  define_embedding_ops(libs);
  define_extreme_ops(libs);
  define_factory_ops(libs);
  define_fft_composite_ops(libs);
  define_fft_primitive_ops(libs);
  define_gather_ops(libs);
  define_grid_sampling_ops(libs);
  define_index_composite_ops(libs);
  define_indexing_ops(libs);
  define_joining_ops(libs);
  define_layer_norm_ops(libs);
  define_linalg_ops(libs);
  define_logic_ops(libs);
  define_loss_ops(libs);
  define_matmul_ops(libs);
  define_metadata_ops(libs);
  define_narrow_ops(libs);
  define_norm_ops(libs);
  define_normalization_ops(libs);
  define_optimizer_ops(libs);
  define_padding_ops(libs);
  define_pooling_ops(libs);
  define_printing_ops(libs);
  define_random_ops(libs);
  define_rearranging_ops(libs);
  define_rectifier_ops(libs);
  define_reduction_ops(libs);
  define_reshaping_ops(libs);
  define_dimension_ops(libs);
  define_rounding_ops(libs);
  define_sampling_ops(libs);
  define_short_time_ops(libs);
  define_slicing_ops(libs);
  define_softmax_ops(libs);
  define_sorting_ops(libs);
  define_trigonometric_ops(libs);
  define_trilinear_ops(libs);
  define_upsampling_ops(libs);
  define_window_ops(libs);
  // Some of these derive forms from operators above, and the synonyms from any.
  define_activation_composite_ops(libs);
  define_joining_composite_ops(libs);
  define_attention_form_ops(libs);
  define_counting_ops(libs);
  define_elementwise_loss_ops(libs);
  define_factory_composite_ops(libs);
  define_formula_ops(libs);
  define_margin_loss_ops(libs);
  define_norm_composite_ops(libs);
  define_pooling_composite_ops(libs);
  define_product_ops(libs);
  define_recurrent_ops(libs);
  define_cumulative_extreme_ops(libs);
  define_special_function_ops(libs);
  define_statistics_ops(libs);
  define_equality_ops(libs);
  define_bessel_ops(libs);
  define_calculus_ops(libs);
  define_covariance_ops(libs);
  define_ctc_ops(libs);
  define_fractional_pooling_ops(libs);
  define_frequency_ops(libs);
  define_histogram_ops(libs);
  define_multilabel_ops(libs);
  define_number_ops(libs);
  define_polynomial_ops(libs);
  define_probability_function_ops(libs);
  define_rejection_sampling_ops(libs);
  define_segment_ops(libs);
  define_affine_quantization_ops(quantized);
  define_qparams_ops(quantized);
  define_fake_quantization_ops(aten, quantized);
  define_byte_product_ops(aten);
  define_int4_product_ops(aten);
  define_view_composite_ops(libs);
  define_reinterpreting_ops(libs);
  define_complex_ops(libs);
  define_synonym_ops(libs);
  define_reduction_out_forms(libs);
  // Last, so that every pointwise operator gets one.
  define_pointwise_out_forms(libs);
}

}  // namespace strata
