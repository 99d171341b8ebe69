#pragma once

#include <strata/core/allocator.h>

#include <cstddef>
#include <functional>
#include <new>
#include <type_traits>

#pragma GCC visibility push(default)

// A call must fit a stack of 64 KiB, which is what a fiber or a coroutine often has. So no frame
// holds more than a few KiB, and libraries that need more run on another stack.
namespace strata::detail {

inline constexpr size_t max_scratch_bytes = size_t{128} << 10;

/// Blocks from free lists that belong to the calling thread. Throws std::bad_alloc.
[[nodiscard]] void* allocate_scratch(size_t bytes);
void free_scratch(void* block, size_t bytes) noexcept;

/// A local variable that is too large for the stack. It costs a few instructions more than one.
template <class T>
class Scratch {
  static_assert(sizeof(T) <= max_scratch_bytes && alignof(T) <= storage_alignment);
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  /// Leaves arrays of numbers uninitialised.
  Scratch() : value_(new (allocate_scratch(sizeof(T))) T) {}
  ~Scratch() { free_scratch(value_, sizeof(T)); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

/// Whether the caller's stack is known to have room for any library that Strata calls.
[[nodiscard]] bool has_large_stack();

/// Whether `address` is known to lie on this thread's stack, in a call that `frame` has made.
[[nodiscard]] bool is_in_deeper_frame(const void* address, const void* frame);

/// Calls `function` on this thread, but on a stack from the heap. Exceptions pass through.
void call_on_new_stack(const std::function<void()>& function);

/// Calls `function`, on a new stack unless the caller's is large.
template <class Function>
void with_large_stack(const Function& function) {
  if (has_large_stack()) {
    function();
  } else {
    call_on_new_stack(std::cref(function));
  }
}

}  // namespace strata::detail

#pragma GCC visibility pop
