#include "ops/forwarding.h"

#include <gtest/gtest-spi.h>

namespace strata {
namespace {

TEST_F(Forwarding, ShowsSwappedArgumentsWrongDefaultsAndAnotherOperator) {
  EXPECT_NONFATAL_FAILURE(EXPECT_CALLS_AS(hypot(x[1], x[0]), "hypot", x[0], x[1]), "aten::hypot");
  EXPECT_NONFATAL_FAILURE(EXPECT_CALLS_AS(celu(x[0], 2.0), "celu", x[0]), "aten::celu");
  EXPECT_NONFATAL_FAILURE(EXPECT_CALLS_AS(fmin(x[0], x[1]), "fmax", x[0], x[1]), "fmin");
}

}  // namespace
}  // namespace strata
