#pragma once

#include <strata/core/tensor.h>
#include <strata/kernels/losses.h>

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

// The other names that PyTorch has for its operators. Each is an operator too, so a mode at
// `Key::pre_autograd` sees the name that was called.
namespace strata {

// NumPy's names for `abs`, `neg`, `trunc`, `clamp` and `div`
[[nodiscard]] Tensor absolute(const Tensor& self);
Tensor absolute_(const Tensor& self);
Tensor absolute_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor negative(const Tensor& self);
Tensor negative_(const Tensor& self);
Tensor negative_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor fix(const Tensor& self);
Tensor fix_(const Tensor& self);
Tensor fix_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor clip(const Tensor& self, const Tensor& min, const Tensor& max = {});
[[nodiscard]] Tensor clip(const Tensor& self, const std::optional<Scalar>& min,
                          const std::optional<Scalar>& max = std::nullopt);
Tensor clip_(const Tensor& self, const Tensor& min, const Tensor& max = {});
Tensor clip_(const Tensor& self, const std::optional<Scalar>& min,
             const std::optional<Scalar>& max = std::nullopt);
Tensor clip_out(const Tensor& out, const Tensor& self, const Tensor& min, const Tensor& max = {});
Tensor clip_out(const Tensor& out, const Tensor& self, const std::optional<Scalar>& min,
                const std::optional<Scalar>& max = std::nullopt);
[[nodiscard]] Tensor true_divide(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor true_divide(const Tensor& self, const Scalar& other);
Tensor true_divide_(const Tensor& self, const Tensor& other);
Tensor true_divide_(const Tensor& self, const Scalar& other);
Tensor true_divide_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor true_divide_out(const Tensor& out, const Tensor& self, const Scalar& other);

// For `asin` and its kin
[[nodiscard]] Tensor arcsin(const Tensor& self);
Tensor arcsin_(const Tensor& self);
Tensor arcsin_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor arccos(const Tensor& self);
Tensor arccos_(const Tensor& self);
Tensor arccos_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor arctan(const Tensor& self);
Tensor arctan_(const Tensor& self);
Tensor arctan_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor arctan2(const Tensor& self, const Tensor& other);
Tensor arctan2_(const Tensor& self, const Tensor& other);
Tensor arctan2_out(const Tensor& out, const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor arcsinh(const Tensor& self);
Tensor arcsinh_(const Tensor& self);
Tensor arcsinh_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor arccosh(const Tensor& self);
Tensor arccosh_(const Tensor& self);
Tensor arccosh_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor arctanh(const Tensor& self);
Tensor arctanh_(const Tensor& self);
Tensor arctanh_out(const Tensor& out, const Tensor& self);

// For `cat` and `vstack`
[[nodiscard]] Tensor concat(const std::vector<Tensor>& tensors, int64_t dim = 0);
[[nodiscard]] Tensor concatenate(const std::vector<Tensor>& tensors, int64_t dim = 0);
[[nodiscard]] Tensor row_stack(const std::vector<Tensor>& tensors);

// For `movedim` and `transpose`
[[nodiscard]] Tensor moveaxis(const Tensor& self, int64_t source, int64_t destination);
[[nodiscard]] Tensor moveaxis(const Tensor& self, const Dims& source, const Dims& destination);
[[nodiscard]] Tensor swapaxes(const Tensor& self, int64_t axis0, int64_t axis1);
Tensor swapaxes_(const Tensor& self, int64_t axis0, int64_t axis1);
[[nodiscard]] Tensor swapdims(const Tensor& self, int64_t dim0, int64_t dim1);
Tensor swapdims_(const Tensor& self, int64_t dim0, int64_t dim1);

// For `nonzero`, `outer`, `matmul` and `diagonal`
[[nodiscard]] Tensor argwhere(const Tensor& self);
[[nodiscard]] Tensor ger(const Tensor& self, const Tensor& vec2);
[[nodiscard]] Tensor linalg_matmul(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor linalg_diagonal(const Tensor& self, int64_t offset = 0, int64_t dim1 = -2,
                                     int64_t dim2 = -1);

// For `nll_loss`
[[nodiscard]] Tensor nll_loss2d(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                                Reduction reduction = Reduction::mean, SymInt ignore_index = -100);
[[nodiscard]] Tensor nll_loss_nd(const Tensor& self, const Tensor& target,
                                 const Tensor& weight = {}, Reduction reduction = Reduction::mean,
                                 SymInt ignore_index = -100);

// For `alias`
[[nodiscard]] Tensor positive(const Tensor& self);

// Those of `torch.special`, where `expit` is `sigmoid`, `gammaln` is `lgamma` and `psi` is
// `digamma`
[[nodiscard]] Tensor special_digamma(const Tensor& self);
Tensor special_digamma_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_erf(const Tensor& self);
Tensor special_erf_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_erfc(const Tensor& self);
Tensor special_erfc_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_erfinv(const Tensor& self);
Tensor special_erfinv_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_exp2(const Tensor& self);
Tensor special_exp2_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_expit(const Tensor& self);
Tensor special_expit_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_expm1(const Tensor& self);
Tensor special_expm1_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_gammaln(const Tensor& self);
Tensor special_gammaln_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_log1p(const Tensor& self);
Tensor special_log1p_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_logit(const Tensor& self, std::optional<double> eps = std::nullopt);
Tensor special_logit_out(const Tensor& out, const Tensor& self,
                         std::optional<double> eps = std::nullopt);
[[nodiscard]] Tensor special_polygamma(int64_t n, const Tensor& self);
Tensor special_polygamma_out(const Tensor& out, int64_t n, const Tensor& self);
[[nodiscard]] Tensor special_psi(const Tensor& self);
Tensor special_psi_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_sinc(const Tensor& self);
Tensor special_sinc_out(const Tensor& out, const Tensor& self);
[[nodiscard]] Tensor special_xlogy(const Tensor& self, const Tensor& other);
[[nodiscard]] Tensor special_xlogy(const Tensor& self, const Scalar& other);
[[nodiscard]] Tensor special_xlogy(const Scalar& self, const Tensor& other);
Tensor special_xlogy_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor special_xlogy_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor special_xlogy_out(const Tensor& out, const Scalar& self, const Tensor& other);
[[nodiscard]] Tensor special_logsumexp(const Tensor& self, const DimList& dim,
                                       bool keepdim = false);
Tensor special_logsumexp_out(const Tensor& out, const Tensor& self, const DimList& dim,
                             bool keepdim = false);
[[nodiscard]] Tensor special_softmax(const Tensor& self, int64_t dim,
                                     std::optional<DType> dtype = std::nullopt);
[[nodiscard]] Tensor special_log_softmax(const Tensor& self, int64_t dim,
                                         std::optional<DType> dtype = std::nullopt);

}  // namespace strata

#pragma GCC visibility pop
