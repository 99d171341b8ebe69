#include "reclaim.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

namespace strata::detail {
namespace {

struct Retired {
  uint64_t epoch;
  std::unique_ptr<const Table> table;
};

struct Reclaimer {
  std::mutex mutex;
  std::vector<const std::atomic<uint64_t>*> readers;
  /// Oldest first.
  std::list<Retired> retired;
};

Reclaimer& reclaimer() {
  static Reclaimer& instance = *new Reclaimer;  // Never destroyed: threads may outlive main.
  return instance;
}

struct ReaderEntry {
  ReaderEntry() {
    const std::scoped_lock lock(reclaimer().mutex);
    reclaimer().readers.push_back(&thread_state.reading_since);
  }
  ReaderEntry(const ReaderEntry&) = delete;
  ReaderEntry& operator=(const ReaderEntry&) = delete;
  ~ReaderEntry() {
    const std::scoped_lock lock(reclaimer().mutex);
    std::erase(reclaimer().readers, &thread_state.reading_since);
  }
};

}  // namespace

constinit std::atomic<uint64_t> table_epoch{1};

void register_reader() {
  thread_local const ReaderEntry entry;
  thread_state.is_known_reader = true;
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
