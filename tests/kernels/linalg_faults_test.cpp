// Matrices that have no answer, bad arguments, and LAPACK beside Strata's threads.
#include <pthread.h>
#include <strata/core/detail/sanitizers.h>

#include <functional>
#include <limits>
#include <map>
#include <thread>

#include "matrices.h"

namespace strata {
namespace {

/// Identities in a batch of [2, 3], but for the last element of the diagonal of matrix [1, 0].
Tensor identities_with(int64_t n, double flaw, DType dtype = DType::float32) {
  Tensor batch = eye(n, dtype).repeat({2, 3, 1, 1});
  batch[1][0][n - 1][n - 1].fill_(flaw);
  return batch;
}

TEST(LinalgErrors, NameThePlaceInTheBatch) {
  for (const int64_t n : {3, 20}) {
    const Tensor singular = identities_with(n, 0);
    const auto names_it = [](const char* problem) {
      return Fails<ValueError>("matrix [1, 0] of the batch", problem);
    };
    EXPECT_THAT([&] { return linalg_inv(singular); }, names_it("singular"));
    EXPECT_THAT([&] { return linalg_solve(singular, ones({n})); }, names_it("singular"));
    EXPECT_THAT([&] { return linalg_lu_factor(singular); }, names_it("singular"));
    EXPECT_THAT([&] { return linalg_ldl_factor(singular); }, names_it("singular"));
    EXPECT_THAT([&] { return cholesky_inverse(singular); }, names_it("singular"));
    EXPECT_THAT([&] { return linalg_cholesky(singular); }, names_it("not positive definite"));
    EXPECT_THAT([&] { return linalg_lstsq(singular, singular, std::nullopt, "gels"); },
                names_it("lacks full rank"));
  }
}

TEST(LinalgErrors, AreInfoInTheExForms) {
  for (const int64_t n : {3, 20}) {
    const Tensor singular = identities_with(n, 0);
    const auto marks_it = HasValues({{0, 0, 0}, {n, 0, 0}});
    EXPECT_THAT(std::get<1>(linalg_inv_ex(singular)), marks_it);
    EXPECT_THAT(std::get<1>(linalg_solve_ex(singular, ones({4, 1, 1, n, 1}))), marks_it);
    EXPECT_THAT(std::get<1>(linalg_solve_ex(singular, ones({n, 0}))), marks_it);
    EXPECT_THAT(std::get<1>(linalg_cholesky_ex(identities_with(n, -1))), marks_it);
    EXPECT_THAT(std::get<2>(linalg_lu_factor_ex(singular)), marks_it);
    EXPECT_THAT(std::get<2>(linalg_ldl_factor_ex(singular)), marks_it);
    EXPECT_THAT(std::get<0>(linalg_inv_ex(singular))[1][1], IsClose(eye(n)));
    EXPECT_THROW((void)linalg_inv_ex(singular, true), ValueError);
  }
}

TEST(LinalgErrors, SurviveTransformsThoughTheResultIsUnused) {
  const auto ignores_it = [](const Tensor& a) {
    (void)linalg_cholesky(a);
    return a * 2;
  };
  const Tensor sound = identities_with(3, 1);
  const Tensor flawed = identities_with(3, -1);
  const auto names_it = Fails<ValueError>("matrix [1, 0] of the batch");
  EXPECT_THAT([&] { return vmap(vmap(ignores_it))(flawed); }, names_it);

  const auto compiled = compile(ignores_it);
  EXPECT_THAT(compiled(sound), IsClose(sound * 2));
  EXPECT_THAT([&] { return compiled(flawed); }, names_it);

  auto graph = trace(ignores_it, sound);
  eliminate_dead_code(graph);
  EXPECT_THAT([&] { return graph(flawed); }, names_it);
}

TEST(LinalgErrors, OfUnusedDecompositionsSurviveToo) {
  const std::map<std::string, std::function<void(const Tensor&)>> calls = {
      {"eig", [](const Tensor& a) { (void)linalg_eig(a); }},
      {"eigh", [](const Tensor& a) { (void)linalg_eigh(a); }},
      {"eigvals", [](const Tensor& a) { (void)linalg_eigvals(a); }},
      {"eigvalsh", [](const Tensor& a) { (void)linalg_eigvalsh(a); }},
      {"gels", [](const Tensor& a) { (void)linalg_lstsq(nan_to_num(a), a, {}, "gels"); }},
      {"lstsq", [](const Tensor& a) { (void)linalg_lstsq(a, a); }},
      {"pinv", [](const Tensor& a) { (void)linalg_pinv(a); }},
      {"polar", [](const Tensor& a) { (void)linalg_polar(a); }},
      {"rank", [](const Tensor& a) { (void)linalg_matrix_rank(a); }},
      {"sqrth", [](const Tensor& a) { (void)linalg_matrix_sqrth(a); }},
      {"svd", [](const Tensor& a) { (void)linalg_svd(a); }},
      {"svdvals", [](const Tensor& a) { (void)linalg_svdvals(a); }},
  };
  const Tensor sound = identities_with(3, 1);
  const Tensor flawed = identities_with(3, std::numeric_limits<double>::quiet_NaN());
  const auto names_it = Fails<ValueError>("matrix [1, 0] of the batch");
  for (const auto& [name, call] : calls) {
    SCOPED_TRACE(name);
    const auto ignores_it = [&call = call](const Tensor& a) {
      call(a);
      return ones({1});
    };
    const auto compiled = compile(ignores_it);
    EXPECT_THAT(compiled(sound), HasValues({1}));
    EXPECT_THAT([&] { return compiled(flawed); }, names_it);

    auto graph = trace(ignores_it, sound);
    eliminate_dead_code(graph);
    EXPECT_THAT([&] { return graph(flawed); }, names_it);
  }
}

TEST(LinalgErrors, CountColumnsAsInfoDoes) {
  EXPECT_THAT([] { return linalg_inv(ones({3, 3})); }, Fails<ValueError>("column 2,"));
  EXPECT_THAT([] { return cholesky_inverse(zeros({3, 3})); }, Fails<ValueError>("column 1,"));
}

TEST(LinalgOfNans, SpoilsOnlyTheirOwnMatrixOrThrows) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  for (const DType dtype : {DType::float32, DType::complex128}) {
    for (const int64_t n : {2, 40}) {
      const Tensor a = identities_with(n, nan, dtype);
      for (const Tensor& result :
           {linalg_inv(a), linalg_det(a), std::get<1>(linalg_qr(a)), std::get<2>(linalg_lu(a)),
            linalg_matrix_exp(a), std::get<0>(linalg_lstsq(identities_with(n, 1, dtype), a))}) {
        EXPECT_THAT(any(isnan(result.reshape({2, 3, -1})), -1), HasValues({{0, 0, 0}, {1, 0, 0}}));
      }
      EXPECT_THAT(std::get<1>(linalg_cholesky_ex(a)), HasValues({{0, 0, 0}, {n, 0, 0}}));
      EXPECT_THROW((void)linalg_ldl_factor(a), ValueError);
      const Tensor all_nan = full({n, n}, nan, dtype);
      EXPECT_TRUE(all(isnan(linalg_solve(all_nan, eye(n, dtype)))).item<bool>());

      for (const Tensor& x :
           {a, identities_with(n, std::numeric_limits<double>::infinity(), dtype)}) {
        const auto names_it = Fails<ValueError>("matrix [1, 0] of the batch", "must be finite");
        EXPECT_THAT([&] { return linalg_eigh(x); }, names_it);
        EXPECT_THAT([&] { return linalg_eig(x); }, names_it);
        EXPECT_THAT([&] { return linalg_svdvals(x); }, names_it);
        EXPECT_THAT([&] { return linalg_lstsq(x, x); }, names_it);
      }
    }
  }
}

TEST(LinalgOfNans, IgnoresThoseInTheTriangleThatIsNotRead) {
  for (const int64_t n : {3, 20}) {
    const Tensor a = (4 * eye(n)) + triu(full({n, n}, std::numeric_limits<double>::quiet_NaN()), 1);
    EXPECT_THAT(linalg_cholesky(a), IsClose(2 * eye(n)));
    EXPECT_THAT(linalg_eigvalsh(a), IsClose(full({n}, 4.0)));
    EXPECT_THAT(linalg_solve_triangular(a, eye(n), false), IsClose(eye(n) / 4));
  }
}

TEST(LinalgArguments, AreCheckedByName) {
  EXPECT_THAT([] { return linalg_inv(ones({2, 3})); }, Fails<ShapeError>("'A'", "square"));
  EXPECT_THAT([] { return linalg_det(eye(2, DType::float16)); }, Fails<TypeError>("float16"));
  EXPECT_THAT([] { return linalg_solve(eye(2), ones({3, 1})); }, Fails<ShapeError>("2 rows"));
  EXPECT_THAT([] { return linalg_qr(eye(2), "full"); }, Fails<ValueError>("'mode'"));
  for (const int pivot : {0, 3, -1}) {
    const Tensor pivots = tensor({1, pivot}, DType::int32);
    EXPECT_THAT([&] { return lu_solve(eye(2), eye(2), pivots); }, Fails<IndexError>("'pivots'"));
    EXPECT_THAT([&] { return linalg_ldl_solve(eye(2), pivots, eye(2)); },
                Fails<IndexError>("'pivots'"));
  }
}

TEST(LinalgOfEmptyMatrices, GivesWhatTheDefinitionsDo) {
  EXPECT_THAT(linalg_det(ones({2, 0, 0})), HasValues({1, 1}));
  EXPECT_THAT(std::get<0>(linalg_qr(ones({2, 0}), "complete")), IsClose(eye(2)));
  EXPECT_THAT(std::get<2>(linalg_svd(ones({0, 2}))), IsClose(eye(2)));
  EXPECT_THAT(linalg_matrix_rank(ones({2, 0, 3})), HasValues({0, 0}));
  EXPECT_THAT(std::get<0>(linalg_lstsq(ones({0, 2}), ones({0, 1}))), IsClose(zeros({2, 1})));
  EXPECT_THAT(std::get<2>(linalg_lstsq(eye(2), ones({2, 0}))), HasValues(2));
  EXPECT_THAT(linalg_matrix_norm(ones({0, 3}), 2), HasValues(0));
}

TEST(LeastSquares, HasResidualsOnlyAtFullRank) {
  const Tensor b = tensor({1.0, 2.0, 3.0});
  EXPECT_THAT(std::get<1>(linalg_lstsq(eye(3, 2), b, std::nullopt, "gelsd")), HasValues({9}));
  const auto [x, residuals, rank, values] = linalg_lstsq(ones({3, 2}), b, std::nullopt, "gelsd");
  EXPECT_THAT(x, HasValues({1, 1}));
  EXPECT_THAT(rank, HasValues(1));
  EXPECT_EQ(residuals.numel(), 0);
}

TEST(LeastSquares, NeedsFullRankWhereExamplesShareAShape) {
  const auto residuals = [](const Tensor& a) {
    return std::get<1>(linalg_lstsq(a, ones_like(a), std::nullopt, "gelsd"));
  };
  const auto names_drivers = Fails<Error>("'gelsd'", "full rank", "default driver");
  for (const Tensor& a : {eye(3, 2).repeat({2, 1, 1}), eye(3, 2).repeat({2, 2, 1, 1})}) {
    EXPECT_THAT(vmap(residuals)(a), IsClose(residuals(a)));
    EXPECT_THAT([&] { return vmap(residuals)(ones_like(a)); }, names_drivers);
  }
  EXPECT_THAT([&] { return map(residuals, ones({1, 2, 3, 2})); }, names_drivers);
}

/// Large enough for LAPACK to share one matrix among threads.
void expect_large_inverse(const Tensor& a) {
  EXPECT_THAT(matmul(a, linalg_inv(a)),
              IsClose(eye(a.size(0)), Tolerance{.relative = 0, .absolute = 1e-4}));
}

TEST(LinalgThreads, ServeCallersWithTeamsOfSeveralSizes) {
  manual_seed(1);
  const Tensor a = definite_from(randn({260, 260}));
  std::vector<std::jthread> callers;
  for (const int threads : {1, 2, 3}) {
    callers.emplace_back([&a, threads] {
      set_num_threads(threads);
      expect_large_inverse(a);
      EXPECT_EQ(num_threads(), threads);
    });
  }
}

TEST(LinalgThreads, ShareABatchWithoutChangingIt) {
  manual_seed(1);
  for (const int64_t n : {4, 20}) {
    const Tensor a = randn({11, n, n});
    const Tensor alone = linalg_inv(a);
    const ForceThreads team(3);
    EXPECT_TRUE(equal(linalg_inv(a), alone));
  }
}

TEST(LinalgThreads, NeedNoLargeStackOfTheCaller) {
  manual_seed(1);
  Tensor a = definite_from(randn({260, 260}));
  constexpr bool is_sanitized = detail::has_address_sanitizer || detail::has_thread_sanitizer;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{is_sanitized ? 4096 : 64} << 10);
  pthread_attr_setguardsize(&attributes, size_t{8} << 20);
  const auto invert = [](void* matrix) -> void* {
    for (const int threads : {1, 2}) {
      set_num_threads(threads);
      expect_large_inverse(*static_cast<Tensor*>(matrix));
    }
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, invert, &a), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace strata
