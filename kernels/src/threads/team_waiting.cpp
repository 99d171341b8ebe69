#include <omp.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "threads/team.h"

// An OpenMP thread spins while it waits, which is fastest on an idle machine. On a busy one it uses
// up its time slice that way, and the next loop waits milliseconds for it. OpenMP has no call that
// changes this, and reads its environment before Strata is loaded. But its runtimes stop spinning
// while they have more threads than there are cores (see GOMP_SPINCOUNT in libgomp's manual). So a
// few more threads are started, the *sleepers*, which do nothing.
//
// A smaller team would also help, but oneDNN would then sum in another order, and results would
// depend on the load.
namespace strata::cpu {
namespace {

// In seconds.
constexpr double load_check_interval = 0.05;
constexpr double shortest_sleep = 0.25;
constexpr double longest_sleep = 4;

/// A team that leaves more cores than this unused goes without sleepers.
constexpr int most_sleepers = 16;

constinit std::atomic<double> sleepers_end{0};
constinit std::atomic<double> sleepers_duration{0};
constinit std::atomic<int> sleepers_count{0};

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool user_chose_how_to_wait() {
  static const bool chose =
      std::ranges::any_of(std::array{"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"},
                          [](const char* name) { return std::getenv(name) != nullptr; });
  return chose;
}

/// Whether the calling thread has lost much time to others since it last asked.
bool has_shared_its_core(double now) {
  struct Usage {
    double taken_at = 0;
    double on_core = 0;
    double preemptions = 0;
  };
  const auto seconds = [](const timeval& time) {
    return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) * 1e-6);
  };
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  thread_local Usage latest;
  const Usage before =
      std::exchange(latest, {now, seconds(usage.ru_utime) + seconds(usage.ru_stime),
                             static_cast<double>(usage.ru_nivcsw)});
  const double elapsed = now - before.taken_at;
  // One that merely had nothing to do was off its core too, but was not forced off.
  return before.taken_at > sleepers_end && latest.on_core - before.on_core < 0.75 * elapsed &&
         latest.preemptions - before.preemptions > elapsed / load_check_interval;
}

/// OpenMP keeps the threads of a team until the thread that started them ends.
void* lead_sleepers(void* /*unused*/) {
  omp_set_dynamic(0);
#pragma omp parallel num_threads(sleepers_count.load())
  {
#pragma omp barrier  // The compiler would drop an empty region.
  }
  std::this_thread::sleep_for(std::chrono::duration<double>(sleepers_duration.load()));
  return nullptr;
}

/// Finding the cores still busy costs time, so they stay longer than any that have only just left.
void start_sleepers(int count, double now) {
  double last_end = sleepers_end;
  const double duration = now - last_end < 1
                              ? std::clamp(4 * sleepers_duration, shortest_sleep, longest_sleep)
                              : shortest_sleep;
  if (now < last_end || !sleepers_end.compare_exchange_strong(last_end, now + duration)) {
    return;  // Another team was first.
  }
  sleepers_duration = duration;
  sleepers_count = count;
  // Not std::thread, which throws: doing without them only costs time.
  if (pthread_t leader{}; pthread_create(&leader, nullptr, lead_sleepers, nullptr) == 0) {
    pthread_detach(leader);
  }
}

}  // namespace

void adapt_waiting_to_load(int threads) {
  thread_local double next_check = 0;
  const double now = steady_seconds();
  if (now < next_check || now < sleepers_end) {
    return;
  }
  next_check = now + load_check_interval;
  const int spare_cores = omp_get_num_procs() - threads;
  if (spare_cores < 0 || spare_cores > most_sleepers || user_chose_how_to_wait()) {
    return;
  }
  bool is_crowded = false;
#pragma omp parallel default(shared) reduction(|| : is_crowded)
  is_crowded = has_shared_its_core(now);
  if (is_crowded) {
    start_sleepers(spare_cores + 2, now);  // OpenMP does not count their leader.
  }
}

}  // namespace strata::cpu
