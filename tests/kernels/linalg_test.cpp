// Factors multiply back and solutions solve, on both sides of the size at which LAPACK takes over.
#include <cmath>
#include <numbers>

#include "matrices.h"

namespace strata {
namespace {

class LinalgOfSize : public ::testing::TestWithParam<std::tuple<DType, int64_t>> {
 protected:
  LinalgOfSize() { manual_seed(7); }

  /// Five of them, which leaves some lanes of a vector empty.
  [[nodiscard]] Tensor matrices(int64_t rows, int64_t columns) const {
    return random_matrices({5, rows, columns}, dtype);
  }

  /// Well conditioned, but with its largest elements off the diagonal.
  [[nodiscard]] Tensor regular() const { return flip(definite_from(matrices(n, n)), {-2}); }

  [[nodiscard]] Tensor identities(int64_t size) const {
    return eye(size, dtype).expand({5, size, size});
  }

  [[nodiscard]] ::testing::Matcher<const Tensor&> near(const Tensor& expected) const {
    const double bound = to_real(dtype) == DType::float32 ? 2e-4 : 1e-11;
    return IsClose(expected, Tolerance{.relative = bound, .absolute = bound});
  }

  /// Square, tall and wide.
  [[nodiscard]] std::vector<Tensor> of_each_shape() const {
    return {matrices(n, n), matrices(n + 3, n), matrices(n, n + 3)};
  }

  DType dtype = std::get<0>(GetParam());
  int64_t n = std::get<1>(GetParam());
};

TEST_P(LinalgOfSize, SolutionsSolve) {
  const Tensor a = regular();
  for (const int64_t columns : {1, 3, 30}) {
    const Tensor b = matrices(n, columns);
    EXPECT_THAT(matmul(a, linalg_solve(a, b)), near(b));
    EXPECT_THAT(matmul(linalg_solve(a, mT(b), false), a), near(mT(b)));
    EXPECT_THAT(matmul(a[2], linalg_solve(a[2], b)), near(b));
    EXPECT_THAT(matmul(a, linalg_solve(a, b[0].unsqueeze(0))), near(b[0].expand_as(b)));
  }
  EXPECT_THAT(matmul(a, linalg_inv(a)), near(identities(n)));
}

TEST_P(LinalgOfSize, BatchesBroadcastAgainstEachOther) {
  const Tensor a = regular().unsqueeze(1);
  const Tensor b = random_matrices({2, 1, 3, n, 2}, dtype);
  const Tensor all = b.expand({2, 5, 3, n, 2});
  EXPECT_THAT(matmul(a, linalg_solve(a, b)), near(all));
  const Tensor l = linalg_cholesky(flip(a, {-2}));
  EXPECT_THAT(matmul(l, linalg_solve_triangular(l, b, false)), near(all));
}

TEST_P(LinalgOfSize, TriangularSolvesReadOneTriangleInAnyLayout) {
  const Tensor full = definite_from(matrices(n, 4 * n));
  const Tensor b = matrices(n, 2);
  for (const Tensor& a : {full, mT(full), stack({full, full}, -1).select(-1, 0)}) {
    EXPECT_THAT(matmul(triu(a), linalg_solve_triangular(a, b, true)), near(b));
    EXPECT_THAT(matmul(linalg_solve_triangular(a, mT(b), false, false), tril(a)), near(mT(b)));
    EXPECT_THAT(
        matmul(tril(a, -1) + identities(n), linalg_solve_triangular(a, b, false, true, true)),
        near(b));
  }
}

TEST_P(LinalgOfSize, CholeskyFactorsMultiplyBack) {
  const Tensor a = definite_from(matrices(n, n));
  const Tensor l = linalg_cholesky(tril(a));
  const Tensor u = linalg_cholesky(triu(a), true);
  EXPECT_THAT(matmul(l, mH(l)), near(a));
  EXPECT_THAT(u, near(mH(tril(l))));
  const Tensor b = matrices(n, 2);
  EXPECT_THAT(matmul(a, cholesky_solve(b, l)), near(b));
  EXPECT_THAT(matmul(a, cholesky_solve(b, u, true)), near(b));
  EXPECT_THAT(matmul(a, cholesky_inverse(u, true)), near(identities(n)));
}

TEST_P(LinalgOfSize, LuFactorsMultiplyBackAndSolve) {
  for (const Tensor& a : of_each_shape()) {
    const auto [p, l, u] = linalg_lu(a);
    EXPECT_THAT(matmul(p, matmul(l, u)), near(a));
    EXPECT_LE(amax(abs(l)).item<double>(), 1.0001 * std::numbers::sqrt2);
  }
  const Tensor a = regular();
  const Tensor b = matrices(n, 2);
  const auto [lu, pivots] = linalg_lu_factor(a);
  EXPECT_THAT(matmul(a, lu_solve(b, lu, pivots)), near(b));
  EXPECT_THAT(matmul(mH(a), linalg_lu_solve(lu, pivots, b, true, true)), near(b));
  EXPECT_THAT(matmul(linalg_lu_solve(lu, pivots, mT(b), false), a), near(mT(b)));
}

TEST_P(LinalgOfSize, LdlFactorsSolveIndefiniteSystems) {
  const Tensor b = matrices(2 * n, 2);
  for (const bool hermitian : {false, true}) {
    // Without a diagonal, the pivots have to be blocks.
    const Tensor corner = regular();
    const Tensor none = zeros_like(corner);
    const Tensor a =
        cat({cat({none, hermitian ? mH(corner) : mT(corner)}, -1), cat({corner, none}, -1)}, -2);
    const auto [ld, pivots] = linalg_ldl_factor(tril(a), hermitian);
    EXPECT_TRUE(any(pivots < 0).item<bool>());
    EXPECT_THAT(matmul(a, linalg_ldl_solve(ld, pivots, b, hermitian)), near(b));

    // A unitary matrix is well conditioned, and needs a mix of blocks and swaps.
    const Tensor root = matrices(2 * n, 2 * n);
    const Tensor u = std::get<0>(linalg_polar(root + (hermitian ? mH(root) : mT(root))));
    const Tensor mixed = u + (hermitian ? mH(u) : mT(u));
    const auto [mixed_ld, mixed_pivots] = linalg_ldl_factor(mixed, hermitian);
    EXPECT_THAT(matmul(mixed, linalg_ldl_solve(mixed_ld, mixed_pivots, b, hermitian)), near(b));
  }
}

TEST_P(LinalgOfSize, QrFactorsMultiplyBack) {
  for (const Tensor& a : of_each_shape()) {
    for (const char* mode : {"reduced", "complete"}) {
      const auto [q, r] = linalg_qr(a, mode);
      EXPECT_THAT(matmul(q, triu(r)), near(a));
      EXPECT_THAT(r, IsClose(triu(r)));
      EXPECT_THAT(matmul(mH(q), q), near(identities(q.size(-1))));
    }
    EXPECT_THAT(std::get<1>(linalg_qr(a, "r")), near(std::get<1>(linalg_qr(a))));
  }
}

TEST_P(LinalgOfSize, ReflectorsStandForQ) {
  const Tensor a = matrices(n + 3, n);
  const auto [packed, tau] = geqrf(a);
  const Tensor r = triu(packed);
  EXPECT_THAT(matmul(linalg_householder_product(packed, tau), r.narrow(-2, 0, n)), near(a));
  EXPECT_THAT(ormqr(packed, tau, r), near(a));
  EXPECT_THAT(ormqr(packed, tau, a, true, true), near(r));
  EXPECT_THAT(ormqr(packed, tau, mH(a), false), near(mH(r)));
}

TEST_P(LinalgOfSize, EigenvectorsAreOnlyScaled) {
  const Tensor h = definite_from(matrices(n, n));
  const auto [values, vectors] = linalg_eigh(triu(h), "U");
  EXPECT_THAT(matmul(vectors * values.unsqueeze(-2), mH(vectors)), near(h));
  EXPECT_THAT(linalg_eigvalsh(tril(h)), near(std::get<0>(sort(values))));

  const Tensor a = matrices(n, n) / std::sqrt(n);
  const auto [w, v] = linalg_eig(a);
  EXPECT_THAT(matmul(a.to(v.dtype()), v), near(v * w.unsqueeze(-2)));
  EXPECT_THAT(linalg_vector_norm(v, 2, -2), near(ones({5, n}, to_real(dtype))));
  EXPECT_THAT(sum(linalg_eigvals(a), -1), near(sum(diagonal(a, 0, -2, -1), -1).to(w.dtype())));
}

TEST_P(LinalgOfSize, SingularVectorsMultiplyBack) {
  for (const Tensor& a : of_each_shape()) {
    const auto [u, s, vh] = linalg_svd(a, false);
    EXPECT_THAT(matmul(u * s.unsqueeze(-2), vh), near(a));
    EXPECT_THAT(linalg_svdvals(a), near(s));
    EXPECT_THAT(linalg_matrix_norm(a, 2), near(s.select(-1, 0)));
    EXPECT_THAT(nuclear_norm(movedim(a, 0, 1), {2, 0}), near(sum(s, -1)));
    const auto [all_u, same_s, all_vh] = linalg_svd(a);
    EXPECT_THAT(matmul(all_u, mH(all_u)), near(identities(a.size(-2))));
    EXPECT_THAT(matmul(mH(all_vh), all_vh), near(identities(a.size(-1))));
  }
}

TEST_P(LinalgOfSize, LeastSquaresAgreeWithThePseudoinverse) {
  const Tensor tall = cat({regular(), matrices(3, n) / 4}, -2);
  for (const Tensor& a : {tall, mT(tall)}) {
    const Tensor b = matrices(a.size(-2), 2);
    const Tensor p = linalg_pinv(a);
    EXPECT_THAT(matmul(a, matmul(p, a)), near(a));
    EXPECT_THAT(linalg_matrix_rank(a), IsClose(full({5}, n)));
    for (const char* driver : {"gels", "gelsy", "gelsd", "gelss"}) {
      EXPECT_THAT(std::get<0>(linalg_lstsq(a, b, std::nullopt, driver)), near(matmul(p, b)));
    }
  }
}

TEST_P(LinalgOfSize, DeterminantsFollowTheEigenvaluesAndTheRowSwaps) {
  const Tensor h = definite_from(matrices(n, n));
  const Tensor logarithm = sum(log(linalg_eigvalsh(h)), -1);
  const double parity = n / 2 % 2 == 0 ? 1 : -1;
  const auto [sign, actual] = linalg_slogdet(flip(h, {-2}));
  EXPECT_THAT(actual, near(logarithm));
  EXPECT_THAT(sign, near(full({5}, parity, dtype)));
  EXPECT_THAT(linalg_det(flip(h, {-1})), near((exp(logarithm) * parity).to(dtype)));
}

TEST_P(LinalgOfSize, FunctionsOfMatricesActOnTheirEigenvalues) {
  // The batch needs several numbers of squarings.
  const Tensor h =
      definite_from(matrices(n, n)) * tensor({1e-3, 0.1, 0.3, 1.0, 9.0}).view({5, 1, 1});
  const auto [values, vectors] = linalg_eigh(h);
  const Tensor decays = exp(-values).unsqueeze(-2);
  EXPECT_THAT(linalg_matrix_exp(-h), near(matmul(vectors * decays, mH(vectors))));
  EXPECT_THAT(linalg_matrix_power(linalg_matrix_sqrth(h), 2), near(h));

  const Tensor a = regular();
  EXPECT_THAT(matmul(linalg_matrix_power(a, -3), matmul(a, a)), near(linalg_inv(a)));
  const auto [u, stretch] = linalg_polar(a);
  EXPECT_THAT(matmul(u, stretch), near(a));
  EXPECT_THAT(matmul(mH(u), u), near(identities(n)));
}

// Exported programs take views that depend on this.
TEST_P(LinalgOfSize, ResultsAreLaidOutAsInPyTorch) {
  const Tensor a = definite_from(matrices(n, n));
  const auto [lu, pivots] = linalg_lu_factor(a);
  const auto [packed, tau] = geqrf(a);
  const auto [p, l, u] = linalg_lu(a);
  const std::vector<Tensor> by_columns = {linalg_cholesky(a, true),
                                          linalg_inv(a),
                                          linalg_solve_triangular(a, a, true, false),
                                          std::get<1>(triangular_solve(a, a)),
                                          cholesky_solve(a, a),
                                          cholesky_inverse(a),
                                          linalg_lu_solve(lu, pivots, a, true, true),
                                          linalg_ldl_solve(lu, pivots, a),
                                          orgqr(packed, tau),
                                          ormqr(packed, tau, a, false),
                                          std::get<2>(linalg_svd(a))};
  const std::vector<Tensor> by_rows = {p,
                                       l,
                                       u,
                                       linalg_solve(a, a, false),
                                       linalg_lu_solve(lu, pivots, a, false),
                                       linalg_lu_solve(lu, pivots, a, false, true),
                                       std::get<2>(svd(a)),
                                       linalg_pinv(a),
                                       linalg_matrix_exp(mT(a)),
                                       linalg_matrix_power(mT(a), 0)};
  for (size_t i = 0; i < by_columns.size(); ++i) {
    EXPECT_TRUE(mT(by_columns[i]).is_contiguous()) << i;
  }
  for (size_t i = 0; i < by_rows.size(); ++i) {
    EXPECT_TRUE(by_rows[i].is_contiguous()) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(EachDType, LinalgOfSize,
                         ::testing::Combine(::testing::Values(DType::float32, DType::float64,
                                                              DType::complex64, DType::complex128),
                                            ::testing::Values<int64_t>(1, 3, 12, 13, 67)),
                         [](const auto& each) {
                           return fmt::format("{}_{}", std::get<0>(each.param),
                                              std::get<1>(each.param));
                         });

}  // namespace
}  // namespace strata
