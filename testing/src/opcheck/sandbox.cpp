#include "sandbox.h"

#include <pthread.h>
#include <semaphore.h>
#include <strata/core/allocator_scope.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/parallel.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstring>
#include <future>
#include <list>
#include <thread>
#include <utility>

#include "guarded_memory.h"
#include "interruptions.h"

namespace strata::opchecking {
namespace {

/// A signal handler may post to it, which it may not do to the standard library's.
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, 0, 0); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() { sem_destroy(&semaphore_); }

  void post() { sem_post(&semaphore_); }

  /// False if `limit` passes first.
  bool wait(std::optional<std::chrono::nanoseconds> limit = std::nullopt) {
    using std::chrono::system_clock;
    const auto end =
        system_clock::now().time_since_epoch() + limit.value_or(system_clock::duration());
    const timespec when{.tv_sec = end.count() / 1'000'000'000,
                        .tv_nsec = end.count() % 1'000'000'000};
    while ((limit ? sem_timedwait(&semaphore_, &when) : sem_wait(&semaphore_)) != 0) {
      if (errno != EINTR) {
        return false;
      }
    }
    return true;
  }

 private:
  sem_t semaphore_{};
};

/// What each job runs under.
class JobScope {
 public:
  explicit JobScope(const std::vector<Stream>& streams) {
    for (const Stream stream : streams) {
      streams_.emplace_front(stream);  // A list is destroyed from its front.
    }
  }

 private:
  CleanStateScope clean_;
  AllocatorScope guarded_{Key::cpu, guarded_allocator()};
  ForceThreads alone_{1};
  std::list<StreamScope> streams_;
};

}  // namespace

struct Sandbox::Worker {
  void serve(const std::vector<Stream>& streams);
  [[gnu::noinline]] void run_jobs(const std::vector<Stream>& streams);

  std::thread thread;
  Semaphore has_job;
  Semaphore has_ended;
  /// Null to have the thread end.
  const std::function<void()>* job = nullptr;
  std::exception_ptr failure;
  std::atomic<int> signal = 0;
  /// Of a fault on a page. The processor gives none for other faults.
  std::optional<const void*> address;
  /// From the thread's own heap, and too large to be freed without taking its lock.
  std::vector<char> heap_probe;
  std::atomic<bool> is_asleep = false;
};

namespace {

constexpr std::array fatal_signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
constexpr std::string_view worker_prefix = "opcheck ";

std::array<struct sigaction, NSIG> earlier_actions;
int handler_users = 0;
/// The one that has a job.
std::atomic<Sandbox::Worker*> busy_worker = nullptr;
thread_local Sandbox::Worker* this_worker = nullptr;
/// Set while a job runs on its caller's thread.
std::atomic<const std::function<std::string()>*> job_on_own_thread = nullptr;
/// How many workers have been abandoned. A worker has this in its name, which threads that it
/// starts inherit. That tells the stragglers of a crashed team from all other threads.
std::atomic<int> generation = 0;

bool is_straggler() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  int own = generation;
  if (std::string_view(name.data()).starts_with(worker_prefix)) {
    std::from_chars(name.data() + worker_prefix.size(), name.data() + name.size(), own);
  }
  return own < generation;
}

[[noreturn]] void sleep_for_good() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  while (true) {
    pause();
  }
}

bool was_writing([[maybe_unused]] const void* context) {
#ifdef __x86_64__
  return (static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2) != 0;
#else
  return false;
#endif
}

void announce_crash(const std::function<std::string()>& describe_job) {
  fmt::print(stderr, "opcheck: crashed on {}\n", describe_job());
}

void on_fatal_signal(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;
  if (is_straggler()) {
    sleep_for_good();
  }
  if (signal == SIGSEGV && is_fault && absorb_fault(info->si_addr, was_writing(context))) {
    return;
  }
  if (Sandbox::Worker* const worker = busy_worker; worker != nullptr && info->si_code != SI_USER) {
    if (int none = 0; worker->signal.compare_exchange_strong(none, signal)) {
      worker->address =
          is_fault && info->si_code != SI_KERNEL ? std::optional(info->si_addr) : std::nullopt;
    }
    worker->is_asleep = worker->is_asleep || worker == this_worker;
    worker->has_ended.post();
    sleep_for_good();
  }
  sigaction(signal, &earlier_actions.at(signal), nullptr);
  if (const auto* const job = job_on_own_thread.exchange(nullptr)) {
    announce_crash(*job);  // Not safe in a handler, but the process is ending.
  }
  if (!is_fault || signal == SIGTRAP) {
    (void)raise(signal);  // A faulting instruction raises it again by itself.
  }
}

void add_handler_user() {
  struct sigaction action{};
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : fatal_signals) {
    struct sigaction earlier{};
    sigaction(signal, &action, &earlier);
    if (earlier.sa_sigaction != on_fatal_signal) {
      earlier_actions.at(signal) = earlier;
    }
  }
  ++handler_users;
}

void remove_handler_user() {
  if (--handler_users == 0 && generation == 0) {  // A straggler may crash at any time.
    for (const int signal : fatal_signals) {
      sigaction(signal, &earlier_actions.at(signal), nullptr);
    }
  }
}

std::string describe_crash(int signal, std::optional<const void*> address) {
  switch (signal) {
    case SIGSEGV:
    case SIGBUS:
      if (!address) {
        return "it crashed on a misaligned vector access, or on a wild pointer such as an overrun "
               "of a buffer on the stack leaves";
      }
      return reinterpret_cast<uintptr_t>(*address) < 65536
                 ? "it crashed on a null pointer, such as the data of an empty tensor or vector"
                 : fmt::format("it crashed on an invalid address, {}", *address);
    case SIGFPE: return "it crashed on an integer division by zero, or one that overflows";
    case SIGABRT:
      return "it crashed by calling abort, as a failed assertion does, or an exception that leaves "
             "a parallel region, or malloc when a buffer from `new` has been overrun";
    default: return "it crashed on a trap or an illegal instruction";
  }
}

std::recursive_mutex& sandbox_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

}  // namespace

void Sandbox::Worker::serve(const std::vector<Stream>& streams) {
  this_worker = this;
  pthread_setname_np(pthread_self(), fmt::format("{}{}", worker_prefix, generation.load()).c_str());
  // So that the handler can run when the kernel has used up the stack.
  std::vector<char> spare_stack(size_t{128} << 10);
  const stack_t spare{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  stack_t earlier{};
  sigaltstack(&spare, &earlier);
  heap_probe.resize(4096);
  // Thread-local variables lie above the stack, out of reach of a buffer that overruns into this.
  std::array<char, size_t{2} << 20> buffer_zone;
  static_cast<volatile char&>(buffer_zone[0]) = 0;
  run_jobs(streams);
  sigaltstack(&earlier, nullptr);
}

void Sandbox::Worker::run_jobs(const std::vector<Stream>& streams) {
  while (has_job.wait() && job != nullptr) {
    try {
      const JobScope scope(streams);
      (*job)();
    } catch (...) {
      failure = std::current_exception();
    }
    has_ended.post();
  }
}

Sandbox::Sandbox(const std::vector<Device>& devices, bool stays_on_thread,
                 std::function<std::string()> describe_job)
    : only_one_(sandbox_mutex()),
      stays_on_thread_(stays_on_thread),
      describe_job_(std::move(describe_job)) {
  for (const Device device : devices) {
    streams_.push_back(current_stream(device));
  }
  set_memory_settings({});
  add_handler_user();
}

Sandbox::~Sandbox() {
  if (worker_) {
    worker_->job = nullptr;
    worker_->has_job.post();
    worker_->thread.join();
  }
  set_memory_settings({});
  trim_guarded_memory();
  remove_handler_user();
}

void Sandbox::run(const std::function<void()>& job, std::optional<std::chrono::seconds> limit) {
  if (stays_on_thread_) {
    const JobScope scope(streams_);
    job_on_own_thread = &describe_job_;
    const std::shared_ptr<void> forget(nullptr, [](void*) { job_on_own_thread = nullptr; });
    job();
    return;
  }
  if (!worker_) {
    auto worker = std::make_unique<Worker>();
    worker->thread = std::thread(&Worker::serve, worker.get(), streams_);
    worker_ = std::move(worker);
  }
  Worker& worker = *worker_;
  worker.job = &job;
  busy_worker = &worker;
  worker.has_job.post();
  const bool is_in_time = worker.has_ended.wait(limit);
  if (const int signal = worker.signal; signal != 0 || !is_in_time) {
    if (!limit) {
      announce_crash(
          describe_job_);  // At once, as the kernel may have wrecked more than its thread.
    }
    abandon_worker();
    throw Crash(is_in_time ? describe_crash(signal, worker.address) : "it ran out of time");
  }
  busy_worker = nullptr;
  if (worker.failure) {
    std::rethrow_exception(std::exchange(worker.failure, nullptr));
  }
}

void Sandbox::abandon_worker() {
  Worker& worker = *worker_.release();  // Its thread never ends.
  if (!worker.is_asleep) {
    // One of its team crashed. It gets the time to reach the place where it waits for that one, and
    // so holds no lock when it is stopped.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    pthread_kill(worker.thread.native_handle(), SIGABRT);
    while (!worker.is_asleep && worker.has_ended.wait(std::chrono::seconds(1))) {
    }
  }
  ++generation;
  Interruptions::stop();
  busy_worker = nullptr;
  // malloc aborts with its lock held when it finds the heap overrun. Whoever next freed a block of
  // that heap would wait for ever.
  std::promise<void> probed;
  const std::future<void> is_sound = probed.get_future();
  std::thread([&worker, probed = std::move(probed)]() mutable {
    std::vector<char>().swap(worker.heap_probe);
    set_memory_settings({});
    probed.set_value();
  }).detach();
  if (is_sound.wait_for(std::chrono::seconds(5)) != std::future_status::ready) {
    (void)std::fputs("opcheck: malloc has found its memory overrun, so the program cannot go on\n",
                     stderr);
    std::abort();
  }
}

}  // namespace strata::opchecking
