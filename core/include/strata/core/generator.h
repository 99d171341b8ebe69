#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

class Device;

namespace detail {
class HeldDraws;
}

/// A shared handle to a stream of random numbers. The stream is counter-based: a call reserves a
/// range of it, and any thread can compute any part, so results do not depend on the thread count.
/// It may be used from several threads at once.
class Generator {
 public:
  /// All there is to a generator, so also the way to replay one.
  struct State {
    uint64_t seed = 0;
    uint64_t counter = 0;
    friend bool operator==(const State&, const State&) = default;
  };

  explicit Generator(uint64_t seed);

  [[nodiscard]] State state() const;
  void set_state(State state) const;

  /// Reserves `count` counter values for one call, and returns the state at the first.
  [[nodiscard]] State reserve(uint64_t count) const;

  /// Whether both handles name the same generator.
  friend bool operator==(const Generator&, const Generator&) = default;

 private:
  friend class detail::HeldDraws;

  struct Shared;
  std::shared_ptr<Shared> shared_;
};

/// The process-wide generator that random operators on CPU use unless given another. It starts at
/// seed 0.
[[nodiscard]] const Generator& default_generator();

/// The same for `device`. Those of a backend without a runtime share the CPU's.
[[nodiscard]] const Generator& default_generator(Device device);

/// The CPU's, and then that of each device that has its own.
[[nodiscard]] std::vector<Generator> default_generators();

/// Restarts every default generator, also those of backends that are registered later.
void manual_seed(uint64_t seed);

}  // namespace strata

#pragma GCC visibility pop
