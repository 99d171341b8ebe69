#include <strata/core/generator.h>

#include <mutex>

namespace strata {

struct Generator::Shared {
  std::mutex mutex;
  State state;
};

Generator::Generator(uint64_t seed) : shared_(std::make_shared<Shared>()) {
  shared_->state.seed = seed;
}

Generator::State Generator::state() const { return reserve(0); }

void Generator::set_state(State state) const {
  const std::scoped_lock lock(shared_->mutex);
  shared_->state = state;
}

Generator::State Generator::reserve(uint64_t count) const {
  const std::scoped_lock lock(shared_->mutex);
  const State first = shared_->state;
  shared_->state.counter += count;
  return first;
}

const Generator& default_generator() {
  static const Generator& generator = *new Generator(0);  // Never destroyed, so usable at exit.
  return generator;
}

void manual_seed(uint64_t seed) { default_generator().set_state({.seed = seed}); }

}  // namespace strata
