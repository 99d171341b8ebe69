#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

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

  /// Runs `count` times, and after each moves every operand on by its step in bytes.
  virtual void repeat(std::span<std::byte*> operands, const int64_t* steps, int64_t count,
                      std::byte* scratch) {
    for (; count > 0; --count) {
      run(operands.data(), scratch);
      for (size_t i = 0; i < operands.size(); ++i) {
        operands[i] += steps[i];
      }
    }
  }
};

using TaskPtr = std::unique_ptr<Task>;

}  // namespace strata::detail
