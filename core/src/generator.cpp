#include <strata/core/detail/draws.h>
#include <strata/core/detail/mask_stream.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/generator.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "devices/runtimes.h"

namespace strata {
namespace {

std::atomic<uint64_t> generators_made{0};
thread_local detail::ReplayedDraws* innermost_replay = nullptr;
std::atomic<uint64_t> seed_of_defaults{0};
constinit thread_local const Generator* default_in_scope = nullptr;

const Generator& cpu_generator() {
  static const Generator& generator = *new Generator(0);  // Never destroyed, so usable at exit.
  return generator;
}

}  // namespace

struct Generator::Shared {
  /// Calls `use` on the state that this thread draws from.
  template <class Use>
  auto with_state(const Use& use) {
    if (State* const replayed = detail::ReplayedDraws::state_of(id)) {
      return use(*replayed);
    }
    const std::scoped_lock lock(mutex);
    return use(state);
  }

  uint64_t id = ++generators_made;
  detail::RecursiveMutex mutex;
  State state;
};

Generator::Generator(uint64_t seed) : shared_(std::make_shared<Shared>()) {
  shared_->state.seed = seed;
}

Generator::State Generator::state() const { return reserve(0); }

void Generator::set_state(State state) const {
  shared_->with_state([&](State& current) { current = state; });
}

Generator::State Generator::reserve(uint64_t count) const {
  return shared_->with_state([&](State& current) {
    return State{.seed = current.seed,
                 .counter = std::exchange(current.counter, current.counter + count)};
  });
}

const Generator& default_generator() {
  return default_in_scope != nullptr ? *default_in_scope : cpu_generator();
}

const Generator& default_generator(Device device) {
  const detail::RuntimeRecord* const record = detail::runtime_record(device.key());
  return record != nullptr ? record->generators[record->index_of(device)] : default_generator();
}

std::vector<Generator> default_generators() {
  std::vector<Generator> all = {cpu_generator()};
  for (const Key backend : KeySet::below(Key::fake)) {
    if (const detail::RuntimeRecord* const record = detail::runtime_record(backend)) {
      all.insert(all.end(), record->generators.begin(), record->generators.end());
    }
  }
  return all;
}

void manual_seed(uint64_t seed) {
  seed_of_defaults = seed;
  for (const Generator& generator : default_generators()) {
    generator.set_state({.seed = seed});
  }
}

namespace detail {

uint64_t latest_manual_seed() { return seed_of_defaults; }

DefaultGeneratorScope::DefaultGeneratorScope(Device device)
    : outer_(std::exchange(default_in_scope, &default_generator(device))) {}

DefaultGeneratorScope::~DefaultGeneratorScope() { default_in_scope = outer_; }

std::vector<Generator> with_device_generators(std::vector<Generator> generators) {
  const auto is_listed = [&](const Generator& generator) {
    return std::ranges::find(generators, generator) != generators.end();
  };
  if (is_listed(default_generator())) {
    for (const Generator& generator : default_generators()) {
      if (!is_listed(generator)) {
        generators.push_back(generator);
      }
    }
  }
  return generators;
}

std::atomic<uint64_t>& mask_stream() {
  static constinit std::atomic<uint64_t> stream{0};
  return stream;
}

HeldDraws::HeldDraws(std::vector<Generator> generators)
    : generators_(with_device_generators(std::move(generators))) {
  // One order for all threads, so that none can wait for another that waits for it.
  std::ranges::sort(generators_, {}, [](const Generator& each) { return each.shared_->id; });
  for (const Generator& generator : generators_) {
    Generator::Shared& shared = *generator.shared_;
    if (ReplayedDraws::state_of(shared.id) == nullptr) {
      locks_.emplace_back(shared.mutex);
    }
    marks_.push_back({shared.id, generator.state()});
  }
}

ReplayedDraws::ReplayedDraws(std::vector<DrawMark> marks)
    : marks_(std::move(marks)), outer_(std::exchange(innermost_replay, this)) {}

ReplayedDraws::~ReplayedDraws() { innermost_replay = outer_; }

Generator::State* ReplayedDraws::state_of(uint64_t generator) {
  for (ReplayedDraws* replay = innermost_replay; replay != nullptr; replay = replay->outer_) {
    const auto found = std::ranges::find(replay->marks_, generator, &DrawMark::generator);
    if (found != replay->marks_.end()) {
      return &found->state;
    }
  }
  return nullptr;
}

}  // namespace detail

}  // namespace strata
