#include <pthread.h>
#include <strata/core/detail/deep_stack.h>
#include <strata/core/detail/stack.h>
#include <strata/core/storage.h>
#include <ucontext.h>

#include <cstdint>
#include <exception>

#include "thread_cache.h"

namespace strata::detail {
namespace {

using ScratchBlocks = ThreadCache<8192, max_scratch_bytes, storage_alignment>;

/// oneDNN's matrix product for AVX-512 packs 72 KiB of an operand on the stack.
constexpr size_t large_stack_bytes = size_t{256} << 10;

struct StackBounds {
  uintptr_t lowest = 0;
  size_t bytes = 0;
};

/// Empty if the system does not say.
StackBounds find_thread_stack() {
  void* lowest = nullptr;
  size_t bytes = 0;
  if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
  }
  return {reinterpret_cast<uintptr_t>(lowest), bytes};
}

const StackBounds& thread_stack() {
  thread_local const StackBounds stack = find_thread_stack();
  return stack;
}

struct CallOnNewStack {
  const std::function<void()>* function;
  std::exception_ptr failure;
};

/// `makecontext` can pass only ints.
thread_local CallOnNewStack* starting_call = nullptr;

void enter_new_stack() {
  CallOnNewStack& call = *starting_call;
  try {
    (*call.function)();
  } catch (...) {
    call.failure = std::current_exception();
  }
}

bool has_stack_of(size_t bytes) {
  const StackBounds& stack = thread_stack();
  // A fiber's frames lie outside the thread's stack.
  const uintptr_t room = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stack.lowest;
  return room >= bytes && room < stack.bytes;
}

void call_on_stack_of(size_t bytes, const std::function<void()>& function) {
  const Storage stack = Storage::allocate(bytes);
  CallOnNewStack call{&function, nullptr};
  ucontext_t caller{};
  ucontext_t callee{};
  getcontext(&callee);
  callee.uc_stack.ss_sp = stack.borrowed_data();
  callee.uc_stack.ss_size = bytes;
  callee.uc_link = &caller;
  makecontext(&callee, enter_new_stack, 0);
  starting_call = &call;
  swapcontext(&caller, &callee);
  starting_call = nullptr;
  if (call.failure) {
    std::rethrow_exception(call.failure);
  }
}

}  // namespace

void* allocate_scratch(size_t bytes) {
  void* block = ScratchBlocks::reuse(bytes);
  if (block == nullptr) [[unlikely]] {
    block = ScratchBlocks::allocate(bytes);
    if (block == nullptr) {
      throw std::bad_alloc();
    }
  }
  return block;
}

void free_scratch(void* block, size_t bytes) noexcept { ScratchBlocks::free(block, bytes); }

bool has_large_stack() { return has_stack_of(large_stack_bytes); }

bool is_in_deeper_frame(const void* address, const void* frame) {
  // The bounds of a stack that has no limit take in the heap.
  constexpr uintptr_t deepest = uintptr_t{8} << 20;
  const StackBounds& stack = thread_stack();
  const uintptr_t room = reinterpret_cast<uintptr_t>(frame) - stack.lowest;
  const uintptr_t height = reinterpret_cast<uintptr_t>(address) - stack.lowest;
  return room < stack.bytes && height < room && room - height < deepest;
}

void call_on_new_stack(const std::function<void()>& function) {
  call_on_stack_of(large_stack_bytes, function);
}

void with_stack_of(size_t bytes, const std::function<void()>& function) {
  if (has_stack_of(bytes)) {
    function();
  } else {
    call_on_stack_of(bytes, function);
  }
}

}  // namespace strata::detail
