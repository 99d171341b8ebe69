#include <strata/strata.h>

#include "heap.h"
#include "support.h"

namespace strata {
namespace {

/// How many blocks ten calls ask for, once there has been one before them.
int64_t blocks_asked_for(const std::function<void()>& call) {
  call();
  const heap::Failure counter(INT64_MAX / 2, heap::Shortage::passes);
  for (int run = 0; run < 10; ++run) {
    call();
  }
  return counter.attempts();
}

// With no cache, each tensor and each buffer counts.
TEST(Arena, LetsAPlanAllocateOnlyItsResults) {
  heap::without_caches([] {
    const Tensor filters = randn({16, 16, 3, 3});
    const Tensor w = randn({16, 24});
    const auto f = compile([&](const Tensor& image) {
      const Tensor features = relu(conv2d(image, filters, {}, {1}, {1})).mean({2, 3});
      const Tensor h = layer_norm(mm(features, w), {24}, w[0], w[1]);
      const auto step = [](const Tensor& carry, const Tensor& row) {
        return std::pair(tanh(carry + row), carry);
      };
      return softmax(cat({scan(step, zeros({24}), h).second, h}), -1);
    });
    const Tensor image = randn({4, 16, 12, 12});
    const Tensor result = f(image);
    const int64_t for_results = blocks_asked_for([&] { (void)Tensor::allocate(result.spec()); });
    EXPECT_GT(for_results, 0);
    EXPECT_EQ(blocks_asked_for([&] { (void)f(image); }), for_results);
    const Tensor place = zeros_like(result);
    EXPECT_EQ(blocks_asked_for([&] { f.into(place, image); }), 0);
    EXPECT_THAT(place, IsClose(result));
  });
}

// These kernels take scratch from the caches, which a sanitizer switches off.
TEST(Arena, LetsKernelsWithScratchAskTheSystemForNothing) {
  const CleanStateScope clean;
  const Tensor table = randn({9, 16});
  const auto plain = [&](const Tensor& image, const Tensor& at) {
    const Tensor h = avg_pool2d(max_pool2d(image, {2, 2}), {2, 2}).flatten(1).slice(1, 0, 16) +
                     embedding(table, at);
    index_put_(table, {at}, tanh(h));
    const Tensor heads = h.view({1, 3, 4, 4});
    return std::get<0>(sort(mm(h, h.t()))) +
           scaled_dot_product_attention(heads, heads, heads).argmax();
  };
  const auto f = compile(plain);
  const Tensor image = randn({3, 4, 8, 8});
  const Tensor at = tensor({3, 0, 1});
  const bool has_caches = blocks_asked_for([] { (void)empty({4}); }) == 0;
  const int64_t blocks = blocks_asked_for([&] { (void)f(image, at); });
  EXPECT_LE(blocks, has_caches ? 0 : blocks_asked_for([&] { (void)plain(image, at); }) / 2);
}

}  // namespace
}  // namespace strata
