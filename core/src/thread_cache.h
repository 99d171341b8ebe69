#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "memory_reuse.h"

namespace strata::detail {

/// Whether a thread that has no free lists yet is given some.
inline constinit std::atomic<bool> threads_keep_blocks{true};

template <size_t Alignment>
void delete_block(void* block) noexcept {
  ::operator delete(block, std::align_val_t{Alignment});
}

/// Free lists of small blocks, one set for each thread. The size classes are `Step` bytes apart,
/// and end at `Largest`. Blocks come one by one from `operator new`, so any thread may free any.
/// A thread keeps `Limit` bytes at most, and gives the rest to `Release`.
template <size_t Step, size_t Largest, size_t Alignment, size_t Limit = size_t{8} << 20,
          void (*Release)(void*) noexcept = delete_block<Alignment>>
class ThreadCache {
 public:
  static constexpr size_t largest = Largest;

  /// A block that this thread has freed, or null. `bytes` lies in [1, Largest], here and below.
  static void* reuse(size_t bytes) noexcept {
    const size_t index = class_of(bytes);
    Lists& lists = *lists_;
    Block* const block = lists.heads[index];
    if (block != nullptr) [[likely]] {
      lists.heads[index] = block->next;
      lists.room += size_of(index);
    }
    return block;
  }

  /// Null if the system has no memory.
  static void* allocate(size_t bytes) noexcept {
    const size_t size = may_reuse_memory() ? size_of(class_of(bytes)) : bytes;
    return ::operator new(size, alignment, std::nothrow);
  }

  static void free(void* block, size_t bytes) noexcept {
    if (!keep(block, class_of(bytes))) [[unlikely]] {
      free_without_room(block, class_of(bytes));
    }
  }

  /// Until the matching `resume`, this thread neither reuses blocks nor keeps them.
  static void suspend() noexcept {
    if (closed_++ == 0) {
      suspended_ = std::exchange(lists_, &no_lists_);
    }
  }

  static void resume() noexcept {
    if (--closed_ == 0) {
      lists_ = suspended_;
    }
  }

 private:
  static constexpr std::align_val_t alignment{Alignment};
  static constexpr size_t classes = (Largest + Step - 1) / Step;
  static constexpr size_t shortfall = (classes * Step) - Largest;

  // A block may be a whole object, whose first word it stands in for.
  struct [[gnu::may_alias]] Block {
    Block* next;
  };

  struct Lists {
    std::array<Block*, classes> heads{};
    /// How many more bytes they may hold.
    size_t room = 0;
  };

  struct OwnLists : Lists {
    OwnLists() : Lists{.room = Limit} { lists_ = this; }
    OwnLists(const OwnLists&) = delete;
    OwnLists& operator=(const OwnLists&) = delete;
    ~OwnLists() {
      lists_ = &no_lists_;
      ++closed_;
      for (Block* block : this->heads) {
        while (block != nullptr) {
          Release(std::exchange(block, block->next));
        }
      }
    }
  };

  static size_t class_of(size_t bytes) { return (bytes - 1 + shortfall) / Step; }
  static size_t size_of(size_t index) { return ((index + 1) * Step) - shortfall; }

  static bool keep(void* block, size_t index) noexcept {
    Lists& lists = *lists_;
    if (lists.room < size_of(index)) [[unlikely]] {
      return false;
    }
    lists.room -= size_of(index);
    lists.heads[index] = new (block) Block{lists.heads[index]};
    return true;
  }

  [[gnu::noinline]] static void free_without_room(void* block, size_t index) noexcept {
    // Other thread-local objects may still free blocks once the thread has begun to exit.
    if (closed_ == 0 && threads_keep_blocks.load(std::memory_order_relaxed) && may_reuse_memory()) {
      thread_local const std::unique_ptr<OwnLists> owner(new (std::nothrow) OwnLists);
    }
    if (!keep(block, index)) {
      Release(block);
    }
  }

  /// Empty and without room, so never written. It spares each call a test for having no lists.
  static Lists no_lists_;
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Lists* lists_ =
      &no_lists_;
  static inline constinit thread_local int closed_ = 0;
  static inline constinit thread_local Lists* suspended_ = nullptr;
};

template <size_t Step, size_t Largest, size_t Alignment, size_t Limit,
          void (*Release)(void*) noexcept>
constinit typename ThreadCache<Step, Largest, Alignment, Limit, Release>::Lists
    ThreadCache<Step, Largest, Alignment, Limit, Release>::no_lists_;

}  // namespace strata::detail
