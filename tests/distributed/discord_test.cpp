#include <strata/distributed/collectives.h>
#include <strata/distributed/data_parallel.h>
#include <strata/kernels/factories.h>
#include <strata/testing/matchers.h>

#include <chrono>
#include <optional>
#include <stdexcept>
#include <thread>

#include "in_world.h"

// The last rank does something other than the rest.
namespace strata::distributed {
namespace {

class Discord : public ::testing::Test {
 protected:
  void SetUp() override {
    if (last == 0) {
      GTEST_SKIP() << "it takes two ranks; use mpirun";
    }
  }

  [[nodiscard]] auto FailsOver(std::string_view usual, std::string_view odd) const {
    return Fails<MismatchError>(
        fmt::format("rank 0 has {} where rank {} has {}", usual, last, odd));
  }

  std::optional<World> world{WorldOptions{.timeout_seconds = 60}};
  int64_t last = world->size() - 1;
  bool is_odd = world->rank() == last;
};

TEST_F(Discord, OverACallNamesWhatDiffersAndDoesNoHarm) {
  const Tensor x = ones({2, 3});
  EXPECT_THAT([&] { return is_odd ? all_gather(x) : all_reduce(x); },
              FailsOver("a call of distributed::all_reduce", "a call of distributed::all_gather"));
  EXPECT_THAT([&] { is_odd ? world->barrier() : (void)broadcast(x); },
              FailsOver("a call of distributed::broadcast", "a call of barrier"));
  EXPECT_THAT([&] { return all_gather(is_odd ? x.t() : x); },
              FailsOver("shape [2, 3]", "shape [3, 2]"));
  EXPECT_THAT([&] { return all_reduce(is_odd ? x.to(DType::int32) : x, ReduceOp::mean); },
              FailsOver("dtype float32", "dtype int32"));
  EXPECT_THAT([&] { return all_reduce(x, is_odd ? ReduceOp::max : ReduceOp::sum); },
              FailsOver("op=\"sum\"", "op=\"max\""));
  EXPECT_THAT([&] { return broadcast(x, is_odd ? 99 : 0); }, FailsOver("root=0", "root=99"));
  EXPECT_THAT(all_reduce(ones({})), HasValues(last + 1));
}

TEST_F(Discord, OverTheModelNamesTheFirstDifferenceAndChangesNothing) {
  const auto with = [&](void (*change)(nn::AnyModule&)) {
    return [this, change] {
      nn::AnyModule model;
      const Tensor a = model.add_parameter("a", full({2}, is_odd ? 1.0 : 0.0));
      model.add_parameter("b", ones({2}));
      if (is_odd) {
        change(model);
      }
      try {
        const DataParallel parallel(model);
      } catch (const MismatchError&) {
        EXPECT_THAT(a[0], HasValues(is_odd ? 1 : 0));
        throw;
      }
    };
  };
  const std::string b = "parameter 'b' of float32[2]";
  EXPECT_THAT(with([](nn::AnyModule& m) { m.parameter("b") = ones({3}).requires_grad_(); }),
              FailsOver(b, "parameter 'b' of float32[3]"));
  EXPECT_THAT(with([](nn::AnyModule& m) { m.to(DType::float64); }),
              FailsOver("parameter 'a' of float32[2]", "parameter 'a' of float64[2]"));
  EXPECT_THAT(with([](nn::AnyModule& m) { m.parameter("b").requires_grad_(false); }),
              FailsOver(b, b + " (frozen)"));
  EXPECT_THAT(with([](nn::AnyModule& m) { m.parameter("b") = m.parameter("a"); }),
              FailsOver(b, b + " (tied to 'a')"));
  EXPECT_THAT(with([](nn::AnyModule& m) { m.add_buffer("c", ones({1})); }),
              FailsOver("nothing more", "buffer 'c' of float32[1]"));
  EXPECT_THAT(with([](nn::AnyModule& m) { m.parameter("b") = Tensor(); }),
              FailsOver(b, "nothing more"));
}

TEST_F(Discord, OverNamesOptionsOrALaterChangeIsFoundToo) {
  nn::AnyModule renamed;
  renamed.add_parameter(is_odd ? "w" : "v", ones({2}));
  EXPECT_THAT([&] { return DataParallel(renamed); },
              FailsOver("parameter 'v' of float32[2]", "parameter 'w'"));

  nn::AnyModule model;
  model.add_parameter("a", ones({2}));
  EXPECT_THAT([&] { return DataParallel(model, {.bucket_bytes = is_odd ? 8 : 4}); },
              FailsOver("bucket_bytes=4", "bucket_bytes=8"));
  const DataParallel parallel(model);
  model.requires_grad_(!is_odd);
  EXPECT_THAT([&] { parallel.average_gradients(); }, Fails<MismatchError>("(frozen)"));
}

TEST_F(Discord, ARankThatLeavesEndsTheOthersCalls) {
  if (!is_odd) {
    const std::string reason = fmt::format("rank {} has left", last);
    EXPECT_THAT([] { return all_reduce(ones({2})); }, Fails<CommunicationError>(reason));
    EXPECT_THAT([&] { world->barrier(); }, Fails<CommunicationError>("used, since " + reason));
  }
}

TEST_F(Discord, ARankThatThrowsEndsTheOthersCalls) {
  world.reset();
  const auto run = [&] {
    const World inner;
    if (is_odd) {
      throw std::runtime_error("no such file");
    }
    inner.barrier();
  };
  EXPECT_THAT(run, Fails<std::exception>(is_odd ? "no such file" : "has left by an exception"));
}

TEST_F(Discord, ARankThatIsLateTimesTheOthersOutUntilANewWorld) {
  world.reset();
  world.emplace(WorldOptions{.timeout_seconds = 1});
  if (is_odd) {
    std::this_thread::sleep_for(std::chrono::seconds(3));
  } else {
    EXPECT_THAT([] { return all_reduce(ones({2})); }, Fails<CommunicationError>("within 1 s"));
    EXPECT_THAT([&] { world->barrier(); }, Fails<CommunicationError>("can no longer be used"));
  }
  world.emplace();
  EXPECT_THAT(all_reduce(ones({})), HasValues(last + 1));
}

}  // namespace
}  // namespace strata::distributed
