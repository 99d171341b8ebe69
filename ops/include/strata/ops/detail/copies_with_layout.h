#pragma once

#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include <map>
#include <optional>
#include <span>
#include <vector>

namespace strata::detail {

/// Copies of `tensors`, on `device` if that is given. They keep their strides and offsets, and the
/// memory that those of one dtype share. So code that reads them by raw offsets, or writes to one
/// and reads another, computes what it did.
[[nodiscard]] inline std::vector<Tensor> copies_with_layout(std::span<const Tensor> tensors,
                                                            std::optional<Device> device) {
  std::map<std::pair<const void*, DType>, std::vector<size_t>> groups;
  for (size_t i = 0; i < tensors.size(); ++i) {
    groups[{tensors[i].storage().impl(), tensors[i].dtype()}].push_back(i);
  }
  const auto copy_of = [&](const Tensor& tensor) {
    return device ? to_copy(tensor, std::nullopt, device) : clone(tensor);
  };
  std::vector<Tensor> copies(tensors.size());
  for (const auto& [key, positions] : groups) {
    const Tensor& first = tensors[positions[0]];
    if (positions.size() == 1 && first.spec().is_dense() && first.storage_offset() == 0) {
      copies[positions[0]] = copy_of(first);
      continue;
    }
    SymInt extent = 0;
    for (const size_t i : positions) {
      extent = sym_max(extent, tensors[i].spec().extent());
    }
    const Tensor memory = copy_of(as_strided(first, {extent}, {1}, 0));
    for (const size_t i : positions) {
      copies[i] = memory.make_view(tensors[i].spec());
    }
  }
  return copies;
}

}  // namespace strata::detail
