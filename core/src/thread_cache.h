#pragma once

#include <array>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

namespace strata::detail {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool reuses_memory = false;  // Reuse would hide use after free.
#else
inline constexpr bool reuses_memory = true;
#endif

/// Free lists of small blocks, one set for each thread, in size classes `Step` bytes apart. Blocks
/// are aligned to `Alignment` and come one by one from the system, so any thread may free any.
template <size_t Step, size_t Largest, size_t Alignment>
class ThreadCache {
 public:
  static constexpr size_t largest = Largest;

  /// Null if the system has no memory. `bytes` lies in [1, Largest].
  static void* allocate(size_t bytes) noexcept {
    const size_t index = class_of(bytes);
    if (Lists* const lists = lists_; lists != nullptr && lists->heads[index] != nullptr)
        [[likely]] {
      Block* const block = lists->heads[index];
      lists->heads[index] = block->next;
      lists->bytes -= size_of(index);
      return block;
    }
    return std::aligned_alloc(Alignment, size_of(index));
  }

  static void free(void* block, size_t bytes) noexcept {
    Lists* const lists = lists_ != nullptr ? lists_ : open_lists();
    if (lists == nullptr || lists->bytes >= byte_limit) [[unlikely]] {
      std::free(block);
      return;
    }
    const size_t index = class_of(bytes);
    lists->heads[index] = new (block) Block{lists->heads[index]};
    lists->bytes += size_of(index);
  }

 private:
  static constexpr size_t byte_limit = size_t{8} << 20;

  struct Block {
    Block* next;
  };

  struct Lists {
    Lists() { lists_ = this; }
    Lists(const Lists&) = delete;
    Lists& operator=(const Lists&) = delete;
    ~Lists() {
      lists_ = nullptr;
      closed_ = true;
      for (Block* block : heads) {
        while (block != nullptr) {
          std::free(std::exchange(block, block->next));
        }
      }
    }

    std::array<Block*, Largest / Step> heads{};
    size_t bytes = 0;
  };

  static size_t class_of(size_t bytes) { return (bytes - 1) / Step; }
  static size_t size_of(size_t index) { return (index + 1) * Step; }

  // Null once the thread has begun to exit, when other thread-local objects may still free blocks.
  [[gnu::noinline]] static Lists* open_lists() noexcept {
    if (reuses_memory && !closed_) {
      thread_local const std::unique_ptr<Lists> owner(new (std::nothrow) Lists);
    }
    return lists_;
  }

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Lists* lists_ = nullptr;
  static inline constinit thread_local bool closed_ = false;
};

}  // namespace strata::detail
