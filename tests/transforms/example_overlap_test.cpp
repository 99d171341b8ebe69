#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

auto IsRefusedForItsWrite() { return Fails<ValueError>("one example writes to memory"); }

Tensor accumulate(const Tensor& to, const Tensor& from) { return to.add_(from.sum()).clone(); }

TEST(ExampleOverlap, RefusesAWriteThatAnotherExampleReads) {
  const Tensor x = ones({4, 2});
  EXPECT_THAT([&] { return vmap(accumulate)(x.slice(0, 1), x.slice(0, 0, 3)); },
              IsRefusedForItsWrite());
  EXPECT_THAT([&] { return vmap(accumulate, {.in_dims = {0, none}})(x, x); },
              IsRefusedForItsWrite());
  EXPECT_THAT([&] { return vmap([&](const Tensor& row) { return accumulate(row, x[0]); })(x); },
              IsRefusedForItsWrite());
  const Tensor windows = as_strided(x, {7, 2}, {1, 1});
  EXPECT_THAT([&] { return vmap([](const Tensor& w) { return accumulate(w[1], w[0]); })(windows); },
              IsRefusedForItsWrite());
  EXPECT_THAT([&] { return vmap([&](const Tensor& row) { return row + x.mul_(2)[0]; })(x); },
              IsRefusedForItsWrite());
  EXPECT_THAT(x, IsClose(ones({4, 2})));

  EXPECT_THAT(
      [&] { return vmap([&](const Tensor& row) { return row.mul_(2).sum() + x.sum(); })(x); },
      IsRefusedForItsWrite());
}

TEST(ExampleOverlap, AllowsSharedMemoryThatEachExampleKeepsToItself) {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  (void)vmap(accumulate)(x, x);
  EXPECT_THAT(x, HasValues({{4, 5}, {10, 11}}));
  (void)vmap(accumulate, {.in_dims = {0, none}})(x.select(1, 0), x.select(1, 1));
  EXPECT_THAT(x, HasValues({{20, 5}, {26, 11}}));
  (void)vmap(accumulate, {.in_dims = {0, none}, .chunk_size = 1})(x, x);
  EXPECT_THAT(x, HasValues({{82, 67}, {212, 197}}));
}

}  // namespace
}  // namespace strata
