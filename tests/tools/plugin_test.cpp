#include <gmock/gmock.h>

#include "plugin_path.h"
#include "run_command.h"
#include "scratch_folder.h"

namespace strata::tools {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

class WithPlugins : public ::testing::Test {
 protected:
  const std::string demo = plugin_path("demo");
  const std::string sloppy = plugin_path("sloppy");
};

TEST_F(WithPlugins, LoadGoesBeforeOrAfterTheSubcommandAndMayBeRepeated) {
  const auto lists_both =
      AllOf(HasSubstr("demo::cube(Tensor x) -> Tensor"), HasSubstr("sloppy::right"));
  EXPECT_THAT(run({"--load", demo, "--load", sloppy, "ops"}).out, lists_both);
  EXPECT_THAT(run({"--load", demo, "ops", "--load", sloppy}).out, lists_both);
  EXPECT_THAT(run({"ops", "--load", demo, "--load", sloppy}).out, lists_both);
  EXPECT_THAT(run({"ops", "--load", demo, "demo::cube"}).out, HasSubstr("examples/plugin.cpp:"));
  EXPECT_EQ(run({"ops", "demo::cube"}).status, 1);
}

TEST_F(WithPlugins, ReplayCallsTheirOperators) {
  const ScratchFolder folder;
  const std::string calls = folder.write(
      "calls.jsonl",
      R"({"id":"a","op":"demo::cube","args":[{"dtype":"float32","shape":[2],"strides":[1],"offset":0,)"
      R"("storage":[2,-3]}],"out":[{"dtype":"float32","shape":[2],"values":[8,-27]}]})");
  EXPECT_EQ(run({"replay", "--load", demo, calls}).out, "1 passed, 0 failed, 0 skipped\n");
}

TEST_F(WithPlugins, CheckComparesTheirBackendWithTheCpu) {
  const CommandOutcome outcome = run({"check", "--load", plugin_path("wrong_backend"), "--device",
                                      "wrong", "aten::neg.default", "aten::abs.default"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("native      aten::neg: FAILED"),
                                 EndsWith("1 passed, 1 failed, 0 skipped\n")));
}

TEST_F(WithPlugins, OneThatWillNotLoadStopsTheCommand) {
  const CommandOutcome outcome = run({"check", "--load", demo, "--load", demo});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("cannot load the plugin"), HasSubstr("already loaded")));
}

TEST_F(WithPlugins, CheckPassesTheExample) {
  const CommandOutcome outcome = run({"check", "--load", demo});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "1 passed, 0 failed, 0 skipped\n");
}

TEST_F(WithPlugins, CheckReportsEachFailureAndGoesOn) {
  const CommandOutcome outcome = run({"check", "--load", sloppy});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(
      outcome.out,
      AllOf(HasSubstr("FAILED sloppy::misfit has an entry that cannot be checked"),
            HasSubstr("FAILED sloppy::untested has no samples"),
            HasSubstr("add_op_entry({.op = \"sloppy::untested\""), HasSubstr("sloppy::wrong"),
            HasSubstr("gradient"), Not(HasSubstr("sloppy::right")),
            EndsWith("\n1 passed, 3 failed, 1 skipped\n")));
}

TEST_F(WithPlugins, CheckNarrowsToNamesAndChecks) {
  EXPECT_EQ(run({"check", "--load", sloppy, "right", "sloppy::right", "aten::neg.default"}).out,
            "2 passed, 0 failed, 0 skipped\n");
  EXPECT_EQ(run({"check", "--load", sloppy, "--checks", "schema,fake", "wrong"}).status, 0);
  EXPECT_EQ(run({"check", "--load", sloppy, "--checks", "schema,gradient", "wrong"}).status, 1);
  const CommandOutcome outcome = run({"check", "--checks", "shcema"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("schema"));
}

TEST_F(WithPlugins, CheckNeverSucceedsWithoutChecking) {
  const CommandOutcome outcome = run({"check", "--load", sloppy, "composed"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("nothing to check"));
  EXPECT_THAT(run({"check", "--load", sloppy, "rihgt"}).err,
              HasSubstr("did you mean sloppy::right"));
}

}  // namespace
}  // namespace strata::tools
