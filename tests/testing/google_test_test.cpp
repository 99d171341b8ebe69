#include <gtest/gtest-spi.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/random.h>
#include <strata/testing/opcheck_suite.h>
#include <strata/testing/schema_checked.h>

#include <cstdio>
#include <filesystem>
#include <set>
#include <sstream>

#include "support.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(SchemaCheckedTest, LogsTheCallsOfThisTestAlone) {
  zeros({2}).fill_(1);
  EXPECT_THAT(checker().ops(), ElementsAre("aten::zeros", "aten::fill_"));
}

TEST_F(SchemaCheckedTest, AViolationFailsTheTestOnceEvenIfCaught) {
  Library lib("liar");
  const auto same =
      lib.define("same(Tensor x) -> Tensor").kernel(Key::cpu, [](const Tensor& x) { return x; });
  EXPECT_NONFATAL_FAILURE(EXPECT_THROW(same.call({ones({2})}), SchemaViolation),
                          "liar::same broke its schema: output 0 shares storage");
  const ExcludeKeys unchecked(Key::schema_check);
  EXPECT_NO_THROW(same.call({ones({2})}));
}

TEST(SchemaCheckedFixture, SeedsTheGeneratorAndPutsEverythingBack) {
  class Fixture final : public SchemaCheckedTest {
    void TestBody() override {}
  };
  const Generator::State before = {.seed = 7, .counter = 5};
  default_generator().set_state(before);
  const int depth = mode_depth(Key::schema_check);
  {
    const Fixture fixture;
    EXPECT_EQ(mode_depth(Key::schema_check), depth + 1);
    EXPECT_THAT(rand({3}), IsClose(rand({3}, {}, Generator(0))));
  }
  EXPECT_EQ(default_generator().state(), before);
  EXPECT_EQ(mode_depth(Key::schema_check), depth);
}

/// How one of the programs of testing_children/ went.
struct Child {
  Child(std::string_view program, std::string_view setting, std::string_view filter) {
    const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(program);
    // The child must not take over this program's shard, colours or report file.
    const std::string command = fmt::format(
        "env -u STRATA_SCHEMA_CHECK -u GTEST_TOTAL_SHARDS -u GTEST_SHARD_INDEX -u GTEST_OUTPUT {} "
        "'{}' --gtest_color=no --gtest_filter='{}' 2>&1",
        setting, path.string(), filter);
    FILE* const pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): our own.
    for (int c = 0; pipe != nullptr && (c = std::fgetc(pipe)) != EOF;) {
      output += static_cast<char>(c);
    }
    passed = pipe != nullptr && pclose(pipe) == 0;
  }

  /// The tests whose own last line has this verdict.
  [[nodiscard]] std::set<std::string> tests(const std::string& verdict) const {
    std::set<std::string> names;
    std::istringstream lines(output);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(verdict) && line.ends_with(" ms)")) {
        names.insert(line.substr(verdict.size(), line.rfind(" (") - verdict.size()));
      }
    }
    return names;
  }
  [[nodiscard]] std::set<std::string> failed() const { return tests("[  FAILED  ] "); }
  [[nodiscard]] std::set<std::string> ok() const { return tests("[       OK ] "); }

  std::string output;
  bool passed = false;
};

void expect_checked(const Child& child) {
  SCOPED_TRACE(child.output);
  EXPECT_FALSE(child.passed);
  EXPECT_THAT(child.failed(),
              ElementsAre("Suite.HidesTheLie", "Suite.Lies", "Suite.LiesAfterAnotherOptedOut"));
  EXPECT_THAT(child.ok(),
              ElementsAre("Suite.Honest", "Suite.ManyCallsTakeNoMemory", "Suite.OptsOut"));
  EXPECT_THAT(child.output, HasSubstr("liar::peek broke its schema: argument 'x' was mutated"));
}

TEST(SchemaCheckListener, TheVariableSwitchesItOnForTheStockMain) {
  expect_checked({"child_stock_main", "STRATA_SCHEMA_CHECK=1", "Suite.*"});
}

TEST(SchemaCheckListener, OneLineInMainSwitchesItOnWhateverTheVariableSays) {
  for (const char* setting : {"", "STRATA_SCHEMA_CHECK=0", "STRATA_SCHEMA_CHECK=1"}) {
    expect_checked({"child_own_main", setting, "Suite.*"});
  }
}

TEST(SchemaCheckListener, IsOffUnlessAskedFor) {
  for (const char* setting : {"", "STRATA_SCHEMA_CHECK=", "STRATA_SCHEMA_CHECK=0"}) {
    const Child child("child_stock_main", setting, "*");
    EXPECT_TRUE(child.passed) << child.output;
    EXPECT_EQ(child.ok().size(), 7U);
  }
}

TEST(SchemaCheckListener, CoversTheSetUpOfASuite) {
  const Child child("child_stock_main", "STRATA_SCHEMA_CHECK=1", "SetUpSuite.*");
  EXPECT_FALSE(child.passed);
  EXPECT_THAT(child.output, HasSubstr("liar::peek broke its schema"));
}

TEST(SchemaCheckListener, AnyOtherValueStopsTheProgram) {
  const Child child("child_stock_main", "STRATA_SCHEMA_CHECK=off", "*");
  EXPECT_FALSE(child.passed);
  EXPECT_EQ(child.output, "STRATA_SCHEMA_CHECK is 'off', but must be 1, 0 or empty\n");
}

Samples one_vector(Sampler& make) { return {{make({3}), 2}}; }

const size_t registered =
    register_opcheck_tests("OpcheckSuite", {{"aten::mul.Scalar", one_vector, {DType::float64}},
                                            {"aten::mul.Scalar", one_vector, {DType::int64}}});

TEST(OpcheckSuite, NamesEachTestAfterItsOperator) {
  const ::testing::TestSuite& suite = *::testing::UnitTest::GetInstance()->current_test_suite();
  std::set<std::string> names;
  for (int i = 0; i < suite.total_test_count(); ++i) {
    names.insert(suite.GetTestInfo(i)->name());
  }
  EXPECT_EQ(registered, 2U);
  EXPECT_THAT(names, ::testing::IsSupersetOf({"aten_mul_Scalar", "aten_mul_Scalar_2"}));
}

TEST(OpcheckSuite, FailsTheTestsOfBrokenAndMissingOperatorsAndOfNoEntries) {
  const Child child("child_own_main", "", "Entries.*:Nothing.*");
  SCOPED_TRACE(child.output);
  EXPECT_THAT(child.ok(), ElementsAre("Entries.aten_clone"));
  EXPECT_THAT(child.failed(),
              ElementsAre("Entries.demo_missing", "Entries.demo_same", "Nothing.HasEntries"));
  // The report is opcheck's, which the listener does not see into.
  EXPECT_THAT(child.output, AllOf(HasSubstr("own_main.cpp"), HasSubstr("shares storage"),
                                  Not(HasSubstr("broke its schema"))));
}

}  // namespace
}  // namespace strata
