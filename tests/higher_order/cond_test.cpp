#include <strata/runtime.h>

#include "functions.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;

using Named = std::map<std::string, Tensor>;

Tensor negated(const Tensor& x) { return -x; }
Tensor root(const Tensor& x) { return sqrt(x); }
Tensor tripled(const Tensor& x) { return 3 * x; }
Tensor root_or_triple(const Tensor& x) { return cond(x > 0, root, tripled, x); }
Tensor same_or_negated(const Tensor& x) { return cond(sum(x) > 0, same, negated, x); }

/// At ones, its result and its gradient both equal the draws.
Tensor noisy_branch(const Tensor& x, const Tensor& pred) {
  return cond(pred, [&] { return x * rand_like(x); }, [&] { return x * randn_like(x); });
}

TEST(Cond, GoesByABoolOrByATensorOfOneElement) {
  const Tensor x = tensor(4.0);
  EXPECT_THAT(cond(true, root, tripled, x), HasValues(2));
  EXPECT_THAT(cond(false, root, tripled, x), HasValues(12));
  EXPECT_THAT(cond(full({1, 1}, 0.5), root, tripled, x), HasValues(2));
  EXPECT_THAT(cond(tensor(0), root, tripled, x), HasValues(12));
  EXPECT_THAT([&] { return cond(ones({2}), root, tripled, x); },
              Fails<ShapeError>("cond", "pred has shape [2]"));
}

TEST(Cond, RunsOnlyTheChosenBranch) {
  CallNames calls;
  const ModeScope scope(calls);
  EXPECT_THAT(root_or_triple(tensor(-1.0)), HasValues(-3));
  EXPECT_THAT(calls.names, Contains("aten::mul"));
  EXPECT_THAT(calls.names, Not(Contains("aten::sqrt")));
}

TEST(Cond, APlainBoolLeavesNoNodeInATrace) {
  const auto graph = trace([](const Tensor& x) { return cond(true, root, tripled, x); }, ones({}));
  EXPECT_THAT(graph.calls_of("higher_order::cond"), IsEmpty());
  EXPECT_THAT(graph(tensor(9.0)), HasValues(3));
}

TEST(Cond, ATraceKeepsBothBranchesInOneNode) {
  const auto graph = trace(root_or_triple, tensor(1.0));
  ASSERT_THAT(graph.calls_of("higher_order::cond"), SizeIs(1));
  EXPECT_THAT(subgraphs_of(*graph.calls_of("higher_order::cond")[0]), SizeIs(2));
  EXPECT_THAT(graph(tensor(4.0)), HasValues(2));
  EXPECT_THAT(graph(tensor(-1.0)), HasValues(-3));
}

TEST(Cond, ASymbolicBoolIsDecidedOnEachRun) {
  const auto by_size = [](const Tensor& x) { return cond(x.sym_size(0) > 2, same, negated, x); };
  const auto graph = trace({.symbolic = true}, by_size, ones({5}));
  EXPECT_THAT(graph(ones({3})), HasValues({1, 1, 1}));
  EXPECT_THAT(graph(ones({2})), HasValues({-1, -1}));

  const auto by_data = [](const Tensor& count, const Tensor& x) {
    const SymInt n = count.item().to_sym_int();
    return cond(n > 2, [&] { return x * n; }, [&] { return x + x.sym_size(0); });
  };
  const auto other = trace({.symbolic = true}, by_data, tensor(0), ones({5}));
  EXPECT_THAT(other(tensor(7), ones({2})), HasValues({7, 7}));
  EXPECT_THAT(other(tensor(1), ones({2})), HasValues({3, 3}));
}

TEST(Cond, NamesTheResultInWhichTheBranchesDisagree) {
  const auto against = [](const Named& other) {
    return [=] {
      return cond(tensor(true), [] { return Named{{"y", ones({2})}}; }, [&] { return other; });
    };
  };
  EXPECT_THAT(against({{"z", ones({2})}}), Fails<BodyError>("cond", "'y'", "'z'"));
  EXPECT_THAT(against({{"y", {}}}), Fails<BodyError>("result['y']", "None"));
  EXPECT_THAT(against({{"y", ones({2}, DType::int64)}}),
              Fails<BodyError>("result['y']", "float32", "int64"));
  EXPECT_THAT(against({{"y", ones({2, 1})}}), Fails<BodyError>("result['y']", "[2]", "[2, 1]"));
}

TEST(Cond, ASizeThatDiffersBecomesASymbolThatSpansBoth) {
  const auto f = [](const Tensor& pred) {
    return cond(pred, [] { return ones({3, 2}); }, [] { return zeros({5, 2}); });
  };
  const auto graph = trace(f, tensor(true));
  EXPECT_THAT(graph(tensor(true)), IsClose(ones({3, 2})));
  EXPECT_THAT(graph(tensor(false)), IsClose(zeros({5, 2})));

  FakeMode fake;
  const ModeScope scope(fake);
  const Tensor out = f(empty({}, DType::boolean));
  EXPECT_EQ(to_string(range_of(out.sym_size(0))), "[3, 5]");
  EXPECT_EQ(out.sym_size(1).known(), 2);
}

TEST(Cond, ASliceOrAnExpandedGradientLeavesNoGuardAgainstOneRow) {
  const auto f = [](const Tensor& x) {
    const auto first_column = [&] { return select(x * 2, 1, 0); };
    return sum(cond(sum(x) > 0, first_column, first_column)) +
           sum(cond(sum(x) > 0, same, same, select(x, 1, 1))) +
           sum(cond(sum(x) > 0, [&] { return mean(x, {0}); }, [&] { return sum(x, {0}); }));
  };
  const auto graph = trace({.symbolic = true}, grad(f), ones({4, 3}));
  EXPECT_THAT(graph(ones({1, 3})), IsClose(tensor({3.0, 2.0, 1.0}).unsqueeze(0)));
}

TEST(Cond, ABranchMayReturnItsOperand) {
  for (const double sign : {1.0, -1.0}) {
    const Tensor x = tensor({sign, 2 * sign}).requires_grad_();
    const Tensor y = same_or_negated(x);
    EXPECT_THAT(y, HasValues({1, 2}));
    EXPECT_FALSE(y.shares_storage(x));
    EXPECT_THAT(gradients(sum(y), {x})[0], HasValues({sign, sign}));
  }
}

TEST(Cond, RejectsAWriteToAnOperandOrACapturedTensor) {
  const Tensor x = tensor({1.0, 2.0});
  const Tensor buffer = zeros({2});
  const auto writes = [](const Tensor& v, const Tensor& b) {
    add_(b, 1);
    return v * 2;
  };
  const auto reads = [](const Tensor& v, const Tensor&) { return v * 3; };
  EXPECT_THAT([&] { return cond(sum(x) > 0, writes, reads, x, buffer); },
              Fails<BodyError>("operands[1]", "add_"));
  const auto captures = [&](const Tensor& v) { return writes(v, buffer); };
  EXPECT_THAT([&] { return cond(sum(x) > 0, captures, same, x); },
              Fails<BodyError>("captures", "add_"));
  EXPECT_THAT(buffer, HasValues({0, 0}));
}

TEST(Cond, ABranchThatReadsDataRunsAsItIsButCannotBeTraced) {
  const auto scaled = [](const Tensor& v) { return v * v.to_vector<float>()[0]; };
  const auto f = [&](const Tensor& x) { return cond(sum(x) > 0, scaled, negated, x); };
  EXPECT_THAT(f(tensor({2.0, 3.0})), HasValues({4, 6}));
  EXPECT_THAT(f(tensor({-2.0, -3.0})), HasValues({2, 3}));
  EXPECT_THAT([&] { return trace(f, ones({2})); }, Fails<DataAccessError>("cond"));
}

TEST(CondGradient, IsZeroForWhatOnlyTheOtherBranchUses) {
  const Tensor a = tensor(2.0).requires_grad_();
  const Tensor b = tensor(3.0).requires_grad_();
  const auto slopes = [&](bool pred) {
    return gradients(cond(tensor(pred), [&] { return a * a; }, [&] { return b * b; }), {a, b});
  };
  EXPECT_THAT(slopes(true), ElementsAre(HasValues(4), HasValues(0)));
  EXPECT_THAT(slopes(false), ElementsAre(HasValues(0), HasValues(6)));
}

TEST(CondGradient, IsAnotherCondInATrace) {
  const auto graph = trace(value_and_grad(root_or_triple), tensor(1.0));
  EXPECT_THAT(graph.calls_of("higher_order::cond"), SizeIs(2));
  EXPECT_THAT(graph(tensor(4.0)), Pair(HasValues(2), HasValues(0.25)));
  EXPECT_THAT(graph(tensor(-1.0)), Pair(HasValues(-3), HasValues(3)));
}

TEST(CondGradient, PassesThroughBranchesOfDifferentSizes) {
  const auto slope = grad([](const Tensor& x) {
    return sum(cond(x[0] > 0, [&] { return narrow(x, 0, 0, 2) * 2; }, [&] { return x * 3; }));
  });
  const auto graph = trace(slope, ones({3}));
  EXPECT_THAT(slope(ones({3})), HasValues({2, 2, 0}));
  EXPECT_THAT(graph(ones({3})), HasValues({2, 2, 0}));
  EXPECT_THAT(graph(-ones({3})), HasValues({3, 3, 3}));
}

TEST(CondVmap, ASharedPredRunsOneBranchOnTheWholeBatch) {
  const auto f = [](const Tensor& pred, const Tensor& x) {
    return cond(pred, [&] { return sqrt(x); }, [] { return tensor(7.0); });
  };
  const auto batched = vmap(f, {.in_dims = {none, 0}});
  EXPECT_THAT(batched(tensor(true), tensor({4.0, 9.0})), HasValues({2, 3}));
  EXPECT_THAT(batched(tensor(false), tensor({4.0, 9.0})), HasValues({7, 7}));
}

TEST(CondVmap, ABatchedPredSelectsEveryResultForEachExample) {
  const Tensor x = tensor({1.0, 2.0});
  const auto f = [&](const Tensor& pred) {
    return cond(
        pred, [&] { return std::pair(x, tensor(1)); }, [&] { return std::pair(-x, tensor(0)); });
  };
  EXPECT_THAT(vmap(f)(tensor({true, false})),
              Pair(HasValues({{1, 2}, {-1, -2}}), HasValues({1, 0})));
}

TEST(CondVmap, TheBranchNotTakenPutsNoNanIntoGradients) {
  const Tensor x = tensor({4.0, -1.0, 0.0}).requires_grad_();
  const Tensor y = vmap(root_or_triple)(x);
  EXPECT_THAT(y, HasValues({2, -3, 0}));
  EXPECT_THAT(gradients(sum(y), {x})[0], HasValues({0.25, 3, 3}));
  EXPECT_THAT(vmap(grad(root_or_triple))(detach(x)), HasValues({0.25, 3, 3}));
}

TEST(CondVmap, TheBranchNotTakenPutsNoNanIntoTheGradientOfASharedTensor) {
  const Tensor w = tensor(1.0).requires_grad_();
  const auto f = vmap([&](const Tensor& x) {
    return cond(x > 0, [&] { return w * sqrt(x); }, [&] { return w * x; });
  });
  EXPECT_THAT(gradients(sum(f(tensor({16.0, -1.0}))), {w})[0], HasValues(3));
  EXPECT_THAT(gradients(sum(f(tensor({-4.0, -1.0}))), {w})[0], HasValues(-5));
}

TEST(CondVmap, TheBranchNotTakenMayBeOneThatWouldIndexOutOfRange) {
  const Tensor table = tensor({10.0, 20.0}).requires_grad_();
  const auto look_up = vmap([&](const Tensor& i) {
    return cond(
        i < 2, [&] { return sum(index_select(table, 0, reshape(i, {1}))); },
        [] { return tensor(-1.0); });
  });
  const Tensor found = look_up(tensor({5, 1, 0, 1}));
  EXPECT_THAT(found, HasValues({-1, 20, 10, 20}));
  EXPECT_THAT(gradients(sum(found), {table})[0], HasValues({1, 2}));
  EXPECT_THAT(look_up(tensor({5, 9})), HasValues({-1, -1}));
}

TEST(CondVmap, ABatchedPredNeedsBranchesOfOneSize) {
  const auto f = [](const Tensor& pred) {
    return cond(pred, [] { return ones({3}); }, [] { return ones({5}); });
  };
  EXPECT_THAT([&] { return vmap(f)(tensor({true, false})); }, Fails<BodyError>("vmap", "sizes"));
}

TEST(CondRandom, OnlyTheChosenBranchDrawsAndBackwardDrawsNothingNew) {
  for (const bool pred : {true, false}) {
    manual_seed(7);
    const Tensor expected = pred ? rand({4}) : randn({4});
    const Generator::State after = default_generator().state();
    manual_seed(7);
    const Tensor x = ones({4}).requires_grad_();
    const Tensor y = noisy_branch(x, tensor(pred));
    EXPECT_THAT(y, IsClose(expected));
    EXPECT_THAT(gradients(sum(y), {x})[0], IsClose(expected));
    EXPECT_EQ(default_generator().state(), after);
  }
}

TEST(CondRandom, GradientsMatchTheDrawsUnderTransforms) {
  const auto slope_and_draws = grad([](const Tensor& x, const Tensor& pred) {
    const Tensor y = noisy_branch(x, pred);
    return std::pair(sum(y), y);
  });
  for (const Randomness randomness : {Randomness::different, Randomness::same}) {
    const auto [slope, draws] = vmap(slope_and_draws, {.randomness = randomness})(
        ones({3, 4}), tensor({true, true, false}));
    EXPECT_THAT(slope, IsClose(draws));
    EXPECT_EQ(::testing::Value(draws[0], IsClose(draws[1])), randomness == Randomness::same);
  }
  const auto [slope, draws] =
      trace(slope_and_draws, ones({4}), tensor(true))(ones({4}), tensor(false));
  EXPECT_THAT(slope, IsClose(draws));

  manual_seed(7);
  const Tensor jacobian = jacrev(noisy_branch)(ones({4}), tensor(true));
  manual_seed(7);
  EXPECT_THAT(sum(jacobian, 0), IsClose(rand({4})));
}

TEST(Cond, BranchesMustAgreeOnTheDevice) {
  const Device elsewhere(claim_key("elsewhere", KeyPlace::backend));
  const auto choose = [&] {
    return cond(tensor(true), [] { return zeros({2}); }, [&] { return zeros({2}, elsewhere); });
  };
  EXPECT_THAT(choose, Fails<BodyError>("result is float32[2] in one branch", "on elsewhere"));
}

}  // namespace
}  // namespace strata
