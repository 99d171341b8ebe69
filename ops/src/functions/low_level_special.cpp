#include <strata/kernels/low_level.h>

#include "functions/boxed_call.h"

namespace strata::low_level {

Tensor airy_ai_slope(const Tensor& x) { return call_boxed<"strata::airy_ai_slope">(x); }

Tensor zeta_grad(const Tensor& self, const Tensor& other) {
  return call_boxed<"strata::zeta_grad">(self, other);
}

Tensor orthogonal_polynomial(const Tensor& x, const Tensor& n, int64_t order,
                             std::string_view family) {
  return call_boxed<"strata::orthogonal_polynomial">(x, n, order, family);
}

Tensor gamma_from_seeds(const Tensor& self, const Tensor& seeds) {
  return call_boxed<"strata::gamma_from_seeds">(self, seeds);
}

Tensor poisson_from_seeds(const Tensor& self, const Tensor& seeds) {
  return call_boxed<"strata::poisson_from_seeds">(self, seeds);
}

Tensor binomial_from_seeds(const Tensor& count, const Tensor& prob, const Tensor& seeds) {
  return call_boxed<"strata::binomial_from_seeds">(count, prob, seeds);
}

Tensor standard_gamma_grad(const Tensor& self, const Tensor& output) {
  return call_boxed<"aten::_standard_gamma_grad">(self, output);
}

std::vector<Tensor> histogramdd_bin_edges(const Tensor& self, const Dims& bins,
                                          const std::optional<std::vector<double>>& range,
                                          const Tensor& weight, bool density) {
  return call_boxed<"aten::_histogramdd_bin_edges", std::vector<Tensor>>(self, bins, range, weight,
                                                                         density);
}

Tensor histogramdd_from_bin_cts(const Tensor& self, const Dims& bins,
                                const std::optional<std::vector<double>>& range,
                                const Tensor& weight, bool density) {
  return call_boxed<"aten::_histogramdd_from_bin_cts">(self, bins, range, weight, density);
}

Tensor histogramdd_from_bin_tensors(const Tensor& self, const std::vector<Tensor>& bins,
                                    const Tensor& weight, bool density) {
  return call_boxed<"aten::_histogramdd_from_bin_tensors">(self, bins, weight, density);
}

Tensor row_order(const Tensor& self) { return call_boxed<"strata::row_order">(self); }

Tensor segment_numbers(const Tensor& bounds, SymInt size, bool are_offsets, bool partial) {
  return call_boxed<"strata::segment_numbers">(bounds, size, are_offsets, partial);
}

Tensor fractional_argmax(const Tensor& self, const Dims& kernel_size, const Dims& output_size,
                         const Tensor& random_samples) {
  return call_boxed<"strata::fractional_argmax">(self, kernel_size, output_size, random_samples);
}

std::tuple<Tensor, Tensor> multilabel_margin_loss_forward(const Tensor& self, const Tensor& target,
                                                          Reduction reduction) {
  return call_boxed<"aten::multilabel_margin_loss_forward", std::tuple<Tensor, Tensor>>(
      self, target, reduction);
}

std::tuple<Tensor, Tensor> ctc_loss(const Tensor& log_probs, const Tensor& targets,
                                    const Dims& input_lengths, const Dims& target_lengths,
                                    int64_t blank, bool zero_infinity) {
  return call_boxed<"aten::_ctc_loss", std::tuple<Tensor, Tensor>>(
      log_probs, targets, input_lengths, target_lengths, blank, zero_infinity);
}

std::tuple<Tensor, Tensor> ctc_loss(const Tensor& log_probs, const Tensor& targets,
                                    const Tensor& input_lengths, const Tensor& target_lengths,
                                    int64_t blank, bool zero_infinity) {
  return call_boxed<"aten::_ctc_loss.Tensor", std::tuple<Tensor, Tensor>>(
      log_probs, targets, input_lengths, target_lengths, blank, zero_infinity);
}

std::tuple<Tensor, Tensor> ctc_forward(const Tensor& log_probs, const Tensor& targets,
                                       const Tensor& input_lengths, const Tensor& target_lengths,
                                       int64_t blank, bool zero_infinity, SymInt states) {
  return call_boxed<"strata::ctc_forward", std::tuple<Tensor, Tensor>>(
      log_probs, targets, input_lengths, target_lengths, blank, zero_infinity, states);
}

Tensor ctc_backward(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                    const Tensor& target_lengths, int64_t blank, bool zero_infinity) {
  return call_boxed<"strata::ctc_backward">(log_probs, targets, input_lengths, target_lengths,
                                            blank, zero_infinity);
}

}  // namespace strata::low_level
