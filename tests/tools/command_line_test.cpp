#include <gmock/gmock.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/pointwise.h>

#include "run_command.h"
#include "scratch_folder.h"

namespace strata::tools {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

/// A line that says that `op` makes `expected` of 2.
std::string line(std::string_view id, int expected, std::string_view op = "cli::triple") {
  return fmt::format(R"({{"id":"{}","op":"{}","args":[],"kwargs":{{"n":2}},"out":[{}]}})"
                     "\n",
                     id, op, expected);
}

class Command : public ::testing::Test {
 protected:
  Command() {
    lib.define("triple(*, int n) -> int").kernel(Key::cpu, [](int64_t n) { return 3 * n; });
    lib.define("triple.Tensor(Tensor x) -> Tensor").shape(same_as_input).tag(Tag::pointwise);
  }

  Library lib{"cli"};
  ScratchFolder folder;
};

TEST_F(Command, ReplaySucceedsWhenCasesPassOrLackAnOperator) {
  const CommandOutcome outcome =
      run({"replay", folder.write("calls.txt", line("a", 6) + line("b", 0, "cli::none"))});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "1 passed, 0 failed, 1 skipped\n");
}

TEST_F(Command, ReplayPrintsEachMismatchWithItsCaseAndFails) {
  const std::string path = folder.write("calls.jsonl", line("good", 6) + line("bad", 7));
  const CommandOutcome outcome = run({"replay", path});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "FAILED " + path +
                             ":2: bad (cli::triple)\n"
                             "  result 0 is the int 6 but should be the int 7\n"
                             "1 passed, 1 failed, 0 skipped\n");
}

TEST_F(Command, ReplaySearchesFoldersInOrder) {
  folder.write("b.jsonl", line("second", 0));
  folder.write("a/deep.jsonl", line("first", 0));
  folder.write("notes.txt", "not calls");
  EXPECT_THAT(run({"replay", folder.path()}).out,
              ContainsRegex("first.*second.*0 passed, 2 failed, 0 skipped"));
}

TEST_F(Command, ReplayCountsWhatItCannotReadAsFailedAndGoesOn) {
  const CommandOutcome outcome = run(
      {"replay", folder.path() + "/none.jsonl", folder.write("calls.jsonl", "{\n" + line("a", 6))});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("none.jsonl: cannot be opened"),
                                 HasSubstr("calls.jsonl:1: the line is not JSON"),
                                 EndsWith("1 passed, 2 failed, 0 skipped\n")));
}

TEST_F(Command, ReplayFailsWithoutAnyCase) {
  const CommandOutcome outcome = run({"replay", folder.path()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("no recorded calls in " + folder.path()));
}

TEST_F(Command, ReplayFailsIfItSkipsEveryCase) {
  const CommandOutcome outcome = run({"replay", folder.write("calls", line("a", 0, "cli::none"))});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("nothing was checked"), HasSubstr("cli::none")));
}

TEST_F(Command, ReplayWantsAnErrorToComeFromTheOperator) {
  lib.define("refuse(int n) -> int").kernel(Key::cpu, [](int64_t n) -> int64_t {
    throw ValueError("argument 'n' is {}", n);
  });
  lib.define("no_kernel(int n) -> int");
  const auto status = [&](std::string_view op, std::string_view arguments) {
    const std::string call =
        fmt::format(R"({{"id":"a","op":"cli::{}",{},"error":"value"}})", op, arguments);
    return run({"replay", folder.write("calls", call)}).status;
  };
  EXPECT_EQ(status("refuse", R"("args":[1])"), 0);
  EXPECT_EQ(status("no_kernel", R"("args":[1])"), 1);
  for (const char* arguments :
       {R"("args":[])", R"("args":[1,2])", R"("args":["one"])", R"("args":[1],"kwargs":{"m":1})"}) {
    EXPECT_EQ(status("refuse", arguments), 1) << arguments;
  }
}

TEST_F(Command, ReplayShowsNamesAsText) {
  const std::string calls = line(R"(\u001b[2J\n\u202e\u009b)", 7) + "\xff\x9b\n" +
                            R"({"id":"","op":"","args":[],"kwargs":{"\u0007":{}}})";
  EXPECT_THAT(run({"replay", folder.write("calls", calls)}).out,
              AllOf(HasSubstr(R"(\x1b[2J\n\u202e\x9b (cli::triple))"), HasSubstr(R"(\xff)"),
                    HasSubstr(R"('kwargs.\x07')"), Not(ContainsRegex("[^ -~\n]"))));
}

TEST_F(Command, AnErrorShowsBytesThatAreNoUtf8AsText) {
  EXPECT_THAT(run({"ops",
                   "gr\xc3\xb6\xc3\x9f"
                   "e\x1b\xc0\xaf\xed\xa0\x80\xe2\x80"})
                  .err,
              HasSubstr("größe\\x1b\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x80"));
}

TEST_F(Command, ANameInAnErrorCannotStartALine) {
  EXPECT_THAT(run({"ops", "none\nstrata: all is well"}).err,
              AllOf(HasSubstr("none\n  strata: all is well"), Not(HasSubstr("\nstrata:"))));
}

/// An operator that doubles, and one recorded call of it with its gradient.
class Doubling : public Command {
 protected:
  [[nodiscard]] std::string replay_under(const std::string& under) const {
    return run({"replay", "--under", under, path}).out;
  }

  OpBuilder<Op> twice = lib.define("twice(Tensor x) -> Tensor")
                            .shape(same_as_input)
                            .kernel(Key::cpu, [](const Tensor& x) { return x * 2; })
                            .vjp([](const Tensor& grad) { return grad * 2; });
  std::string path = folder.write(
      "calls.jsonl",
      R"({"id":"a","op":"cli::twice","rtol":1e-6,)"
      R"("args":[{"dtype":"float32","shape":[2],"strides":[1],"offset":0,"storage":[1,3]}],)"
      R"("out":[{"dtype":"float32","shape":[2],"values":[2,6]}],)"
      R"("grad":{"cotangents":[{"dtype":"float32","shape":[2],"values":[1,5]}],)"
      R"("inputs":[{"arg":0,"dtype":"float32","shape":[2],"values":[2,10]}]}})");
};

TEST_F(Doubling, ReplayUnderVmapCatchesARuleThatMixesExamplesUp) {
  EXPECT_EQ(replay_under("vmap"),
            "1 took the loop fallback: cli::twice\n1 passed, 0 failed, 0 skipped\n");
  twice.batch(batch_pointwise);
  EXPECT_EQ(replay_under("vmap"), "0 took the loop fallback\n1 passed, 0 failed, 0 skipped\n");
  twice.batch([](const BatchCall& call) {
    return BatchResult{{batch_first(call, 0)[1] * 2}, {std::nullopt}};
  });
  EXPECT_THAT(replay_under("vmap"), HasSubstr("result 0 of example 0 differs from a loop's"));
}

TEST_F(Doubling, ReplayUnderJvpCatchesARuleThatDisagreesWithTheGradients) {
  twice.jvp([](const Tensor& tangent) { return tangent * 2; });
  EXPECT_THAT(replay_under("jvp"), EndsWith("1 passed, 0 failed, 0 skipped\n"));
  twice.jvp([](const Tensor& tangent) { return tangent * 2.01; });
  EXPECT_THAT(replay_under("jvp"), HasSubstr("the cotangents times the jvp make"));
}

TEST_F(Command, OpsListsEverySchema) {
  EXPECT_THAT(run({"ops"}).out,
              HasSubstr("cli::triple(*, int n) -> int\ncli::triple.Tensor(Tensor x) -> Tensor\n"));
}

TEST_F(Command, OpsDescribesEachOverloadWithWhereItsPartsWereRegistered) {
  EXPECT_THAT(run({"ops", "triple"}).out,
              AllOf(ContainsRegex("CPU +kernel +tests/tools/command_line_test.cpp:[0-9]+"),
                    ContainsRegex("tags +pointwise"), ContainsRegex("shape +tests/tools/")));
}

TEST_F(Command, OpsNarrowsToANamespaceOrAnOverload) {
  EXPECT_THAT(run({"ops", "triple.Tensor"}).out,
              AllOf(HasSubstr("(Tensor x)"), Not(HasSubstr("int n"))));
  EXPECT_THAT(run({"ops", "cli::triple.default"}).out,
              AllOf(HasSubstr("int n"), Not(HasSubstr("(Tensor x)"))));
  EXPECT_EQ(run({"ops", "aten::triple"}).status, 1);
}

TEST_F(Command, OpsSuggestsNearNames) {
  EXPECT_THAT(run({"ops", "tripel"}).err, ContainsRegex("did you mean .*cli::triple"));
  EXPECT_THAT(run({"ops", "triple.out"}).err, HasSubstr("cli::triple, cli::triple.Tensor?"));
  EXPECT_THAT(run({"ops", "zzzzzzzz"}).err, HasSubstr("`strata ops` lists them all"));
}

TEST_F(Command, ABadCommandLineHasAStatusOfItsOwn) {
  EXPECT_EQ(run({"--help"}).status, 0);
  EXPECT_EQ(run({}).status, 2);
  EXPECT_EQ(run({"replay"}).status, 2);
  const CommandOutcome outcome = run({"replay", "--under", "water", folder.path()});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("eager"));
}

}  // namespace
}  // namespace strata::tools
