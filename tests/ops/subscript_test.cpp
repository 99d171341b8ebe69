#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;

Tensor counting_block() { return arange(24).view({2, 3, 4}); }

// Otherwise `x[0] = y` would compile, and write nothing.
static_assert(!std::is_assignable_v<Tensor, const Tensor&>);

TEST(Subscript, PositionsAndSlicesGiveAView) {
  const Tensor x = counting_block();
  const Tensor part = x[{-1, Slice(1), Slice({}, {}, 2)}];
  EXPECT_THAT(part, HasValues({{16, 18}, {20, 22}}));
  EXPECT_TRUE(part.shares_storage(x));
  EXPECT_THAT((x[{0, Slice(-99, 99), 1}]), HasValues({1, 5, 9}));
  EXPECT_FALSE(x[{Slice()}].is_same(x));
}

TEST(Subscript, AnEllipsisTakesWhatIsLeftAndNewAxesTakeNothing) {
  const Tensor x = counting_block();
  EXPECT_THAT((x[{ellipsis, 0}]), HasValues({{0, 4, 8}, {12, 16, 20}}));
  EXPECT_THAT((x[{new_axis, 1, ellipsis, new_axis, Slice(0, 2)}].sizes()), ElementsAre(1, 3, 1, 2));
  EXPECT_THAT((x[{1, 2, ellipsis, 3}]), HasValues(23));
}

TEST(Subscript, TensorsSelectACopyAfterTheOthersHaveApplied) {
  const Tensor x = counting_block();
  EXPECT_THAT((x[{1, Slice(), tensor({3, 0})}]), HasValues({{15, 12}, {19, 16}, {23, 20}}));
  EXPECT_THAT((x[{tensor({0, 1}), Slice(1), tensor({0, 3})}]), HasValues({{4, 8}, {19, 23}}));
  EXPECT_THAT(x[{x > 20}], HasValues({21, 22, 23}));
  EXPECT_THAT((x[{x[{ellipsis, 0}] > 12, -1}]), HasValues({19, 23}));
  EXPECT_THAT(x[{tensor(false)}].sizes(), ElementsAre(0, 2, 3, 4));
}

TEST(Subscript, AssignmentBroadcastsAndCasts) {
  const Tensor x = zeros({2, 3}, DType::int64);
  assign_(x, {0}, tensor({{1.5, 2.5, 3.5}}));
  assign_(x, {Slice(), tensor({2})}, 9);
  assign_(x, {x == 0}, tensor(-1.0));
  EXPECT_THAT(x, HasValues({{1, 2, 9}, {-1, -1, 9}}));
}

TEST(Subscript, GradientsAndSymbolicSizesPassThrough) {
  const auto f = [](const Tensor& x) { return square(x[{Slice(1, x.sym_size(0) - 1)}]).sum(); };
  const auto graph = trace({.symbolic = true}, grad(f), ones({3}));
  EXPECT_THAT(graph(tensor({1.0, 2.0, 3.0, 4.0})), HasValues({0, 4, 6, 0}));
}

TEST(Subscript, SaysWhatDoesNotFit) {
  const Tensor x = counting_block();
  EXPECT_THAT(([&] { return x[{0, 0, 0, 0}]; }),
              Fails<IndexError>("[2, 3, 4]", "for 4 dimensions"));
  EXPECT_THAT(([&] { return x[{ellipsis, 0, ellipsis}]; }),
              Fails<IndexError>("more than one ellipsis"));
  EXPECT_THAT(([&] { return x[{0, 3}]; }), Fails<IndexError>("is 3"));
  EXPECT_THAT([&] { return x[{Slice({}, {}, -1)}]; }, Fails<ValueError>("must be positive"));
  EXPECT_THAT([&] { assign_(x, {tensor({0, 2})}, 0); }, Fails<IndexError>("2"));
  EXPECT_THAT(x, IsClose(counting_block()));
}

}  // namespace
}  // namespace strata
