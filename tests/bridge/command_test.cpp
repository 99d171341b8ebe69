#include <sys/wait.h>

#include <cstdio>

#include "extensions.h"
#include "plugin_path.h"
#include "scratch_folder.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

/// What the real `strata` prints, since it has to hand over to another program; then its status.
std::string run_strata(const std::string& words,
                       const std::string& program = build_folder() / "bin/strata") {
  // NOLINTNEXTLINE(bugprone-command-processor): the words are the test's own.
  FILE* const pipe = popen(fmt::format("'{}' {} 2>&1", program, words).c_str(), "r");
  std::string text;
  for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) {
    text += static_cast<char>(c);
  }
  const int status = pclose(pipe);
  return fmt::format("{}exit {}", text, WIFEXITED(status) ? WEXITSTATUS(status) : -1);
}

std::string check_extension(const std::string& name, const std::string& words = "") {
  return run_strata(fmt::format("check '{}' {}", extension_path(name), words));
}

TEST(Command, FindsTheExamplesBugWithNoSample) {
  EXPECT_THAT(check_extension("norms"),
              AllOf(HasSubstr("memory: FAILED"), HasSubstr("never written"),
                    HasSubstr("--sample 'norms::rms_norm(float32[4, 19], float32[19], 1e-05)'"),
                    EndsWith("0 passed, 1 failed, 0 skipped\nexit 1")));
}

TEST(Command, SkipsWhatAnExtensionHasNoRuleFor) {
  EXPECT_THAT(
      check_extension("kinds", "raw_copy"),
      AllOf(HasSubstr("fake, trace: skipped"), HasSubstr("no shape rule, since on meta tensors"),
            HasSubstr("gradient: skipped"), HasSubstr("kinds::only_cuda is left out"),
            EndsWith("1 passed, 0 failed, 0 skipped\nexit 0")));
}

TEST(Command, TakesASample) {
  EXPECT_THAT(
      check_extension("kinds", "--sample 'kinds::wrong_cube(float64[2, 3] in -1..1)'"),
      AllOf(HasSubstr("gradient: FAILED"), EndsWith("0 passed, 1 failed, 0 skipped\nexit 1")));
}

TEST(Command, TakesSamplesFromAPlugin) {
  EXPECT_THAT(check_extension("kinds", "bare_cube --load " + plugin_path("entries")),
              AllOf(Not(HasSubstr("guessed")), HasSubstr("fake: passed"),
                    EndsWith("1 passed, 0 failed, 0 skipped\nexit 0")));
}

TEST(Command, AsksForASampleIfNoGuessIsAccepted) {
  EXPECT_THAT(
      check_extension("kinds", "refuses"),
      AllOf(HasSubstr("refused every guess"), HasSubstr("x must have rank 7"), EndsWith("exit 1")));
}

TEST(Command, ChecksAGuessInEachDtypeThatTheKernelTakes) {
  EXPECT_THAT(check_extension("kinds", "narrow_sum --checks values"),
              AllOf(HasSubstr("values: FAILED"),
                    HasSubstr("--sample 'kinds::narrow_sum(float16[4, 19])'"), EndsWith("exit 1")));
}

TEST(Command, SaysWhyAnExtensionThrewAsItLoaded) {
  const ScratchFolder folder;
  const std::string copy = folder.path() + "/libcopy.so";
  std::filesystem::copy_file(extension_path("norms"), copy);
  EXPECT_THAT(check_extension("norms", copy), AllOf(HasSubstr("cannot load the extension '" + copy),
                                                    HasSubstr("Only a single TORCH_LIBRARY"),
                                                    Not(HasSubstr("frame #")), EndsWith("exit 1")));
}

TEST(Command, NamesBothKindsOfLibraryForAFileThatIsNeither) {
  EXPECT_THAT(check_extension("other_onednn"),
              AllOf(HasSubstr("STRATA_PLUGIN"), HasSubstr("TORCH_LIBRARY"), EndsWith("exit 1")));
}

TEST(Command, SaysSoIfTheBridgeWasNotBuilt) {
  const ScratchFolder folder;
  const std::string alone = folder.path() + "/strata";
  std::filesystem::copy_file(build_folder() / "bin/strata", alone);
  EXPECT_THAT(run_strata("ops --load " + extension_path("norms"), alone),
              AllOf(HasSubstr("there is no strata-torch"), EndsWith("exit 1")));
}

TEST(ExportedCommand, RunsAProgramThatCallsTheExtension) {
  const ScratchFolder folder;
  const TensorMap expected = load_torch_weights(build_folder() / "lib/model.pt");
  const std::string in = folder.path() + "/in.npy";
  const std::string out = folder.path() + "/out.npy";
  save_npy(in, expected.at("x"));
  ASSERT_THAT(run_strata(fmt::format("run --load '{}' '{}' --inputs '{}' --output '{}'",
                                     extension_path("kinds"),
                                     (build_folder() / "lib/model.pt2").string(), in, out)),
              EndsWith("exit 0"));
  EXPECT_THAT(load_npy(out), IsClose(expected.at("y")));
}

}  // namespace
}  // namespace strata
