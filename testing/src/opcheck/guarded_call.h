#pragma once

#include <functional>

#include "guarded_memory.h"
#include "trial.h"

// Calls of a kernel on arguments that lie right against guard zones.
namespace strata::opchecking {

/// The kernel has touched memory that is not its own.
class StrayAccess : public Mismatch {
 public:
  using Mismatch::Mismatch;
};

struct GuardedCall {
  uint8_t poison = 0xFF;
  /// Of the arguments. Results keep the alignment that storages promise.
  Fit fit = Fit::aligned_end;
  /// Makes the arguments. The default is `trimmed_copies`.
  std::function<Values()> arguments = {};
};

/// Gives copies of the outcome on the CPU, bit for bit. Throws StrayAccess, naming the tensor.
[[nodiscard]] Outcome run_guarded(const Trial& trial, const GuardedCall& how = {});

/// The same, but gives the tensors themselves.
[[nodiscard]] Outcome run_guarded_in_place(const Trial& trial, const GuardedCall& how);

/// It divides only one of the derived sizes.
inline constexpr int team_size = 4;

/// `run_guarded` on that many threads, whatever the grain. See `Interruptions`.
[[nodiscard]] Outcome run_on_team(const Trial& trial, bool interrupts);

/// Throws StrayAccess if there has been one since the last call of any of these.
void require_no_stray_access();

/// `trial.copies()`, over storages that end where their tensors do.
[[nodiscard]] Values trimmed_copies(const Trial& trial);

/// A view of `parts_of` the tensor as integers, which every copy leaves as they are.
[[nodiscard]] Tensor bits_of(const Tensor& tensor);

/// An element of `bits_of` a tensor of `dtype` that is all poison.
[[nodiscard]] int64_t poison_bits(uint8_t poison, DType dtype);

/// How many elements of a snapshot hold the default poison.
[[nodiscard]] int64_t poisoned_elements(const Outcome& outcome);

/// Contiguous copies of its tensors on the CPU, bit for bit.
[[nodiscard]] Outcome snapshot(Outcome outcome);

/// "output 0 differs at [1, 2], being 3 and then 4", unless the two snapshots have the same bits.
[[nodiscard]] std::optional<std::string> difference_in_bits(const Outcome& first,
                                                            const Outcome& second);

}  // namespace strata::opchecking
