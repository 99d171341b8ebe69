#include <strata/runtime.h>

#include "functions.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

using Case = std::function<Tensor(const Tensor&)>;

/// The logarithm is NaN for some operands that the others take.
std::vector<Case> three_cases() {
  return {[](const Tensor& x) { return x * log(x); }, [](const Tensor& x) { return x * x * x; },
          [](const Tensor& x) { return sin(x); }};
}

Tensor one_of_three(const Tensor& x, const Tensor& index) {
  return switch_case(index, three_cases(), x);
}

TEST(Switch, ClampsAnIndexOfAnyKind) {
  const Tensor x = tensor(2.0);
  const auto branches =
      std::make_tuple(same, [&](const Tensor& v) { return v * x; }, Case(squared));
  const auto graph = trace(one_of_three, x, tensor(0));
  EXPECT_THAT(graph.calls_of("higher_order::switch_case"), SizeIs(1));
  for (const int64_t index : {INT64_MIN + 1, -1L, 0L, 1L, 2L, 3L, INT64_MAX}) {
    const Tensor expected = three_cases()[std::clamp<int64_t>(index, 0, 2)](x);
    EXPECT_THAT(switch_case(index, three_cases(), x), IsClose(expected));
    EXPECT_THAT(one_of_three(x, full({1, 1}, index)), IsClose(expected));
    EXPECT_THAT(graph(x, full({}, index)), IsClose(expected));
  }
  EXPECT_THAT(switch_case(full({}, 1, DType::uint8), branches, tensor(3.0)), HasValues(6));
  EXPECT_THAT(switch_case(tensor(1), {[&] { return x * 1; }, [&] { return -x; }}), HasValues(-2));
  EXPECT_THAT(switch_case(tensor(4), {squared}, x), HasValues(4));
}

TEST(Switch, APlainIndexLeavesNoNodeAndASymbolicOneIsDecidedOnEachRun) {
  const auto by_size = [](const Tensor& x) {
    return switch_case(x.sym_size(0) - 2, three_cases(), x);
  };
  EXPECT_THAT(trace(by_size, ones({3})).calls_of("higher_order::switch_case"), IsEmpty());
  const auto graph = trace({.symbolic = true}, by_size, ones({3}));
  for (const int64_t size : {2, 3, 9}) {
    EXPECT_THAT(graph(full({size}, 2.0)), IsClose(by_size(full({size}, 2.0))));
  }
}

TEST(Switch, RefusesABadIndexAndBranchesThatDisagree) {
  const Tensor x = ones({2});
  const auto with = [&](const Tensor& index, const std::vector<Case>& cases) {
    return [=] { return switch_case(index, cases, x); };
  };
  EXPECT_THAT(with(tensor(1.0), three_cases()), Fails<TypeError>("switch_case", "float32"));
  EXPECT_THAT(with(tensor({0, 1}), three_cases()), Fails<ShapeError>("index has shape [2]"));
  EXPECT_THAT(with(tensor(0), {}), Fails<ValueError>("no branches"));
  EXPECT_THAT(with(tensor(0), {same, same, [](const Tensor& v) { return v > 0; }}),
              Fails<BodyError>("float32", "bool"));
}

TEST(Switch, ABranchThatReadsDataRunsAsItIs) {
  const Case scaled = [](const Tensor& v) { return v * v.to_vector<float>()[0]; };
  EXPECT_THAT(switch_case(tensor(9), {same, squared, scaled}, tensor({2.0, 3.0})),
              HasValues({4, 6}));
}

TEST(Switch, HasTheDerivativesOfEachExamplesBranchAndNoNanFromTheOthers) {
  const Tensor x = tensor({2.0, -1.0, 0.0, 3.0, -2.0});
  const Tensor indices = tensor({0, 1, 2, -4, 8});
  const Tensor values = vmap(one_of_three)(x, indices);
  const Tensor slopes =
      grad([&](const Tensor& v) { return sum(vmap(one_of_three)(v, indices)); })(x);
  const Tensor curves = vmap(grad(grad(one_of_three)))(x, indices);
  for (int64_t i = 0; i < 5; ++i) {
    const Case plain = three_cases()[std::clamp<int64_t>(indices[i].item<int64_t>(), 0, 2)];
    const Case chosen = [&](const Tensor& v) { return one_of_three(v, indices[i]); };
    EXPECT_THAT(values[i], IsClose(plain(x[i])));
    EXPECT_THAT(slopes[i], IsClose(grad(plain)(x[i])));
    EXPECT_THAT(jvp(chosen, x[i], tensor(1.0)).second, IsClose(slopes[i]));
    EXPECT_THAT(curves[i], IsClose(grad(grad(plain))(x[i])));
    EXPECT_THAT(vmap(chosen)(one_to_three()), IsClose(plain(one_to_three())));
  }
}

TEST(Switch, TakesAnyNumberOfBranches) {
  const Tensor w = tensor(1.0).requires_grad_();
  std::vector<std::function<Tensor()>> cases(19);
  for (int64_t i = 0; i < 19; ++i) {
    cases[i] = [&, i] { return w * i; };
  }
  const auto f = [&](const Tensor& index) { return switch_case(index, cases); };
  const auto graph = trace(f, tensor(0));
  for (int64_t index = -3; index < 23; ++index) {
    EXPECT_THAT(graph(full({}, index)), HasValues(std::clamp<double>(index, 0, 18)));
  }
  const Tensor chosen = vmap(f)(tensor({-1, 7, 16, 40}));
  EXPECT_THAT(chosen, HasValues({0, 7, 16, 18}));
  EXPECT_THAT(gradients(sum(chosen), {w})[0], HasValues(41));
}

/// `count` copies of `x`, where a branch says how many.
Tensor repeated_by_sign(const Tensor& x) {
  const auto [y, count] = cond(
      sum(x) > 0, [&] { return std::pair(x * x, SymInt(2)); }, [&] { return std::pair(-x, 3); });
  return sum(y) * ones({count});
}

TEST(BranchNumbers, AreThoseOfTheBranchTaken) {
  const auto result = [](int count, double rate) {
    return [=] { return std::tuple(count, ones({}) * count, rate, count > 2); };
  };
  for (const Predicate& pred : {Predicate(true), Predicate(tensor(true))}) {
    const auto [count, y, rate, is_large] = cond(pred, result(-2, 0.1), result(5, 0.7));
    EXPECT_EQ(std::tuple(count, rate, is_large), std::tuple(-2, 0.1, false));
    EXPECT_THAT(y, HasValues(-2));
  }
  EXPECT_EQ(
      switch_case(tensor(1), std::tuple([] { return 4; }, [] { return 6; }, [] { return 8; })), 6);
}

TEST(BranchNumbers, MayBeSymbolicFloats) {
  const auto f = [](const Tensor& x) {
    return x * cond(
                   sum(x) > 0, [&] { return SymFloat(x.sym_size(0)) / 2; },
                   [] { return SymFloat(0.25); });
  };
  const auto graph = trace({.symbolic = true}, f, ones({2}));
  EXPECT_THAT(f(ones({1})), HasValues({0.5}));
  EXPECT_THAT(graph(ones({3})), HasValues({1.5, 1.5, 1.5}));
  EXPECT_THAT(graph(-ones({1})), HasValues({-0.25}));
}

TEST(BranchNumbers, SpanTheBranchesInATraceAndServeAsSizes) {
  for (const bool symbolic : {false, true}) {
    const auto graph = trace({.symbolic = symbolic}, repeated_by_sign, ones({2}));
    EXPECT_THAT(graph(tensor({1.0, 2.0})), HasValues({5, 5}));
    EXPECT_THAT(graph(tensor({-1.0, -3.0})), HasValues({4, 4, 4}));
  }
  FakeMode fake;
  const ModeScope scope(fake);
  EXPECT_EQ(to_string(range_of(repeated_by_sign(empty({2})).sym_size(0))), "[2, 3]");
}

TEST(BranchNumbers, MayBeSizesFromInsideOrOutside) {
  const auto f = [](const Tensor& index, const Tensor& x) {
    const SymInt rows = x.sym_size(0);
    const auto [count, shared] = switch_case(
        index,
        std::tuple([&](const Tensor&) { return std::pair(rows, rows); },
                   [&](const Tensor& v) { return std::pair(2 * v.sym_size(0), rows); },
                   [&](const Tensor& v) { return std::pair(nonzero(v).sym_size(0), rows); }),
        x);
    EXPECT_TRUE(is_known(shared == rows));
    return sum(ones({count}));
  };
  const auto graph = trace({.symbolic = true}, f, tensor(0), ones({5}));
  const Tensor x = tensor({1.0, 0.0, 2.0});
  EXPECT_THAT(graph(tensor(0), x), HasValues(3));
  EXPECT_THAT(graph(tensor(1), x), HasValues(6));
  EXPECT_THAT(graph(tensor(2), x), HasValues(2));
}

TEST(BranchNumbers, PassThroughTransformsAndLoops) {
  const Case total = [](const Tensor& x) { return sum(repeated_by_sign(x)); };
  EXPECT_THAT(grad(total)(tensor(3.0)), HasValues(12));
  EXPECT_THAT(trace(grad(total), tensor(3.0))(tensor(-1.0)), HasValues(-3));
  EXPECT_THAT(grad(grad(total))(tensor(3.0)), HasValues(4));
  EXPECT_THAT(jvp(total, tensor(-1.0), tensor(1.0)).second, HasValues(-3));
  EXPECT_THAT(functionalize(total)(tensor(-1.0)), HasValues(3));
  const Case rows = [&](const Tensor& xs) { return sum(map(total, xs)); };
  EXPECT_THAT(grad(rows)(tensor({3.0, -1.0})), HasValues({12, -3}));
}

TEST(BranchNumbers, AreRefusedWhereNoOneNumberIsRight) {
  const auto scaled = [](int64_t other) {
    return [=](const Tensor& x, const Tensor& pred) {
      return x * cond(pred, [] { return int64_t{2}; }, [=] { return other; });
    };
  };
  const Tensor x = tensor({1.0, 2.0});
  const Tensor preds = tensor({true, false});
  EXPECT_THAT(vmap(scaled(2))(x, preds), HasValues({2, 4}));
  EXPECT_THAT(vmap(scaled(3), {.in_dims = {0, none}})(x, preds[1]), HasValues({3, 6}));
  EXPECT_THAT([&] { return vmap(scaled(3))(x, preds); }, Fails<BodyError>("result", "as a tensor"));
  EXPECT_THAT(trace(scaled(2), x, preds[0])(x, preds[1]), HasValues({2, 4}));
  EXPECT_THAT([&] { return trace(scaled(3), x, preds[0]); }, Fails<DataDependentError>("SymInt"));
  EXPECT_THAT([&] { return cond(preds[0], [] { return Scalar(1); }, [] { return Scalar(1.5); }); },
              Fails<BodyError>("int64", "float32"));
  const auto named = [&] { return std::pair(x, std::string("a")); };
  EXPECT_THAT([&] { return cond(preds[0], named, named); }, Fails<TypeError>("result[1]"));
}

/// x^1 to x^length.
Tensor powers_of(const Tensor& x, SymInt length) {
  const auto step = [&](const Tensor& power) { return std::pair(power * x, power); };
  return scan(step, x, {.length = length}).second;
}

TEST(ScanLength, StandsInForXs) {
  const Tensor x = tensor({2.0, 3.0});
  EXPECT_THAT(powers_of(x, 3), HasValues({{2, 3}, {4, 9}, {8, 27}}));
  EXPECT_THAT(powers_of(x, 0), IsClose(zeros({0, 2})));
  const auto step = [](const Tensor& carry, std::nullopt_t) { return std::pair(2 * carry, carry); };
  const auto [last, ys] = scan(step, x, none, {.dim = 1, .reverse = true, .length = 3});
  EXPECT_THAT(last, HasValues({16, 24}));
  EXPECT_THAT(ys, HasValues({{8, 4, 2}, {12, 6, 3}}));
}

TEST(ScanLength, MustBeGivenOrAgreeWithXs) {
  const auto with = [](const Tensor& xs, const ScanOptions& options) {
    const auto step = [](const Tensor& carry, const Tensor&) {
      return std::pair(carry + 1, carry);
    };
    return [=] { return scan(step, zeros({}), xs, options).first; };
  };
  EXPECT_THAT(with(ones({3}), {.length = 3})(), HasValues(3));
  EXPECT_THAT(with(ones({3}), {.length = 2}), Fails<ShapeError>(".length is 2", "3 slices"));
  EXPECT_THAT(with({}, {}), Fails<ValueError>("no tensor", ".length"));
  EXPECT_THAT(with({}, {.length = -1}), Fails<ValueError>(".length is -1"));
  EXPECT_THAT(with({}, {.dim = -1, .length = 1}), Fails<ValueError>(".dim is -1"));
}

TEST(ScanLength, PassesThroughTransformsAndMayBeSymbolic) {
  const Case total = [](const Tensor& x) { return sum(powers_of(x, 3)); };
  EXPECT_THAT(vmap(grad(total))(tensor({1.0, 2.0})), HasValues({6, 17}));
  EXPECT_THAT(grad(grad(total))(tensor(2.0)), HasValues(14));
  EXPECT_THAT(jvp(total, tensor(2.0), tensor(1.0)).second, HasValues(17));

  const auto by_size_and_data = [](const Tensor& x, const Tensor& like, const Tensor& more) {
    return sum(powers_of(x, like.sym_size(0))) + sum(powers_of(x, more.item().to_sym_int()));
  };
  const auto graph =
      trace({.symbolic = true}, grad(by_size_and_data), tensor(1.0), ones({5}), tensor(1));
  EXPECT_THAT(graph(tensor(2.0), ones({3}), tensor(2)), HasValues(22));
  EXPECT_THAT(graph(tensor(2.0), ones({2}), tensor(0)), HasValues(5));
}

}  // namespace
}  // namespace strata
