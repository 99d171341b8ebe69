#include <strata/runtime.h>

#include "functions.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using ::testing::SizeIs;

using Named = std::map<std::string, Tensor>;
using Step = std::pair<Tensor, Tensor>;

Step add_up(const Tensor& total, const Tensor& x) { return {total + x, total}; }

/// The last carry is `init` times all the draws, so at ones it equals its gradient.
Step noisy_step(const Tensor& carry, const Tensor& x) {
  const Tensor draws = rand_like(carry);
  return {carry * (draws + 0.5), x * draws};
}

TEST(Scan, GivesTheLastCarryAndTheStackedOutputs) {
  EXPECT_THAT(scan(add_up, tensor(0.0), one_to_three()), Pair(HasValues(6), HasValues({0, 1, 3})));
}

TEST(Scan, InReverseEachOutputStaysAtItsSlice) {
  EXPECT_THAT(scan(add_up, tensor(0.0), one_to_three(), {.reverse = true}),
              Pair(HasValues(6), HasValues({5, 3, 0})));
}

TEST(Scan, StacksAtTheScannedDimIfTheOutputHasRoomForIt) {
  const Tensor xs = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  const auto f = [](const Tensor& total, const Tensor& x) {
    return std::pair(total + x, std::pair(total, sum(x)));
  };
  for (const int64_t dim : {1, -1}) {
    EXPECT_THAT(
        scan(f, zeros({2}), xs, {.dim = dim}),
        Pair(HasValues({6, 15}), Pair(HasValues({{0, 1, 3}, {0, 4, 9}}), HasValues({5, 7, 9}))));
  }
}

TEST(Scan, CarriesATreeWhoseLeavesMayTradePlaces) {
  const auto fibonacci = [](const Step& last, const Tensor&) {
    return std::pair(Step(last.second, last.first + last.second), std::tuple());
  };
  EXPECT_THAT(scan(fibonacci, Step(tensor(0), tensor(1)), zeros({6})).first,
              Pair(HasValues(8), HasValues(13)));
}

TEST(Scan, NoSlicesGiveACopyOfInitAndEmptyOutputs) {
  const Tensor init = tensor({1.0, 2.0}).requires_grad_();
  const auto f = [](const Tensor& c, const Tensor& x) { return Step(c + x, c * x); };
  const auto [carry, ys] = scan(f, init, zeros({0, 2}));
  EXPECT_THAT(carry, HasValues({1, 2}));
  EXPECT_FALSE(carry.shares_storage(init));
  EXPECT_THAT(ys, IsClose(zeros({0, 2})));
  EXPECT_THAT(gradients(sum(carry) + sum(ys), {init})[0], HasValues({1, 1}));
}

TEST(Scan, ACarryThatIsASliceIsCopied) {
  const Tensor xs = one_to_three();
  const auto [carry, ys] =
      scan([](const Tensor& c, const Tensor& x) { return Step(x, c); }, tensor(0.0), xs);
  EXPECT_THAT(carry, HasValues(3));
  EXPECT_THAT(ys, HasValues({0, 1, 2}));
  EXPECT_FALSE(carry.shares_storage(xs));
}

TEST(Scan, NamesTheInputThatItCannotUse) {
  const auto with = [](const auto& init, const auto& xs, int64_t dim = 0) {
    const auto keep = [](const auto& carry, const auto&) { return std::pair(carry, std::tuple()); };
    return [=] { return scan(keep, init, xs, {.dim = dim}); };
  };
  const Tensor x = ones({3});
  EXPECT_THAT(with(Named{}, x), Fails<ValueError>("scan", "init holds no tensor"));
  EXPECT_THAT(with(std::pair(x, 1), x), Fails<TypeError>("init[1]", "not a tensor"));
  EXPECT_THAT(with(x, std::pair(1, x)), Fails<TypeError>("xs[0]", "not a tensor"));
  EXPECT_THAT(with(x, x, 1), Fails<ShapeError>("xs", "[3]", "dim 1"));
  EXPECT_THAT(with(x, x, -2), Fails<ShapeError>("xs", "[3]", "dim -2"));
  EXPECT_THAT(with(x, Named{{"a", x}, {"b", ones({4})}}),
              Fails<ShapeError>("xs['a']", "[3]", "xs['b']", "[4]"));
}

TEST(Scan, NamesThePartOfTheCarryThatChanges) {
  const auto becoming = [](const Named& next) {
    const auto f = [=](const Named&, const Tensor& x) { return std::pair(next, x); };
    return [=] { return scan(f, Named{{"h", ones({2})}}, ones({3})); };
  };
  EXPECT_THAT(becoming({{"g", ones({2})}}), Fails<BodyError>("init", "'h'", "'g'"));
  EXPECT_THAT(becoming({{"h", ones({4})}}), Fails<BodyError>("init['h']", "[2]", "[4]"));
  EXPECT_THAT(becoming({{"h", ones({2}, DType::int64)}}),
              Fails<BodyError>("init['h']", "float32", "int64"));
}

TEST(Scan, RejectsAWriteToTheCarryOrASlice) {
  const Tensor init = tensor(0.0);
  const auto to_carry = [](const Tensor& c, const Tensor& x) { return Step(add_(c, x), x); };
  const auto to_slice = [](const Tensor& c, const Tensor& x) { return Step(c, add_(x, c)); };
  EXPECT_THAT([&] { return scan(to_carry, init, ones({3})); }, Fails<BodyError>("to init", "add_"));
  EXPECT_THAT([&] { return scan(to_slice, init, ones({3})); }, Fails<BodyError>("to xs", "add_"));
  EXPECT_THAT(init, HasValues(0));
}

TEST(Scan, ABodyThatReadsDataRunsAsAPlainLoopButCannotBeTraced) {
  const auto f = [](const Tensor& xs) {
    const auto step = [](const Tensor& c, const Tensor& x) {
      return Step(c + x.to_vector<float>()[0], c);
    };
    return scan(step, tensor(0.0), xs, {.reverse = true});
  };
  EXPECT_THAT(f(one_to_three()), Pair(HasValues(6), HasValues({5, 3, 0})));
  EXPECT_THAT([&] { return trace(f, ones({3})); }, Fails<DataAccessError>("scan"));
}

TEST(ScanGradient, ReachesACapturedTensorThroughACarryThatNeedsNone) {
  const Tensor w = tensor(2.0).requires_grad_();
  const auto f = [&](const Tensor& c, const Tensor& x) { return Step(c * w + x, c * w + x); };
  const auto [carry, ys] = scan(f, tensor(1.0), one_to_three());
  EXPECT_THAT(carry, HasValues(19));
  EXPECT_THAT(ys, HasValues({3, 8, 19}));
  EXPECT_THAT(gradients(sum(ys), {w})[0], HasValues(24));
}

TEST(ScanGradient, FollowsTheDirectionOfTheScan) {
  const Tensor xs = one_to_three().requires_grad_();
  const auto slope = [&](bool reverse) {
    return gradients(sum(scan(add_up, tensor(0.0), xs, {.reverse = reverse}).second), {xs})[0];
  };
  EXPECT_THAT(slope(false), HasValues({2, 1, 0}));
  EXPECT_THAT(slope(true), HasValues({0, 1, 2}));
}

TEST(ScanGradient, SecondDerivativesSeeThroughTheCarries) {
  const auto cube = [](const Tensor& w) {
    const auto f = [&](const Tensor& c, const Tensor& x) { return Step(c * w, c + x); };
    return scan(f, tensor(1.0), zeros({3})).first;
  };
  const Tensor w = tensor(2.0).requires_grad_();
  const Tensor slope = gradients(cube(w), {w}, {}, {.create_graph = true})[0];
  EXPECT_THAT(cube(w), HasValues(8));
  EXPECT_THAT(slope, HasValues(12));
  EXPECT_THAT(gradients(slope, {w})[0], HasValues(12));
  EXPECT_THAT(grad(grad(cube))(tensor(2.0)), HasValues(12));
}

TEST(ScanGradient, ReachesInitInBothModes) {
  const auto product = [](const Tensor& init) {
    const auto f = [](const Tensor& c, const Tensor& x) { return Step(c * x, c + x); };
    return scan(f, init, tensor({2.0, 3.0, 4.0})).first;
  };
  EXPECT_THAT(grad(product)(tensor(1.0)), HasValues(24));
  EXPECT_THAT(jvp(product, tensor(1.0), tensor(1.0)), Pair(HasValues(24), HasValues(24)));
}

TEST(ScanGradient, ReachesTensorsCapturedByOperatorsNestedInTheBody) {
  const Tensor w = tensor(2.0).requires_grad_();
  const Tensor init = tensor(1.0).requires_grad_();
  const auto step = [&](const Tensor& c, const Tensor& row) {
    const auto term = [&](const Tensor& x) {
      return cond(x > 0, [&] { return x * c * w; }, [&] { return c; });
    };
    return std::pair(sum(map(term, row)), std::tuple());
  };
  // init * (w + 1) * (3w + 1)
  const Tensor last = scan(step, init, tensor({{1.0, -1.0}, {-1.0, 3.0}})).first;
  EXPECT_THAT(last, HasValues(21));
  EXPECT_THAT(gradients(last, {w, init}), ElementsAre(HasValues(16), HasValues(21)));
}

TEST(ScanTrace, HoldsOneNodeWhateverTheLength) {
  const auto f = [](const Tensor& init, const Tensor& xs) { return scan(add_up, init, xs); };
  for (const int64_t length : {2, 200}) {
    const auto graph = trace(f, ones({}), ones({length}));
    EXPECT_THAT(graph.calls_of("higher_order::scan"), SizeIs(1));
    EXPECT_THAT(graph.nodes(), SizeIs(4));
  }
}

TEST(ScanTrace, OneSymbolicGraphServesEveryLength) {
  const auto loss = [](const Tensor& w, const Tensor& xs) {
    const auto f = [&](const Tensor& c, const Tensor& x) {
      return Step(c + w * x, x * xs.sym_size(0));
    };
    return scan(f, tensor(0.0), xs);
  };
  const auto graph = trace({.symbolic = true}, grad(loss), ones({}), ones({3}));
  for (const int64_t length : {0, 1, 7}) {
    const Tensor xs = rand({length});
    EXPECT_THAT(graph(tensor(2.0), xs), Pair(IsClose(sum(xs)), IsClose(xs * length)));
  }
}

TEST(ScanRandom, DrawsAsAPlainLoopDoesAndBackwardDrawsNothingNew) {
  for (const bool reverse : {false, true}) {
    manual_seed(7);
    const Tensor first = rand({4});
    const Tensor second = rand({4});
    const Generator::State after = default_generator().state();
    manual_seed(7);
    const Tensor init = ones({4}).requires_grad_();
    const Tensor xs = ones({2, 4}).requires_grad_();
    const auto [last, ys] = scan(noisy_step, init, xs, {.reverse = reverse});
    EXPECT_THAT(last, IsClose((first + 0.5) * (second + 0.5)));
    EXPECT_THAT(ys, IsClose(reverse ? stack({second, first}) : stack({first, second})));
    EXPECT_THAT(gradients(sum(last) + sum(ys), {init, xs}),
                ElementsAre(IsClose(last), IsClose(ys)));
    EXPECT_EQ(default_generator().state(), after);
  }
}

TEST(ScanRandom, GradientsMatchTheDrawsUnderTransforms) {
  const auto slopes_and_draws = grad<0, 1>([](const Tensor& init, const Tensor& xs) {
    const Step out = scan(noisy_step, init, xs);
    return std::pair(sum(out.first) + sum(out.second), out);
  });
  const auto expect_match = [](const auto& found) {
    EXPECT_THAT(std::get<0>(found.first), IsClose(found.second.first));
    EXPECT_THAT(std::get<1>(found.first), IsClose(found.second.second));
  };
  for (const Randomness randomness : {Randomness::different, Randomness::same}) {
    const auto found =
        vmap(slopes_and_draws, {.randomness = randomness})(ones({2, 4}), ones({2, 3, 4}));
    expect_match(found);
    const Tensor last = found.second.first;
    EXPECT_EQ(::testing::Value(last[0], IsClose(last[1])), randomness == Randomness::same);
  }
  expect_match(trace(slopes_and_draws, ones({4}), ones({3, 4}))(ones({4}), ones({3, 4})));

  const auto last_of = [](const Tensor& init) {
    return scan(noisy_step, init, ones({3, 4})).first;
  };
  manual_seed(7);
  const Tensor jacobian = jacrev(last_of)(ones({4}));
  manual_seed(7);
  EXPECT_THAT(sum(jacobian, 0), IsClose(last_of(ones({4}))));
}

}  // namespace
}  // namespace strata
