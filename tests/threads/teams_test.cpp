#include <gmock/gmock.h>
#include <omp.h>
#include <strata/kernels/detail/cpu_quota.h>

#include <future>

#include "scratch_folder.h"
#include "threads/parallel_work.h"

// CMakeLists.txt also runs these under OMP_THREAD_LIMIT, which no call can set.
namespace strata {
namespace {

using ::testing::IsEmpty;

/// OpenMP's settings end with the thread.
template <class F>
void on_a_new_thread(const F& f) {
  std::async(std::launch::async, f).get();
}

TEST(Teams, MayBeSmallerThanWasAskedFor) {
  const ParallelWork work;
  on_a_new_thread([&] {
    set_num_threads(3);
    EXPECT_EQ(num_threads(), std::min(3, omp_get_thread_limit()));
    EXPECT_THAT(work.faults(), IsEmpty());
  });
}

TEST(Teams, MayBeLeftToOpenMp) {
  const ParallelWork work;
  on_a_new_thread([&] {
    const int more_than_granted = omp_get_num_procs() + 1;
    set_num_threads(more_than_granted);
    omp_set_dynamic(1);
    EXPECT_THAT(work.faults(), IsEmpty());
    EXPECT_NE(omp_get_dynamic(), 0);
    EXPECT_EQ(omp_get_max_threads(), more_than_granted);
  });
}

TEST(Teams, MayBeForbidden) {
  const ParallelWork work;
  on_a_new_thread([&] {
    const int levels = omp_get_max_active_levels();
    set_num_threads(2);
    omp_set_max_active_levels(0);
    EXPECT_EQ(num_threads(), 1);
    EXPECT_THAT(work.faults(), IsEmpty());
    omp_set_max_active_levels(levels);
  });
}

TEST(Teams, OfTheCallerMayCallOperators) {
  const ParallelWork work;
  on_a_new_thread([&] {
    const int levels = omp_get_max_active_levels();
    set_num_threads(2);
    omp_set_max_active_levels(2);
    for (const int members : {1, 2}) {
#pragma omp parallel num_threads(members)
      EXPECT_THAT(work.faults(), IsEmpty());
    }
    omp_set_max_active_levels(levels);
    parallel_for(2, 1, [&](int64_t, int64_t) { EXPECT_THAT(work.faults(), IsEmpty()); });
  });
}

class CpuQuota : public ::testing::Test {
 protected:
  void describe(const std::string& groups, const std::string& mounts) const {
    root.write("proc/self/cgroup", groups);
    root.write("proc/self/mountinfo", "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
  }

  [[nodiscard]] std::optional<int> quota() const { return detail::cpu_quota(root.path()); }

  ScratchFolder root;
};

TEST_F(CpuQuota, IsTheLeastOfAGroupAndThoseAboveIt) {
  describe("0::/pods/a:b/c\n", "30 21 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  root.write("sys/fs/cgroup/pods/a:b/c/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  root.write("sys/fs/cgroup/pods/a:b/c/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota(), 8);
  root.write("sys/fs/cgroup/pods/cpu.max", "125000 50000\n");
  EXPECT_EQ(quota(), 3);
}

TEST_F(CpuQuota, IsFoundAtTheTopOfAContainersOwnHierarchy) {
  describe("0::/\n", "30 21 0:26 / /my\\040groups rw - cgroup2 cgroup2 rw\n");
  root.write("my groups/cpu.max", "10000 100000\n");
  EXPECT_EQ(quota(), 1);
}

TEST_F(CpuQuota, IsFoundInVersion1UnderAMountOfPartOfTheHierarchy) {
  describe("5:cpuset:/x\n4:cpu,cpuacct:/docker/abc/job\n0::/\n",
           "31 21 0:27 / /sets rw - cgroup cgroup rw,cpuset\n"
           "32 21 0:28 /docker/ab /other rw - cgroup cgroup rw,cpu,cpuacct\n"
           "33 21 0:28 /docker/abc /cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  const auto limit = [&](const std::string& folder, const char* microseconds) {
    root.write(folder + "/cpu.cfs_quota_us", microseconds);
    root.write(folder + "/cpu.cfs_period_us", "100000\n");
  };
  limit("sets", "100000\n");
  limit("other", "100000\n");
  limit("cpu", "400000\n");
  limit("cpu/job", "-1\n");
  EXPECT_EQ(quota(), 4);
  limit("cpu/job", "200000\n");
  EXPECT_EQ(quota(), 2);
}

TEST_F(CpuQuota, IsAbsentWithoutControlGroups) {
  EXPECT_EQ(quota(), std::nullopt);
  describe("nonsense", "30 - cgroup2\n");
  EXPECT_EQ(quota(), std::nullopt);
}

}  // namespace
}  // namespace strata
