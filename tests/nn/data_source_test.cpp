#include <gmock/gmock.h>
#include <strata/strata.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "support.h"

namespace strata::nn {
namespace {

using ::testing::ElementsAre;

Tensor own_index(int64_t index) { return tensor(index); }

std::vector<int64_t> values_of_epoch(DataLoader<Tensor>& loader) {
  std::vector<Tensor> batches;
  for (const Tensor& batch : loader) {
    batches.push_back(batch);
  }
  return cat(batches).to_vector<int64_t>();
}

/// It cannot be copied, and reads each example into the same tensor.
struct SquaresOnDisk {
  [[nodiscard]] static size_t size() { return 5; }
  std::pair<Tensor, Tensor> operator[](size_t index) {
    *reads = ++calls;
    return {buffer.fill_(static_cast<int64_t>(index * index)), tensor(static_cast<int64_t>(index))};
  }

  std::unique_ptr<int> reads = std::make_unique<int>();
  int calls = 0;
  Tensor buffer = empty({2});
};

TEST(DataSources, AreReadOnDemandAndStacked) {
  SquaresOnDisk source;
  const int& reads = *source.reads;
  DataLoader loader(std::move(source), {.batch_size = 3});
  EXPECT_EQ(reads, 0);
  const auto [squares, indices] = loader.next();
  EXPECT_THAT(squares, HasValues({{0.0, 0.0}, {1.0, 1.0}, {4.0, 4.0}}));
  EXPECT_THAT(indices, HasValues({0, 1, 2}));
  EXPECT_EQ(reads, 3);
  EXPECT_THAT(loader.next().second, HasValues({3, 4}));

  const std::vector<TensorMap> examples = {{{"x", ones({2})}}, {{"x", zeros({2})}}};
  EXPECT_THAT(DataLoader(std::span(examples), {.batch_size = 2}).next().at("x"),
              HasValues({{1.0, 1.0}, {0.0, 0.0}}));
  EXPECT_THAT(DataLoader(int64_t{1} << 50, own_index, {.batch_size = 2}).next(), HasValues({0, 1}));
}

TEST(DataSources, ComeInTheOrderOfTensorsWithOrWithoutAThread) {
  DataLoaderOptions options{.batch_size = 4, .shuffle = true, .seed = 3};
  DataLoader in_memory(arange(10), options);
  DataLoader plain(10, own_index, options);
  options.prefetch = 5;
  DataLoader ahead(10, own_index, options);
  DataLoader in_memory_ahead(arange(10), options);
  for (int epoch = 0; epoch < 3; ++epoch) {
    const std::vector<int64_t> expected = values_of_epoch(in_memory);
    EXPECT_EQ(values_of_epoch(plain), expected);
    EXPECT_EQ(values_of_epoch(ahead), expected);
    EXPECT_EQ(values_of_epoch(in_memory_ahead), expected);
  }
}

TEST(DataSources, ResumeExactlyWithRandomAugmentation) {
  const auto noisy = [](int64_t index) { return dropout(randn({8}), 0.2) + index; };
  const auto make = [&](int64_t prefetch) {
    return DataLoader(6, noisy, {.batch_size = 2, .prefetch = prefetch});
  };
  DataLoader unbroken = make(2);
  const Generator::State before = default_generator().state();
  std::vector<TensorMap> states;
  std::vector<Tensor> batches;
  for (int step = 0; step < 8; ++step) {
    states.push_back(unbroken.state_dict());
    batches.push_back(unbroken.next());
  }
  EXPECT_EQ(default_generator().state(), before);
  EXPECT_FALSE(equal(batches[0], batches[3]));
  EXPECT_FALSE(allclose(batches[0][0] + 1, batches[0][1]));
  for (const int64_t prefetch : {0, 3}) {
    DataLoader resumed = make(prefetch);
    for (const size_t start : {4, 0, 3}) {
      resumed.load_state_dict(states[start]);
      for (size_t step = start; step < 7; ++step) {
        EXPECT_TRUE(equal(resumed.next(), batches[step])) << step;
      }
    }
    DataLoader copy = resumed;
    EXPECT_TRUE(equal(copy.next(), batches[7]));
    EXPECT_TRUE(equal(resumed.next(), batches[7]));
  }
}

TEST(DataSources, AreFetchedOnAnotherThreadAndNoFurtherThanAsked) {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::thread::id> callers;
  const auto noted = [&](int64_t index) {
    const std::scoped_lock lock(mutex);
    callers.push_back(std::this_thread::get_id());
    changed.notify_all();
    return tensor(index);
  };
  {
    DataLoader loader(100, noted, {.batch_size = 2, .prefetch = 3});
    EXPECT_THAT(loader.next(), HasValues({0, 1}));
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return callers.size() >= 8; });
  }
  EXPECT_EQ(callers.size(), 8);
  EXPECT_THAT(callers, ::testing::Each(::testing::Ne(std::this_thread::get_id())));
}

TEST(DataSources, FailAtTheBatchThatIsAtFault) {
  for (const int64_t prefetch : {0, 4}) {
    std::atomic<bool> is_mended = false;
    const auto flaky = [&](int64_t index) {
      if (index == 7 || (index == 4 && !is_mended)) {
        throw IoError("cannot read example {}", index);
      }
      return tensor(index);
    };
    DataLoader loader(10, flaky, {.batch_size = 2, .prefetch = prefetch});
    EXPECT_THAT(loader.next(), HasValues({0, 1}));
    EXPECT_THAT(loader.next(), HasValues({2, 3}));
    EXPECT_THAT([&] { (void)loader.next(); }, Fails<IoError>("example 4"));
    is_mended = true;
    EXPECT_THAT(loader.next(), HasValues({4, 5}));
    EXPECT_THAT([&] { (void)loader.next(); }, Fails<IoError>("example 7"));
    ++loader.begin();
    EXPECT_THAT(loader.next(), HasValues({8, 9}));
  }
}

TEST(DataSources, MustGiveExamplesThatStack) {
  const auto first_batch = [](const auto& example) {
    return [=] { (void)DataLoader(2, example, {.batch_size = 2}).next(); };
  };
  EXPECT_THAT(first_batch([](int64_t index) { return ones({2 - index}); }),
              Fails<ShapeError>("example 1 is float32[1]", "example 0", "float32[2]"));
  EXPECT_THAT(first_batch([](int64_t index) { return index == 0 ? tensor(1) : tensor(0.5); }),
              Fails<ShapeError>("float32", "int64"));
  EXPECT_THAT(first_batch([](int64_t index) { return std::vector(index + 1, ones({1})); }),
              Fails<ValueError>("example 1 is [Tensor, Tensor]"));
  EXPECT_THAT(first_batch([](int64_t index) { return std::pair(ones({1}), index); }),
              Fails<TypeError>("tensor(number)"));
  EXPECT_THAT([] { DataLoader(-1, own_index); }, Fails<ValueError>("'count' is -1"));
  EXPECT_THAT([] { DataLoader(1, own_index, {.prefetch = -1}); }, Fails<ValueError>("'prefetch'"));
}

TEST(DataShards, AreEquallyLongAndCoverTheExamples) {
  const auto shard = [](int64_t rank, bool drop_last) {
    DataLoader loader(arange(7),
                      {.batch_size = 2, .drop_last = drop_last, .rank = rank, .world_size = 3});
    return values_of_epoch(loader);
  };
  EXPECT_THAT(shard(0, false), ElementsAre(0, 3, 6));
  EXPECT_THAT(shard(1, false), ElementsAre(1, 4, 0));
  EXPECT_THAT(shard(2, false), ElementsAre(2, 5, 1));
  EXPECT_THAT(shard(0, true), ElementsAre(0, 3));
  EXPECT_THAT([&] { shard(3, false); }, Fails<ValueError>("'rank' is 3", "from 0 to 2"));
}

TEST(DataShards, SplitTheBatchesOfOneProcessAndShareTheirState) {
  const auto shard = [](int64_t rank) {
    manual_seed(rank);
    return DataLoader(12, own_index,
                      {.batch_size = 2, .shuffle = true, .rank = rank, .world_size = 2});
  };
  DataLoader alone(arange(12), {.batch_size = 4, .shuffle = true, .seed = 0});
  DataLoader first = shard(0);
  for (int step = 0; step < 5; ++step) {
    DataLoader second = shard(1);
    if (step > 0) {
      second.load_state_dict(first.state_dict());
    }
    EXPECT_TRUE(equal(stack({first.next(), second.next()}, 1).flatten(), alone.next()));
  }
  DataLoader unsharded(12, own_index, {.batch_size = 2, .shuffle = true});
  EXPECT_THAT([&] { unsharded.load_state_dict(first.state_dict()); },
              Fails<StateError>("\"world_size\" is 2"));
  EXPECT_THAT([&] { first.load_state_dict(unsharded.state_dict()); },
              Fails<StateError>("\"world_size\""));
}

}  // namespace
}  // namespace strata::nn
