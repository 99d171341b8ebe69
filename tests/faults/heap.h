#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

// This program replaces operator new, to count what is allocated and to fail when it is told to.
namespace strata::heap {

struct Usage {
  int64_t blocks = 0;
  /// With the word that malloc puts before each block.
  int64_t bytes = 0;
};

[[nodiscard]] Usage in_use();

enum class Shortage : uint8_t { passes, lasts };

/// While it lives, allocation number `index` fails, and if the shortage lasts, each later one too.
class [[nodiscard]] Failure {
 public:
  Failure(int64_t index, Shortage shortage);
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;
  ~Failure();

  /// How many allocations have been asked for since it was made.
  [[nodiscard]] int64_t attempts() const;

 private:
  int64_t first_;
};

/// While it lives, no block can be larger than `bytes`.
class [[nodiscard]] Ceiling {
 public:
  explicit Ceiling(size_t bytes);
  Ceiling(const Ceiling&) = delete;
  Ceiling& operator=(const Ceiling&) = delete;
  ~Ceiling();
};

/// Runs `test` where Strata keeps no freed memory, so that each allocation reaches operator new.
void without_caches(const std::function<void()>& test);

}  // namespace strata::heap
