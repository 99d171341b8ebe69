#include "trusted_sizes.h"

#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <limits>

#include "guarded_call.h"
#include "variants.h"

namespace strata::opchecking {
namespace {

/// Points, colours, boxes and quaternions. To ignore a longer size is a bug.
constexpr int64_t longest_record = 4;

bool ends_in(const Tensor& tensor, int64_t size) {
  return tensor.dim() > 1 && tensor.size(-1) == size && is_differentiable(tensor);
}

/// With a last size twice as long, and NaN in the new places. The old elements keep either their
/// addresses or their indices.
Tensor padded_with_nan(const Tensor& tensor, bool keeps_addresses) {
  Dims sizes = tensor.sizes();
  sizes.back() *= 2;
  const Tensor padded = new_full(tensor.detach(), sizes, std::numeric_limits<double>::quiet_NaN());
  (keeps_addresses
       ? as_strided(padded, tensor.sym_sizes(), contiguous_strides(tensor.sym_sizes()), 0)
       : narrow(padded, -1, 0, tensor.size(-1)))
      .copy_(tensor.detach());
  return padded;
}

}  // namespace

bool is_record_size(const Trial& sample, int64_t size) {
  const Tensors tensors = tensors_of(sample.args);
  const auto is_only_last = [&](const Tensor& x) {
    return std::ranges::count(x.sizes(), size) == (ends_in(x, size) ? 1 : 0);
  };
  // A kernel may work it out from a longer one, as the width of a table of angles from a head's.
  const auto is_multiple = [&](const Tensor& x) {
    return x.dim() > 1 && x.size(-1) > size && x.size(-1) % size == 0;
  };
  if (size < 2 || size > longest_record || std::ranges::any_of(tensors, is_multiple) ||
      !std::ranges::all_of(tensors, is_only_last)) {
    return false;
  }
  const auto outcome_of = [](const Trial& trial) -> std::optional<Outcome> {
    const std::optional<Outcome> outcome = is_valid(trial) ? try_kernel(trial) : std::nullopt;
    return outcome ? std::optional(snapshot(*outcome)) : std::nullopt;
  };
  const std::optional<Outcome> usual = outcome_of(sample);
  return usual && std::ranges::any_of(std::array{true, false}, [&](bool keeps_addresses) {
           const auto pad = [&](const Tensor& x) {
             return ends_in(x, size) ? padded_with_nan(x, keeps_addresses) : x;
           };
           const std::optional<Outcome> padded = outcome_of(
               sample.derive(Origin::resized, fmt::format("with size {} made {}", size, 2 * size),
                             map_tensors(sample.args, pad)));
           return padded && !difference_in_bits(*usual, *padded);
         });
}

bool is_half_emptied(const Trial& trial) {
  const Tensors tensors = tensors_of(trial.args);
  const std::vector<bool> written = trial.written();
  const auto is_index = [](const Tensor& x) {
    return (x.dtype() == DType::int64 || x.dtype() == DType::int32) && x.numel() > 0 &&
           !x.spec().is_number;
  };
  const auto lacks_rows = [](const Tensor& x) { return x.dim() > 0 && x.size(0) == 0; };
  bool lacks_room = false;
  bool has_rows_left = false;
  for (size_t i = 0; i < tensors.size(); ++i) {
    lacks_room = lacks_room || (written[i] && tensors[i].numel() == 0);
    has_rows_left =
        has_rows_left || (!written[i] && tensors[i].dim() > 1 && tensors[i].numel() > 0);
  }
  return (std::ranges::any_of(tensors, is_index) && std::ranges::any_of(tensors, lacks_rows)) ||
         (lacks_room && has_rows_left && !trial.op.has_shape_rule());
}

}  // namespace strata::opchecking
