#include "queues.h"

#include <atomic>
#include <thread>
#include <utility>

namespace strata::test_backend {
namespace {

constexpr int polls_before_release = 1000;

std::atomic<uint64_t> pushes_to_all_queues{0};

}  // namespace

Queue::Queue(Device device) : device_(device) {
  std::thread([this] { work(); }).detach();
}

uint64_t Queue::push(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  latest_push_ = ++pushes_to_all_queues;
  return ++pushed_;
}

uint64_t Queue::end() {
  const std::scoped_lock lock(mutex_);
  return pushed_;
}

uint64_t Queue::latest_push() {
  const std::scoped_lock lock(mutex_);
  return latest_push_;
}

bool Queue::is_idle() {
  const std::scoped_lock lock(mutex_);
  return done_ == pushed_;
}

void Queue::release(uint64_t position) {
  polls_ = 0;
  if (position > released_) {
    released_ = position;
    was_released_.notify_one();
  }
}

void Queue::wait(uint64_t position) {
  std::unique_lock lock(mutex_);
  release(position);
  has_run_.wait(lock, [&] { return done_ >= position; });
  if (failure_) {
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

bool Queue::poll(uint64_t position) {
  const std::scoped_lock lock(mutex_);
  if (done_ < position && ++polls_ == polls_before_release) {
    release(position);
  }
  return done_ >= position;
}

void Queue::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    was_released_.wait(lock, [&] { return done_ < released_; });
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      task();
    } catch (...) {
      failure = std::current_exception();
    }
    task = nullptr;
    lock.lock();
    if (!failure_) {
      failure_ = std::move(failure);
    }
    ++done_;
    has_run_.notify_all();
  }
}

}  // namespace strata::test_backend
