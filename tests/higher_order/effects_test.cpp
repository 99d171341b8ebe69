#include <strata/runtime.h>

#include "support.h"

// What a body does besides calling operators has its plain effect, or is refused.
namespace strata {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

using RowStep = std::function<Tensor(const Tensor&)>;
/// Applies a step to each row of a matrix, in order.
using RowLoop = Tensor (*)(const RowStep& step, const Tensor& xs);

Tensor by_for(const RowStep& step, const Tensor& xs) { return stack({step(xs[0]), step(xs[1])}); }

Tensor by_map(const RowStep& step, const Tensor& xs) { return map(step, xs); }

Tensor by_scan(const RowStep& step, const Tensor& xs) {
  const auto body = [&](const Tensor& carry, const Tensor& x) { return std::pair(carry, step(x)); };
  return scan(body, zeros({}), xs).second;
}

Tensor by_cond(const RowStep& step, const Tensor& xs) {
  const RowStep other = [](const Tensor& x) { return x * 0; };
  return stack({cond(xs.sum() > 0, step, other, xs[0]), cond(xs.sum() < 0, other, step, xs[1])});
}

Tensor by_while(const RowStep& step, const Tensor& xs) {
  const auto body = [&](const Tensor& i, const Tensor& ys) {
    const Tensor y = step(index_select(xs, 0, i.view({1}))[0]);
    return std::pair(i + 1, stack({ys[1], y}));
  };
  const auto test = [](const Tensor& i, const Tensor& /*ys*/) { return i < 2; };
  return while_loop(test, body, std::pair(tensor(0), zeros_like(xs))).second;
}

Tensor by_nesting(const RowStep& step, const Tensor& xs) {
  return map([&](const Tensor& one) { return by_scan(step, one); }, xs.unsqueeze(0))[0];
}

Tensor two_rows() { return tensor({{0.4, 1.3}, {2.2, 3.1}}).requires_grad_(); }

struct RoundProducts final : Mode {
  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    return op.name() == "aten::mul" ? Values{round(results[0].as<Tensor>())} : results;
  }
};

Tensor reversing(const Tensor& x) {
  const Tensor h = x * 3;
  if (h.requires_grad()) {
    h.register_hook([](const Tensor& grad) { return -grad; });
  }
  return h * 2;
}

Tensor quantized(const Tensor& x) {
  RoundProducts mode;
  const ModeScope scope(mode);
  return x * 3.0;
}

class BodyEffects : public ::testing::TestWithParam<RowLoop> {
 protected:
  static Tensor loop(const RowStep& step, const Tensor& xs) { return GetParam()(step, xs); }
};

INSTANTIATE_TEST_SUITE_P(Loops, BodyEffects,
                         ::testing::Values(by_for, by_map, by_scan, by_cond, by_while, by_nesting));

TEST_P(BodyEffects, AHookBehindAQuestionActs) {
  const Tensor xs = two_rows();
  EXPECT_THAT(gradients(loop(reversing, xs).sum(), {xs})[0], HasValues({{-6, -6}, {-6, -6}}));
}

TEST_P(BodyEffects, AHookOnACapturedTensorIsAddedForEachRow) {
  const Tensor w = tensor(1.0).requires_grad_();
  const auto step = [&](const Tensor& x) {
    w.register_hook([](const Tensor& grad) { return grad * 2; });
    return x * w;
  };
  EXPECT_THAT(gradients(loop(step, ones({2, 1})).sum(), {w})[0], HasValues(8));
}

TEST_P(BodyEffects, AModeBeneathTheTapeIsStraightThrough) {
  const Tensor xs = two_rows();
  const Tensor ys = loop(quantized, xs);
  EXPECT_THAT(ys, HasValues({{1, 4}, {7, 9}}));
  EXPECT_THAT(gradients(ys.sum(), {xs})[0], HasValues({{3, 3}, {3, 3}}));
}

TEST_P(BodyEffects, CatchingEverythingHidesNoEffect) {
  const auto step = [](const Tensor& x) {
    try {
      return reversing(x);
    } catch (...) {
      return x * 1;
    }
  };
  const Tensor xs = two_rows();
  EXPECT_THAT(gradients(loop(step, xs).sum(), {xs})[0], HasValues({{-6, -6}, {-6, -6}}));
}

TEST_P(BodyEffects, AnAssignedLossIsRealAndHasItsGradient) {
  const Tensor xs = two_rows();
  Tensor loss = zeros({});
  (void)loop([&](const Tensor& x) { return loss = loss + (x * x).sum(), x * 1; }, xs);
  EXPECT_THAT(loss, IsClose((xs * xs).sum()));
  EXPECT_THAT(gradients(loss, {xs})[0], IsClose(xs * 2));
}

TEST_P(BodyEffects, AStoreBesideAHookIsMadeOnceForEachRow) {
  const Tensor xs = two_rows();
  Tensor total = zeros({2});
  (void)loop([&](const Tensor& x) { return total = total + x, reversing(x); }, xs);
  EXPECT_THAT(total, IsClose(xs.sum(0)));
}

TEST_P(BodyEffects, AppendedTensorsAreRealAndLieOnTheTape) {
  const Tensor xs = two_rows();
  std::vector<Tensor> seen;
  const Tensor ys = loop([&](const Tensor& x) { return seen.emplace_back(x * 2) * 5; }, xs);
  ASSERT_THAT(seen, ElementsAre(IsClose(xs[0] * 2), IsClose(xs[1] * 2)));
  EXPECT_THAT(gradients(ys.sum(), seen), Each(HasValues({5, 5})));
}

TEST_P(BodyEffects, StoresGoWhereACounterSays) {
  std::array<Tensor, 2> seen;
  size_t next = 0;
  (void)loop([&](const Tensor& x) { return seen.at(next++) = x + 1; }, ones({2, 1}).cumsum(0));
  EXPECT_THAT(seen, ElementsAre(HasValues({2}), HasValues({3})));
}

TEST_P(BodyEffects, StoresWorkUnderTransformsAndInTraces) {
  const auto f = [](const Tensor& xs) {
    std::vector<Tensor> seen;
    Tensor loss = zeros({});
    (void)loop([&](const Tensor& x) { return loss = loss + x.sum(), seen.emplace_back(x * x); },
               xs);
    return loss + stack(seen).sum();
  };
  const Tensor xs = two_rows().detach();
  EXPECT_THAT(grad(f)(xs), IsClose(xs * 2 + 1));
  EXPECT_THAT(functionalize(f)(xs), IsClose(f(xs)));
  if (GetParam() == by_cond) {
    EXPECT_THROW((void)trace(f, xs), BodyError);
  } else {
    EXPECT_THAT(trace(f, ones({2, 2}))(xs), IsClose(f(xs)));
    EXPECT_THAT(vmap(f)(stack({xs, xs * 2})), IsClose(stack({f(xs), f(xs * 2)})));
  }
}

TEST_P(BodyEffects, TheFunctionSeesItsCallersGradMode) {
  const auto step = [](const Tensor& x) { return x * (is_grad_enabled() ? 2 : 3); };
  EXPECT_THAT(loop(step, ones({2, 1})), HasValues({{2}, {2}}));
  const NoGradScope no_grad;
  EXPECT_THAT(loop(step, ones({2, 1})), HasValues({{3}, {3}}));
}

TEST_P(BodyEffects, BackwardInsideAccumulatesForEachRow) {
  const Tensor w = tensor(1.0).requires_grad_();
  (void)loop([&](const Tensor& x) { return (x * w).sum().backward(), x * 1; }, ones({2, 3}));
  EXPECT_THAT(w.grad(), HasValues(6));
}

TEST_P(BodyEffects, GradientsInsideFollowTheHistoryOfTheRow) {
  const Tensor w = tensor(2.0).requires_grad_();
  const auto step = [&](const Tensor& x) {
    return gradients((x * w).sum(), {w}, {}, {.retain_graph = true})[0].view({1});
  };
  EXPECT_THAT(loop(step, ones({2, 1}) * w), HasValues({{4}, {4}}));
}

TEST(BodyEffect, ABranchThatIsNotTakenStoresNothing) {
  Tensor kept = tensor(7.0);
  const auto store = [&](const Tensor& x) { return kept = x * 2; };
  const auto pass = [](const Tensor& x) { return x * 1; };
  EXPECT_THAT(cond(tensor(false), store, pass, tensor(1.0)), HasValues(1));
  EXPECT_THAT(cond(tensor(true), pass, store, tensor(1.0)), HasValues(1));
  EXPECT_THAT(kept, HasValues(7));
}

TEST(BodyEffect, ALoopThatNeverRunsHasNoEffect) {
  Tensor kept = tensor(7.0);
  const auto step = [&](const Tensor& x) { return kept = reversing(x); };
  EXPECT_THAT(map(step, ones({0, 3})).sizes(), ElementsAre(0, 3));
  EXPECT_THAT(while_loop([](const Tensor& x) { return x < 0; },
                         [&](const Tensor& x) { return kept = x + 1; }, tensor(1.0)),
              HasValues(1));
  EXPECT_THAT(kept, HasValues(7));
}

TEST(BodyEffect, ABranchMayTurnGradModeOn) {
  const Tensor w = tensor(2.0).requires_grad_();
  const auto square = [&] {
    const GradScope on(true);
    return w * w;
  };
  const NoGradScope no_grad;
  EXPECT_TRUE(cond(tensor(true), square, square).requires_grad());
}

TEST(BodyEffect, ABatchedPredicateRefusesAndUndoesTheStore) {
  Tensor kept = tensor(7.0);
  const auto store = [&](const Tensor& x) { return kept = x * 2; };
  const auto f = [&](const Tensor& x) { return cond(x > 0, store, store, x); };
  EXPECT_THAT([&] { (void)vmap(f)(ones({2})); },
              ThrowsMessage<BodyError>(HasSubstr("stores a tensor outside itself")));
  EXPECT_THAT(kept, HasValues(7));
}

TEST(BodyEffect, AnAppendThatCannotBeMadeRealIsRefusedAndLeavesNoFake) {
  std::vector<Tensor> seen;
  const auto step = [&](const Tensor& x) { return reversing(seen.emplace_back(x * 1)); };
  EXPECT_THAT([&] { (void)map(step, two_rows()); },
              ThrowsMessage<BodyError>(HasSubstr("outside container")));
  ASSERT_THAT(seen, SizeIs(1));
  EXPECT_THAT(seen[0].to_vector<float>(), IsEmpty());
}

TEST(BodyEffect, AFunctionThatThrowsLeavesVariablesAsPlainCodeWould) {
  Tensor kept = tensor(7.0);
  const auto step = [&](const Tensor& x) -> Tensor {
    kept = x * 2;
    throw std::runtime_error("its own");
  };
  EXPECT_THROW((void)map(step, ones({2})), std::runtime_error);
  EXPECT_THAT(kept, HasValues(2));
}

TEST(BodyEffect, ItsOwnVariablesAreNoStores) {
  int calls = 0;
  const auto step = [&](const Tensor& x) {
    ++calls;
    std::vector<Tensor> own(2);
    own[0] = x * 2;
    own[1] = own[0] + 1;
    own.resize(100);
    return own[1];
  };
  EXPECT_THAT(map(step, ones({3})), HasValues({3, 3, 3}));
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace strata
