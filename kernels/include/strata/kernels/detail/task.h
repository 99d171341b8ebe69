#pragma once

#include <cstddef>
#include <memory>

namespace strata::detail {

/// Work on raw memory, prepared for operands of fixed sizes and strides and for a number of
/// threads. A run allocates nothing. One thread at a time may start one.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  [[nodiscard]] virtual size_t scratch_bytes() const { return 0; }

  /// Takes the address of each operand's first element. `scratch` is aligned as a storage is.
  virtual void run(std::byte* const* operands, std::byte* scratch) = 0;
};

using TaskPtr = std::unique_ptr<Task>;

}  // namespace strata::detail
