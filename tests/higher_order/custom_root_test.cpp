#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using Map = std::function<Tensor(const Tensor&)>;
using TangentSolver = std::function<Tensor(const Map&, const Tensor&)>;

Tensor doubles(const Tensor& x) { return x.to(DType::float64); }

/// Its iterations have no useful gradient.
Tensor bisect(const Map& f, const Tensor& high) {
  const auto halve = [&](const Tensor& low, const Tensor& width) {
    return std::pair(where(f(low + width) < 0, low + width, low), width / 2);
  };
  const auto is_wide = [](const Tensor& /*low*/, const Tensor& width) {
    return any(width > 1e-14);
  };
  return while_loop(is_wide, halve, std::pair(zeros_like(high), high)).first;
}

Tensor root_by_bisection(const Tensor& a) {
  return custom_root([&](const Tensor& x) { return (x * x) - a; }, a + 1, bisect);
}

TEST(CustomRoot, HasTheDerivativesOfTheExactRoot) {
  const Tensor a = doubles(tensor(4.0));
  EXPECT_THAT(root_by_bisection(a), IsClose(sqrt(a)));
  EXPECT_THAT(grad(root_by_bisection)(a), IsClose(doubles(tensor(0.25))));
  EXPECT_THAT(jacfwd(jacfwd(root_by_bisection))(a), IsClose(doubles(tensor(-1.0 / 32))));
  EXPECT_THAT(grad(jacfwd(grad(root_by_bisection)))(a), IsClose(doubles(tensor(3.0 / 256))));
  const Tensor many = doubles(tensor({1.0, 4.0, 9.0}));
  EXPECT_THAT(vmap(grad(root_by_bisection))(many), IsClose(0.5 / sqrt(many)));
}

TEST(CustomRoot, TheSolverMayReadDataAndBackwardCallsNoFunction) {
  const Tensor a = doubles(tensor(9.0)).requires_grad_();
  int calls = 0;
  const auto root_of = [&](const Tensor& square) {
    const auto newton = [&](const auto& f, const Tensor& x) {
      while (abs(f(x)).template item<double>() > 1e-13) {
        x.sub_(f(x) / (2 * x));
      }
      return x;
    };
    const auto f = [&](const Tensor& x) { return ++calls, (x * x) - square; };
    const auto divide = [&](const Map& g, const Tensor& y) { return ++calls, y / g(ones_like(y)); };
    return custom_root(f, square, newton, divide);
  };
  const Tensor root = root_of(a);
  const int before = calls;
  const Tensor slope = gradients(root, {a}, {}, {.create_graph = true})[0];
  EXPECT_THAT(slope, IsClose(doubles(ones({})) / 6));
  EXPECT_THAT(gradients(slope, {a})[0], IsClose(doubles(ones({})) / -108));
  EXPECT_EQ(calls, before);
  EXPECT_THAT(a, HasValues(9));
}

TEST(CustomRoot, TheDefaultSolvesCoupledTreesAndPivots) {
  using Pair = std::pair<Tensor, Tensor>;
  const auto exact = [](const Tensor& p) {
    return Pair(p[2] / sum(p.slice(0, 0, 2)), p.slice(0, 0, 2));
  };
  const auto implicit = [&](const Tensor& p) {
    // The first equation lacks the first unknown.
    const auto f = [&](const Pair& x) {
      return Pair(x.second[0] - p[0],
                  stack({x.second[1] - p[1], (x.first * sum(x.second)) - p[2]}));
    };
    return custom_root(f, Pair(p[0], p.slice(0, 1)),
                       [&](const auto&, const Pair&) { return exact(p); });
  };
  const Tensor p = doubles(tensor({1.0, 2.0, 5.0}));
  const auto curvature = [&](const std::function<Pair(const Tensor&)>& solve) {
    return jacfwd(grad([&](const Tensor& q) { return sin(solve(q).first); }))(p);
  };
  EXPECT_THAT(curvature(implicit), IsClose(curvature(exact)));
}

TEST(CustomRoot, ThePointwiseDefaultNeedsNoMatrix) {
  const Tensor a = full({1 << 20}, 4.0).requires_grad_();
  const Tensor root = custom_root([&](const Tensor& x) { return (x * x) - a; }, a,
                                  [&](const Map& /*f*/, const Tensor& /*x*/) { return sqrt(a); });
  EXPECT_THAT(gradients(sum(root), {a})[0], IsClose(full_like(a, 0.25)));
}

TEST(CustomRoot, AnyKindOfTangentSolverServesBothModes) {
  const Tensor matrix = doubles(tensor({{1.0, 0.5}, {0.0, 1.0}}));
  const Tensor inverse = doubles(tensor({{1.0, -0.5}, {0.0, 1.0}}));
  const TangentSolver ignoring_g = [&](const Map& /*g*/, const Tensor& y) {
    return mv(inverse, y);
  };
  const TangentSolver iterating = [](const Map& g, const Tensor& y) {
    return while_loop([&](const Tensor& v) { return sum(abs(g(v) - y)) > 1e-12; },
                      [&](const Tensor& v) { return v - g(v) + y; }, zeros_like(y));
  };
  for (const TangentSolver& tangent_solve : {ignoring_g, iterating}) {
    const auto solution = [&](const Tensor& b) {
      return custom_root([&](const Tensor& x) { return mv(matrix, x) - b; }, b,
                         [&](const Map& /*f*/, const Tensor& /*x*/) { return mv(inverse, b); },
                         tangent_solve);
    };
    const Tensor b = doubles(zeros({2}));
    EXPECT_THAT(jacrev(solution)(b), IsClose(inverse));
    EXPECT_THAT(jacfwd(solution)(b), IsClose(inverse));
    // The first gradient is zero here, so the solver takes no step that could be differentiated.
    const auto slopes = grad([&](const Tensor& c) { return sum(square(solution(c))); });
    EXPECT_THAT(jacrev(slopes)(b), IsClose(2 * mm(inverse.t(), inverse)));
  }
}

TEST(CustomRoot, ASymbolicGraphKeepsTheGradient) {
  const auto mixed = [](const Tensor& a) {
    return custom_root([&](const Tensor& x) { return x + sum(x) - a; }, a,
                       [&](const Map& /*f*/, const Tensor& /*x*/) {
                         return a - (sum(a) / sum(ones_like(a)).add(1));
                       });
  };
  const auto slopes = grad([&](const Tensor& a) { return sum(mixed(a)); });
  EXPECT_THAT(trace({.symbolic = true}, slopes, ones({2}))(ones({4})), IsClose(full({4}, 0.2)));
  const Tensor a = ones({4}).requires_grad_();
  const Tensor root = trace({.symbolic = true}, mixed, ones({2}))(a);
  EXPECT_THAT(gradients(sum(root), {a})[0], IsClose(full({4}, 0.2)));
}

TEST(CustomRoot, RefusesBeforeTheSolverRuns) {
  bool has_run = false;
  const auto solving = [&](const Map& f, const Tensor& guess) {
    return [=, &has_run] {
      return custom_root(f, guess,
                         [&](const Map& /*f*/, const Tensor& x) { return has_run = true, x; });
    };
  };
  const Map reading = [](const Tensor& x) { return x * x.item<double>(); };
  EXPECT_THAT(solving(reading, ones({})), Fails<AutogradError>("f reads data", "NoGradScope"));
  EXPECT_THAT(solving([](const Tensor& x) { return sum(x); }, ones({2})),
              Fails<BodyError>("initial_guess is float32[2]", "f returns float32[]"));
  EXPECT_THAT(solving([](const Tensor& x) { return x - rand_like(x); }, ones({2})),
              Fails<BodyError>("f draws random numbers"));
  EXPECT_THAT(solving(reading, tensor(1)), Fails<TypeError>("must be floating"));
  EXPECT_FALSE(has_run);
  const NoGradScope no_grad;
  EXPECT_THAT(solving(reading, zeros({}))(), HasValues(0));
}

}  // namespace
}  // namespace strata
