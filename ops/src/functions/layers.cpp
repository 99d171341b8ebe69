// The C++ functions of the layers and losses of networks.
#include <strata/kernels/activations.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/pooling.h>
#include <strata/kernels/recurrent.h>
#include <strata/kernels/resampling.h>

#include "functions/boxed_call.h"

namespace strata {

Tensor selu_(const Tensor& self) { return call_boxed<"aten::selu_">(self); }
Tensor celu(const Tensor& self, const Scalar& alpha) {
  return call_boxed<"aten::celu">(self, alpha);
}
Tensor celu_(const Tensor& self, const Scalar& alpha) {
  return call_boxed<"aten::celu_">(self, alpha);
}
Tensor mish_(const Tensor& self) { return call_boxed<"aten::mish_">(self); }
Tensor threshold(const Tensor& self, const Scalar& threshold, const Scalar& value) {
  return call_boxed<"aten::threshold">(self, threshold, value);
}
Tensor threshold_(const Tensor& self, const Scalar& threshold, const Scalar& value) {
  return call_boxed<"aten::threshold_">(self, threshold, value);
}
Tensor hardshrink(const Tensor& self, const Scalar& lambd) {
  return call_boxed<"aten::hardshrink">(self, lambd);
}
Tensor softshrink(const Tensor& self, const Scalar& lambd) {
  return call_boxed<"aten::softshrink">(self, lambd);
}
Tensor rrelu(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training,
             const std::optional<Generator>& generator) {
  return call_boxed<"aten::rrelu">(self, lower, upper, training, generator);
}
Tensor rrelu_(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training,
              const std::optional<Generator>& generator) {
  return call_boxed<"aten::rrelu_">(self, lower, upper, training, generator);
}
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full,
                        double eps, Reduction reduction) {
  return call_boxed<"aten::poisson_nll_loss">(input, target, log_input, full, eps, reduction);
}
Tensor soft_margin_loss(const Tensor& self, const Tensor& target, Reduction reduction) {
  return call_boxed<"aten::soft_margin_loss">(self, target, reduction);
}
Tensor hinge_embedding_loss(const Tensor& self, const Tensor& target, double margin,
                            Reduction reduction) {
  return call_boxed<"aten::hinge_embedding_loss">(self, target, margin, reduction);
}
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin, Reduction reduction) {
  return call_boxed<"aten::margin_ranking_loss">(input1, input2, target, margin, reduction);
}
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin, Reduction reduction) {
  return call_boxed<"aten::cosine_embedding_loss">(input1, input2, target, margin, reduction);
}
Tensor multi_margin_loss(const Tensor& self, const Tensor& target, const Scalar& p,
                         const Scalar& margin, const Tensor& weight, Reduction reduction) {
  return call_boxed<"aten::multi_margin_loss">(self, target, p, margin, weight, reduction);
}
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin, double p, double eps, bool swap, Reduction reduction) {
  return call_boxed<"aten::triplet_margin_loss">(anchor, positive, negative, margin, p, eps, swap,
                                                 reduction);
}
Tensor max_unpool2d(const Tensor& self, const Tensor& indices, const Shape& output_size) {
  return call_boxed<"aten::max_unpool2d">(self, indices, output_size);
}
Tensor max_unpool3d(const Tensor& self, const Tensor& indices, const Shape& output_size,
                    const Dims& stride, const Dims& padding) {
  return call_boxed<"aten::max_unpool3d">(self, indices, output_size, stride, padding);
}
Tensor upsample_nearest_exact1d(const Tensor& input, const std::optional<Shape>& output_size,
                                const ScaleFactors& scale_factors) {
  return call_boxed<"aten::_upsample_nearest_exact1d.vec">(input, output_size, scale_factors);
}
Tensor upsample_nearest_exact2d(const Tensor& input, const std::optional<Shape>& output_size,
                                const ScaleFactors& scale_factors) {
  return call_boxed<"aten::_upsample_nearest_exact2d.vec">(input, output_size, scale_factors);
}
Tensor upsample_nearest_exact3d(const Tensor& input, const std::optional<Shape>& output_size,
                                const ScaleFactors& scale_factors) {
  return call_boxed<"aten::_upsample_nearest_exact3d.vec">(input, output_size, scale_factors);
}
Tensor upsample_bilinear2d_aa(const Tensor& input, const std::optional<Shape>& output_size,
                              bool align_corners, const ScaleFactors& scale_factors) {
  return call_boxed<"aten::_upsample_bilinear2d_aa.vec">(input, output_size, align_corners,
                                                         scale_factors);
}
Tensor upsample_bicubic2d_aa(const Tensor& input, const std::optional<Shape>& output_size,
                             bool align_corners, const ScaleFactors& scale_factors) {
  return call_boxed<"aten::_upsample_bicubic2d_aa.vec">(input, output_size, align_corners,
                                                        scale_factors);
}
Tensor grid_sampler_3d(const Tensor& input, const Tensor& grid, Interpolation interpolation_mode,
                       GridPadding padding_mode, bool align_corners) {
  return call_boxed<"aten::grid_sampler_3d">(input, grid, interpolation_mode, padding_mode,
                                             align_corners);
}
Tensor grid_sampler(const Tensor& input, const Tensor& grid, Interpolation interpolation_mode,
                    GridPadding padding_mode, bool align_corners) {
  return call_boxed<"aten::grid_sampler">(input, grid, interpolation_mode, padding_mode,
                                          align_corners);
}
Tensor affine_grid_generator(const Tensor& theta, const Shape& size, bool align_corners) {
  return call_boxed<"aten::affine_grid_generator">(theta, size, align_corners);
}
std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, const std::tuple<Tensor, Tensor>& hx,
                                        const std::vector<Tensor>& params, bool has_biases,
                                        int64_t num_layers, double dropout, bool train,
                                        bool bidirectional, bool batch_first) {
  return call_boxed<"aten::lstm.input", std::tuple<Tensor, Tensor, Tensor>>(
      input, std::vector{std::get<0>(hx), std::get<1>(hx)}, params, has_biases, num_layers, dropout,
      train, bidirectional, batch_first);
}
Tensor rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const Tensor& b_ih, const Tensor& b_hh) {
  return call_boxed<"aten::rnn_tanh_cell">(input, hx, w_ih, w_hh, b_ih, b_hh);
}
Tensor rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const Tensor& b_ih, const Tensor& b_hh) {
  return call_boxed<"aten::rnn_relu_cell">(input, hx, w_ih, w_hh, b_ih, b_hh);
}
std::tuple<Tensor, Tensor> gru(const Tensor& input, const Tensor& hx,
                               const std::vector<Tensor>& params, bool has_biases,
                               int64_t num_layers, double dropout, bool train, bool bidirectional,
                               bool batch_first) {
  return call_boxed<"aten::gru.input", std::tuple<Tensor, Tensor>>(
      input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first);
}
std::tuple<Tensor, Tensor> rnn_tanh(const Tensor& input, const Tensor& hx,
                                    const std::vector<Tensor>& params, bool has_biases,
                                    int64_t num_layers, double dropout, bool train,
                                    bool bidirectional, bool batch_first) {
  return call_boxed<"aten::rnn_tanh.input", std::tuple<Tensor, Tensor>>(
      input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first);
}
std::tuple<Tensor, Tensor> rnn_relu(const Tensor& input, const Tensor& hx,
                                    const std::vector<Tensor>& params, bool has_biases,
                                    int64_t num_layers, double dropout, bool train,
                                    bool bidirectional, bool batch_first) {
  return call_boxed<"aten::rnn_relu.input", std::tuple<Tensor, Tensor>>(
      input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first);
}

}  // namespace strata
