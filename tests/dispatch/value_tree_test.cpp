#include <strata/dispatch/value_tree.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

struct Batch {
  Tensor x;
  std::optional<int> count;
  static constexpr std::tuple tree_fields{Field{"x", &Batch::x}, Field{"count", &Batch::count}};
};

static_assert(TreeOfValues<std::vector<Batch>>);
static_assert(!TreeOfValues<std::pair<Tensor, std::map<int, Tensor>>>);

TEST(ValueTree, ConvertsFromAndToCppTypes) {
  const ValueTree tree = std::pair(std::vector{Batch{ones({2}), 3}, Batch{}}, std::string("mean"));
  EXPECT_EQ(to_string(tree),
            R"(([{'x': float32[2], 'count': 3}, {'x': None, 'count': None}], "mean"))");
  const auto [batches, text] = tree.as<std::pair<std::vector<Batch>, std::string>>();
  EXPECT_THAT(batches[0].x, HasValues({1, 1}));
  EXPECT_EQ(batches[0].count, 3);
  EXPECT_EQ(batches[1].count, std::nullopt);
  EXPECT_EQ(text, "mean");
  EXPECT_THAT(Tensor(tree[0][0]["x"]), HasValues({1, 1}));
  EXPECT_THAT(tree[0].paths(), ElementsAre("[0]['x']", "[0]['count']", "[1]['x']", "[1]['count']"));
}

TEST(ValueTree, MatchesMapsInAnyOrder) {
  const ValueTree model = call_inputs(0, keyword("b", 0), keyword("a", 0));
  const Values leaves =
      call_inputs(1, keyword("a", 2), keyword("b", 3)).leaves_as_in(model).value();
  EXPECT_EQ(to_string(model.with_leaves(leaves)), "((1), {'b': 3, 'a': 2})");
  EXPECT_FALSE(call_inputs(1, keyword("a", 2), keyword("c", 3)).leaves_as_in(model));
  EXPECT_FALSE(ValueTree(std::tuple(1)).leaves_as_in(std::vector{1}));
}

TEST(ValueTree, ShowsItselfWhenItDoesNotFit) {
  const ValueTree tree = std::tuple(1, 2);
  EXPECT_THAT([&] { return Tensor(tree); }, Fails<TypeError>("(1, 2)"));
  EXPECT_THAT(([&] { return tree.as<std::tuple<int>>(); }), Fails<TypeError>("expected 1 items"));
  EXPECT_THAT([&] { return tree.as<Batch>(); }, Fails<TypeError>("a map"));
  EXPECT_THAT([&] { return tree[2]; }, Fails<IndexError>("no item 2"));
  EXPECT_THAT([&] { return tree["x"]; }, Fails<IndexError>("no key 'x'"));
  EXPECT_THAT([&] { return tree.with_leaves({}); }, Fails<ValueError>("2"));
  EXPECT_THAT(([] { return call_inputs(keyword("a", 1), keyword("a", 2)); }),
              Fails<ValueError>("twice"));
}

TEST(ValueTree, IsATreeLikeAnyOther) {
  const ValueTree tree = std::pair(Batch{ones({2}), 3}, std::vector{Tensor(), full({1}, 4.0)});
  EXPECT_EQ(to_string(tree_structure(tree)), "({'x': Tensor, 'count': constant}, [None, Tensor])");
  EXPECT_EQ(to_string(tree.structure()), "({'x': *, 'count': *}, [*, *])");
  const ValueTree sums =
      tree_map([](const Tensor& a, const Tensor& b) { return a + b; }, tree, tree);
  EXPECT_THAT(tree_leaves(sums), ElementsAre(HasValues({2, 2}), HasValues({8})));
  EXPECT_EQ(sums[0]["count"].as<int>(), 3);
  EXPECT_THAT(tree_leaves(std::pair(tree[1], tree[0])),
              ElementsAre(HasValues({4}), HasValues({1, 1})));
}

TEST(ValueTree, ASubtreeOutlivesItsTree) {
  const ValueTree inner = ValueTree(std::tuple(1, std::pair(2, "three")))[1];
  EXPECT_EQ(to_string(inner), R"((2, "three"))");
  EXPECT_STREQ((inner.as<std::pair<int, const char*>>().second), "three");
}

}  // namespace
}  // namespace strata
