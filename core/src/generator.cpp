#include <strata/core/detail/device_generators.h>
#include <strata/core/detail/draws.h>
#include <strata/core/detail/host_watch.h>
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
constinit thread_local const Generator* default_in_scope = nullptr;
constinit thread_local uint64_t draws_on_thread = 0;

const Generator& cpu_generator() {
  // Never destroyed, so usable at exit.
  static const Generator& generator = []() -> const Generator& {
    const detail::HostWatch::Pause unheard;
    return *new Generator(0);
  }();
  return generator;
}

/// What the devices' generators were last set to, for the backends that register later.
struct StartingStates {
  detail::Mutex mutex;
  detail::DeviceGeneratorStates states;
  uint64_t seed = 0;
};

StartingStates& starting_states() {
  static StartingStates& starting = *new StartingStates;
  return starting;
}

template <class Visit>
void for_each_device_generator(const Visit& visit) {
  for (const Key backend : KeySet::below(Key::fake)) {
    const detail::RuntimeRecord* const record = detail::runtime_record(backend);
    for (size_t i = 0; record != nullptr && i < record->generators.size(); ++i) {
      visit(Device(backend, static_cast<int>(i)), record->generators[i]);
    }
  }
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
  if (detail::HostWatch* const watch = detail::HostWatch::current()) {
    watch->hear_generator_made(*this);
  }
}

Generator::State Generator::state() const { return reserve(0); }

void Generator::set_state(State state) const {
  if (detail::HostWatch* const watch = detail::HostWatch::current()) {
    watch->hear_state_set();
  }
  shared_->with_state([&](State& current) { current = state; });
}

Generator::State Generator::reserve(uint64_t count) const {
  if (count != 0) {
    detail::DrawWatch::note_draw();
  }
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
  if (detail::HostWatch* const watch = detail::HostWatch::current()) {
    watch->take_seed(seed);
    return;
  }
  cpu_generator().set_state({.seed = seed});
  detail::set_device_generator_states({}, seed);
}

namespace detail {

Generator::State starting_state(Device device) {
  const std::string name = to_string(device);
  auto& [mutex, states, seed] = starting_states();
  const std::scoped_lock lock(mutex);
  const auto found = states.find(name);
  return found != states.end() ? found->second : Generator::State{.seed = seed};
}

DeviceGeneratorStates device_generator_states() {
  DeviceGeneratorStates states = [] {
    const std::scoped_lock lock(starting_states().mutex);
    return starting_states().states;
  }();
  for_each_device_generator([&](Device device, const Generator& generator) {
    states[to_string(device)] = generator.state();
  });
  return states;
}

void set_device_generator_states(DeviceGeneratorStates states, uint64_t seed) {
  {
    StartingStates& starting = starting_states();
    const std::scoped_lock lock(starting.mutex);
    starting.states = std::move(states);
    starting.seed = seed;
  }
  for_each_device_generator([](Device device, const Generator& generator) {
    generator.set_state(starting_state(device));
  });
}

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

DrawWatch::DrawWatch() : draws_before_(draws_on_thread) {}

bool DrawWatch::has_seen_draw() const { return draws_on_thread != draws_before_; }

void DrawWatch::note_draw() { ++draws_on_thread; }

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

std::span<const DrawMark> HeldDraws::marks() const { return marks_; }

ReplayedDraws::ReplayedDraws(std::vector<DrawMark> marks)
    : marks_(std::move(marks)), outer_(innermost_replay) {
  if (HostWatch* const watch = marks_.empty() ? nullptr : HostWatch::current()) {
    watch->hear_state_set();  // A graph's draws would not be repeated.
  }
  innermost_replay = this;
}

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
