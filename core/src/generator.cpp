#include <strata/core/detail/draws.h>
#include <strata/core/detail/mask_stream.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/generator.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

namespace strata {
namespace {

std::atomic<uint64_t> generators_made{0};
thread_local detail::ReplayedDraws* innermost_replay = nullptr;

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
  static const Generator& generator = *new Generator(0);  // Never destroyed, so usable at exit.
  return generator;
}

void manual_seed(uint64_t seed) { default_generator().set_state({.seed = seed}); }

namespace detail {

std::atomic<uint64_t>& mask_stream() {
  static constinit std::atomic<uint64_t> stream{0};
  return stream;
}

HeldDraws::HeldDraws(std::vector<Generator> generators) : generators_(std::move(generators)) {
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
