#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#pragma GCC visibility push(default)

// The `out` form of each reduction and running total: `sum_out(out, x, 0)` writes `sum(x, 0)` to
// `out`, and returns `out`. One with two results takes two tensors. Each must have its result's
// shape, under the rules in <strata/kernels/pointwise_out.h>.
namespace strata {

Tensor sum_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype = std::nullopt);
Tensor sum_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim = false,
               std::optional<DType> dtype = std::nullopt);
Tensor mean_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype = std::nullopt);
Tensor mean_out(const Tensor& out, const Tensor& self, const DimList& dim, bool keepdim = false,
                std::optional<DType> dtype = std::nullopt);
Tensor prod_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype = std::nullopt);
Tensor prod_out(const Tensor& out, const Tensor& self, int64_t dim, bool keepdim = false,
                std::optional<DType> dtype = std::nullopt);
Tensor nansum_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
                  bool keepdim = false, std::optional<DType> dtype = std::nullopt);
Tensor nanmean_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
                   bool keepdim = false, std::optional<DType> dtype = std::nullopt);
Tensor var_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
               const Scalar& correction = 1, bool keepdim = false);
Tensor std_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
               const Scalar& correction = 1, bool keepdim = false);
std::tuple<Tensor, Tensor> var_mean_out(const Tensor& out, const Tensor& mean, const Tensor& self,
                                        const DimList& dim = {}, const Scalar& correction = 1,
                                        bool keepdim = false);
std::tuple<Tensor, Tensor> std_mean_out(const Tensor& out, const Tensor& mean, const Tensor& self,
                                        const DimList& dim = {}, const Scalar& correction = 1,
                                        bool keepdim = false);
Tensor logsumexp_out(const Tensor& out, const Tensor& self, const DimList& dim,
                     bool keepdim = false);
Tensor count_nonzero_out(const Tensor& out, const Tensor& self, const DimList& dim = {});
Tensor linalg_vector_norm_out(const Tensor& out, const Tensor& self, const Scalar& ord = 2,
                              const DimList& dim = {}, bool keepdim = false,
                              std::optional<DType> dtype = std::nullopt);

// The extremes
Tensor amax_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
                bool keepdim = false);
Tensor amin_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
                bool keepdim = false);
std::tuple<Tensor, Tensor> aminmax_out(const Tensor& min, const Tensor& max, const Tensor& self,
                                       std::optional<int64_t> dim = std::nullopt,
                                       bool keepdim = false);
Tensor max_out(const Tensor& out, const Tensor& self);
Tensor min_out(const Tensor& out, const Tensor& self);
std::tuple<Tensor, Tensor> max_out(const Tensor& values, const Tensor& indices, const Tensor& self,
                                   int64_t dim, bool keepdim = false);
std::tuple<Tensor, Tensor> min_out(const Tensor& values, const Tensor& indices, const Tensor& self,
                                   int64_t dim, bool keepdim = false);
Tensor argmax_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim = std::nullopt,
                  bool keepdim = false);
Tensor argmin_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim = std::nullopt,
                  bool keepdim = false);
Tensor all_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
               bool keepdim = false);
Tensor any_out(const Tensor& out, const Tensor& self, const DimList& dim = {},
               bool keepdim = false);

// Order statistics
Tensor median_out(const Tensor& out, const Tensor& self);
std::tuple<Tensor, Tensor> median_out(const Tensor& values, const Tensor& indices,
                                      const Tensor& self, int64_t dim, bool keepdim = false);
Tensor nanmedian_out(const Tensor& out, const Tensor& self);
std::tuple<Tensor, Tensor> nanmedian_out(const Tensor& values, const Tensor& indices,
                                         const Tensor& self, int64_t dim, bool keepdim = false);
std::tuple<Tensor, Tensor> kthvalue_out(const Tensor& values, const Tensor& indices,
                                        const Tensor& self, SymInt k, int64_t dim = -1,
                                        bool keepdim = false);
Tensor quantile_out(const Tensor& out, const Tensor& self, const Tensor& q,
                    std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                    std::string_view interpolation = "linear");
Tensor quantile_out(const Tensor& out, const Tensor& self, double q,
                    std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                    std::string_view interpolation = "linear");
Tensor nanquantile_out(const Tensor& out, const Tensor& self, const Tensor& q,
                       std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                       std::string_view interpolation = "linear");
Tensor nanquantile_out(const Tensor& out, const Tensor& self, double q,
                       std::optional<int64_t> dim = std::nullopt, bool keepdim = false,
                       std::string_view interpolation = "linear");

// Running totals
Tensor cumsum_out(const Tensor& out, const Tensor& self, int64_t dim,
                  std::optional<DType> dtype = std::nullopt);
Tensor cumprod_out(const Tensor& out, const Tensor& self, int64_t dim,
                   std::optional<DType> dtype = std::nullopt);
std::tuple<Tensor, Tensor> cummax_out(const Tensor& values, const Tensor& indices,
                                      const Tensor& self, int64_t dim);
std::tuple<Tensor, Tensor> cummin_out(const Tensor& values, const Tensor& indices,
                                      const Tensor& self, int64_t dim);
Tensor logcumsumexp_out(const Tensor& out, const Tensor& self, int64_t dim);

}  // namespace strata

#pragma GCC visibility pop
