#include <strata/core/detail/mutex.h>
#include <strata/core/shape_env.h>
#include <strata/modes/memory_counter.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

namespace strata {

class MemoryCounter::Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  /// Counts what `storage` holds beyond the `before` bytes that it had when this first saw it.
  void count(const Storage& storage, SymInt before) {
    const std::scoped_lock lock(mutex_);
    const void* const address = storage.impl();
    const auto [entry, is_new] = entries_.try_emplace(address, Entry{.base = before, .bytes = 0});
    if (is_new) {
      storage.on_release([ledger = weak_from_this(), address] {
        if (const auto alive = ledger.lock()) {
          alive->release(address);
        }
      });
    }
    const SymInt bytes = storage.sym_bytes() - entry->second.base;
    live_ = settled() + bytes - std::exchange(entry->second.bytes, bytes);
    peak_ = sym_max(peak_, live_);
    if (!env_) {
      env_ = ShapeEnv::of(bytes);
    }
  }

  SymInt live() {
    const std::scoped_lock lock(mutex_);
    return settled();
  }

  SymInt peak() {
    const std::scoped_lock lock(mutex_);
    return peak_;
  }

 private:
  struct Entry {
    SymInt base;
    SymInt bytes;
  };

  /// Only sets the bytes aside: this may be a thread that must not compute with their symbols.
  void release(const void* address) {
    const std::scoped_lock lock(mutex_);
    released_.push_back(entries_.extract(address).mapped().bytes);
  }

  SymInt settled() {
    for (; !released_.empty(); released_.pop_back()) {
      live_ -= released_.back();
    }
    return live_;
  }

  detail::Mutex mutex_;
  std::unordered_map<const void*, Entry> entries_;
  std::vector<SymInt> released_;
  SymInt live_;
  SymInt peak_;
  /// Keeps the symbols in the counts alive.
  std::optional<ShapeEnv> env_;
};

MemoryCounter::MemoryCounter() : ledger_(std::make_shared<Ledger>()) {}

Values MemoryCounter::handle(const Op& op, Arguments args) {
  std::vector<std::pair<Storage, SymInt>> given;
  for_each_tensor(args, [&](const Tensor& tensor) {
    given.emplace_back(tensor.storage(), tensor.storage().sym_bytes());
  });
  Values results = op.call(args);

  for (const auto& [storage, before] : given) {
    if (storage.sym_bytes().word() != before.word()) {
      ledger_->count(storage, before);
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    // Storages alone do not tell: a fake view of a real tensor lies on a stand-in.
    const bool is_alias = op.has_tag(Tag::hides_view) || op.schema().aliased_argument(i);
    for_each_tensor(Arguments(results).subspan(i, 1), [&](const Tensor& result) {
      const auto is_beneath = [&](const auto& entry) { return entry.first == result.storage(); };
      if (op.has_tag(Tag::adopts_constant) ||
          (!is_alias && std::ranges::none_of(given, is_beneath))) {
        ledger_->count(result.storage(), 0);
      }
    });
  }
  return results;
}

SymInt MemoryCounter::live_bytes() const { return ledger_->live(); }
SymInt MemoryCounter::peak_bytes() const { return ledger_->peak(); }

}  // namespace strata
