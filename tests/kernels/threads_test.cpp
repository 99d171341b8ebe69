#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>

#include <atomic>
#include <functional>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

// One call takes a large tensor from its start, and the next from its end.
TEST(Threads, NeitherTheirNumberNorTheCallBeforeChangesAResult) {
  const Tensor x = randn({701, 1031});
  const std::vector<std::function<Tensor()>> calls = {
      [&] { return tanh(x); },
      [&] { return x + x[0]; },
      [&] { return sum(x); },
      [&] { return sum(x, 0); },
      [&] { return sum(x, 1); },
      [&] { return softmax(x, 1); },
      [&] { return randn({701, 1031}, {}, Generator(1)); }};
  for (const auto& call : calls) {
    const Tensor expected = with_threads(1, call);
    for (const int threads : {1, 2, 2, 3, 3}) {
      EXPECT_TRUE(all(with_threads(threads, call) == expected).item<bool>());
    }
  }
}

TEST(Threads, WriteEachElementOnce) {
  for (const int64_t count : {65'536, 100'003, 1'500'001}) {
    const Tensor x = zeros({count});
    for (const int threads : {1, 1, 2, 2, 5, 5}) {
      with_threads(threads, [&] { return add_(x, 1); });
    }
    EXPECT_EQ(sum(x == 6).item<int64_t>(), count);
  }
}

TEST(Threads, CanBeForcedOnAShortLoop) {
  const auto ranges = [] {
    std::atomic<int> count = 0;
    parallel_for(7, 1000, [&](int64_t, int64_t) { ++count; });
    return count.load();
  };
  const int threads = num_threads();
  {
    const ForceThreads team(3);
    EXPECT_EQ(ranges(), 3);
  }
  EXPECT_EQ(ranges(), 1);
  EXPECT_EQ(num_threads(), threads);
}

// Far more threads than cores wait on each other, so that some of these loops go without them.
TEST(Threads, ALoopIsCoveredWhileTheCoresAreBusy) {
  std::atomic<int64_t> items = 0;
  with_threads(32, [&] {
    for (int loop = 0; loop < 200; ++loop) {
      parallel_for(100, 1, [&](int64_t begin, int64_t end) { items += end - begin; });
    }
    return Tensor();
  });
  EXPECT_EQ(items, 200 * 100);
}

}  // namespace
}  // namespace strata
