// The C++ functions of the operators that others are made of.
#include <strata/kernels/low_level.h>

#include "functions/boxed_call.h"

namespace strata::low_level {

SymInt sym_size(const Tensor& self, int64_t dim) {
  return call_boxed<"aten::sym_size.int", SymInt>(self, dim);
}
SymInt sym_stride(const Tensor& self, int64_t dim) {
  return call_boxed<"aten::sym_stride.int", SymInt>(self, dim);
}
SymInt sym_numel(const Tensor& self) { return call_boxed<"aten::sym_numel", SymInt>(self); }
SymInt sym_storage_offset(const Tensor& self) {
  return call_boxed<"aten::sym_storage_offset", SymInt>(self);
}
SymBool sym_is_contiguous(const Tensor& self, MemoryFormat memory_format) {
  return call_boxed<"aten::sym_is_contiguous", SymBool>(self, memory_format);
}
void sym_constrain_range(const Scalar& size, std::optional<int64_t> min,
                         std::optional<int64_t> max) {
  call_boxed<"aten::sym_constrain_range", void>(size, min, max);
}
void sym_constrain_range_for_size(const Scalar& size, std::optional<int64_t> min,
                                  std::optional<int64_t> max) {
  call_boxed<"aten::sym_constrain_range_for_size", void>(size, min, max);
}
void assert_async(const Tensor& self) { call_boxed<"aten::_assert_async", void>(self); }
void assert_async(const Tensor& self, std::string_view assert_msg) {
  call_boxed<"aten::_assert_async.msg", void>(self, assert_msg);
}
void assert_scalar(const Scalar& self, std::string_view assert_msg) {
  call_boxed<"aten::_assert_scalar", void>(self, assert_msg);
}
void assert_tensor_metadata(const Tensor& a, const std::optional<Shape>& size,
                            const std::optional<Shape>& stride, std::optional<DType> dtype,
                            std::optional<Device> device, std::optional<Layout> layout) {
  call_boxed<"aten::_assert_tensor_metadata", void>(a, size, stride, dtype, device, layout);
}
Tensor checked(const Tensor& self, const Scalar& low, const Scalar& high, std::string_view name) {
  return call_boxed<"strata::checked">(self, low, high, name);
}
Scalar local_scalar_dense(const Tensor& self) {
  return call_boxed<"aten::_local_scalar_dense", Scalar>(self);
}
Tensor lift_fresh_copy(const Tensor& self) { return call_boxed<"aten::lift_fresh_copy">(self); }
Tensor with_elements(const Tensor& self, const Tensor& src) {
  return call_boxed<"strata::with_elements">(self, src);
}
Tensor strided_copy(const Tensor& self, const Shape& size, const Shape& stride,
                    std::optional<SymInt> storage_offset) {
  return call_boxed<"strata::strided_copy">(self, size, stride, storage_offset);
}
Tensor strided_sum(const Tensor& values, const Shape& stride, SymInt storage_offset,
                   SymInt extent) {
  return call_boxed<"strata::strided_sum">(values, stride, storage_offset, extent);
}
Tensor unsafe_view(const Tensor& self, const Shape& size) {
  return call_boxed<"aten::_unsafe_view">(self, size);
}
std::vector<Tensor> unsafe_chunk(const Tensor& self, int64_t chunks, int64_t dim) {
  return call_boxed<"aten::unsafe_chunk", std::vector<Tensor>>(self, chunks, dim);
}
std::vector<Tensor> unsafe_split(const Tensor& self, SymInt split_size, int64_t dim) {
  return call_boxed<"aten::unsafe_split.Tensor", std::vector<Tensor>>(self, split_size, dim);
}
std::vector<Tensor> unsafe_split_with_sizes(const Tensor& self, const Shape& split_sizes,
                                            int64_t dim) {
  return call_boxed<"aten::unsafe_split_with_sizes", std::vector<Tensor>>(self, split_sizes, dim);
}
Tensor unsafe_index(const Tensor& self, const std::vector<Tensor>& indices) {
  return call_boxed<"aten::_unsafe_index.Tensor">(self, indices);
}
Tensor unsafe_index_put(const Tensor& self, const std::vector<Tensor>& indices,
                        const Tensor& values, bool accumulate) {
  return call_boxed<"aten::_unsafe_index_put">(self, indices, values, accumulate);
}
Tensor prelu_kernel(const Tensor& self, const Tensor& weight) {
  return call_boxed<"aten::_prelu_kernel">(self, weight);
}
Tensor elu_backward(const Tensor& grad_output, const Tensor& self, const Scalar& slope,
                    const Scalar& input_scale) {
  return call_boxed<"strata::elu_backward">(grad_output, self, slope, input_scale);
}
Tensor hardswish_backward(const Tensor& grad_output, const Tensor& self) {
  return call_boxed<"aten::hardswish_backward">(grad_output, self);
}
Tensor hardtanh_backward(const Tensor& grad_output, const Tensor& self, const Scalar& min_val,
                         const Scalar& max_val) {
  return call_boxed<"aten::hardtanh_backward">(grad_output, self, min_val, max_val);
}
Tensor leaky_relu_backward(const Tensor& grad_output, const Tensor& self,
                           const Scalar& negative_slope, bool self_is_result) {
  return call_boxed<"aten::leaky_relu_backward">(grad_output, self, negative_slope, self_is_result);
}
Tensor silu_backward(const Tensor& grad_output, const Tensor& self) {
  return call_boxed<"aten::silu_backward">(grad_output, self);
}
Tensor softplus_backward(const Tensor& grad_output, const Tensor& self, const Scalar& beta,
                         const Scalar& threshold) {
  return call_boxed<"aten::softplus_backward">(grad_output, self, beta, threshold);
}
Tensor native_dropout_backward(const Tensor& grad_output, const Tensor& mask, double scale) {
  return call_boxed<"aten::native_dropout_backward">(grad_output, mask, scale);
}
Tensor softmax(const Tensor& self, int64_t dim, bool half_to_float) {
  return call_boxed<"aten::_softmax">(self, dim, half_to_float);
}
Tensor safe_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return call_boxed<"aten::_safe_softmax">(self, dim, dtype);
}
Tensor log_softmax(const Tensor& self, int64_t dim, bool half_to_float) {
  return call_boxed<"aten::_log_softmax">(self, dim, half_to_float);
}
Tensor softmax_to_float(const Tensor& self, int64_t dim) {
  return call_boxed<"strata::softmax_to_float">(self, dim);
}
Tensor log_softmax_to_float(const Tensor& self, int64_t dim) {
  return call_boxed<"strata::log_softmax_to_float">(self, dim);
}
Tensor softmax_backward_data(const Tensor& grad_output, const Tensor& output, int64_t dim,
                             DType input_dtype) {
  return call_boxed<"aten::_softmax_backward_data">(grad_output, output, dim, input_dtype);
}
Tensor log_softmax_backward_data(const Tensor& grad_output, const Tensor& output, int64_t dim,
                                 DType input_dtype) {
  return call_boxed<"aten::_log_softmax_backward_data">(grad_output, output, dim, input_dtype);
}
std::tuple<Tensor, Tensor> nll_loss_forward(const Tensor& self, const Tensor& target,
                                            const Tensor& weight, Reduction reduction,
                                            SymInt ignore_index) {
  return call_boxed<"aten::nll_loss_forward", std::tuple<Tensor, Tensor>>(self, target, weight,
                                                                          reduction, ignore_index);
}
Tensor nll_loss_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                         const Tensor& weight, Reduction reduction, SymInt ignore_index,
                         const Tensor& total_weight) {
  return call_boxed<"aten::nll_loss_backward">(grad_output, self, target, weight, reduction,
                                               ignore_index, total_weight);
}
std::tuple<Tensor, Tensor, Tensor> standardize(const Tensor& input, const Tensor& weight,
                                               const Tensor& bias, bool centres, double eps) {
  return call_boxed<"strata::standardize", std::tuple<Tensor, Tensor, Tensor>>(input, weight, bias,
                                                                               centres, eps);
}
std::tuple<Tensor, Tensor, Tensor> standardize_backward(const Tensor& grad, const Tensor& grad_mean,
                                                        const Tensor& grad_rstd,
                                                        const Tensor& input, const Tensor& mean,
                                                        const Tensor& rstd, const Tensor& weight,
                                                        bool centres) {
  return call_boxed<"strata::standardize_backward", std::tuple<Tensor, Tensor, Tensor>>(
      grad, grad_mean, grad_rstd, input, mean, rstd, weight, centres);
}
std::tuple<Tensor, Tensor, Tensor> native_layer_norm(const Tensor& input,
                                                     const Shape& normalized_shape,
                                                     const Tensor& weight, const Tensor& bias,
                                                     double eps) {
  return call_boxed<"aten::native_layer_norm", std::tuple<Tensor, Tensor, Tensor>>(
      input, normalized_shape, weight, bias, eps);
}
std::tuple<Tensor, Tensor, Tensor> native_layer_norm_backward(
    const Tensor& grad_out, const Tensor& input, const Shape& normalized_shape, const Tensor& mean,
    const Tensor& rstd, const Tensor& weight, const Tensor& bias, std::array<bool, 3> output_mask) {
  return call_boxed<"aten::native_layer_norm_backward", std::tuple<Tensor, Tensor, Tensor>>(
      grad_out, input, normalized_shape, mean, rstd, weight, bias, output_mask);
}
std::tuple<Tensor, Tensor, Tensor> native_group_norm(const Tensor& input, const Tensor& weight,
                                                     const Tensor& bias, SymInt batch,
                                                     SymInt channels, SymInt positions,
                                                     int64_t group, double eps) {
  return call_boxed<"aten::native_group_norm", std::tuple<Tensor, Tensor, Tensor>>(
      input, weight, bias, batch, channels, positions, group, eps);
}
std::tuple<Tensor, Tensor, Tensor> native_group_norm_backward(
    const Tensor& grad_out, const Tensor& input, const Tensor& mean, const Tensor& rstd,
    const Tensor& weight, SymInt batch, SymInt channels, SymInt positions, int64_t group,
    std::array<bool, 3> output_mask) {
  return call_boxed<"aten::native_group_norm_backward", std::tuple<Tensor, Tensor, Tensor>>(
      grad_out, input, mean, rstd, weight, batch, channels, positions, group, output_mask);
}
std::tuple<Tensor, Tensor, Tensor> native_batch_norm(const Tensor& input, const Tensor& weight,
                                                     const Tensor& bias, const Tensor& running_mean,
                                                     const Tensor& running_var, bool training,
                                                     double momentum, double eps) {
  return call_boxed<"aten::native_batch_norm", std::tuple<Tensor, Tensor, Tensor>>(
      input, weight, bias, running_mean, running_var, training, momentum, eps);
}
std::tuple<Tensor, Tensor, Tensor> native_batch_norm_legit(const Tensor& input,
                                                           const Tensor& weight, const Tensor& bias,
                                                           bool training, double momentum,
                                                           double eps) {
  return call_boxed<"aten::_native_batch_norm_legit.no_stats", std::tuple<Tensor, Tensor, Tensor>>(
      input, weight, bias, training, momentum, eps);
}
std::tuple<Tensor, Tensor, Tensor> native_batch_norm_legit(const Tensor& input,
                                                           const Tensor& weight, const Tensor& bias,
                                                           const Tensor& running_mean,
                                                           const Tensor& running_var, bool training,
                                                           double momentum, double eps) {
  return call_boxed<"aten::_native_batch_norm_legit", std::tuple<Tensor, Tensor, Tensor>>(
      input, weight, bias, running_mean, running_var, training, momentum, eps);
}
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> native_batch_norm_legit_functional(
    const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, bool training, double momentum, double eps) {
  return call_boxed<"aten::_native_batch_norm_legit_functional",
                    std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor>>(
      input, weight, bias, running_mean, running_var, training, momentum, eps);
}
std::tuple<Tensor, Tensor, Tensor> native_batch_norm_legit_no_training(
    const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, double momentum, double eps) {
  return call_boxed<"aten::_native_batch_norm_legit_no_training",
                    std::tuple<Tensor, Tensor, Tensor>>(input, weight, bias, running_mean,
                                                        running_var, momentum, eps);
}
std::tuple<Tensor, Tensor> weight_norm_interface(const Tensor& v, const Tensor& g, int64_t dim) {
  return call_boxed<"aten::_weight_norm_interface", std::tuple<Tensor, Tensor>>(v, g, dim);
}
Tensor norm_except_dim(const Tensor& v, int64_t pow, int64_t dim) {
  return call_boxed<"aten::norm_except_dim">(v, pow, dim);
}
Tensor convolution_weight_gradient(const Tensor& image, const Tensor& features,
                                   const Shape& kernel_size, const Shape& stride,
                                   const Shape& padding, const Shape& dilation, SymInt groups) {
  return call_boxed<"strata::convolution_weight_gradient">(image, features, kernel_size, stride,
                                                           padding, dilation, groups);
}
Tensor adaptive_avg_pool2d(const Tensor& self, const Shape& output_size) {
  return call_boxed<"aten::_adaptive_avg_pool2d">(self, output_size);
}
Tensor adaptive_avg_pool3d(const Tensor& self, const Shape& output_size) {
  return call_boxed<"aten::_adaptive_avg_pool3d">(self, output_size);
}
Tensor adaptive_avg_pool2d_backward(const Tensor& grad_output, const Tensor& self) {
  return call_boxed<"aten::_adaptive_avg_pool2d_backward">(grad_output, self);
}
Tensor adaptive_avg_pool3d_backward(const Tensor& grad_output, const Tensor& self) {
  return call_boxed<"aten::_adaptive_avg_pool3d_backward">(grad_output, self);
}
Tensor avg_pool2d_backward(const Tensor& grad_output, const Tensor& self, const Dims& kernel_size,
                           const Dims& stride, const Dims& padding, bool ceil_mode,
                           bool count_include_pad, std::optional<int64_t> divisor_override) {
  return call_boxed<"aten::avg_pool2d_backward">(grad_output, self, kernel_size, stride, padding,
                                                 ceil_mode, count_include_pad, divisor_override);
}
Tensor avg_pool3d_backward(const Tensor& grad_output, const Tensor& self, const Dims& kernel_size,
                           const Dims& stride, const Dims& padding, bool ceil_mode,
                           bool count_include_pad, std::optional<int64_t> divisor_override) {
  return call_boxed<"aten::avg_pool3d_backward">(grad_output, self, kernel_size, stride, padding,
                                                 ceil_mode, count_include_pad, divisor_override);
}
Tensor max_pool2d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                        const Dims& kernel_size, const Dims& stride,
                                        const Dims& padding, const Dims& dilation, bool ceil_mode,
                                        const Tensor& indices) {
  return call_boxed<"aten::max_pool2d_with_indices_backward">(
      grad_output, self, kernel_size, stride, padding, dilation, ceil_mode, indices);
}
Tensor max_pool3d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                        const Dims& kernel_size, const Dims& stride,
                                        const Dims& padding, const Dims& dilation, bool ceil_mode,
                                        const Tensor& indices) {
  return call_boxed<"aten::max_pool3d_with_indices_backward">(
      grad_output, self, kernel_size, stride, padding, dilation, ceil_mode, indices);
}
std::tuple<Tensor, Tensor, Tensor> attention(const Tensor& query, const Tensor& key,
                                             const Tensor& value, const Tensor& attn_mask,
                                             bool is_causal, double scale) {
  return call_boxed<"strata::attention", std::tuple<Tensor, Tensor, Tensor>>(
      query, key, value, attn_mask, is_causal, scale);
}
std::tuple<Tensor, Tensor, Tensor> attention_backward(const Tensor& query, const Tensor& key,
                                                      const Tensor& value, const Tensor& attn_mask,
                                                      bool is_causal, double scale,
                                                      const Tensor& shift, const Tensor& grad,
                                                      const Tensor& baseline) {
  return call_boxed<"strata::attention_backward", std::tuple<Tensor, Tensor, Tensor>>(
      query, key, value, attn_mask, is_causal, scale, shift, grad, baseline);
}
Tensor dropout_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                         const Tensor& attn_mask, bool is_causal, double scale,
                         const Tensor& keep_mask, double keep_scale) {
  return call_boxed<"strata::dropout_attention">(query, key, value, attn_mask, is_causal, scale,
                                                 keep_mask, keep_scale);
}
std::tuple<Tensor, Tensor, Tensor, Tensor> attention_recompute_backward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& attn_mask,
    bool is_causal, double scale, const Tensor& keep_mask, double keep_scale, const Tensor& grad,
    const Tensor& grad_total, bool needs_mask) {
  return call_boxed<"strata::attention_recompute_backward",
                    std::tuple<Tensor, Tensor, Tensor, Tensor>>(
      query, key, value, attn_mask, is_causal, scale, keep_mask, keep_scale, grad, grad_total,
      needs_mask);
}
std::tuple<Tensor, Tensor> scaled_dot_product_flash_attention_for_cpu(
    const Tensor& query, const Tensor& key, const Tensor& value, double dropout_p, bool is_causal,
    const Tensor& attn_mask, std::optional<double> scale) {
  return call_boxed<"aten::_scaled_dot_product_flash_attention_for_cpu",
                    std::tuple<Tensor, Tensor>>(query, key, value, dropout_p, is_causal, attn_mask,
                                                scale);
}
std::tuple<Tensor, Tensor> native_multi_head_attention(
    const Tensor& query, const Tensor& key, const Tensor& value, int64_t embed_dim,
    int64_t num_head, const Tensor& qkv_weight, const Tensor& qkv_bias, const Tensor& proj_weight,
    const Tensor& proj_bias, const Tensor& mask, bool need_weights, bool average_attn_weights,
    std::optional<int64_t> mask_type) {
  return call_boxed<"aten::_native_multi_head_attention", std::tuple<Tensor, Tensor>>(
      query, key, value, embed_dim, num_head, qkv_weight, qkv_bias, proj_weight, proj_bias, mask,
      need_weights, average_attn_weights, mask_type);
}
Tensor grouped_mm(const Tensor& self, const Tensor& mat2, const Tensor& offs, const Tensor& bias,
                  std::optional<DType> out_dtype) {
  return call_boxed<"aten::_grouped_mm">(self, mat2, offs, bias, out_dtype);
}
Tensor trilinear(const Tensor& i1, const Tensor& i2, const Tensor& i3, const Dims& expand1,
                 const Dims& expand2, const Dims& expand3, const Dims& sumdim, int64_t unroll_dim) {
  return call_boxed<"aten::_trilinear">(i1, i2, i3, expand1, expand2, expand3, sumdim, unroll_dim);
}
Tensor cdist_forward(const Tensor& x1, const Tensor& x2, double p,
                     std::optional<int64_t> compute_mode) {
  return call_boxed<"aten::_cdist_forward">(x1, x2, p, compute_mode);
}
Tensor cdist_backward(const Tensor& grad_output, const Tensor& x1, const Tensor& x2, double p,
                      const Tensor& cdist) {
  return call_boxed<"aten::_cdist_backward">(grad_output, x1, x2, p, cdist);
}
Tensor pdist_forward(const Tensor& self, double p) {
  return call_boxed<"aten::_pdist_forward">(self, p);
}
std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag(
    const Tensor& weight, const Tensor& indices, const Tensor& offsets, bool scale_grad_by_freq,
    int64_t mode, bool sparse, const Tensor& per_sample_weights, bool include_last_offset,
    int64_t padding_idx) {
  return call_boxed<"aten::_embedding_bag", std::tuple<Tensor, Tensor, Tensor, Tensor>>(
      weight, indices, offsets, scale_grad_by_freq, mode, sparse, per_sample_weights,
      include_last_offset, padding_idx);
}
std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag_forward_only(
    const Tensor& weight, const Tensor& indices, const Tensor& offsets, bool scale_grad_by_freq,
    int64_t mode, bool sparse, const Tensor& per_sample_weights, bool include_last_offset,
    int64_t padding_idx) {
  return call_boxed<"aten::_embedding_bag_forward_only",
                    std::tuple<Tensor, Tensor, Tensor, Tensor>>(
      weight, indices, offsets, scale_grad_by_freq, mode, sparse, per_sample_weights,
      include_last_offset, padding_idx);
}
Tensor bag_numbers(const Tensor& offsets, SymInt count) {
  return call_boxed<"strata::bag_numbers">(offsets, count);
}
Tensor bag_sum(const Tensor& weight, const Tensor& indices, const Tensor& bags, SymInt num_bags,
               const Tensor& per_sample_weights) {
  return call_boxed<"strata::bag_sum">(weight, indices, bags, num_bags, per_sample_weights);
}
Tensor bag_argmax(const Tensor& weight, const Tensor& indices, const Tensor& bags,
                  SymInt num_bags) {
  return call_boxed<"strata::bag_argmax">(weight, indices, bags, num_bags);
}
Tensor logcumsumexp(const Tensor& self, int64_t dim) {
  return call_boxed<"aten::_logcumsumexp">(self, dim);
}
Tensor recurrence(const Tensor& terms, const Tensor& factors, int64_t dim, bool reverse) {
  return call_boxed<"strata::recurrence">(terms, factors, dim, reverse);
}
Tensor running_leaders(const Tensor& self, int64_t dim, bool largest) {
  return call_boxed<"strata::running_leaders">(self, dim, largest);
}
std::tuple<Tensor, Tensor, Tensor> unique2(const Tensor& self, bool sorted, bool return_inverse,
                                           bool return_counts) {
  return call_boxed<"aten::_unique2", std::tuple<Tensor, Tensor, Tensor>>(
      self, sorted, return_inverse, return_counts);
}
Tensor permutations(const Shape& size, const TensorOptions& options) {
  return call_boxed<"strata::permutations">(size, options);
}
Tensor pick_categories(const Tensor& self, const Tensor& fractions, bool replacement) {
  return call_boxed<"strata::pick_categories">(self, fractions, replacement);
}
void rmsprop_step_(const Tensor& self, const Tensor& grad, const Tensor& square_avg,
                   const Tensor& momentum_buffer, const Tensor& grad_avg, double lr, double alpha,
                   double eps, double weight_decay, double momentum, bool maximize) {
  call_boxed<"strata::rmsprop_step_", void>(self, grad, square_avg, momentum_buffer, grad_avg, lr,
                                            alpha, eps, weight_decay, momentum, maximize);
}
void sgd_step_(const Tensor& self, const Tensor& grad, const Tensor& momentum_buffer, double lr,
               double momentum, double dampening, double weight_decay, bool nesterov,
               bool maximize) {
  call_boxed<"strata::sgd_step_", void>(self, grad, momentum_buffer, lr, momentum, dampening,
                                        weight_decay, nesterov, maximize);
}
void adam_step_(const Tensor& self, const Tensor& grad, const Tensor& exp_avg,
                const Tensor& exp_avg_sq, const Tensor& max_exp_avg_sq, int64_t step, double lr,
                double beta1, double beta2, double eps, double weight_decay, bool decoupled,
                bool maximize) {
  call_boxed<"strata::adam_step_", void>(self, grad, exp_avg, exp_avg_sq, max_exp_avg_sq, step, lr,
                                         beta1, beta2, eps, weight_decay, decoupled, maximize);
}

Tensor conj(const Tensor& self) { return call_boxed<"aten::_conj">(self); }
Tensor conj_physical(const Tensor& self) { return call_boxed<"aten::_conj_physical">(self); }

}  // namespace strata::low_level
