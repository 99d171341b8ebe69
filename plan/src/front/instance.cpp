#include "front/instance.h"

#include <strata/core/detail/has_strides.h>
#include <strata/kernels/copy.h>

#include <algorithm>
#include <mutex>

namespace strata::planning {

/// A machine and an arena, for one pass.
class Instance::Lease {
 public:
  Lease(Instance& instance, size_t half) : instance_(instance) {
    Workshop& workshop = *instance.workshop;
    uint64_t passes = 0;
    {
      const std::scoped_lock lock(workshop.mutex);
      passes = instance.passes_[half]++;
      if (!instance.idle_.empty()) {
        machine = std::move(instance.idle_.back());
        instance.idle_.pop_back();
      }
      if (!workshop.arenas.empty()) {
        arena = std::move(workshop.arenas.back());
        workshop.arenas.pop_back();
      }
    }
    const Plan& plan = *instance.plan;
    machine = machine ? std::move(machine)
                      : std::make_unique<Machine>(plan.program(), *plan.lifetimes, instance.sizes_);
    if (!arena.defined() || arena.bytes() < instance.arena_bytes_) {
      arena = {};
      arena = Storage::allocate(instance.arena_bytes_);
    }
    // Reading the clock costs more than a small step, so few passes are timed.
    if (passes == 0 || passes == 7 || passes % 1024 == 127) {
      seconds = machine->restart_clock();
    }
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    Workshop& workshop = *instance_.workshop;
    const std::scoped_lock lock(workshop.mutex);
    if (workshop.timed == instance_.plan.get()) {
      for (size_t i = 0; i < seconds.size(); ++i) {
        workshop.seconds[i] = seconds[i] > 0 ? seconds[i] : workshop.seconds[i];
      }
    }
    try {
      instance_.idle_.push_back(std::move(machine));
      workshop.arenas.push_back(std::move(arena));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next pass makes its own.
    }
  }

  std::unique_ptr<Machine> machine;
  Storage arena;
  std::span<double> seconds;

 private:
  Instance& instance_;
};

Instance::Instance(std::shared_ptr<const Plan> compiled, Bindings sizes,
                   std::shared_ptr<Workshop> shared)
    : plan(std::move(compiled)), workshop(std::move(shared)), sizes_(std::move(sizes)) {
  arena_bytes_ =
      idle_.emplace_back(std::make_unique<Machine>(plan->program(), *plan->lifetimes, sizes_))
          ->arena_bytes();
  for (const BufferId tangent : plan->tangent_buffers()) {
    tangents_.push_back(evaluated(plan->program().buffers[tangent].spec, sizes_));
  }
}

Values Instance::forward(Arguments args, Arguments places, Residuals* residuals) {
  const Lease lease(*this, 0);
  Machine::Pass pass(*lease.machine, lease.arena.borrowed_data(), lease.seconds.data());
  for (size_t i = 0; const BufferId buffer : plan->operand_buffers()) {
    pass.give(buffer, plan->operand(i++, args));
  }
  if (!places.empty() && plan->can_write_to(places, args)) {
    for (size_t i = 0; i < places.size(); ++i) {
      pass.offer(i, places[i].as<Tensor>());
    }
  }
  return pass.forward(residuals);
}

Values Instance::backward(const Residuals& residuals, std::span<const Tensor> tangents) {
  const Lease lease(*this, 1);
  Machine::Pass pass(*lease.machine, lease.arena.borrowed_data(), lease.seconds.data());
  for (size_t i = 0; i < tangents.size(); ++i) {
    const bool fits = detail::has_strides(tangents[i].spec(), tangents_[i].strides);
    pass.give(plan->tangent_buffers()[i],
              fits ? tangents[i] : Tensor::allocate(tangents_[i]).copy_(tangents[i]));
  }
  return pass.backward(residuals);
}

}  // namespace strata::planning
