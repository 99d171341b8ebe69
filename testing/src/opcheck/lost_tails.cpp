#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>

#include "guarded_call.h"
#include "sizes.h"
#include "variants.h"

// An argument that is updated in place cannot be poisoned. But a kernel that forgets what is left
// after its last whole vector gives itself away: it changes just the whole vectors of each row that
// it touches, and all of a row that is 64 long.
namespace strata::opchecking {
namespace {

/// Whether the call changes each element of its tensor `i`.
Tensor changes_to(const Trial& trial, size_t i) {
  const Values args = trial.copies();
  const Tensor target = tensors_of(args)[i];
  const Tensor before = on_host(target).clone();
  (void)trial.run(args);
  if (target.sizes() != before.sizes()) {
    return {};
  }
  const Tensor changes = bits_of(on_host(target)) != bits_of(before);
  return is_complex(target.dtype()) ? any(changes, -1) : changes;
}

/// How many elements at the end of the touched rows are left, if that is all that is left.
std::optional<int64_t> untouched_tail(const Tensor& changes, int64_t width) {
  const Tensor rows = reshape(changes, {-1, width});
  const auto touched = sum(any(rows, 1)).item<int64_t>();
  const std::vector<int64_t> counts = sum(rows, 0).to_vector<int64_t>();
  const auto tail = std::ranges::find_if(counts, [&](int64_t count) { return count != touched; });
  const int64_t length = counts.end() - tail;
  // One element may keep its value by chance.
  const bool is_tail = touched > 0 && length * touched != 1 &&
                       std::all_of(tail, counts.end(), [](int64_t count) { return count == 0; });
  return is_tail ? std::optional(length) : std::nullopt;
}

bool fills_whole_vectors(const Trial& trial, size_t i, int64_t size) {
  constexpr int64_t whole_vectors = 64;
  for (const Resizing& way :
       resizings_of(trial, size,
                    size > whole_vectors ? size / whole_vectors * whole_vectors : whole_vectors)) {
    const Trial wider = trial.derive(Origin::enlarged, trial.variant, resized(trial, way));
    if (is_valid(wider) && try_kernel(wider)) {
      const Tensor changes = changes_to(wider, i);
      return changes.defined() && untouched_tail(changes, changes.size(-1)) == 0;
    }
  }
  return false;
}

}  // namespace

void check_tails(const Trial& trial) {
  if (!trial.options.variants || !can_be_resized(trial) || trial.origin == Origin::largest) {
    return;
  }
  const Tensors tensors = tensors_of(trial.args);
  const std::vector<bool> written = trial.written();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& target = tensors[i];
    if (!written[i] || !is_inexact(target.dtype()) || target.dim() == 0 || target.numel() < 2) {
      continue;
    }
    const Tensor changes = changes_to(trial, i);
    if (!changes.defined()) {
      continue;
    }
    // Its loop runs over each row, or over all elements.
    for (const int64_t width : {target.size(-1), target.numel()}) {
      const int64_t left = untouched_tail(changes, width).value_or(0);
      const auto is_remainder = [&](int64_t lanes) { return left == width % lanes; };
      if (left > 0 && std::ranges::any_of(std::array<int64_t, 5>{2, 4, 8, 16, 32}, is_remainder) &&
          fills_whole_vectors(trial, i, target.size(-1))) {
        throw Mismatch(
            "in argument '{}' ({}), element {} was never written, nor is any other after the first "
            "{} of {}, although all are where a row is a multiple of 64",
            trial.tensor_names()[i], Value(target),
            (argmax(reshape(changes, {-1}).to(DType::uint8)).item<int64_t>()) + width - left,
            width - left, width);
      }
    }
  }
}

}  // namespace strata::opchecking
