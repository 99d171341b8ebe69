#pragma once

#include <strata/core/error.h>

#include <cstdint>
#include <memory>

#pragma GCC visibility push(default)

namespace strata::distributed {

/// The ranks made different calls, or hold different models. Every rank gets it, nothing has been
/// changed, and the world can still be used.
class MismatchError : public Error {
 public:
  using Error::Error;
};

/// There is no world, a rank has left it or is late, or MPI has failed. Every later collective in
/// that world throws this too.
class CommunicationError : public Error {
 public:
  using Error::Error;
};

struct WorldOptions {
  /// How long a call waits for the other ranks. Positive, and possibly infinite.
  double timeout_seconds = 600;
  /// Whether ranks with the same seed draw the same dropout masks, as copies of one computation
  /// need. Otherwise each has its own. All other draws depend on the seed alone.
  bool same_dropout_masks = false;
};

/// This process's place among those that `mpirun` started, which are its *ranks*. Without `mpirun`
/// it is the only one. The collectives are defined while it lives, and one may live at a time.
///
///     distributed::World world;
///     Tensor total = distributed::all_reduce(tensor(world.rank()));
class World {
 public:
  /// Waits for every rank to make its own. If the program has not started MPI, this does, and has
  /// it finalised when the process exits.
  explicit World(const WorldOptions& options = {});
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  /// Waits until each other rank leaves too, or calls a collective, which then throws. While an
  /// exception unwinds the stack, it waits five seconds at most.
  ~World();

  /// From 0 to `size() - 1`.
  [[nodiscard]] int64_t rank() const;
  [[nodiscard]] int64_t size() const;

  /// Returns once every rank has called it. It is no operator, so a trace does not record it.
  void barrier() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace strata::distributed

#pragma GCC visibility pop
