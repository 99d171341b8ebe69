// Linear algebra and its gradients in graphs whose sizes are symbolic.
#include <functional>
#include <map>

#include "matrices.h"

namespace strata {
namespace {

TEST(LinalgTraces, ServeOtherSizesAndBatches) {
  using Function = std::function<Tensor(const Tensor&)>;
  const auto square_of = [](const Tensor& a) {
    return matmul(mT(a), a) + eye(a.sym_size(-1), a.dtype());
  };
  const std::map<std::string, Function> functions = {
      {"cholesky",
       [&](const Tensor& a) { return cholesky_inverse(linalg_cholesky(square_of(a))); }},
      {"det", [&](const Tensor& a) { return linalg_det(square_of(a)) + logdet(square_of(a)); }},
      {"eig", [&](const Tensor& a) { return abs(linalg_eigvals(square_of(a))); }},
      {"eigh", [&](const Tensor& a) { return abs(std::get<1>(linalg_eigh(square_of(a)))); }},
      {"exp", [&](const Tensor& a) { return linalg_matrix_exp(-square_of(a)); }},
      {"geqrf", [](const Tensor& a) { return std::apply(orgqr, geqrf(a)); }},
      {"ldl",
       [&](const Tensor& a) {
         const auto [ld, pivots] = linalg_ldl_factor(square_of(a));
         return linalg_ldl_solve(ld, pivots, mT(a));
       }},
      {"lstsq", [](const Tensor& a) { return std::get<1>(linalg_lstsq(a, cos(a), {}, "gelsd")); }},
      {"lu", [](const Tensor& a) { return std::get<1>(linalg_lu(a)); }},
      {"norm", [](const Tensor& a) { return linalg_matrix_norm(a, 2) + linalg_cond(a); }},
      {"pinv", [](const Tensor& a) { return linalg_pinv(a); }},
      {"polar", [](const Tensor& a) { return std::get<0>(linalg_polar(a)); }},
      {"qr", [](const Tensor& a) { return std::get<0>(linalg_qr(a)); }},
      {"solve", [&](const Tensor& a) { return linalg_solve(square_of(a), mT(a)); }},
      {"svd", [](const Tensor& a) { return abs(std::get<0>(linalg_svd(a, false))); }},
      {"vander", [](const Tensor& a) { return linalg_vander(a); }},
  };
  manual_seed(2);
  const Tensor example = randn({2, 5, 3}, DType::float64);
  const Tensor other = randn({3, 7, 4}, DType::float64);
  for (const auto& [name, f] : functions) {
    SCOPED_TRACE(name);
    const Function slope = grad([&f = f](const Tensor& a) { return sum(sin(f(a))); });
    for (const Function& g : {f, slope}) {
      EXPECT_THAT(trace({.symbolic = true}, g, example)(other), IsClose(g(other)));
    }
    EXPECT_THAT(compile(slope)(other), IsClose(slope(other)));
  }
}

TEST(LinalgTraces, FindResidualsMissingAsEagerCallsDo) {
  const auto residuals = [](const Tensor& a) {
    return std::get<1>(linalg_lstsq(a, ones({2, 3, 1}), {}, "gelsd"));
  };
  const Tensor full_rank = eye(3, 2).repeat({2, 1, 1});
  const auto compiled = compile(residuals);
  EXPECT_THAT(compiled(full_rank), HasValues({{1}, {1}}));
  EXPECT_THAT([&] { return trace(residuals, full_rank)(ones({2, 3, 2})); },
              Fails<Error>("full rank"));
  EXPECT_EQ(compiled(ones({2, 3, 2})).numel(), 0);
}

}  // namespace
}  // namespace strata
