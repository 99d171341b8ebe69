// Derivatives in both modes and twice, against finite differences. Each function is wrapped so that
// it is smooth in every element: a Hermitian argument is made so, and phases cancel.
#include <strata/kernels/linalg/low_level.h>

#include <functional>

#include "matrices.h"

namespace strata {
namespace {

using MatrixFunction = std::function<Tensor(const Tensor&)>;

Tensor real_elements(const Tensor& x) {
  return flatten(is_complex(x.dtype()) ? view_as_real(x) : x);
}

template <class... T>
Tensor all_elements(const std::tuple<T...>& results) {
  return std::apply([](const auto&... each) { return cat({real_elements(each)...}); }, results);
}

/// `at` is real, or complex and then varied as its parts.
void expect_derivatives(const MatrixFunction& f, const Tensor& at) {
  const bool as_parts = is_complex(at.dtype());
  const MatrixFunction real_f = [&](const Tensor& x) {
    return real_elements(f(as_parts ? complex(x.select(-1, 0), x.select(-1, 1)) : x));
  };
  const Tensor x = as_parts ? view_as_real(at).clone() : at;
  EXPECT_EQ(gradcheck({.second_order = true}, real_f, x).failure, "");

  const Tensor direction = randn_like(x);
  const MatrixFunction slope = [&](const Tensor& y) { return jvp(real_f, y, direction).second; };
  const auto is_slope_of = [&](const MatrixFunction& g) {
    constexpr double step = 1e-6;
    return IsClose((g(x + (step * direction)) - g(x - (step * direction))) / (2 * step),
                   Tolerance{.relative = 1e-4, .absolute = 1e-6});
  };
  EXPECT_THAT(slope(x), is_slope_of(real_f));
  EXPECT_THAT(jvp(slope, x, direction).second, is_slope_of(slope));
}

class LinalgDerivatives : public ::testing::TestWithParam<DType> {
 protected:
  LinalgDerivatives() { manual_seed(3); }

  static Tensor matrix(int64_t rows, int64_t columns) {
    return random_matrices({rows, columns}, GetParam());
  }

  static void expect_for_each_shape(const MatrixFunction& f) {
    for (const Tensor& a : {matrix(3, 3), matrix(3, 2), matrix(2, 3)}) {
      SCOPED_TRACE(to_string(a.spec()));
      expect_derivatives(f, a);
    }
  }
};

TEST_P(LinalgDerivatives, HoldForSolves) {
  const Tensor b = random_matrices({2, 3, 1}, GetParam());
  expect_derivatives([&](const Tensor& a) { return linalg_solve(a, b * a[0][0]); }, matrix(3, 3));
  expect_derivatives(
      [&](const Tensor& a) {
        const auto [lu, pivots] = linalg_lu_factor(a);
        return linalg_lu_solve(lu, pivots, mT(b * a[0][0]), false);
      },
      matrix(3, 3));
}

TEST_P(LinalgDerivatives, HoldForCholesky) {
  for (const bool upper : {false, true}) {
    expect_derivatives([=](const Tensor& a) { return linalg_cholesky(definite_from(a), upper); },
                       matrix(3, 2));
    expect_derivatives(
        [=](const Tensor& a) { return cholesky_inverse(a, upper) + cholesky_solve(a, a, upper); },
        matrix(2, 2) + (3 * eye(2)));
  }
}

TEST_P(LinalgDerivatives, HoldForLdlWithBlocksAndSwaps) {
  const Tensor a = matrix(5, 5) * (1 - (0.9 * eye(5)));
  const Tensor b = matrix(5, 1);
  for (const bool hermitian : {false, true}) {
    ASSERT_TRUE(any(std::get<1>(linalg_ldl_factor(a, hermitian)) < 0).item<bool>());
    expect_derivatives(
        [&](const Tensor& x) {
          const auto [ld, pivots] = linalg_ldl_factor(x, hermitian);
          return ld + linalg_ldl_solve(ld, pivots, b, hermitian);
        },
        a);
  }
}

TEST_P(LinalgDerivatives, HoldForLuAndQr) {
  expect_for_each_shape([](const Tensor& a) { return all_elements(linalg_lu(a)); });
  expect_for_each_shape([](const Tensor& a) { return all_elements(linalg_qr(a)); });
  expect_derivatives([](const Tensor& a) { return std::get<1>(linalg_qr(a, "r")); }, matrix(3, 2));
}

TEST_P(LinalgDerivatives, HoldForReflectors) {
  expect_for_each_shape([](const Tensor& a) { return all_elements(geqrf(a)); });
  expect_derivatives(
      [](const Tensor& a) {
        return linalg_householder_product(a, a[0]) + ormqr(a, a[1], a, true, true);
      },
      matrix(3, 2));
}

TEST_P(LinalgDerivatives, HoldForEigenproblems) {
  expect_derivatives(
      [](const Tensor& a) {
        const auto [values, v] = linalg_eigh(a + mH(a));
        return matmul(v * sin(values), mH(v)) + linalg_eigvalsh(a + mH(a), "U");
      },
      matrix(3, 3));
  expect_derivatives(
      [](const Tensor& a) {
        const auto [values, v] = linalg_eig(a);
        return matmul(v * sin(values), mH(v)) + sum(sin(linalg_eigvals(a)));
      },
      matrix(3, 3));
}

TEST_P(LinalgDerivatives, HoldForTheSvd) {
  expect_for_each_shape([](const Tensor& a) {
    const auto [u, s, vh] = linalg_svd(a);
    const int64_t k = s.size(0);
    return matmul(u.narrow(1, 0, k) * sin(s), vh.narrow(0, 0, k)) + linalg_cond(a);
  });
  expect_derivatives([](const Tensor& a) { return abs(std::get<0>(linalg_svd(a, false))); },
                     matrix(3, 2));
}

TEST_P(LinalgDerivatives, HoldForDeterminantsOfAnyRank) {
  expect_derivatives([](const Tensor& a) { return all_elements(linalg_slogdet(a)); }, matrix(3, 3));
  for (const int64_t rank : {3, 2, 1, 0}) {
    const Tensor kept = (arange(3) < rank).to(GetParam());
    expect_derivatives([](const Tensor& a) { return linalg_det(a); }, matrix(3, 3) * kept);
  }
}

TEST_P(LinalgDerivatives, HoldForPseudoinversesAtAConstantRank) {
  expect_for_each_shape([](const Tensor& a) { return linalg_pinv(a); });
  expect_for_each_shape([](const Tensor& a) { return std::get<0>(linalg_lstsq(a, cos(a))); });
  expect_derivatives(
      [](const Tensor& a) {
        const Tensor of_rank_one = outer(a[0], a[1]);
        return linalg_pinv(of_rank_one, {.rtol = 1e-8}) +
               std::get<0>(linalg_lstsq(of_rank_one, a, 1e-8));
      },
      matrix(3, 3));
}

TEST_P(LinalgDerivatives, HoldForAllResultsOfLeastSquares) {
  expect_for_each_shape([](const Tensor& a) {
    const auto [x, residuals, rank, values] = linalg_lstsq(a, cos(a), {}, "gelsd");
    return all_elements(std::tuple(x, residuals, values));
  });
  expect_derivatives(
      [](const Tensor& a) {
        return std::get<3>(linalg_lstsq(a, cos(a).expand({2, 3, 2}), {}, "gelss"));
      },
      matrix(3, 2).unsqueeze(0));
}

TEST_P(LinalgDerivatives, HoldForCofactorsWhereValuesRepeat) {
  const Tensor identity = eye(3, GetParam());
  const Tensor mixed = stack({identity, identity + 1, matrix(3, 3)});
  expect_derivatives([](const Tensor& a) { return low_level::cofactor_matrix(a); }, mixed);
}

TEST_P(LinalgDerivatives, HoldForFunctionsOfMatricesWhereValuesRepeat) {
  for (const Tensor& a : {matrix(2, 2), eye(2, GetParam())}) {
    expect_derivatives([](const Tensor& x) { return linalg_matrix_exp(x); }, a);
    expect_derivatives([](const Tensor& x) { return linalg_matrix_sqrth(definite_from(x)); }, a);
    expect_derivatives([](const Tensor& x) { return all_elements(linalg_polar(x)); }, a);
  }
  expect_derivatives([](const Tensor& x) { return all_elements(linalg_polar(x)); }, matrix(3, 2));
}

INSTANTIATE_TEST_SUITE_P(EachKind, LinalgDerivatives,
                         ::testing::Values(DType::float64, DType::complex128),
                         [](const auto& each) { return std::string(to_string(each.param)); });

TEST(LinalgGradient, OfRepeatedValuesAloneIsFinite) {
  const auto of_eigenvalues = [](const Tensor& a) { return sum(std::get<0>(linalg_eigh(a))); };
  const auto of_singular_values = [](const Tensor& a) { return sum(std::get<1>(linalg_svd(a))); };
  EXPECT_THAT(grad(of_eigenvalues)(eye(3)), IsClose(eye(3)));
  EXPECT_THAT(grad(of_singular_values)(eye(3)), IsClose(eye(3)));

  const Tensor a = eye(3).requires_grad_();
  std::get<0>(compile([](const Tensor& x) { return linalg_eigh(x); })(a)).sum().backward();
  EXPECT_THAT(a.grad(), IsClose(eye(3)));
}

TEST(LinalgGradient, IsRefusedWhereItDependsOnAChoice) {
  manual_seed(3);
  const Tensor a = definite_from(random_matrices({3, 3}, DType::complex128));
  const auto gradient_of = [](const MatrixFunction& f, const Tensor& at) {
    return [=] { return grad([&](const Tensor& x) { return sum(real_elements(f(x))); })(at); };
  };
  const auto is_about_phase = Fails<ValueError>("the loss depends on that phase");
  EXPECT_THAT(gradient_of([](const Tensor& x) { return std::get<1>(linalg_eigh(x)); }, a),
              is_about_phase);
  EXPECT_THAT(gradient_of([](const Tensor& x) { return std::get<1>(linalg_eig(x)); }, a),
              is_about_phase);
  EXPECT_THAT(gradient_of([](const Tensor& x) { return std::get<0>(linalg_svd(x)); }, a),
              is_about_phase);
  EXPECT_THAT(
      gradient_of([](const Tensor& x) { return std::get<0>(linalg_qr(x, "complete")); }, eye(3, 2)),
      Fails<ValueError>("have no derivative"));
}

}  // namespace
}  // namespace strata
