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

TEST_P(BodyEffects, AWriteThroughAPointerHappensInEachIteration) {
  const Tensor count = zeros({1});
  for (const float expected : {2.0F, 4.0F}) {
    (void)loop([&](const Tensor& x) { return x * ++count.data<float>()[0]; }, two_rows());
    EXPECT_EQ(count.item<float>(), expected);
  }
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

TEST_P(BodyEffects, RealTensorsMoveBetweenVariables) {
  Tensor first = tensor(2.0);
  Tensor second = tensor(3.0);
  const auto swapping = [&](const Tensor& x) { return std::swap(first, second), x * first; };
  EXPECT_THAT(loop(swapping, ones({2, 1})), HasValues({{3}, {2}}));
  EXPECT_THAT(first, HasValues(2));

  const auto using_up = [&](const Tensor& x) {
    Tensor y = first.defined() ? x * first : x * 1;
    first = Tensor();
    return y;
  };
  EXPECT_THAT(loop(using_up, ones({2, 1})), HasValues({{2}, {1}}));
  EXPECT_FALSE(first.defined());
}

TEST_P(BodyEffects, SeedsAndGeneratorsStartAfreshForEachRow) {
  const std::array<RowStep, 3> steps = {
      [](const Tensor& x) { return manual_seed(5), x + rand({2}); },
      [](const Tensor& x) { return x + rand({2}, {}, Generator(5)); },
      [](const Tensor& x) { return default_generator().set_state({.seed = 5}), x + rand({2}); }};
  for (const RowStep& step : steps) {
    EXPECT_THAT(loop(step, ones({2, 2})), IsClose(by_for(step, ones({2, 2}))));
  }
}

TEST_P(BodyEffects, CatchingErrorsHidesNoRead) {
  const auto step = [](const Tensor& x) {
    try {
      return x * x.item<double>();
    } catch (const Error&) {
      return x * 0;
    }
  };
  EXPECT_THAT(loop(step, full({2, 1}, 3.0)), HasValues({{9}, {9}}));
}

TEST_P(BodyEffects, PrintingShowsTheElements) {
  std::vector<std::string> lines;
  (void)loop([&](const Tensor& x) { return lines.push_back(to_string(x)), x * 1; },
             full({2, 1}, 7.0));
  EXPECT_THAT(lines, ElementsAre(HasSubstr("7"), HasSubstr("7")));
}

TEST_P(BodyEffects, AFunctionWithARuleAndTheRuleMayAppend) {
  std::vector<Tensor> values;
  std::vector<Tensor> grads;
  const auto keep = [](const Tensor& x) { return x * 1; };
  const auto pass = [](const Tensor& grad, const Tensor& /*x*/) { return grad; };
  const RowStep notes_value =
      custom_vjp([&](const Tensor& x) { return values.emplace_back(x * 2) * 1; }, pass);
  const RowStep notes_grad = custom_vjp(keep, [&](const Tensor& grad, const Tensor& /*x*/) {
    return grads.emplace_back(grad * 3) * 1;
  });
  const Tensor xs = two_rows();
  EXPECT_THAT(by_for(notes_value, xs), IsClose(xs * 2));
  EXPECT_THAT(values, ElementsAre(IsClose(xs[0] * 2), IsClose(xs[1] * 2)));
  if (GetParam() == by_while) {  // Its backward pass has a branch whose predicate is traced.
    EXPECT_THROW((void)gradients(loop(notes_grad, xs).sum(), {xs}), BodyError);
    return;
  }
  EXPECT_THAT(gradients(loop(notes_grad, xs).sum(), {xs})[0], HasValues({{3, 3}, {3, 3}}));
  EXPECT_THAT(grads, ElementsAre(HasValues({3, 3}), HasValues({3, 3})));
}

TEST(BodyEffect, ACheckpointPassesOnTheRefusalOfAnAppend) {
  const auto f = [](const Tensor& x) {
    std::vector<Tensor> seen;
    const auto note = [&](const Tensor& v) { return seen.emplace_back(v * 2) * 1; };
    (void)checkpoint([&](const Tensor& v) { return cond(v.sum() > 0, note, note, v); }, x);
    return seen[0].sum();
  };
  EXPECT_THROW((void)functionalize(f)(ones({2})), BodyError);
}

TEST(BodyEffect, PrintingNeedsNoPlainRun) {
  const auto print = [](const Tensor& x) { return (void)to_string(x), x * 2; };
  const auto f = [&](const Tensor& x) { return cond(x > 0, print, print, x); };
  EXPECT_THAT(vmap(f)(ones({2})), HasValues({2, 2}));
  EXPECT_THAT(trace(f, ones({}))(ones({})), HasValues(2));
}

TEST(BodyEffect, ABranchThatIsNotTakenReplacesNoRealTensor) {
  Tensor kept = tensor(7.0);
  const Tensor other = tensor(8.0);
  (void)cond(tensor(false), [&] { return kept = other; }, [&] { return other * 1; });
  EXPECT_THAT(kept, HasValues(7));
}

TEST(BodyEffect, ACacheThatIsRefusedHasItsValue) {
  std::optional<Tensor> table;
  const auto look_up = [&](const Tensor& x) {
    if (!table) {
      table.emplace(arange(3) * tensor({1.0, 2.0, 3.0}) + 1);
    }
    return x * table->sum();
  };
  const auto call = [&] {
    return cond(tensor(false), look_up, [](const Tensor& x) { return x * 1; }, ones({}));
  };
  EXPECT_THAT(call, ThrowsMessage<BodyError>(HasSubstr("call it once before")));
  EXPECT_THAT(look_up(ones({})), HasValues(11));
  EXPECT_THAT(call(), HasValues(1));
}

TEST(BodyEffect, NoRowsHaveNoHooks) {
  const auto step = [](const Tensor& x) {
    Tensor h = x * 2;
    if (x.requires_grad()) {
      h.register_hook([](const Tensor&) -> Tensor { throw std::logic_error("called"); });
    }
    return h;
  };
  const Tensor xs = ones({0, 2}).requires_grad_();
  EXPECT_THAT(gradients(map(step, xs).sum(), {xs})[0].sizes(), ElementsAre(0, 2));
}

TEST(BodyEffect, AResultKeepsTheHistoryThatItsFunctionTurnedOn) {
  const Tensor w = tensor(0.5).requires_grad_();
  const auto step = [&](const Tensor& x) {
    const GradScope on(true);
    return tanh(x * w);
  };
  const auto slope = [&](const std::function<Tensor()>& f) {
    const Tensor y = [&] {
      const NoGradScope no_grad;
      return f();
    }();
    return gradients(y, {w})[0];
  };
  EXPECT_THAT(slope([&] { return cond(tensor(true), step, step, ones({})); }),
              IsClose(slope([&] { return step(ones({})); })));
  const auto body = [&](const Tensor& carry) { return std::pair(step(carry), carry); };
  EXPECT_THAT(slope([&] { return scan(body, ones({}), {.length = 2}).first; }),
              IsClose(slope([&] { return step(step(ones({}))); })));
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
