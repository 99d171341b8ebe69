#pragma once

#include <cstddef>

namespace strata::detail {

/// While it lives, this thread's buffers of middling size lie side by side in huge pages. It is for
/// a model's matrices: each is too small for huge pages of its own, and a step that reads them all
/// takes a seventh longer from small ones. A freed one goes straight back to the system.
class [[nodiscard]] LastingBuffersScope {
 public:
  LastingBuffersScope();
  LastingBuffersScope(const LastingBuffersScope&) = delete;
  LastingBuffersScope& operator=(const LastingBuffersScope&) = delete;
  ~LastingBuffersScope();
};

/// Gives back the whole pages among these bytes. They then read as zeros, or as their file has
/// them.
void discard_pages(void* first, size_t bytes) noexcept;

/// Has malloc give back the pages that a large job, such as reading a graph, has left unused.
void return_freed_pages();

}  // namespace strata::detail
