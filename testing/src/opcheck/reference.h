#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trial.h"

// Holds one way of making a call to a trial's reference.
namespace strata::opchecking {

/// A sentence for each way in which a call differs from the reference.
class Mismatches : public Mismatch {
 public:
  Mismatches(std::string_view whose, std::vector<std::string> sentences);

  std::vector<std::string> all;
};

/// Calls `call` on copies of the arguments. Throws Mismatches, which `whose` introduces, unless it
/// gives the reference's error, or else its results, geometry, aliasing, writes and gradients.
void verify(const Trial& trial, std::string_view whose, const Caller& call);

/// The same for the error or the results' elements alone.
void verify_results(const Trial& trial, std::string_view whose, const Caller& call);

/// Whether `error` only says that an operator has no shape rule, which the trial does not ask for.
[[nodiscard]] bool is_excused_from_fakes(const Trial& trial, const Error& error);

/// The tensor at `place` among `args`. Throws IndexError if there is none.
[[nodiscard]] Tensor tensor_at(Arguments args, const RecordedForArgument& place);

/// Copies of the arguments in which those at `places` require grad, and these leaves.
[[nodiscard]] std::pair<Values, Tensors> with_leaves_at(
    const Trial& trial, const std::vector<RecordedForArgument>& places);

}  // namespace strata::opchecking
