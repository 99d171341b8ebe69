#include <gmock/gmock.h>
#include <strata/dispatch/library.h>
#include <strata/testing/test_device.h>

#include "run_command.h"

namespace strata::tools {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;

TEST(CheckDevice, ReportsWhatRunsEachOperatorOnTheTestDevice) {
  const CommandOutcome outcome =
      run({"check", "--device", "test", "--dtypes", "float32", "aten::mm", "aten::tanh", "linear"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(
      outcome.out,
      AllOf(HasSubstr("native      aten::mm: passed"), HasSubstr("fallback    aten::tanh: passed"),
            HasSubstr("decomposed  aten::linear: passed"), HasSubstr("most wanted kernels"),
            EndsWith(" 0 failed, 0 skipped\n")));
}

TEST(CheckDevice, FailsForAWrongKernel) {
  Library lib("aten", Library::Kind::implementation);
  lib.extend("tanh").kernel(test_device().key(), [](const Tensor& x) { return x.clone(); });
  const CommandOutcome outcome = run({"check", "--device", "test:1", "aten::tanh"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("aten::tanh: FAILED"));
}

TEST(CheckDevice, RefusesUnknownNamesAndOptionsThatDoNotApply) {
  EXPECT_THAT(run({"check", "--device", "nowhere"}).err, HasSubstr("load the plugin"));
  EXPECT_THAT(run({"check", "--device", "test", "--dtypes", "real"}).err,
              HasSubstr("there is no dtype 'real'"));
  EXPECT_EQ(run({"check", "--dtypes", "float32"}).status, 2);
  EXPECT_EQ(run({"check", "--device", "test", "--checks", "fake"}).status, 2);
}

}  // namespace
}  // namespace strata::tools
