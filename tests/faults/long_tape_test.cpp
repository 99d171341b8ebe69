#include "trial.h"

namespace strata {
namespace {

constexpr int64_t nodes = 1'000'000;

/// Records a million nodes, two for each `step`, runs them backward and drops them. Gives the
/// bytes that each held, those of the tensors that it saved included.
template <class Step>
int64_t bytes_per_node(const Step& step, double expected_gradient) {
  int64_t bytes = 0;
  heap::without_caches([&] {
    const Tensor x = zeros({8}).requires_grad_();
    step(x).sum().backward();
    x.set_grad({});
    const heap::Usage before = heap::in_use();
    {
      Tensor y = x;
      for (int64_t i = 0; i < nodes; i += 2) {
        y = step(y);
      }
      bytes = heap::in_use().bytes - before.bytes;
      y.sum().backward();
    }
    EXPECT_THAT(x.grad(), IsClose(full({8}, expected_gradient)));
    x.set_grad({});
    EXPECT_EQ(heap::in_use().blocks, before.blocks);
  });
  return bytes / nodes;
}

TEST(MillionNodeTape, TakesUnder400BytesANode) {
  EXPECT_LT(bytes_per_node([](const Tensor& y) { return y + (y * 0); }, 1), 400);
}

TEST(MillionNodeTape, TakesUnder400BytesANodeWithWhatItSaves) {
  const Tensor scale = ones({8});
  EXPECT_LT(bytes_per_node([&](const Tensor& y) { return tanh(y * scale); }, 1), 400);
}

}  // namespace
}  // namespace strata
