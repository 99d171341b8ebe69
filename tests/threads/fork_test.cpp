#include <gmock/gmock.h>
#include <strata/nn/data_loader.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "threads/parallel_work.h"

namespace strata {
namespace {

/// False also if the child hangs.
bool holds_in_a_child(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, ChildAndGrandchildOfAnyThreadComputeWithATeam) {
  const ParallelWork work;
  const auto is_right = [&] { return work.faults().empty(); };
  std::async(std::launch::async, [&] {
    set_num_threads(2);
    EXPECT_TRUE(is_right());
    EXPECT_TRUE(holds_in_a_child([&] { return is_right() && holds_in_a_child(is_right); }));
    EXPECT_TRUE(is_right());
  }).get();
}

TEST(Fork, LeavesNoLockHeldThatAnotherThreadHad) {
  const Tensor w = ones({4, 2, 3}).requires_grad_();
  const auto take_many_locks = [&](int64_t length) {
    const Tensor y = conv1d(rand({1, 2, length}) + 1, w);
    sum(y).backward();
    return amin(y).item<float>() >= 6;
  };
  ASSERT_TRUE(take_many_locks(1000));
  const std::jthread other([&](const std::stop_token& stop) {
    for (int64_t length = 0; !stop.stop_requested(); ++length) {
      (void)take_many_locks(1001 + (length % 500));
    }
  });
  for (int trial = 0; trial < 20; ++trial) {
    ASSERT_TRUE(holds_in_a_child([&] {
      Library lib("forked");
      lib.define("f(Tensor x) -> Tensor");
      return take_many_locks(1000);
    }));
  }
}

TEST(Fork, ALoaderThatFetchesAheadGoesOnInBothProcesses) {
  const auto own_index = [](int64_t index) { return tensor(index); };
  std::optional loader = nn::DataLoader(100, own_index, {.prefetch = 2});
  for (int64_t index = 0; index < 10; ++index) {
    ASSERT_EQ(loader->next().item<int64_t>(), index);
    ASSERT_TRUE(holds_in_a_child([&] {
      const bool is_right = index % 2 == 0 || loader->next().item<int64_t>() == index + 1;
      loader.reset();
      return is_right;
    }));
  }
}

}  // namespace
}  // namespace strata
