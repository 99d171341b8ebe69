#include "reclaim.h"

#ifdef __linux__
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <pthread.h>
#include <strata/core/detail/mutex.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

namespace strata::detail {
namespace {

#ifdef __linux__
bool can_fence_others() {
  static const bool can =
      syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
  return can;
}

/// Has every running thread of the process pass a memory fence. False if the system refuses.
bool fence_others() { return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0; }
#else
bool can_fence_others() { return false; }
bool fence_others() { return false; }
#endif

struct Retired {
  uint64_t epoch;
  std::unique_ptr<const Table> table;
};

struct Reclaimer {
  Mutex mutex;
  std::vector<const std::atomic<uint64_t>*> readers;
  /// Oldest first.
  std::list<Retired> retired;
};

Reclaimer& reclaimer() {
  static Reclaimer& instance = *new Reclaimer;  // Never destroyed: threads may outlive main.
  return instance;
}

void remove_reader(void* /*state*/) {
  const std::scoped_lock lock(reclaimer().mutex);
  std::erase(reclaimer().readers, &thread_state.reading_since);
  thread_state.is_fenced_by_writers = false;
}

/// A forked child has no other threads, and may unmap their stacks.
void forget_other_readers() {
  std::erase_if(reclaimer().readers,
                [](const auto* reader) { return reader != &thread_state.reading_since; });
}

/// Lists this thread among the readers until it exits. A key's destructor runs after those of all
/// thread-local objects, which may well call operators.
void add_reader() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    if (pthread_key_create(&created, remove_reader) != 0) {
      throw std::bad_alloc();
    }
    (void)reclaimer();  // The child's handler must not be the first to ask for it.
    at_fork(nullptr, forget_other_readers);
    return created;
  }();
  if (pthread_getspecific(key) != nullptr) {
    return;
  }
  const std::scoped_lock lock(reclaimer().mutex);
  auto& readers = reclaimer().readers;
  readers.push_back(&thread_state.reading_since);
  if (pthread_setspecific(key, &thread_state) != 0) {
    readers.pop_back();
    throw std::bad_alloc();
  }
}

}  // namespace

constinit std::atomic<uint64_t> table_epoch{1};

void announce_with_fence() {
  add_reader();
  thread_state.is_fenced_by_writers = can_fence_others();
  thread_state.reading_since.store(table_epoch.load());
}

void publish(OpRecord& op, std::unique_ptr<const Table> table) {
  const std::scoped_lock lock(reclaimer().mutex);
  Retired& old = reclaimer().retired.emplace_back();
  old.table.reset(op.table.exchange(table.release()));
  old.epoch = table_epoch.fetch_add(1);
}

void reclaim_tables() {
  std::list<Retired> unused;  // Declared first, so destroyed after the lock is released.
  Reclaimer& state = reclaimer();
  const std::scoped_lock lock(state.mutex);
  const bool has_other_readers = std::ranges::any_of(
      state.readers, [](const auto* reader) { return reader != &thread_state.reading_since; });
  if (has_other_readers && can_fence_others() && !fence_others()) {
    return;  // An announcement may be on its way, so the tables wait for a later try.
  }
  uint64_t oldest = UINT64_MAX;
  for (const std::atomic<uint64_t>* reader : state.readers) {
    if (const uint64_t since = reader->load(); since != 0) {
      oldest = std::min(oldest, since);
    }
  }
  const auto in_use =
      std::ranges::find_if(state.retired, [&](const Retired& old) { return old.epoch >= oldest; });
  unused.splice(unused.end(), state.retired, state.retired.begin(), in_use);
}

}  // namespace strata::detail
