#include <strata/core/dropout_stream.h>
#include <strata/distributed/world.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>

#include "communicator.h"
#include "mpi_runtime.h"
#include "operators.h"

namespace strata::distributed {
namespace {

std::mutex membership_mutex;
std::atomic<detail::Communicator*> current_communicator = nullptr;
pid_t mpi_starter = 0;

/// MPI cannot be started twice, so it outlasts the world that started it.
void stop_mpi_at_exit() {
  if (getpid() != mpi_starter) {
    return;  // A forked child is no rank.
  }
  // `exit` does not unwind the stack, so the world may still be alive.
  if (detail::Communicator* const communicator = current_communicator) {
    communicator->leave(false);
  }
  detail::stop_mpi();
}

}  // namespace

detail::Communicator& detail::Communicator::current() {
  Communicator* const communicator = current_communicator;
  if (communicator == nullptr) {
    throw CommunicationError("there is no world; make a distributed::World, and keep it alive");
  }
  return *communicator;
}

struct World::State {
  explicit State(const WorldOptions& options) : communicator(options.timeout_seconds) {
    detail::define_collectives(library);
  }

  Library library{"distributed"};
  detail::Communicator communicator;
  int exceptions_before = std::uncaught_exceptions();
};

World::World(const WorldOptions& options) {
  if (!(options.timeout_seconds > 0)) {
    throw ValueError("World: option 'timeout_seconds' is {}, but must be positive",
                     options.timeout_seconds);
  }
  const std::scoped_lock lock(membership_mutex);
  if (current_communicator != nullptr) {
    throw ValueError("World: another one is alive; use that, or destroy it first");
  }
  if (detail::start_mpi()) {
    mpi_starter = getpid();
    (void)std::atexit(stop_mpi_at_exit);
  }
  try {
    state_ = std::make_unique<State>(options);
  } catch (Error& error) {
    error.attribute_to("World");
    throw;
  }
  current_communicator = &state_->communicator;
  set_dropout_stream(options.same_dropout_masks ? 0 : static_cast<uint64_t>(rank()));
}

World::~World() {
  const std::scoped_lock lock(membership_mutex);
  current_communicator = nullptr;
  set_dropout_stream(0);
  state_->communicator.leave(std::uncaught_exceptions() > state_->exceptions_before);
  state_.reset();
}

int64_t World::rank() const { return state_->communicator.rank(); }

int64_t World::size() const { return state_->communicator.size(); }

void World::barrier() const { state_->communicator.agree({"a call of barrier"}); }

}  // namespace strata::distributed
