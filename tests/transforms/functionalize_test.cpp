#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;

size_t count_calls(const Graph& graph, bool (*is_counted)(const Schema&)) {
  return static_cast<size_t>(std::ranges::count_if(graph.nodes(), [&](const Node* node) {
    return node->op() && is_counted(node->op()->schema());
  }));
}

size_t count_writes(const Graph& graph) {
  return count_calls(graph, [](const Schema& schema) { return schema.is_mutating(); });
}

TEST(Functionalize, LeavesOneCopyForEachWrittenArgument) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    x.mul_(w).add_(1);
    return add_out(empty_like(x), x, w);
  };
  const Tensor x = tensor({1.0, 2.0});
  const Tensor w = tensor({3.0, 4.0});
  CallNames calls;
  const ModeScope scope(calls);
  EXPECT_THAT(functionalize(f)(x, w), HasValues({7, 13}));
  EXPECT_THAT(x, HasValues({4, 9}));
  EXPECT_THAT(calls.names, ElementsAre("aten::mul", "aten::add", "aten::empty_like", "aten::add",
                                       "aten::copy_"));
}

TEST(Functionalize, InputsThatOverlapSeeEachOthersWrites) {
  const auto f = [](const Tensor& a, const Tensor& b) { return a.mul_(10), b + 1; };
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0});
  EXPECT_THAT(functionalize(f)(x.slice(0, 0, 3), x.slice(0, 1, 4)), HasValues({21, 31, 5}));
  EXPECT_THAT(x, HasValues({10, 20, 30, 4}));

  const auto g = [](const Tensor& a, const Tensor& b) { return a.add_(1), b.mul_(2), a + b; };
  const Tensor y = tensor({1.0, 2.0});
  EXPECT_THAT(functionalize(g)(y, y), HasValues({8, 12}));
  EXPECT_THAT(y, HasValues({4, 6}));
}

TEST(Functionalize, AWriteKeepsTheLayoutOfItsTarget) {
  const auto f = [](const Tensor& x) { return as_strided(x.mul_(10), {2}, {2}).clone(); };
  const Tensor base = arange(1.0, 9.0);
  EXPECT_THAT(functionalize(f)(base.slice(0, 0, {}, 2)), HasValues({10, 30}));
  EXPECT_THAT(base, HasValues({10, 2, 30, 4, 50, 6, 70, 8}));
}

TEST(Functionalize, FollowsChangesOfGeometry) {
  const auto f = [](const Tensor& x) { return transpose_(x, 0, 1)[0].add_(10), x.sum(1); };
  const Tensor x = arange(1.0, 7.0).view({2, 3});
  EXPECT_THAT(functionalize(f)(x), HasValues({25, 7, 9}));
  EXPECT_THAT(x, HasValues({{11, 14}, {2, 5}, {3, 6}}));
  EXPECT_EQ(x.strides(), (Dims{1, 3}));

  const auto [rows, y] = functionalize([](const Tensor& v) {
    const Tensor restrided = as_strided_(v * 1, {2, 3}, {1, 2});
    return std::tuple(restrided.size(0), restrided + 0);
  })(arange(6.0));
  EXPECT_EQ(rows, 2);
  EXPECT_THAT(y, HasValues({{0, 2, 4}, {1, 3, 5}}));

  const auto grow = [](const Tensor& v) { return resize_(v, {4}).fill_(7); };
  EXPECT_THAT(functionalize([&](const Tensor& v) { return grow(v.clone()); })(ones({2})),
              HasValues({7, 7, 7, 7}));
  const Tensor small = ones({2});
  (void)functionalize(grow)(small);
  EXPECT_THAT(small, HasValues({7, 7, 7, 7}));
}

TEST(Functionalize, KeepsTheRulesOfInPlaceCalls) {
  const auto compare = [] {
    const Tensor z = ge_(tensor({1.0, 5.0}), tensor({3.0, 3.0}));
    return z + z;
  };
  const auto grow = [] { ones({2, 1}).add_(ones({2, 3})); };
  const auto truncate = [] { tensor({2, 3}).mul_(0.5); };
  EXPECT_THAT(compare(), IsClose(tensor({0.0, 2.0})));
  EXPECT_THAT(functionalize(compare)(), IsClose(tensor({0.0, 2.0})));
  EXPECT_THROW(grow(), ShapeError);
  EXPECT_THROW(functionalize(grow)(), ShapeError);
  EXPECT_THROW(truncate(), TypeError);
  EXPECT_THROW(functionalize(truncate)(), TypeError);
}

TEST(Functionalize, ResultsAliasWhatTheyWouldEagerly) {
  const Tensor x = zeros({2, 2});
  const auto [same, row, made, column] = functionalize([](const Tensor& v) {
    const Tensor fresh = v + 1;
    fresh[0].zero_();
    return std::tuple(v.add_(1), v[1], fresh, fresh.select(1, 0));
  })(x);
  EXPECT_TRUE(same.is_same(x));
  EXPECT_TRUE(row.shares_storage(x));
  EXPECT_TRUE(column.shares_storage(made));
  EXPECT_THAT(column, HasValues({0, 1}));
}

TEST(Functionalize, WritesToCapturedTensorsArriveOnlyIfTheFunctionReturns) {
  const Tensor counts = zeros({3});
  const auto count = [&](bool fails) {
    counts[1].add_(2);
    if (fails) {
      throw std::runtime_error("no");
    }
    return counts.sum().item<double>();
  };
  EXPECT_THROW(functionalize(count)(true), std::runtime_error);
  EXPECT_THAT(counts, HasValues({0, 0, 0}));
  EXPECT_EQ(functionalize(count)(false), 2);
  EXPECT_THAT(counts, HasValues({0, 2, 0}));
}

TEST(Functionalize, RemovesViewsOnRequest) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x.t() * tensor(2.0);
    y.split(1)[1].add_(x.select(1, 0));
    return y.flatten();
  };
  const Tensor x = arange(6.0).view({2, 3});
  const auto graph = trace(functionalize(f, {.remove_views = true}), x);
  EXPECT_EQ(count_writes(graph), 0);
  EXPECT_EQ(count_calls(graph, [](const Schema& schema) { return schema.returns_views(); }), 0);
  EXPECT_THAT(graph(x), IsClose(f(x)));
}

TEST(Functionalize, AUserOperatorThatWritesNeedsNoRule) {
  Library lib("functionalize_test");
  const auto tally = lib.define<Tensor(const std::vector<Tensor>&, const Tensor&)>(
                            "tally(Tensor(a!)[] totals, Tensor x) -> Tensor")
                         .shape([](Unused, const TensorSpec& x) { return same_as_input(x); })
                         .kernel(Key::cpu, [](const std::vector<Tensor>& totals, const Tensor& x) {
                           return totals[0].add_(x) * totals[1].sub_(x);
                         });
  const auto f = [&](const Tensor& x) {
    const Tensor totals = ones({2, 2});
    return tally(unbind(totals), x) + totals;
  };
  const Tensor x = tensor({2.0, 3.0});
  const auto graph = trace(functionalize(f), x);
  EXPECT_EQ(count_writes(graph), 0);
  EXPECT_THAT(graph(x), HasValues({{0, -4}, {-4, -10}}));
  EXPECT_THAT(functionalize(f)(x), IsClose(f(x)));
}

TEST(Functionalize, GradientsAreThoseOfEagerExecution) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    x.mul_(w)[0].mul_(x[1]);
    return std::tuple(x.t(), tanh(x));
  };
  EXPECT_TRUE(gradcheck({.second_order = true}, functionalize(f), randn({2, 3}), randn({3})));
}

TEST(Functionalize, GradientsPassByAWriteMadeWithGradOff) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x * 3;
    y.detach().fill_(5);
    return y * y;
  };
  const Tensor x = tensor(1.0).requires_grad_();
  EXPECT_THAT(gradients(f(x), {x})[0], HasValues(30));
  EXPECT_THAT(gradients(functionalize(f)(x), {x})[0], HasValues(30));
  EXPECT_THAT(gradients(trace(functionalize(f), ones({}))(x), {x})[0], HasValues(30));
}

TEST(Functionalize, AWholeTrainingLoopRunsInside) {
  const auto train = [](const Tensor& w) {
    for (int step = 0; step < 2; ++step) {
      w.set_grad({});
      (w * w).sum().backward();
      const NoGradScope no_grad;
      w.sub_(w.grad(), 0.25);
    }
  };
  const Tensor w = tensor({4.0, 8.0}).requires_grad_();
  functionalize(train)(w);
  EXPECT_THAT(w, HasValues({1, 2}));
  EXPECT_THAT(w.grad(), HasValues({4, 8}));
  EXPECT_TRUE(w.is_leaf());

  const auto graph = trace(functionalize(train), w);
  EXPECT_EQ(count_writes(graph), 1);
  graph(w);
  EXPECT_THAT(w, HasValues({0.25, 0.5}));
}

TEST(Functionalize, NestsInItself) {
  const auto inner = functionalize([](const Tensor& x) { return x[0].add_(1) * 2; });
  const auto outer = functionalize([&](const Tensor& x) { return inner(x.mul_(10)) + x; });
  const Tensor x = tensor({1.0, 2.0});
  CallNames calls;
  const ModeScope scope(calls);
  EXPECT_THAT(outer(x), HasValues({33, 42}));
  EXPECT_THAT(x, HasValues({11, 20}));
  EXPECT_THAT(calls.names, Contains("aten::copy_").Times(1));
}

TEST(Functionalize, AWrapperIsOfNoUseOutsideOrAsRawMemory) {
  Tensor escaped;
  functionalize([&](const Tensor& x) {
    escaped = x + 1;
    EXPECT_THAT([&] { return x.data<float>(); }, Fails<DataAccessError>("functionalized"));
  })(ones({2}));
  EXPECT_THAT([&] { return escaped * 2; }, Fails<DispatchError>("aten::mul", "escaped"));
  EXPECT_THAT([&] { return functionalize([&] { return escaped * 2; })(); },
              Fails<DispatchError>("escaped"));
}

}  // namespace
}  // namespace strata
