#include <strata/dispatch/value_tree.h>
#include <strata/runtime.h>

#include "support.h"

// Functions whose arguments and results have a structure that is known only at run time.
namespace strata {
namespace {

ValueTree scaled_and_counted(const ValueTree& inputs) {
  const Tensor x = inputs[0];
  return std::pair(x.clone().mul_(inputs[1].as<double>()), x.sym_size(0));
}

TEST(ValueTrees, AreTracedAndFunctionalized) {
  const auto graph = trace({.symbolic = true}, functionalize(scaled_and_counted),
                           ValueTree(std::pair(ones({2}), 3.0)));
  const ValueTree result = graph(std::pair(tensor({1.0, 2.0, 4.0}), 3.0));
  EXPECT_THAT(Tensor(result[0]), HasValues({3, 6, 12}));
  EXPECT_EQ(result[1].as<int64_t>(), 3);
  EXPECT_TRUE(graph.calls_of("aten::mul_").empty());
  EXPECT_THROW((void)graph(ones({2})), GuardError);
}

TEST(ValueTrees, AreBatchedAndDifferentiated) {
  const ValueTree inputs = std::pair(tensor({{1.0, 2.0}, {3.0, 4.0}}), 3.0);
  EXPECT_THAT(Tensor(vmap(scaled_and_counted)(inputs)[0]), HasValues({{3, 6}, {9, 12}}));
  const auto loss = [](const ValueTree& tree) { return Tensor(scaled_and_counted(tree)[0]).sum(); };
  EXPECT_THAT(Tensor(grad(loss)(inputs)[0]), HasValues({{3, 3}, {3, 3}}));
}

}  // namespace
}  // namespace strata
