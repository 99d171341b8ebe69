#pragma once

#include <strata/core/error.h>
#include <strata/core/stream.h>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace strata::opchecking {

/// The job that a sandbox ran ended with a signal, or ran out of time.
class Crash : public Error {
 public:
  using Error::Error;
};

/// Runs jobs that may crash, in a clean dispatch state, with guarded memory and one thread.
///
/// They run on a thread of its own. If that or one of its team crashes, it is put to sleep for good
/// and the next job gets a new one. A child process would be tidier after a crash, but it would
/// break right kernels: a pool of threads, a driver or MPI does not survive `fork`.
///
/// A process has one sandbox at a time, and a second waits for the first.
class Sandbox {
 public:
  /// Jobs see the caller's current streams on `devices`. With `stays_on_thread` they run on the
  /// caller's thread. A crash there ends the process, as does one that leaves the heap locked, once
  /// `last_words` has been printed.
  Sandbox(const std::vector<Device>& devices, bool stays_on_thread,
          std::function<std::string()> last_words);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  /// Throws what `job` does, or Crash. After a crash, what the job had on its stack is still there.
  void run(const std::function<void()>& job,
           std::optional<std::chrono::seconds> limit = std::nullopt);

  struct Worker;

 private:
  void abandon_worker();

  std::unique_lock<std::recursive_mutex> only_one_;
  std::vector<Stream> streams_;
  bool stays_on_thread_;
  std::function<std::string()> last_words_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace strata::opchecking
