// Programs that read and write one storage through views of several dtypes.
#include <complex>
#include <random>

#include "planned.h"

namespace strata {
namespace {

using namespace std::complex_literals;
using DTypeViews = PlanTest;

/// A random sequence of views, writes and arithmetic on a real tensor and a complex one.
struct MixedProgram {
  std::vector<Tensor> operator()(const Tensor& x, const Tensor& z) const {
    std::mt19937 random(seed);
    const auto pick = [&](size_t count) { return static_cast<int64_t>(random() % count); };
    std::vector<Tensor> pool = {writes_inputs ? x : x * 1.5, writes_inputs ? z : z * 1.5};
    for (int step = 0; step < 10; ++step) {
      const Tensor t = pool[pick(pool.size())];
      const Tensor other = pool[pick(pool.size())];
      const int64_t choice = pick(8);
      if (choice < 5) {
        pool.push_back(view_of(t, choice, pick(12)));
      } else if (choice == 5) {
        t.mul_(is_complex(t.dtype()) ? Scalar(0.5 + 1i) : Scalar(-2));
      } else if (choice == 6) {
        t.add_(is_complex(t.dtype()) ? sin(other.mean() / 8) : sin(real(other).mean()));
      } else {
        pool.push_back(t.clone() * (other.sum() / 4));
      }
    }
    pool.erase(pool.begin(), pool.end() - 1 - pick(pool.size()));
    return pool;
  }

  static Tensor view_of(const Tensor& t, int64_t kind, int64_t where) {
    if (kind < 3 && is_complex(t.dtype())) {
      return kind == 0 ? view_as_real(t) : kind == 1 ? real(t) : imag(t);
    }
    if (kind < 3 && has_complex_view(t)) {
      return view_as_complex(t);
    }
    if (t.dim() == 0) {
      return alias(t);
    }
    const int64_t dim = where % t.dim();
    return kind == 3 ? t.select(dim, where % t.size(dim)) : t.slice(dim, where % t.size(dim));
  }

  static bool has_complex_view(const Tensor& t) {
    return t.dim() > 0 && t.size(-1) == 2 && t.stride(-1) == 1 && t.storage_offset() % 2 == 0 &&
           std::ranges::count_if(t.strides(), [](int64_t step) { return step % 2 != 0; }) == 1;
  }

  unsigned seed;
  bool writes_inputs;
};

Tensor real_input() { return randn({3, 2, 2}, DType::float64, Generator(1)); }
Tensor complex_input() { return randn({2, 3}, DType::complex128, Generator(2)); }

Tensor loss_of(const std::vector<Tensor>& results) {
  Tensor total = zeros({}, DType::float64);
  for (const Tensor& each : results) {
    total = total + sum(real(each * (is_complex(each.dtype()) ? Scalar(1.0 + 2i) : Scalar(3))));
  }
  return total;
}

TEST_F(DTypeViews, MeanTheSameFunctionalizedAndCompiled) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    const MixedProgram program{seed, seed % 2 == 0};
    const auto outcome = [](const auto& f) {
      const Tensor x = real_input();
      const Tensor z = complex_input();
      std::vector<Tensor> all = f(x, z);
      all.insert(all.end(), {x, z});
      return all;
    };
    const std::vector<Tensor> expected = outcome(program);
    expect_close(outcome(functionalize(program)), expected);
    expect_close(outcome(functionalize(program, {.remove_views = true})), expected);
    expect_close(outcome(trace(functionalize(program), real_input(), complex_input())), expected);
    expect_close(outcome(compile(program)), expected);
  }
}

TEST_F(DTypeViews, GiveOneGradientOnTheTapeAndUnderEachTransform) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    const auto loss = [seed](const std::vector<Tensor>& in) {
      return loss_of(MixedProgram{seed, false}(in[0], in[1]));
    };
    const std::vector<Tensor> inputs = {real_input(), complex_input()};
    const auto by_tape = [](const auto& f) {
      const std::vector leaves = {real_input().requires_grad_(), complex_input().requires_grad_()};
      (f(leaves) + (0 * loss_of(leaves))).backward();
      return std::vector{leaves[0].grad(), leaves[1].grad()};
    };
    const std::vector<Tensor> expected = by_tape(loss);
    expect_close(grad(loss)(inputs), expected);
    expect_close(by_tape(compile(loss)), expected);

    const auto along = [&](double step) {
      return loss({inputs[0] + (step * sin(inputs[0])), inputs[1] + (step * sin(inputs[1]))});
    };
    const Tensor slope =
        sum(expected[0] * sin(inputs[0])) + real(sum(conj(expected[1]) * sin(inputs[1])));
    expect_close((along(1e-6) - along(-1e-6)) / 2e-6, slope, Tolerance{1e-5, 1e-5});
    expect_close(jvp(loss, inputs, std::vector{sin(inputs[0]), sin(inputs[1])}).second, slope);
    const auto twice = [](const Tensor& x) { return stack({x, x}); };
    expect_close(vmap(grad(loss))(tree_map(twice, inputs)), tree_map(twice, expected));
  }
}

TEST_F(DTypeViews, LeaveTheGradientAloneWhenBitsAreWritten) {
  const auto clear_signs = [](const Tensor& x) {
    const Tensor y = x * 2;
    y[0].view(DType::int32).copy_(y[0].view(DType::int32) & 0x7FFFFFFF);
    return sum(y * y);
  };
  const Tensor x = tensor({{-1.0, 2.0}, {-3.0, 4.0}});
  EXPECT_THAT(grad(clear_signs)(x), IsClose(tensor({{8.0, 16.0}, {-24.0, 32.0}})));
  clear_signs(x.requires_grad_()).backward();
  EXPECT_THAT(x.grad(), IsClose(tensor({{8.0, 16.0}, {-24.0, 32.0}})));
}

TEST_F(DTypeViews, MayBeSeparateArguments) {
  const auto step = [](const Tensor& z, const Tensor& part) {
    part.add_(1);
    return z * 2;
  };
  const auto check = [](const auto& f) {
    const Tensor z = tensor({1.0 + 1i, 2.0 + 2i});
    EXPECT_THAT(f(z, imag(z)), IsClose(tensor({2.0 + 4i, 4.0 + 6i})));
    EXPECT_THAT(z, IsClose(tensor({1.0 + 2i, 2.0 + 3i})));
  };
  check(functionalize(step));
  check(compile(step));
}

TEST_F(DTypeViews, AreCopiesInAPlanThatCannotTell) {
  const auto rotate = [](const Tensor& x, const Tensor& turns) {
    return relu(view_as_real((view_as_complex(x * 2) * turns) + 1i).flatten(1));
  };
  const auto compiled = compile(rotate);
  for (const int64_t rows : {3, 3, 5, 70}) {
    const Tensor x = randn({rows, 4, 2});
    const Tensor turns = randn({4}, DType::complex64);
    EXPECT_THAT(compiled(x, turns), IsClose(rotate(x, turns)));
  }
  EXPECT_EQ(plan_report(compiled).planned_runs, 4) << plan_report(compiled).why_interpreted;
  EXPECT_THAT(to_string(plan_report(compiled)), ::testing::Not(::testing::HasSubstr("boxed")));
}

TEST_F(DTypeViews, StayViewsOfAnArgumentInAPlan) {
  const Tensor z = complex_input();
  EXPECT_TRUE(compile([](const Tensor& x) { return imag(x); })(z).shares_storage(z));
}

TEST_F(PlanTest, TellsComplexNumbersApart) {
  const auto both = [](const Tensor& z) { return (z * (1.0 + 2i)) - (z * (1.0 + 3i)); };
  EXPECT_THAT(compile(both)(tensor({1.0 + 0i})), IsClose(tensor({-1i})));
  const auto scaled = compile([](const Tensor& z, const Scalar& factor) { return z * factor; });
  EXPECT_THAT(scaled(ones({2}), Scalar(1i)), IsClose(tensor({1i, 1i})));
  EXPECT_THAT(scaled(ones({2}), Scalar(2i)), IsClose(tensor({2i, 2i})));
}

TEST_F(PlanTest, CarriesComplexNumbersThroughALoopAndItsGradient) {
  const auto filter = [](const Tensor& pole, const Tensor& xs) {
    const auto step = [&](const Tensor& state, const Tensor& x) {
      const Tensor next = (state * pole) + x;
      return std::pair(next, abs(next));
    };
    return sum(scan(step, zeros_like(pole), xs).second);
  };
  for (const Shape& shape : {Shape{}, Shape{19}}) {
    const Tensor pole = randn(shape, DType::complex128) / 2;
    const Tensor xs = randn(with_batch(6, shape), DType::complex128);
    const auto by_hand = [&](const Tensor& p) {
      Tensor state = zeros_like(p);
      Tensor total = zeros({}, DType::float64);
      for (const Tensor& x : xs.unbind()) {
        state = (state * p) + x;
        total = total + sum(abs(state));
      }
      return total;
    };
    expect_close(compile(value_and_grad(filter))(pole, xs), value_and_grad(by_hand)(pole));
  }
}

TEST_F(PlanTest, WritesNoComplexResultToARealPlace) {
  const auto twice = compile([](const Tensor& z) { return z * 2; });
  EXPECT_THROW(twice.into(zeros({1}), tensor({1i})), TypeError);
}

}  // namespace
}  // namespace strata
