#include <strata/core/shape_env.h>

#include "memory_cap.h"
#include "support.h"

// A file can ask for any arithmetic on its sizes, and its guards can substitute one into another.
namespace strata {
namespace {

class HugeExpression : public ::testing::Test {
 protected:
  [[nodiscard]] SymInt symbol() const { return env.new_unbacked_int("a file"); }

  [[nodiscard]] SymInt sum_of_symbols(int count) const {
    SymInt sum = 0;
    for (int i = 0; i < count; ++i) {
      sum += symbol();
    }
    return sum;
  }

  MemoryCap cap;
  ShapeEnv env;
};

SymInt squared(SymInt value, int times) {
  return times == 0 ? value : squared(value * value, times - 1);
}

TEST_F(HugeExpression, AProductIsRefused) {
  EXPECT_THAT([&] { return squared(symbol(), 40); }, Fails<ShapeError>("degree 256"));
  EXPECT_THAT([&] { return squared(sum_of_symbols(30), 4); }, Fails<ShapeError>("4096 terms"));
}

TEST_F(HugeExpression, LongDivisionGivesUp) {
  const SymInt x = symbol();
  EXPECT_THAT(to_string(squared(x, 5) / (x + sum_of_symbols(30))), ::testing::HasSubstr(" // "));
}

TEST_F(HugeExpression, ItsTextIsCutShort) {
  SymInt size = symbol();
  for (int i = 0; i < 60; ++i) {
    size = (size % 1000) + (size / 3);
  }
  EXPECT_LT(to_string(size).size(), 100'000);
}

}  // namespace
}  // namespace strata
