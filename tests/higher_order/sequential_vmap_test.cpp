#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;

Tensor plus(const Tensor& x, const Tensor& y) { return x + y; }
Tensor cubed(const Tensor& x) { return x * x * x; }

TEST(SequentialVmap, MapsTheBatchedArgumentsAndPassesTheOthersWhole) {
  const auto f = sequential_vmap(plus);
  EXPECT_THAT(f(tensor(1.0), tensor(4.0)), HasValues(5));
  EXPECT_THAT(vmap(f, {.in_dims = {0, none}})(tensor({0.0, 1.0, 2.0}), tensor(4.0)),
              HasValues({4, 5, 6}));
  EXPECT_THAT(vmap(f, {.in_dims = {none, 1}})(tensor({10.0, 20.0}), tensor({{1.0, 2.0, 3.0}})),
              HasValues({{11, 21}, {12, 22}, {13, 23}}));
}

TEST(SequentialVmap, RunsTheFunctionOnOneExampleAtATime) {
  std::vector<std::string> shapes;
  const auto f = sequential_vmap([&](const Tensor& x) {
    shapes.push_back(fmt::format("{}", x.sym_sizes()));
    return sin(x);
  });
  CallNames calls;
  const ModeScope scope(calls);
  (void)vmap(vmap(f))(ones({2, 3, 4}));
  EXPECT_THAT(shapes, Each("[4]"));
  EXPECT_THAT(calls.names, Contains("aten::sin").Times(6));
}

TEST(SequentialVmap, ATraceShowsOneMapForEachVmap) {
  const auto f = sequential_vmap(cubed);
  EXPECT_THAT(trace(vmap(f), ones({3})).calls_of("higher_order::map"), SizeIs(1));
  const auto graph = trace(vmap(vmap(f)), ones({2, 2}));
  const std::vector<Node*> outer = graph.calls_of("higher_order::map");
  ASSERT_THAT(outer, SizeIs(1));
  EXPECT_THAT(subgraphs_of(*outer[0]).at(0)->graph().calls_of("higher_order::map"), SizeIs(1));
  EXPECT_THAT(graph(tensor({{1.0, 2.0}, {3.0, 4.0}})), HasValues({{1, 8}, {27, 64}}));
}

TEST(SequentialVmap, LetsTheFunctionReadItsData) {
  const auto largest = sequential_vmap(
      [](const Tensor& x) { return tensor(std::ranges::max(x.to_vector<float>())); });
  const Tensor xs = tensor({{{1.0, 5.0}, {7.0, 2.0}}, {{0.0, 3.0}, {4.0, 4.0}}});
  EXPECT_THAT(vmap(largest)(xs[0]), HasValues({5, 7}));
  EXPECT_THAT(vmap(vmap(largest))(xs), HasValues({{5, 7}, {3, 4}}));
}

TEST(SequentialVmap, DoesNotLoopIfNoArgumentIsBatched) {
  const auto f = [](const Tensor& x, const Tensor& y) { return x + sequential_vmap(cubed)(y); };
  const auto batched = vmap(f, {.in_dims = {0, none}});
  EXPECT_THAT(batched(tensor({0.0, 1.0, 2.0}), tensor(2.0)), HasValues({8, 9, 10}));
  EXPECT_THAT(trace(batched, ones({3}), ones({})).calls_of("higher_order::map"), IsEmpty());
}

TEST(SequentialVmap, WhereOnlyATangentIsBatchedTheResultIsShared) {
  const auto pushed = [](const Tensor& tangent) {
    return jvp(sequential_vmap(cubed), tensor(2.0), tangent);
  };
  EXPECT_THAT(vmap(pushed, {.out_dims = {none, 0}})(tensor({1.0, 10.0})),
              Pair(HasValues(8), HasValues({12, 120})));
}

TEST(SequentialVmap, IsDifferentiatedInsideOrOutsideTheVmap) {
  const Tensor xs = tensor({1.0, 2.0});
  const auto f = sequential_vmap(cubed);
  EXPECT_THAT(vmap(grad(f))(xs), HasValues({3, 12}));
  EXPECT_THAT(grad([&](const Tensor& x) { return sum(vmap(f)(x)); })(xs), HasValues({3, 12}));
  EXPECT_THAT(jvp(vmap(f), xs, ones({2})), Pair(HasValues({1, 8}), HasValues({3, 12})));
}

TEST(SequentialVmap, AnEmptyBatchGivesAnEmptyResult) {
  EXPECT_THAT(vmap(sequential_vmap(cubed))(zeros({0, 2})), IsClose(zeros({0, 2})));
}

TEST(SequentialVmap, WhereOnlyAGradientIsBatchedTheFunctionIsNotLooped) {
  const auto cube = sequential_vmap([](const Tensor& x) { return x * x * x; });
  EXPECT_THAT(jacrev(cube)(tensor({1.0, 2.0})), HasValues({{3, 0}, {0, 12}}));
}

}  // namespace
}  // namespace strata
