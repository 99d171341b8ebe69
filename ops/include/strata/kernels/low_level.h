#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/losses.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

// The operators that others are made of: the parts of composites, the kernels of derivatives, and
// what exported programs call. Backends, modes and passes meet them; models seldom need them, so
// <strata/strata.h> leaves this header out.
//
// Each function takes its schema's arguments, and has its name without a leading underscore:
// `low_level::softmax` is `aten::_softmax`. `strata ops NAME` prints the schema.
namespace strata::low_level {

// Sizes and assertions, as calls that a trace records
[[nodiscard]] SymInt sym_size(const Tensor& self, int64_t dim);
[[nodiscard]] SymInt sym_stride(const Tensor& self, int64_t dim);
[[nodiscard]] SymInt sym_numel(const Tensor& self);
[[nodiscard]] SymInt sym_storage_offset(const Tensor& self);
[[nodiscard]] SymBool sym_is_contiguous(const Tensor& self,
                                        MemoryFormat memory_format = MemoryFormat::contiguous);
void sym_constrain_range(const Scalar& size, std::optional<int64_t> min = std::nullopt,
                         std::optional<int64_t> max = std::nullopt);
void sym_constrain_range_for_size(const Scalar& size, std::optional<int64_t> min = std::nullopt,
                                  std::optional<int64_t> max = std::nullopt);
void assert_async(const Tensor& self);
void assert_async(const Tensor& self, std::string_view assert_msg);
void assert_scalar(const Scalar& self, std::string_view assert_msg);
void assert_tensor_metadata(const Tensor& a, const std::optional<Shape>& size = std::nullopt,
                            const std::optional<Shape>& stride = std::nullopt,
                            std::optional<DType> dtype = std::nullopt,
                            std::optional<Device> device = std::nullopt,
                            std::optional<Layout> layout = std::nullopt);
/// A copy of `self` through which no gradient flows. Throws ValueError, naming the argument `name`,
/// for an element outside [low, high].
[[nodiscard]] Tensor checked(const Tensor& self, const Scalar& low, const Scalar& high,
                             std::string_view name);
/// Writes a line to standard output, on each run of a graph that recorded the call.
void print(std::string_view s);
/// What `item` calls.
[[nodiscard]] Scalar local_scalar_dense(const Tensor& self);

// Copies and views
[[nodiscard]] Tensor lift_fresh_copy(const Tensor& self);
[[nodiscard]] Tensor with_elements(const Tensor& self, const Tensor& src);
[[nodiscard]] Tensor strided_copy(const Tensor& self, const Shape& size, const Shape& stride,
                                  std::optional<SymInt> storage_offset = std::nullopt);
[[nodiscard]] Tensor strided_sum(const Tensor& values, const Shape& stride, SymInt storage_offset,
                                 SymInt extent);
[[nodiscard]] Tensor unsafe_view(const Tensor& self, const Shape& size);
[[nodiscard]] std::vector<Tensor> unsafe_chunk(const Tensor& self, int64_t chunks, int64_t dim = 0);
[[nodiscard]] std::vector<Tensor> unsafe_split(const Tensor& self, SymInt split_size,
                                               int64_t dim = 0);
[[nodiscard]] std::vector<Tensor> unsafe_split_with_sizes(const Tensor& self,
                                                          const Shape& split_sizes,
                                                          int64_t dim = 0);
[[nodiscard]] Tensor unsafe_index(const Tensor& self, const std::vector<Tensor>& indices);
[[nodiscard]] Tensor unsafe_index_put(const Tensor& self, const std::vector<Tensor>& indices,
                                      const Tensor& values, bool accumulate = false);

// Activations and their gradients
[[nodiscard]] Tensor prelu_kernel(const Tensor& self, const Tensor& weight);
[[nodiscard]] Tensor elu_backward(const Tensor& grad_output, const Tensor& self,
                                  const Scalar& slope, const Scalar& input_scale);
[[nodiscard]] Tensor hardswish_backward(const Tensor& grad_output, const Tensor& self);
[[nodiscard]] Tensor hardtanh_backward(const Tensor& grad_output, const Tensor& self,
                                       const Scalar& min_val, const Scalar& max_val);
[[nodiscard]] Tensor leaky_relu_backward(const Tensor& grad_output, const Tensor& self,
                                         const Scalar& negative_slope, bool self_is_result);
[[nodiscard]] Tensor silu_backward(const Tensor& grad_output, const Tensor& self);
[[nodiscard]] Tensor softplus_backward(const Tensor& grad_output, const Tensor& self,
                                       const Scalar& beta, const Scalar& threshold);
[[nodiscard]] Tensor native_dropout_backward(const Tensor& grad_output, const Tensor& mask,
                                             double scale);

// Softmax and losses
[[nodiscard]] Tensor softmax(const Tensor& self, int64_t dim, bool half_to_float);
[[nodiscard]] Tensor safe_softmax(const Tensor& self, int64_t dim,
                                  std::optional<DType> dtype = std::nullopt);
[[nodiscard]] Tensor log_softmax(const Tensor& self, int64_t dim, bool half_to_float);
[[nodiscard]] Tensor softmax_to_float(const Tensor& self, int64_t dim);
[[nodiscard]] Tensor log_softmax_to_float(const Tensor& self, int64_t dim);
[[nodiscard]] Tensor softmax_backward_data(const Tensor& grad_output, const Tensor& output,
                                           int64_t dim, DType input_dtype);
[[nodiscard]] Tensor log_softmax_backward_data(const Tensor& grad_output, const Tensor& output,
                                               int64_t dim, DType input_dtype);
[[nodiscard]] std::tuple<Tensor, Tensor> nll_loss_forward(const Tensor& self, const Tensor& target,
                                                          const Tensor& weight, Reduction reduction,
                                                          SymInt ignore_index);
[[nodiscard]] Tensor nll_loss_backward(const Tensor& grad_output, const Tensor& self,
                                       const Tensor& target, const Tensor& weight,
                                       Reduction reduction, SymInt ignore_index,
                                       const Tensor& total_weight);

// Normalization
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> standardize(const Tensor& input,
                                                             const Tensor& weight,
                                                             const Tensor& bias, bool centres,
                                                             double eps);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> standardize_backward(
    const Tensor& grad, const Tensor& grad_mean, const Tensor& grad_rstd, const Tensor& input,
    const Tensor& mean, const Tensor& rstd, const Tensor& weight, bool centres);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_layer_norm(const Tensor& input,
                                                                   const Shape& normalized_shape,
                                                                   const Tensor& weight,
                                                                   const Tensor& bias, double eps);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_layer_norm_backward(
    const Tensor& grad_out, const Tensor& input, const Shape& normalized_shape, const Tensor& mean,
    const Tensor& rstd, const Tensor& weight, const Tensor& bias, std::array<bool, 3> output_mask);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_group_norm(
    const Tensor& input, const Tensor& weight, const Tensor& bias, SymInt batch, SymInt channels,
    SymInt positions, int64_t group, double eps);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_group_norm_backward(
    const Tensor& grad_out, const Tensor& input, const Tensor& mean, const Tensor& rstd,
    const Tensor& weight, SymInt batch, SymInt channels, SymInt positions, int64_t group,
    std::array<bool, 3> output_mask);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_batch_norm(
    const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, bool training, double momentum, double eps);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_batch_norm_legit(
    const Tensor& input, const Tensor& weight, const Tensor& bias, bool training, double momentum,
    double eps);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_batch_norm_legit(
    const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, bool training, double momentum, double eps);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> native_batch_norm_legit_functional(
    const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, bool training, double momentum, double eps);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> native_batch_norm_legit_no_training(
    const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, double momentum, double eps);
[[nodiscard]] std::tuple<Tensor, Tensor> weight_norm_interface(const Tensor& v, const Tensor& g,
                                                               int64_t dim = 0);
[[nodiscard]] Tensor norm_except_dim(const Tensor& v, int64_t pow = 2, int64_t dim = 0);

// Convolution and pooling
[[nodiscard]] Tensor convolution_weight_gradient(const Tensor& image, const Tensor& features,
                                                 const Shape& kernel_size, const Shape& stride,
                                                 const Shape& padding, const Shape& dilation,
                                                 SymInt groups);
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& self, const Shape& output_size);
[[nodiscard]] Tensor adaptive_avg_pool3d(const Tensor& self, const Shape& output_size);
[[nodiscard]] Tensor adaptive_avg_pool2d_backward(const Tensor& grad_output, const Tensor& self);
[[nodiscard]] Tensor adaptive_avg_pool3d_backward(const Tensor& grad_output, const Tensor& self);
[[nodiscard]] Tensor avg_pool2d_backward(const Tensor& grad_output, const Tensor& self,
                                         const Dims& kernel_size, const Dims& stride,
                                         const Dims& padding, bool ceil_mode,
                                         bool count_include_pad,
                                         std::optional<int64_t> divisor_override);
[[nodiscard]] Tensor avg_pool3d_backward(const Tensor& grad_output, const Tensor& self,
                                         const Dims& kernel_size, const Dims& stride,
                                         const Dims& padding, bool ceil_mode,
                                         bool count_include_pad,
                                         std::optional<int64_t> divisor_override);
[[nodiscard]] Tensor max_pool2d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                                      const Dims& kernel_size, const Dims& stride,
                                                      const Dims& padding, const Dims& dilation,
                                                      bool ceil_mode, const Tensor& indices);
[[nodiscard]] Tensor max_pool3d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                                      const Dims& kernel_size, const Dims& stride,
                                                      const Dims& padding, const Dims& dilation,
                                                      bool ceil_mode, const Tensor& indices);

// Attention
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> attention(const Tensor& query, const Tensor& key,
                                                           const Tensor& value,
                                                           const Tensor& attn_mask, bool is_causal,
                                                           double scale);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> attention_backward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& attn_mask,
    bool is_causal, double scale, const Tensor& shift, const Tensor& grad, const Tensor& baseline);
[[nodiscard]] Tensor dropout_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                       const Tensor& attn_mask, bool is_causal, double scale,
                                       const Tensor& keep_mask, double keep_scale);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor, Tensor> attention_recompute_backward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& attn_mask,
    bool is_causal, double scale, const Tensor& keep_mask, double keep_scale, const Tensor& grad,
    const Tensor& grad_total, bool needs_mask);
[[nodiscard]] std::tuple<Tensor, Tensor> scaled_dot_product_flash_attention_for_cpu(
    const Tensor& query, const Tensor& key, const Tensor& value, double dropout_p = 0,
    bool is_causal = false, const Tensor& attn_mask = {},
    std::optional<double> scale = std::nullopt);
[[nodiscard]] std::tuple<Tensor, Tensor> native_multi_head_attention(
    const Tensor& query, const Tensor& key, const Tensor& value, int64_t embed_dim,
    int64_t num_head, const Tensor& qkv_weight, const Tensor& qkv_bias, const Tensor& proj_weight,
    const Tensor& proj_bias, const Tensor& mask = {}, bool need_weights = true,
    bool average_attn_weights = true, std::optional<int64_t> mask_type = std::nullopt);

// Products and distances
[[nodiscard]] Tensor grouped_mm(const Tensor& self, const Tensor& mat2, const Tensor& offs = {},
                                const Tensor& bias = {},
                                std::optional<DType> out_dtype = std::nullopt);
[[nodiscard]] Tensor trilinear(const Tensor& i1, const Tensor& i2, const Tensor& i3,
                               const Dims& expand1, const Dims& expand2, const Dims& expand3,
                               const Dims& sumdim, int64_t unroll_dim = 1);
[[nodiscard]] Tensor cdist_forward(const Tensor& x1, const Tensor& x2, double p,
                                   std::optional<int64_t> compute_mode);
[[nodiscard]] Tensor cdist_backward(const Tensor& grad_output, const Tensor& x1, const Tensor& x2,
                                    double p, const Tensor& cdist);
[[nodiscard]] Tensor pdist_forward(const Tensor& self, double p = 2);

// Embedding bags
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag(
    const Tensor& weight, const Tensor& indices, const Tensor& offsets,
    bool scale_grad_by_freq = false, int64_t mode = 0, bool sparse = false,
    const Tensor& per_sample_weights = {}, bool include_last_offset = false,
    int64_t padding_idx = -1);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag_forward_only(
    const Tensor& weight, const Tensor& indices, const Tensor& offsets,
    bool scale_grad_by_freq = false, int64_t mode = 0, bool sparse = false,
    const Tensor& per_sample_weights = {}, bool include_last_offset = false,
    int64_t padding_idx = -1);
[[nodiscard]] Tensor bag_numbers(const Tensor& offsets, SymInt count);
[[nodiscard]] Tensor bag_sum(const Tensor& weight, const Tensor& indices, const Tensor& bags,
                             SymInt num_bags, const Tensor& per_sample_weights = {});
[[nodiscard]] Tensor bag_argmax(const Tensor& weight, const Tensor& indices, const Tensor& bags,
                                SymInt num_bags);

// Running totals, sorting and sampling
[[nodiscard]] Tensor logcumsumexp(const Tensor& self, int64_t dim);
[[nodiscard]] Tensor recurrence(const Tensor& terms, const Tensor& factors, int64_t dim,
                                bool reverse);
[[nodiscard]] Tensor running_leaders(const Tensor& self, int64_t dim, bool largest);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> unique2(const Tensor& self, bool sorted = true,
                                                         bool return_inverse = false,
                                                         bool return_counts = false);
[[nodiscard]] Tensor permutations(const Shape& size, const TensorOptions& options = {});
[[nodiscard]] Tensor pick_categories(const Tensor& self, const Tensor& fractions, bool replacement);

// For a complex tensor, both are `strata::conj`
[[nodiscard]] Tensor conj(const Tensor& self);
[[nodiscard]] Tensor conj_physical(const Tensor& self);

// Special functions
[[nodiscard]] Tensor airy_ai_slope(const Tensor& x);
/// The derivative of `special_zeta` by its exponent.
[[nodiscard]] Tensor zeta_grad(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor orthogonal_polynomial(const Tensor& x, const Tensor& n, int64_t order,
                                           std::string_view family);

// Draws that each follow from an int64 seed, and the slope of a gamma draw by its shape
[[nodiscard]] Tensor gamma_from_seeds(const Tensor& self, const Tensor& seeds);
[[nodiscard]] Tensor poisson_from_seeds(const Tensor& self, const Tensor& seeds);
[[nodiscard]] Tensor binomial_from_seeds(const Tensor& count, const Tensor& prob,
                                         const Tensor& seeds);
[[nodiscard]] Tensor standard_gamma_grad(const Tensor& self, const Tensor& output);

// Histograms, distinct rows and segments
[[nodiscard]] std::vector<Tensor> histogramdd_bin_edges(
    const Tensor& self, const Dims& bins,
    const std::optional<std::vector<double>>& range = std::nullopt, const Tensor& weight = {},
    bool density = false);
[[nodiscard]] Tensor histogramdd_from_bin_cts(
    const Tensor& self, const Dims& bins,
    const std::optional<std::vector<double>>& range = std::nullopt, const Tensor& weight = {},
    bool density = false);
[[nodiscard]] Tensor histogramdd_from_bin_tensors(const Tensor& self,
                                                  const std::vector<Tensor>& bins,
                                                  const Tensor& weight = {}, bool density = false);
/// The indices that put the rows of each matrix in lexical order.
[[nodiscard]] Tensor row_order(const Tensor& self);
/// The segment of each of `size` slices. One that lies in none gets the number of segments.
[[nodiscard]] Tensor segment_numbers(const Tensor& bounds, SymInt size, bool are_offsets,
                                     bool partial);

// Fractional pooling, and losses on lists of labels
[[nodiscard]] Tensor fractional_argmax(const Tensor& self, const Dims& kernel_size,
                                       const Dims& output_size, const Tensor& random_samples);
[[nodiscard]] std::tuple<Tensor, Tensor> multilabel_margin_loss_forward(const Tensor& self,
                                                                        const Tensor& target,
                                                                        Reduction reduction);
[[nodiscard]] std::tuple<Tensor, Tensor> ctc_loss(const Tensor& log_probs, const Tensor& targets,
                                                  const Dims& input_lengths,
                                                  const Dims& target_lengths, int64_t blank = 0,
                                                  bool zero_infinity = false);
[[nodiscard]] std::tuple<Tensor, Tensor> ctc_loss(const Tensor& log_probs, const Tensor& targets,
                                                  const Tensor& input_lengths,
                                                  const Tensor& target_lengths, int64_t blank = 0,
                                                  bool zero_infinity = false);
/// The losses, and the forward variables of the first `states` states. `zero_infinity` affects only
/// the gradient.
[[nodiscard]] std::tuple<Tensor, Tensor> ctc_forward(const Tensor& log_probs, const Tensor& targets,
                                                     const Tensor& input_lengths,
                                                     const Tensor& target_lengths, int64_t blank,
                                                     bool zero_infinity, SymInt states);
/// The derivative of each sequence's loss by its own log-probabilities.
[[nodiscard]] Tensor ctc_backward(const Tensor& log_probs, const Tensor& targets,
                                  const Tensor& input_lengths, const Tensor& target_lengths,
                                  int64_t blank, bool zero_infinity);

// One step of an optimiser, which updates `self` and its buffers
void rmsprop_step_(const Tensor& self, const Tensor& grad, const Tensor& square_avg,
                   const Tensor& momentum_buffer, const Tensor& grad_avg, double lr, double alpha,
                   double eps, double weight_decay, double momentum, bool maximize);
void sgd_step_(const Tensor& self, const Tensor& grad, const Tensor& momentum_buffer, double lr,
               double momentum, double dampening, double weight_decay, bool nesterov,
               bool maximize);
void adam_step_(const Tensor& self, const Tensor& grad, const Tensor& exp_avg,
                const Tensor& exp_avg_sq, const Tensor& max_exp_avg_sq, int64_t step, double lr,
                double beta1, double beta2, double eps, double weight_decay, bool decoupled,
                bool maximize);

}  // namespace strata::low_level

#pragma GCC visibility pop
