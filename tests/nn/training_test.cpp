#include <strata/core/error.h>
#include <strata/nn.h>
#include <strata/runtime.h>

#include <ranges>

#include "scratch_folder.h"
#include "support.h"

namespace strata::nn {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

auto IsNear(const std::vector<double>& values) { return Pointwise(DoubleNear(1e-7), values); }

SGD with_rate_two() { return SGD({zeros({1})}, {.lr = 2, .momentum = 0.9}); }

std::vector<double> rates(const Curve& curve) {
  SGD optimizer = with_rate_two();
  std::vector<double> seen;
  for (Schedule schedule(optimizer, curve); schedule.steps() < 7; schedule.step()) {
    seen.push_back(optimizer.lr(0));
  }
  return seen;
}

TEST(Schedule, GivesPyTorchsRates) {
  EXPECT_THAT(rates(curves::step(3)), IsNear({2, 2, 2, 0.2, 0.2, 0.2, 0.02}));
  EXPECT_THAT(rates(curves::multi_step({4, 1, 4}, 0.5)), IsNear({2, 1, 1, 1, 0.25, 0.25, 0.25}));
  EXPECT_THAT(rates(curves::exponential(0.5)), IsNear({2, 1, 0.5, 0.25, 0.125, 0.0625, 0.03125}));
  EXPECT_THAT(rates(curves::cosine(6, 0.1)),
              IsNear({2, 1.8794229, 1.55, 1.1, 0.65, 0.32057714, 0.2}));
  EXPECT_THAT(rates(curves::linear(4, 0.2, 1)), IsNear({0.4, 0.8, 1.2, 1.6, 2, 2, 2}));
  EXPECT_THAT(rates(curves::one_cycle(7, {.pct_start = 0.5})),
              IsNear({0.08, 0.74334369, 1.8166563, 1.9009693, 1.222524, 0.37651669, 8e-06}));
}

TEST(Schedule, JoinsCurvesAndKeepsTheirLastValues) {
  EXPECT_THAT(rates(curves::warm_up(2, curves::cosine(2))), IsNear({1, 2, 2, 1, 0, 0, 0}));
  EXPECT_THAT(rates(curves::warm_up(4)), IsNear({0.5, 1, 1.5, 2, 2, 2, 2}));
  EXPECT_THAT([] { return rates([](int64_t step) { return 1.5 - step; }); },
              Fails<ValueError>("-0.5 at step 2"));
  EXPECT_THAT([] { return curves::cosine(0); }, Fails<ValueError>("cosine", "'steps' is 0"));
}

TEST(Schedule, CyclesMomentumAndAdoptsNewGroups) {
  SGD optimizer = with_rate_two();
  Schedule schedule(optimizer, curves::exponential(0.5), curves::one_cycle_momentum(7));
  optimizer.add_group({zeros({1})}, {.lr = 128});
  std::vector<double> momenta;
  for (; schedule.steps() < 7; schedule.step()) {
    momenta.push_back(optimizer.options(0).momentum);
  }
  EXPECT_THAT(momenta,
              IsNear({0.95, 0.85202535, 0.85809559, 0.88273175, 0.91422638, 0.94007068, 0.95}));
  EXPECT_EQ(optimizer.lr(1), 1);
}

TEST(ReduceLROnPlateau, GivesPyTorchsRatesAcrossRestarts) {
  SGD optimizer = with_rate_two();
  const PlateauOptions options{
      .factor = 0.5, .patience = 1, .threshold = 0.1, .cooldown = 1, .min_lr = 0.2};
  TensorMap state = ReduceLROnPlateau(optimizer, options).state_dict();
  std::vector<double> seen;
  for (const double metric :
       {5.0, 4.0, 3.9, 3.8, 3.9, 3.9, 3.9, 3.9, 1.0, 2.0, 2.0, 2.0, 2.0, 2.0}) {
    ReduceLROnPlateau schedule(optimizer, options);
    schedule.load_state_dict(state);
    schedule.step(metric);
    state = schedule.state_dict();
    seen.push_back(optimizer.lr(0));
  }
  EXPECT_THAT(seen, IsNear({2, 2, 2, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2}));
}

std::vector<int64_t> rest_of_epoch(DataLoader<Tensor>& loader) {
  std::vector<Tensor> batches;
  for (const Tensor& batch : loader) {
    batches.push_back(batch);
  }
  return cat(batches).to_vector<int64_t>();
}

TEST(DataLoader, BatchesTreesInOrder) {
  static_assert(std::ranges::input_range<DataLoader<Tensor>>);
  const TensorMap data{{"x", arange(10).view({5, 2})}, {"y", arange(5)}};
  DataLoader loader(data, {.batch_size = 2});
  EXPECT_EQ(loader.size(), 3);
  EXPECT_THAT(loader.next()["x"].zero_(), HasValues({{0, 0}, {0, 0}}));
  EXPECT_THAT(loader.next()["y"], HasValues({2, 3}));
  EXPECT_THAT(loader.next()["y"], HasValues({4}));
  EXPECT_THAT(loader.next()["x"], HasValues({{0, 1}, {2, 3}}));
  EXPECT_EQ(loader.epoch(), 1);
  DataLoader whole(arange(5), {.batch_size = 2, .drop_last = true});
  EXPECT_THAT(rest_of_epoch(whole), ElementsAre(0, 1, 2, 3));
}

TEST(DataLoader, ShufflesAnewInEachEpochAndResumes) {
  DataLoader loader(arange(20), {.batch_size = 8, .shuffle = true, .seed = 7});
  DataLoader twin = loader;
  const std::vector<int64_t> first = rest_of_epoch(loader);
  EXPECT_THAT(first, ::testing::UnorderedElementsAreArray(arange(20).to_vector<int64_t>()));
  EXPECT_EQ(first, rest_of_epoch(twin));
  const std::vector<int64_t> second = rest_of_epoch(loader);
  EXPECT_NE(second, first);

  (void)twin.next();
  DataLoader resumed(arange(20), {.batch_size = 8, .shuffle = true});
  resumed.load_state_dict(twin.state_dict());
  EXPECT_EQ(rest_of_epoch(resumed), std::vector(second.begin() + 8, second.end()));
}

TEST(DataLoader, RejectsWhatDoesNotFit) {
  EXPECT_THAT([] { DataLoader(std::pair(ones({3}), ones({4, 1}))); }, Fails<ShapeError>("[4, 1]"));
  EXPECT_THAT([] { DataLoader(ones({3}), {.batch_size = 0}); }, Fails<ValueError>("'batch_size'"));
  EXPECT_THAT([] { DataLoader(ones({3}), {.batch_size = 4, .drop_last = true}); },
              Fails<ValueError>("3 examples make no batch of 4"));
  const TensorMap state = DataLoader(ones({4}), {.batch_size = 2}).state_dict();
  EXPECT_THAT([&] { DataLoader(ones({3})).load_state_dict(state); },
              Fails<StateError>(R"("examples" is 4)", R"("batch_size" is 2)"));
}

/// Three epochs of three batches, with all that makes a run hard to repeat.
struct Training {
  explicit Training(int64_t width = 6)
      : model(Linear(3, width), BatchNorm1d(width), ReLU(), Dropout(0.3), Linear(width, 2)) {}

  /// Saves in the middle of the loop, as a program would.
  void run(int64_t saving_step = -1, const std::string& path = "") {
    while (loader.epoch() < 3) {
      for (const auto& [x, y] : loader) {
        optimizer.zero_grad();
        cross_entropy_loss(model(x), y).backward();
        clip_grad_norm_(model.parameters(), 0.5);
        optimizer.step();
        if (++steps == saving_step) {
          progress.save(path);
        }
      }
      schedule.step();
    }
  }

  Sequential model;
  AdamW optimizer{model.parameters(), {.lr = 0.1, .amsgrad = true}};
  Schedule schedule{optimizer, curves::cosine(4), curves::one_cycle_momentum(4)};
  DataLoader<std::pair<Tensor, Tensor>> loader{{sin(arange(30)).view({10, 3}), arange(10) % 2},
                                               {.batch_size = 4, .shuffle = true}};
  int64_t steps = 0;
  Checkpoint progress{{"model", model},       {"optimizer", optimizer},
                      {"schedule", schedule}, {"loader", loader},
                      {"steps", steps},       {"random", default_generator()}};
};

void expect_identical(const TensorMap& actual, const TensorMap& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [key, tensor] : expected) {
    EXPECT_THAT(actual.at(key), IsClose(tensor, Tolerance{0, 0})) << key;
  }
}

TEST(Checkpoint, ResumesTrainingBitForBit) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/run.safetensors";
  for (const int64_t saving_step : {1, 3, 5}) {  // Step 3 is the last of an epoch.
    manual_seed(1);
    Training unbroken;
    unbroken.run(saving_step, path);
    const TensorMap expected = unbroken.progress.state_dict();

    manual_seed(2);
    Training resumed;
    resumed.progress.load(path);
    EXPECT_EQ(resumed.steps, saving_step);
    resumed.run();
    expect_identical(resumed.progress.state_dict(), expected);
  }
}

TEST(Checkpoint, LoadsAllPartsOrNone) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/run.safetensors";
  Training trained;
  trained.run(5, path);
  Training wider(7);
  const TensorMap before =
      tree_map([](const Tensor& x) { return x.clone(); }, wider.progress.state_dict());
  EXPECT_THAT([&] { wider.progress.load(path); },
              Fails<StateError>(path, "model: ", "\"0.weight\"", "optimizer: ", "exp_avg"));
  EXPECT_THROW(wider.progress.load(folder.write("broken", "not a checkpoint")), IoError);
  expect_identical(wider.progress.state_dict(), before);

  int64_t steps = 0;
  double best = 0;
  const Checkpoint other{{"steps", steps}, {"best", best}};
  EXPECT_THAT([&] { other.load(path); },
              Fails<StateError>(R"(missing: all of "best")", R"(unexpected: all of "model")"));
  EXPECT_EQ(steps, 0);
  Checkpoint{{"steps", steps}}.load(path, {.strict = false});
  EXPECT_EQ(steps, 5);
  EXPECT_THAT([&] { Checkpoint({{"a", steps}, {"a", best}}); }, Fails<ValueError>("\"a\""));
}

TEST(Checkpoint, TakesPyTorchsNumbersAndSchedulers) {
  SGD optimizer({ones({1}).requires_grad_()}, {.lr = 1});
  Schedule schedule(optimizer, curves::exponential(0.5));
  int64_t epoch = 0;
  const auto number = [](double value) { return full({}, value, DType::float64); };
  TensorMap state = {{"epoch", full({}, 3, DType::int64)},
                     {"scheduler.gamma", number(0.5)},
                     {"scheduler.last_epoch", full({}, 2, DType::int64)},
                     {"scheduler.base_lrs.0", number(0.01)},
                     {"scheduler._last_lr.0", number(0.0025)}};
  const Checkpoint checkpoint{{"scheduler", schedule}, {"epoch", epoch}};
  checkpoint.load_state_dict(state);
  schedule.step();
  EXPECT_EQ(epoch, 3);
  EXPECT_DOUBLE_EQ(optimizer.lr(0), 0.00125);
  state["scheduler._last_lr.0"] = number(0.0081);
  EXPECT_THAT([&] { checkpoint.load_state_dict(state); }, Fails<StateError>("gave 0.0081"));
}

}  // namespace
}  // namespace strata::nn
