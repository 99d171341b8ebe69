#include <hwy/targets.h>
#include <strata/dispatch/op.h>

#include <cstdlib>
#include <string>

#include "support.h"

namespace strata {
namespace {

// CI runs this program with each value of the variable.
TEST(InstructionSet, IsNoBetterThanTheEnvironmentAllows) {
  (void)all_ops();
  const char* const setting = std::getenv("STRATA_MAX_ISA");  // NOLINT(concurrency-mt-unsafe)
  const std::string limit = setting != nullptr ? setting : "";
  if (limit == "avx2") {
    EXPECT_EQ(hwy::SupportedTargets() & HWY_AVX3, 0);
  } else if (limit == "baseline") {
    EXPECT_EQ(hwy::SupportedTargets() & (HWY_AVX3 | HWY_AVX2), 0);
  } else {
    GTEST_SKIP() << "STRATA_MAX_ISA sets no limit";
  }
}

}  // namespace
}  // namespace strata
