#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

TEST(CapturedWrites, HappenOnEachRunAndReachAliases) {
  const Tensor total = zeros({2});
  const Tensor last = total[1];
  const auto f = [&](const Tensor& x) {
    const Tensor before = last * 1;
    total[1].add_(x[0]);
    return before * 10 + last * 1 + x[1] * 100;
  };
  const uint64_t version = total.storage().version();
  auto graph = trace(f, ones({2}));
  EXPECT_EQ(total.storage().version(), version);
  eliminate_common_subexpressions(graph);
  eliminate_dead_code(graph);
  use_plans(graph);
  EXPECT_THAT(graph(tensor({2.0, 0.0})), HasValues(2));
  EXPECT_THAT(graph(tensor({2.0, 0.0})), HasValues(24));
  total[0].fill_(1);
  EXPECT_THAT(graph(total), HasValues(545));

  const auto pure = trace(functionalize(f), ones({2}));
  EXPECT_THAT(pure(tensor({2.0, 0.0})), HasValues(57));
  EXPECT_THAT([&] { return pure(total); }, Fails<GuardError>("shares memory with a constant"));
  EXPECT_THAT(total, HasValues({1, 7}));
}

TEST(CapturedWrites, GiveAHistoryOnlyWhenTheGraphRuns) {
  const Tensor total = zeros({2});
  const Tensor w = ones({2}).requires_grad_();
  const auto graph =
      trace([&](const Tensor& x) { return gradients(total.add_(w * x).sum(), {w})[0]; }, ones({2}));
  EXPECT_FALSE(total.requires_grad());
  EXPECT_THAT(graph(tensor({2.0, 3.0})), HasValues({2, 3}));
  EXPECT_TRUE(total.requires_grad());
}

TEST(CapturedWrites, AreRefusedWhereAGraphWouldDifferFromAPlainCall) {
  const Tensor held = ones({2});
  const Tensor x = ones({2}).requires_grad_();
  const auto traced = [&](const std::function<void(const Tensor&)>& f) {
    return [f, x] { return trace(f, x); };
  };
  EXPECT_THAT(traced([&](const Tensor&) { held.unsqueeze_(0); }), Fails<TraceError>("geometry"));
  EXPECT_THAT(traced([&](const Tensor&) { held.add_(held.to_vector<float>()[0]); }),
              Fails<TraceError>("stale value"));
  EXPECT_THAT(traced([&](const Tensor& v) {
                const Tensor loss = (v * held).sum();
                held.add_(1);
                loss.backward();
              }),
              Fails<AutogradError>("aten::add_"));
  EXPECT_THAT(traced([&](const Tensor& v) {
                held[0].copy_(v[0]);
                (held * v).sum().backward();
              }),
              Fails<TraceError>("would miss the write"));
  EXPECT_THAT(held, HasValues({1, 1}));
  EXPECT_FALSE(held.requires_grad());
}

TEST(InnerTrace, ReadsAndWritesTensorsOfTheOuterOne) {
  const auto f = [&](const Tensor& x) {
    const Tensor k = x * 2;
    const auto inner = trace([&](const Tensor& u) { return u + k.add_(x); }, x);
    return inner(inner(x)) + k;
  };
  for (const bool is_symbolic : {false, true}) {
    const auto graph = trace({.symbolic = is_symbolic}, f, ones({2}));
    EXPECT_THAT(graph(tensor({0.0, 1.0, 2.0}).slice(0, 1)), HasValues({12, 24}));
  }
  std::optional<Graph> escaped;
  const auto leaky = [&](const Tensor& x) {
    escaped = trace([&](const Tensor& u) { return u + x; }, x);
    return x * 2;
  };
  EXPECT_THAT([&] { return trace(leaky, ones({2})); }, Fails<TraceError>("stores a tensor"));
  EXPECT_THROW((void)escaped.value()(ones({2})), Error);
}

TEST(WrittenInput, MayHaveOtherStridesUnlessTheFunctionWentByThem) {
  using Function = std::function<Tensor(const Tensor&)>;
  const auto flipped = [] { return arange(6.0).view({3, 2}).t(); };
  for (const bool is_symbolic : {false, true}) {
    for (const Function& f : std::vector<Function>{
             [](const Tensor& x) { return x.add_(1); },
             [](const Tensor& x) { return x[1].mul_(2); },
             [](const Tensor& x) { return (x.add_(1) * 2).reshape({6}); },
             [](const Tensor& x) { return x.add_(1).reshape({6}) * 2; },
             [](const Tensor& x) { return x.add_(1).contiguous() * 2; },
             [](const Tensor& x) { return x.add_(linear(x.unsqueeze(0), ones({3, 3}))[0]); },
             functionalize([](const Tensor& x) { return x.mul_(3) + 1; })}) {
      const Tensor given = flipped();
      const Tensor plain = flipped();
      EXPECT_THAT(trace({.symbolic = is_symbolic}, f, ones({2, 3}))(given), IsClose(f(plain)));
      EXPECT_THAT(given, IsClose(plain));
    }
    const Function through_contiguous = [](const Tensor& x) { return x.contiguous().add_(1) * 1; };
    for (const Function& f : std::vector<Function>{
             through_contiguous, trace(through_contiguous, ones({2, 3})),
             [](const Tensor& x) { return x.add_(1) * (x.is_contiguous() ? 1 : 2); },
             [](const Tensor& x) {
               const Tensor flat = x.reshape({6});
               x.add_(1);
               return flat.slice(0, 1) * 1;
             },
             [](const Tensor& x) { return as_strided(x.add_(1), {2}, {1}) * 1; },
             functionalize([](const Tensor& x) { return x.reshape({6}).add_(1) * 1; })}) {
      const Tensor given = flipped();
      const auto graph = trace({.symbolic = is_symbolic}, f, ones({2, 3}));
      EXPECT_THAT([&] { return graph(given); }, Fails<GuardError>("strides"));
      EXPECT_THAT(given, IsClose(flipped()));
    }
  }
}

TEST(ReshapeAtSizeOne, GuardsTheSizeOnlyIfItsViewNeedsThat) {
  const TraceOptions options{.symbolic = true};
  const Tensor x = arange(6.0).view({2, 3});
  const auto rows = [](const Tensor& v) { return v.reshape({-1}) * 1; };
  EXPECT_THAT(trace(options, rows, ones({1, 3}))(x), HasValues({0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(trace(options, rows, ones({3, 1}))(x), HasValues({0, 1, 2, 3, 4, 5}));
  const auto columns = trace(options, [&](const Tensor& v) { return rows(v.t()); }, ones({1, 3}));
  EXPECT_THAT(columns(arange(4.0).view({1, 4})), HasValues({0, 1, 2, 3}));
  EXPECT_THAT([&] { return columns(x); }, Fails<GuardError>("s0 = 2"));
}

}  // namespace
}  // namespace strata
