#pragma once

#include <strata/core/generator.h>

#include <cstdint>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Hears what a function that is being captured does to generators, and its reads of elements that
/// are not there. It may throw to end the capture, so tell it before the deed.
class HostWatch {
 public:
  /// For making what lasts as long as the process, on first use.
  class [[nodiscard]] Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    HostWatch* paused_;
  };

  HostWatch(const HostWatch&) = delete;
  HostWatch& operator=(const HostWatch&) = delete;

  /// That of the capture which a call made now would go to, or null.
  [[nodiscard]] static HostWatch* current();

  /// Stands in for `manual_seed`.
  virtual void take_seed(uint64_t seed) = 0;
  virtual void hear_state_set() = 0;
  virtual void hear_generator_made(const Generator& generator) = 0;

  /// A read of data is about to throw, which the function may catch.
  virtual void hear_failed_read() {}
  /// A tensor is about to be printed without its elements, or to hand out a pointer that can write.
  virtual void hear_host_access() {}

 protected:
  HostWatch();
  virtual ~HostWatch();

 private:
  [[nodiscard]] virtual bool is_current() const = 0;

  HostWatch* outer_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
