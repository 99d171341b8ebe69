// Each function hands its arguments to its operator in order, and has the same defaults.
#include <strata/kernels/long_names.h>
#include <strata/kernels/low_level.h>

#include "ops/forwarding.h"

namespace strata {
namespace {

TEST_F(Forwarding, Synonyms) {
  EXPECT_CALLS(absolute, x[0]);
  EXPECT_CALLS(absolute_, x[0]);
  EXPECT_CALLS(absolute_out, out[0], x[0]);
  EXPECT_CALLS(negative, x[0]);
  EXPECT_CALLS(negative_, x[0]);
  EXPECT_CALLS(negative_out, out[0], x[0]);
  EXPECT_CALLS(sgn, x[0]);
  EXPECT_CALLS(sgn_, x[0]);
  EXPECT_CALLS(sgn_out, out[0], x[0]);
  EXPECT_CALLS(fix, x[0]);
  EXPECT_CALLS(fix_, x[0]);
  EXPECT_CALLS(fix_out, out[0], x[0]);
  EXPECT_CALLS(clip, x[0], x[1], x[2]);
  EXPECT_CALLS(clip, x[0], x[1]);
  EXPECT_CALLS(clip, x[0], 1.5, 2.5);
  EXPECT_CALLS(clip, x[0], 1.5);
  EXPECT_CALLS(clip_, x[0], x[1], x[2]);
  EXPECT_CALLS(clip_, x[0], x[1]);
  EXPECT_CALLS(clip_, x[0], 1.5, 2.5);
  EXPECT_CALLS(clip_, x[0], 1.5);
  EXPECT_CALLS(clip_out, out[0], x[0], x[1], x[2]);
  EXPECT_CALLS(clip_out, out[0], x[0], x[1]);
  EXPECT_CALLS(clip_out, out[0], x[0], 1.5, 2.5);
  EXPECT_CALLS(clip_out, out[0], x[0], 1.5);
  EXPECT_CALLS(true_divide, x[0], x[1]);
  EXPECT_CALLS(true_divide, x[0], 1.5);
  EXPECT_CALLS(true_divide_, x[0], x[1]);
  EXPECT_CALLS(true_divide_, x[0], 1.5);
  EXPECT_CALLS(true_divide_out, out[0], x[0], x[1]);
  EXPECT_CALLS(true_divide_out, out[0], x[0], 1.5);
  EXPECT_CALLS(arcsin, x[0]);
  EXPECT_CALLS(arcsin_, x[0]);
  EXPECT_CALLS(arcsin_out, out[0], x[0]);
  EXPECT_CALLS(arccos, x[0]);
  EXPECT_CALLS(arccos_, x[0]);
  EXPECT_CALLS(arccos_out, out[0], x[0]);
  EXPECT_CALLS(arctan, x[0]);
  EXPECT_CALLS(arctan_, x[0]);
  EXPECT_CALLS(arctan_out, out[0], x[0]);
  EXPECT_CALLS(arctan2, x[0], x[1]);
  EXPECT_CALLS(arctan2_, x[0], x[1]);
  EXPECT_CALLS(arctan2_out, out[0], x[0], x[1]);
  EXPECT_CALLS(arcsinh, x[0]);
  EXPECT_CALLS(arcsinh_, x[0]);
  EXPECT_CALLS(arcsinh_out, out[0], x[0]);
  EXPECT_CALLS(arccosh, x[0]);
  EXPECT_CALLS(arccosh_, x[0]);
  EXPECT_CALLS(arccosh_out, out[0], x[0]);
  EXPECT_CALLS(arctanh, x[0]);
  EXPECT_CALLS(arctanh_, x[0]);
  EXPECT_CALLS(arctanh_out, out[0], x[0]);
  EXPECT_CALLS(concat, list[0], 11);
  EXPECT_CALLS(concat, list[0]);
  EXPECT_CALLS(concatenate, list[0], 11);
  EXPECT_CALLS(concatenate, list[0]);
  EXPECT_CALLS(row_stack, list[0]);
  EXPECT_CALLS(moveaxis, x[0], 11, 12);
  EXPECT_CALLS(moveaxis, x[0], dims[1], dims[2]);
  EXPECT_CALLS(swapaxes, x[0], 11, 12);
  EXPECT_CALLS(swapaxes_, x[0], 11, 12);
  EXPECT_CALLS(swapdims, x[0], 11, 12);
  EXPECT_CALLS(swapdims_, x[0], 11, 12);
  EXPECT_CALLS(adjoint, x[0]);
  EXPECT_CALLS(mH, x[0]);
  EXPECT_CALLS(argwhere, x[0]);
  EXPECT_CALLS(ger, x[0], x[1]);
  EXPECT_CALLS(vdot, x[0], x[1]);
  EXPECT_CALLS(linalg_matmul, x[0], x[1]);
  EXPECT_CALLS(linalg_diagonal, x[0], 11, 12, 13);
  EXPECT_CALLS(linalg_diagonal, x[0]);
  EXPECT_CALLS(nll_loss2d, x[0], x[1], x[2], Reduction::sum, 14);
  EXPECT_CALLS(nll_loss2d, x[0], x[1]);
  EXPECT_CALLS(nll_loss_nd, x[0], x[1], x[2], Reduction::sum, 14);
  EXPECT_CALLS(nll_loss_nd, x[0], x[1]);
  EXPECT_CALLS(positive, x[0]);
  EXPECT_CALLS(real, x[0]);
  EXPECT_CALLS(conj, x[0]);
  EXPECT_CALLS(resolve_conj, x[0]);
  EXPECT_CALLS(resolve_neg, x[0]);
  EXPECT_CALLS(special_digamma, x[0]);
  EXPECT_CALLS(special_digamma_out, out[0], x[0]);
  EXPECT_CALLS(special_erf, x[0]);
  EXPECT_CALLS(special_erf_out, out[0], x[0]);
  EXPECT_CALLS(special_erfc, x[0]);
  EXPECT_CALLS(special_erfc_out, out[0], x[0]);
  EXPECT_CALLS(special_erfinv, x[0]);
  EXPECT_CALLS(special_erfinv_out, out[0], x[0]);
  EXPECT_CALLS(special_exp2, x[0]);
  EXPECT_CALLS(special_exp2_out, out[0], x[0]);
  EXPECT_CALLS(special_expit, x[0]);
  EXPECT_CALLS(special_expit_out, out[0], x[0]);
  EXPECT_CALLS(special_expm1, x[0]);
  EXPECT_CALLS(special_expm1_out, out[0], x[0]);
  EXPECT_CALLS(special_gammaln, x[0]);
  EXPECT_CALLS(special_gammaln_out, out[0], x[0]);
  EXPECT_CALLS(special_log1p, x[0]);
  EXPECT_CALLS(special_log1p_out, out[0], x[0]);
  EXPECT_CALLS(special_logit, x[0], 1.5);
  EXPECT_CALLS(special_logit, x[0]);
  EXPECT_CALLS(special_logit_out, out[0], x[0], 1.5);
  EXPECT_CALLS(special_logit_out, out[0], x[0]);
  EXPECT_CALLS(special_polygamma, 10, x[1]);
  EXPECT_CALLS(special_polygamma_out, out[0], 10, x[1]);
  EXPECT_CALLS(special_psi, x[0]);
  EXPECT_CALLS(special_psi_out, out[0], x[0]);
  EXPECT_CALLS(special_sinc, x[0]);
  EXPECT_CALLS(special_sinc_out, out[0], x[0]);
  EXPECT_CALLS(special_xlogy, x[0], x[1]);
  EXPECT_CALLS(special_xlogy, x[0], 1.5);
  EXPECT_CALLS(special_xlogy, 0.5, x[1]);
  EXPECT_CALLS(special_xlogy_out, out[0], x[0], x[1]);
  EXPECT_CALLS(special_xlogy_out, out[0], x[0], 1.5);
  EXPECT_CALLS(special_xlogy_out, out[0], 0.5, x[1]);
  EXPECT_CALLS(special_logsumexp, x[0], dims[1], true);
  EXPECT_CALLS(special_logsumexp, x[0], dims[1]);
  EXPECT_CALLS(special_logsumexp_out, out[0], x[0], dims[1], true);
  EXPECT_CALLS(special_logsumexp_out, out[0], x[0], dims[1]);
  EXPECT_CALLS(special_softmax, x[0], 11, DType::int16);
  EXPECT_CALLS(special_softmax, x[0], 11);
  EXPECT_CALLS(special_log_softmax, x[0], 11, DType::int16);
  EXPECT_CALLS(special_log_softmax, x[0], 11);
}

TEST_F(Forwarding, LongNames) {
  EXPECT_CALLS(subtract, x[0], x[1], 2.5);
  EXPECT_CALLS(subtract, x[0], x[1]);
  EXPECT_CALLS(subtract, x[0], 1.5, 2.5);
  EXPECT_CALLS(subtract, x[0], 1.5);
  EXPECT_CALLS(subtract_, x[0], x[1], 2.5);
  EXPECT_CALLS(subtract_, x[0], x[1]);
  EXPECT_CALLS(subtract_, x[0], 1.5, 2.5);
  EXPECT_CALLS(subtract_, x[0], 1.5);
  EXPECT_CALLS(subtract_out, out[0], x[0], x[1], 2.5);
  EXPECT_CALLS(subtract_out, out[0], x[0], x[1]);
  EXPECT_CALLS(subtract_out, out[0], x[0], 1.5, 2.5);
  EXPECT_CALLS(subtract_out, out[0], x[0], 1.5);
  EXPECT_CALLS(multiply, x[0], x[1]);
  EXPECT_CALLS(multiply, x[0], 1.5);
  EXPECT_CALLS(multiply_, x[0], x[1]);
  EXPECT_CALLS(multiply_, x[0], 1.5);
  EXPECT_CALLS(multiply_out, out[0], x[0], x[1]);
  EXPECT_CALLS(multiply_out, out[0], x[0], 1.5);
  EXPECT_CALLS(divide, x[0], x[1]);
  EXPECT_CALLS(divide, x[0], 1.5);
  EXPECT_CALLS(divide, x[0], x[1], "word");
  EXPECT_CALLS(divide, x[0], 1.5, "word");
  EXPECT_CALLS(divide_, x[0], x[1]);
  EXPECT_CALLS(divide_, x[0], 1.5);
  EXPECT_CALLS(divide_, x[0], x[1], "word");
  EXPECT_CALLS(divide_, x[0], 1.5, "word");
  EXPECT_CALLS(divide_out, out[0], x[0], x[1]);
  EXPECT_CALLS(divide_out, out[0], x[0], 1.5);
  EXPECT_CALLS(divide_out, out[0], x[0], x[1], "word");
  EXPECT_CALLS(divide_out, out[0], x[0], 1.5, "word");
  EXPECT_CALLS(less, x[0], x[1]);
  EXPECT_CALLS(less, x[0], 1.5);
  EXPECT_CALLS(less_, x[0], x[1]);
  EXPECT_CALLS(less_, x[0], 1.5);
  EXPECT_CALLS(less_out, out[0], x[0], x[1]);
  EXPECT_CALLS(less_out, out[0], x[0], 1.5);
  EXPECT_CALLS(less_equal, x[0], x[1]);
  EXPECT_CALLS(less_equal, x[0], 1.5);
  EXPECT_CALLS(less_equal_, x[0], x[1]);
  EXPECT_CALLS(less_equal_, x[0], 1.5);
  EXPECT_CALLS(less_equal_out, out[0], x[0], x[1]);
  EXPECT_CALLS(less_equal_out, out[0], x[0], 1.5);
  EXPECT_CALLS(greater, x[0], x[1]);
  EXPECT_CALLS(greater, x[0], 1.5);
  EXPECT_CALLS(greater_, x[0], x[1]);
  EXPECT_CALLS(greater_, x[0], 1.5);
  EXPECT_CALLS(greater_out, out[0], x[0], x[1]);
  EXPECT_CALLS(greater_out, out[0], x[0], 1.5);
  EXPECT_CALLS(greater_equal, x[0], x[1]);
  EXPECT_CALLS(greater_equal, x[0], 1.5);
  EXPECT_CALLS(greater_equal_, x[0], x[1]);
  EXPECT_CALLS(greater_equal_, x[0], 1.5);
  EXPECT_CALLS(greater_equal_out, out[0], x[0], x[1]);
  EXPECT_CALLS(greater_equal_out, out[0], x[0], 1.5);
  EXPECT_CALLS(not_equal, x[0], x[1]);
  EXPECT_CALLS(not_equal, x[0], 1.5);
  EXPECT_CALLS(not_equal_, x[0], x[1]);
  EXPECT_CALLS(not_equal_, x[0], 1.5);
  EXPECT_CALLS(not_equal_out, out[0], x[0], x[1]);
  EXPECT_CALLS(not_equal_out, out[0], x[0], 1.5);
}

TEST_F(Forwarding, LowLevelFunctions) {
  EXPECT_CALLS(low_level::sym_size, x[0], 11);
  EXPECT_CALLS(low_level::sym_stride, x[0], 11);
  EXPECT_CALLS(low_level::sym_numel, x[0]);
  EXPECT_CALLS(low_level::sym_storage_offset, x[0]);
  EXPECT_CALLS(low_level::sym_is_contiguous, x[0], MemoryFormat::channels_last);
  EXPECT_CALLS(low_level::sym_is_contiguous, x[0]);
  EXPECT_CALLS(low_level::sym_constrain_range, 0.5, 11, 12);
  EXPECT_CALLS(low_level::sym_constrain_range, 0.5);
  EXPECT_CALLS(low_level::sym_constrain_range_for_size, 0.5, 11, 12);
  EXPECT_CALLS(low_level::sym_constrain_range_for_size, 0.5);
  EXPECT_CALLS(low_level::assert_async, x[0]);
  EXPECT_CALLS(low_level::assert_async, x[0], "word");
  EXPECT_CALLS(low_level::assert_scalar, 0.5, "word");
  EXPECT_CALLS(low_level::assert_tensor_metadata, x[0], Shape(dims[1]), Shape(dims[2]),
               DType::int16, Device(), Layout::strided);
  EXPECT_CALLS(low_level::assert_tensor_metadata, x[0]);
  EXPECT_CALLS(low_level::checked, x[0], 1.5, 2.5, "word");
  EXPECT_CALLS(low_level::local_scalar_dense, x[0]);
  EXPECT_CALLS(low_level::lift_fresh_copy, x[0]);
  EXPECT_CALLS(low_level::with_elements, x[0], x[1]);
  EXPECT_CALLS(low_level::strided_copy, x[0], Shape(dims[1]), Shape(dims[2]), 13);
  EXPECT_CALLS(low_level::strided_copy, x[0], Shape(dims[1]), Shape(dims[2]));
  EXPECT_CALLS(low_level::strided_sum, x[0], Shape(dims[1]), 12, 13);
  EXPECT_CALLS(low_level::unsafe_view, x[0], Shape(dims[1]));
  EXPECT_CALLS(low_level::unsafe_chunk, x[0], 11, 12);
  EXPECT_CALLS(low_level::unsafe_chunk, x[0], 11);
  EXPECT_CALLS(low_level::unsafe_split, x[0], 11, 12);
  EXPECT_CALLS(low_level::unsafe_split, x[0], 11);
  EXPECT_CALLS(low_level::unsafe_split_with_sizes, x[0], Shape(dims[1]), 12);
  EXPECT_CALLS(low_level::unsafe_split_with_sizes, x[0], Shape(dims[1]));
  EXPECT_CALLS(low_level::unsafe_index, x[0], list[1]);
  EXPECT_CALLS(low_level::unsafe_index_put, x[0], list[1], x[2], true);
  EXPECT_CALLS(low_level::unsafe_index_put, x[0], list[1], x[2]);
  EXPECT_CALLS(low_level::prelu_kernel, x[0], x[1]);
  EXPECT_CALLS(low_level::elu_backward, x[0], x[1], 2.5, 3.5);
  EXPECT_CALLS(low_level::hardswish_backward, x[0], x[1]);
  EXPECT_CALLS(low_level::hardtanh_backward, x[0], x[1], 2.5, 3.5);
  EXPECT_CALLS(low_level::leaky_relu_backward, x[0], x[1], 2.5, true);
  EXPECT_CALLS(low_level::silu_backward, x[0], x[1]);
  EXPECT_CALLS(low_level::softplus_backward, x[0], x[1], 2.5, 3.5);
  EXPECT_CALLS(low_level::native_dropout_backward, x[0], x[1], 2.5);
  EXPECT_CALLS(low_level::softmax, x[0], 11, true);
  EXPECT_CALLS(low_level::safe_softmax, x[0], 11, DType::int16);
  EXPECT_CALLS(low_level::safe_softmax, x[0], 11);
  EXPECT_CALLS(low_level::log_softmax, x[0], 11, true);
  EXPECT_CALLS(low_level::softmax_to_float, x[0], 11);
  EXPECT_CALLS(low_level::log_softmax_to_float, x[0], 11);
  EXPECT_CALLS(low_level::softmax_backward_data, x[0], x[1], 12, DType::int16);
  EXPECT_CALLS(low_level::log_softmax_backward_data, x[0], x[1], 12, DType::int16);
  EXPECT_CALLS(low_level::nll_loss_forward, x[0], x[1], x[2], Reduction::sum, 14);
  EXPECT_CALLS(low_level::nll_loss_backward, x[0], x[1], x[2], x[3], Reduction::sum, 15, x[6]);
  EXPECT_CALLS(low_level::standardize, x[0], x[1], x[2], true, 4.5);
  EXPECT_CALLS(low_level::standardize_backward, x[0], x[1], x[2], x[3], x[4], x[5], x[6], true);
  EXPECT_CALLS(low_level::native_layer_norm, x[0], Shape(dims[1]), x[2], x[3], 4.5);
  EXPECT_CALLS(low_level::native_layer_norm_backward, x[0], x[1], Shape(dims[2]), x[3], x[4], x[5],
               x[6], mask);
  EXPECT_CALLS(low_level::native_group_norm, x[0], x[1], x[2], 13, 14, 15, 16, 7.5);
  EXPECT_CALLS(low_level::native_group_norm_backward, x[0], x[1], x[2], x[3], x[4], 15, 16, 17, 18,
               mask);
  EXPECT_CALLS(low_level::native_batch_norm, x[0], x[1], x[2], x[3], x[4], true, 6.5, 7.5);
  EXPECT_CALLS(low_level::native_batch_norm_legit, x[0], x[1], x[2], true, 4.5, 5.5);
  EXPECT_CALLS(low_level::native_batch_norm_legit, x[0], x[1], x[2], x[3], x[4], true, 6.5, 7.5);
  EXPECT_CALLS(low_level::native_batch_norm_legit_functional, x[0], x[1], x[2], x[3], x[4], true,
               6.5, 7.5);
  EXPECT_CALLS(low_level::native_batch_norm_legit_no_training, x[0], x[1], x[2], x[3], x[4], 5.5,
               6.5);
  EXPECT_CALLS(low_level::weight_norm_interface, x[0], x[1], 12);
  EXPECT_CALLS(low_level::weight_norm_interface, x[0], x[1]);
  EXPECT_CALLS(low_level::norm_except_dim, x[0], 11, 12);
  EXPECT_CALLS(low_level::norm_except_dim, x[0]);
  EXPECT_CALLS(low_level::convolution_weight_gradient, x[0], x[1], Shape(dims[2]), Shape(dims[3]),
               Shape(dims[4]), Shape(dims[5]), 16);
  EXPECT_CALLS(low_level::adaptive_avg_pool2d, x[0], Shape(dims[1]));
  EXPECT_CALLS(low_level::adaptive_avg_pool3d, x[0], Shape(dims[1]));
  EXPECT_CALLS(low_level::adaptive_avg_pool2d_backward, x[0], x[1]);
  EXPECT_CALLS(low_level::adaptive_avg_pool3d_backward, x[0], x[1]);
  EXPECT_CALLS(low_level::avg_pool2d_backward, x[0], x[1], dims[2], dims[3], dims[4], true, false,
               17);
  EXPECT_CALLS(low_level::avg_pool3d_backward, x[0], x[1], dims[2], dims[3], dims[4], true, false,
               17);
  EXPECT_CALLS(low_level::max_pool2d_with_indices_backward, x[0], x[1], dims[2], dims[3], dims[4],
               dims[5], true, x[7]);
  EXPECT_CALLS(low_level::max_pool3d_with_indices_backward, x[0], x[1], dims[2], dims[3], dims[4],
               dims[5], true, x[7]);
  EXPECT_CALLS(low_level::attention, x[0], x[1], x[2], x[3], true, 5.5);
  EXPECT_CALLS(low_level::attention_backward, x[0], x[1], x[2], x[3], true, 5.5, x[6], x[7], x[8]);
  EXPECT_CALLS(low_level::dropout_attention, x[0], x[1], x[2], x[3], true, 5.5, x[6], 7.5);
  EXPECT_CALLS(low_level::attention_recompute_backward, x[0], x[1], x[2], x[3], true, 5.5, x[6],
               7.5, x[8], x[9], false);
  EXPECT_CALLS(low_level::scaled_dot_product_flash_attention_for_cpu, x[0], x[1], x[2], 3.5, true,
               x[5], 6.5);
  EXPECT_CALLS(low_level::scaled_dot_product_flash_attention_for_cpu, x[0], x[1], x[2]);
  EXPECT_CALLS(low_level::native_multi_head_attention, x[0], x[1], x[2], 13, 14, x[5], x[6], x[7],
               x[8], x[9], true, false, 22);
  EXPECT_CALLS(low_level::native_multi_head_attention, x[0], x[1], x[2], 13, 14, x[5], x[6], x[7],
               x[8]);
  EXPECT_CALLS(low_level::grouped_mm, x[0], x[1], x[2], x[3], DType::int16);
  EXPECT_CALLS(low_level::grouped_mm, x[0], x[1]);
  EXPECT_CALLS(low_level::trilinear, x[0], x[1], x[2], dims[3], dims[4], dims[5], dims[6], 17);
  EXPECT_CALLS(low_level::trilinear, x[0], x[1], x[2], dims[3], dims[4], dims[5], dims[6]);
  EXPECT_CALLS(low_level::cdist_forward, x[0], x[1], 2.5, 13);
  EXPECT_CALLS(low_level::cdist_backward, x[0], x[1], x[2], 3.5, x[4]);
  EXPECT_CALLS(low_level::pdist_forward, x[0], 1.5);
  EXPECT_CALLS(low_level::pdist_forward, x[0]);
  EXPECT_CALLS(low_level::embedding_bag, x[0], x[1], x[2], true, 14, false, x[6], true, 18);
  EXPECT_CALLS(low_level::embedding_bag, x[0], x[1], x[2], true, 14, true, x[6], false, 18);
  EXPECT_CALLS(low_level::embedding_bag, x[0], x[1], x[2]);
  EXPECT_CALLS(low_level::embedding_bag_forward_only, x[0], x[1], x[2], true, 14, false, x[6], true,
               18);
  EXPECT_CALLS(low_level::embedding_bag_forward_only, x[0], x[1], x[2], true, 14, true, x[6], false,
               18);
  EXPECT_CALLS(low_level::embedding_bag_forward_only, x[0], x[1], x[2]);
  EXPECT_CALLS(low_level::bag_numbers, x[0], 11);
  EXPECT_CALLS(low_level::bag_sum, x[0], x[1], x[2], 13, x[4]);
  EXPECT_CALLS(low_level::bag_sum, x[0], x[1], x[2], 13);
  EXPECT_CALLS(low_level::bag_argmax, x[0], x[1], x[2], 13);
  EXPECT_CALLS(low_level::logcumsumexp, x[0], 11);
  EXPECT_CALLS(low_level::recurrence, x[0], x[1], 12, true);
  EXPECT_CALLS(low_level::running_leaders, x[0], 11, true);
  EXPECT_CALLS(low_level::unique2, x[0], true, false, true);
  EXPECT_CALLS(low_level::unique2, x[0], true, true, false);
  EXPECT_CALLS(low_level::unique2, x[0]);
  EXPECT_CALLS(low_level::permutations, Shape(dims[0]), options);
  EXPECT_CALLS_AS(low_level::permutations(Shape(dims[0])), "permutations", Shape(dims[0]),
                  TensorOptions());
  EXPECT_CALLS(low_level::pick_categories, x[0], x[1], true);
  EXPECT_CALLS(low_level::rmsprop_step_, x[0], x[1], x[2], x[3], x[4], 5.5, 6.5, 7.5, 8.5, 9.5,
               true);
  EXPECT_CALLS(low_level::sgd_step_, x[0], x[1], x[2], 3.5, 4.5, 5.5, 6.5, true, false);
  EXPECT_CALLS(low_level::adam_step_, x[0], x[1], x[2], x[3], x[4], 15, 6.5, 7.5, 8.5, 9.5, 10.5,
               true, false);
}

}  // namespace
}  // namespace strata
