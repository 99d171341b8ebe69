#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/core/generator.h>

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#pragma GCC visibility push(default)

// What it takes to draw the same random numbers a second time.
namespace strata::detail {

/// Tells whether this thread has drawn from any generator since it was made.
class DrawWatch {
 public:
  DrawWatch();

  [[nodiscard]] bool has_seen_draw() const;

  /// For a call that would draw if its tensors had data.
  static void note_draw();

 private:
  uint64_t draws_before_;
};

/// Where one generator stood.
struct DrawMark {
  /// Unique in the process, and never 0.
  uint64_t generator = 0;
  Generator::State state;
};

/// Adds each device's default generator to a list that has the CPU's. A graph runs on the devices
/// of its inputs, so a call in it that names no generator may draw from any of them.
[[nodiscard]] std::vector<Generator> with_device_generators(std::vector<Generator> generators);

/// Has other threads wait with their draws from `with_device_generators(generators)` while it
/// lives, so that this thread's follow from the marks alone.
class [[nodiscard]] HeldDraws {
 public:
  explicit HeldDraws(std::vector<Generator> generators);

  [[nodiscard]] std::span<const DrawMark> marks() const;

 private:
  std::vector<Generator> generators_;
  std::vector<std::unique_lock<RecursiveMutex>> locks_;
  std::vector<DrawMark> marks_;
};

/// Has this thread draw onward from `marks` while it lives. The generators themselves stay put.
class [[nodiscard]] ReplayedDraws {
 public:
  explicit ReplayedDraws(std::vector<DrawMark> marks);
  ReplayedDraws(const ReplayedDraws&) = delete;
  ReplayedDraws& operator=(const ReplayedDraws&) = delete;
  ~ReplayedDraws();

  /// What stands in for the state of that generator on this thread, or null.
  [[nodiscard]] static Generator::State* state_of(uint64_t generator);

 private:
  std::vector<DrawMark> marks_;
  ReplayedDraws* outer_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
