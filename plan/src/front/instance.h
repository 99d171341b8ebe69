#pragma once

#include <strata/core/detail/mutex.h>

#include "front/plan.h"
#include "run/machine.h"

namespace strata::planning {

/// What the plans of one function share, with each other and with the tape.
struct Workshop {
  detail::Mutex mutex;
  /// Those that no run is using. One serves plans of any size.
  std::vector<Storage> arenas;
  /// By position, for the plan that is being timed.
  std::vector<double> seconds;
  const Plan* timed = nullptr;
  /// A plan whose backward pass has been given gradients for other results than it takes, and
  /// those.
  const Plan* mismatched = nullptr;
  std::vector<bool> wanted_tangents;
};

/// A plan for one set of sizes, with a machine for each thread that has run it at once.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  /// Throws if the plan cannot be prepared for these sizes.
  Instance(std::shared_ptr<const Plan> compiled, Bindings sizes, std::shared_ptr<Workshop> shared);

  [[nodiscard]] int64_t arena_bytes() const { return arena_bytes_; }

  [[nodiscard]] Values forward(Arguments args, Arguments places, Residuals* residuals);
  /// There is a tangent for each that the plan takes.
  [[nodiscard]] Values backward(const Residuals& residuals, std::span<const Tensor> tangents);

  std::shared_ptr<const Plan> plan;
  std::shared_ptr<Workshop> workshop;

 private:
  class Lease;

  Bindings sizes_;
  std::vector<TensorSpec> tangents_;
  int64_t arena_bytes_;
  // Under the workshop's mutex.
  std::vector<std::unique_ptr<Machine>> idle_;
  std::array<uint64_t, 2> passes_{};
};

}  // namespace strata::planning
