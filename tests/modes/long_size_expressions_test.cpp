#include <strata/runtime.h>

#include <functional>
#include <vector>

#include "support.h"

namespace strata {
namespace {

TEST(LongSizeExpressions, AChainOfSlicesKeepsItsSizesShort) {
  const std::vector<std::function<Tensor(const Tensor&)>> steps = {
      [](const Tensor& x) { return slice(x, 0, 1); },
      [](const Tensor& x) { return slice(x, 0, 1) * 2; },
      [](const Tensor& x) { return slice(x, 0, 0, -1); },
      [](const Tensor& x) { return slice(x, 0, 2, -1) * 2; },
  };
  for (const auto& step : steps) {
    SCOPED_TRACE(&step - steps.data());
    std::vector<size_t> lengths;
    const auto chain = [&](Tensor x) {
      lengths.clear();
      for (int i = 0; i < 30; ++i) {
        x = step(x);
        lengths.push_back(to_string(x.sym_size(0)).size() +
                          to_string(x.sym_storage_offset()).size());
      }
      return x * 1;
    };
    const auto graph = trace({.symbolic = true}, chain, ones({100, 2}));
    EXPECT_LE(lengths.back(), 2 * lengths[3]);
    for (const int64_t size : {2, 29, 30, 31, 91, 140}) {
      const Tensor x = view(arange(size * 2) * 1.0, {size, 2});
      EXPECT_TRUE(equal(graph(x), chain(x))) << size;
    }
  }
}

TEST(LongSizeExpressions, ACatOfManyInputsTakesOtherLengths) {
  const auto pieces = [](int64_t period) {
    std::vector<Tensor> all(300);
    for (int64_t i = 0; i < 300; ++i) {
      all[i] = full({2 + (i % period), 3}, i);
    }
    return all;
  };
  const auto graph =
      trace({.symbolic = true}, [](const std::vector<Tensor>& all) { return cat(all); }, pieces(3));
  EXPECT_TRUE(equal(graph(pieces(5)), cat(pieces(5))));
}

}  // namespace
}  // namespace strata
