#include "training/loader/feed.h"

#include <strata/kernels/parallel.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace strata::nn {

/// Makes batch after batch, across epochs, until one fails.
class AnyDataLoader::Feed::Worker {
 public:
  Worker(BatchMaker maker, BatchPlace first, int64_t depth)
      : maker_(std::move(maker)), depth_(depth), thread_([this, first] { run(first); }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Waits only for the example in hand.
  ~Worker() {
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  [[nodiscard]] bool is_left_behind_by_fork() const { return process_ != getpid(); }

  [[nodiscard]] Flat pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty() || failure_ != nullptr; });
    if (ready_.empty()) {
      std::rethrow_exception(failure_);
    }
    Flat batch = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify_all();
    return batch;
  }

 private:
  [[nodiscard]] bool wait_for_room() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_stopping_ || std::ssize(ready_) < depth_; });
    return !is_stopping_;
  }

  void run(BatchPlace place) {
    try {
      set_num_threads(1);  // The cores are for the training step.
      for (; wait_for_room(); place = maker_.after(place)) {
        Flat batch = maker_.make(place, is_stopping_);
        const std::scoped_lock lock(mutex_);
        ready_.push_back(std::move(batch));
        changed_.notify_all();
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  BatchMaker maker_;
  int64_t depth_;
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Flat> ready_;
  /// Of the batch that follows those.
  std::exception_ptr failure_;
  std::atomic<bool> is_stopping_ = false;
  /// Last, since it uses the others.
  std::thread thread_;
};

AnyDataLoader::Feed::Feed(BatchMaker maker, int64_t prefetch)
    : maker_(std::move(maker)), prefetch_(prefetch) {}

AnyDataLoader::Feed::~Feed() { stop(); }

void AnyDataLoader::Feed::stop() {
  if (worker_ && worker_->is_left_behind_by_fork()) {
    // Its thread is not here to be joined, and may have held its lock.
    [[maybe_unused]] const Worker* const abandoned = worker_.release();
  }
  worker_.reset();
}

AnyDataLoader::Flat AnyDataLoader::Feed::take(BatchPlace place) {
  if (prefetch_ == 0) {
    return maker_.make(place);
  }
  if (!worker_ || place != expected_ || worker_->is_left_behind_by_fork()) {
    stop();
    worker_ = std::make_unique<Worker>(maker_, place, prefetch_);
  }
  expected_ = maker_.after(place);
  try {
    return worker_->pop();
  } catch (...) {
    stop();
    throw;
  }
}

}  // namespace strata::nn
