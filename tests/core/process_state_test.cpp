#include <gmock/gmock.h>
#include <strata/core/device.h>
#include <strata/core/error.h>
#include <strata/core/fork_generators.h>
#include <strata/core/generator.h>
#include <strata/core/log.h>

#include <thread>

// What the whole process shares: keys, devices, generators and the log.
namespace strata {
namespace {

using ::testing::ElementsAre;

TEST(KeySet, WalksFromTheHighestKeyDown) {
  const KeySet keys{Key::cpu, Key::autocast, Key::autograd};
  EXPECT_EQ(to_string(keys), "Autocast, Autograd, CPU");
  EXPECT_EQ((keys & KeySet::below(Key::autocast)).highest(), Key::autograd);
  EXPECT_EQ(KeySet().highest(), Key::cpu);
}

TEST(ClaimKey, PlacesLaterKeysHigherAndKnowsThemByName) {
  const Key first = claim_key("first", KeyPlace::below_autograd);
  const Key second = claim_key("second", KeyPlace::below_autograd);
  EXPECT_TRUE(Key::user < first && first < second && second < Key::autograd);
  EXPECT_EQ(claim_key("first", KeyPlace::below_autograd), first);
  EXPECT_EQ(find_key("second"), second);
  EXPECT_THROW((void)claim_key("first", KeyPlace::backend), ValueError);
  EXPECT_THROW((void)claim_key("Autograd", KeyPlace::below_autograd), ValueError);
  EXPECT_THROW((void)claim_key("two words", KeyPlace::backend), ValueError);
}

TEST(ClaimKey, SaysWhenAPlaceIsFull) {
  for (int i = 0; i < 16; ++i) {
    const Key key = claim_key(fmt::format("layer{}", i), KeyPlace::above_autograd);
    EXPECT_TRUE(Key::composite < key && key < Key::pre_autograd);
  }
  EXPECT_THROW((void)claim_key("one_more", KeyPlace::above_autograd), ValueError);
}

TEST(Device, IsCpuOrAClaimedBackendWithAnIndex) {
  const Key npu = claim_key("npu", KeyPlace::backend);
  EXPECT_EQ(to_string(Device(npu, 3)), "npu:3");
  EXPECT_EQ(parse_device("npu:3"), Device(npu, 3));
  EXPECT_EQ(parse_device("cpu"), Device());
  for (const char* text : {"", "npu:", "npu:-1", "npu:256", "npu:1x", "cpu:1", "Fake", "tpu"}) {
    EXPECT_EQ(parse_device(text), std::nullopt) << text;
  }
  EXPECT_THROW((void)Device(Key::autograd), ValueError);
  EXPECT_THROW((void)Device(static_cast<Key>(static_cast<int>(Key::fake) - 1)), ValueError);
}

TEST(Generator, HandsOutEachCounterOnceAcrossThreads) {
  const Generator generator(7);
  const auto draw = [generator] {
    for (int i = 0; i < 1000; ++i) {
      EXPECT_EQ(generator.reserve(3).counter % 3, 0);
    }
  };
  std::thread other(draw);
  draw();
  other.join();
  EXPECT_EQ(generator.state(), (Generator::State{.seed = 7, .counter = 6000}));
}

TEST(Generator, SeedingRestartsTheDefaultOne) {
  (void)default_generator().reserve(5);
  manual_seed(9);
  EXPECT_EQ(default_generator().state(), (Generator::State{.seed = 9}));
}

TEST(Generator, AForkMovesOnlyForItsOwnThreadAndScope) {
  const Generator generator(3);
  {
    const ForkGenerators fork({generator});
    (void)generator.reserve(5);
    std::thread([&] { EXPECT_EQ(generator.reserve(2).counter, 0); }).join();
    EXPECT_EQ(generator.state().counter, 5);
  }
  EXPECT_EQ(generator.state().counter, 2);
}

TEST(Log, PassesMessagesAtOrAboveItsLevelToTheSink) {
  std::vector<std::string> lines;
  set_log_sink([&](LogLevel, std::string_view line) { lines.emplace_back(line); });
  set_log_level(LogLevel::info);
  log_message(LogLevel::debug, "hidden");
  log_message(LogLevel::warn, "{} {{}}", 1);
  set_log_level(LogLevel::off);
  log_message(LogLevel::error, "hidden");
  set_log_sink({});
  EXPECT_THAT(lines, ElementsAre("1 {}"));
}

}  // namespace
}  // namespace strata
