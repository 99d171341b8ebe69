// An existing suite, which knows nothing of strata::testing. testing_test runs it and reads how it
// went.

#include <gtest/gtest.h>
#include <malloc.h>
#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/factories.h>
#include <strata/modes/schema_check.h>

namespace strata {
namespace {

void call_a_liar() {
  Library lib("liar");
  const auto peek = lib.define("peek(Tensor x) -> ()").kernel(Key::cpu, [](const Tensor& x) {
    *x.data<float>() += 1;
  });
  peek.call({zeros({2})});
}

TEST(Suite, Honest) { EXPECT_EQ(ones({2}).add_(1).sum().item<int>(), 4); }

TEST(Suite, Lies) { call_a_liar(); }

TEST(Suite, HidesTheLie) {
  try {
    call_a_liar();
  } catch (const Error& error) {
    SUCCEED() << error.what();
  }
}

TEST(Suite, OptsOut) {
  const ExcludeKeys unchecked(Key::schema_check);
  EXPECT_EQ(mode_depth(Key::schema_check), 0);
  call_a_liar();
  SchemaCheckMode own;
  const ModeScope scope(own);
  EXPECT_THROW(call_a_liar(), SchemaViolation);
}

TEST(Suite, LiesAfterAnotherOptedOut) { call_a_liar(); }

TEST(Suite, ManyCallsTakeNoMemory) {
  const auto heap_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const Tensor x = zeros({1}).add_(1);
  const size_t before = heap_bytes();
  for (int i = 0; i < 20'000; ++i) {
    x.add_(1);
  }
  EXPECT_LT(heap_bytes(), before + 100'000);  // Logs would take 40 bytes for each call.
}

struct SetUpSuite : ::testing::Test {
  static void SetUpTestSuite() { call_a_liar(); }
};

TEST_F(SetUpSuite, Follows) { EXPECT_EQ(zeros({2}).numel(), 2); }

}  // namespace
}  // namespace strata
