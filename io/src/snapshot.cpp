#include "snapshot.h"

#include <strata/core/detail/host_copy.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/copy.h>

#include <algorithm>

namespace strata {
namespace {

TensorSpec packed_spec(const Tensor& tensor) {
  TensorSpec spec = tensor.spec();
  spec.offset = 0;
  const Dims order = spec.dim_order();
  // The stride at which a dimension would be adjacent to those inside it, before and after packing.
  int64_t adjacent = 1;
  int64_t packed = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t d = order[i];
    if (tensor.size(d) > 1 && tensor.stride(d) != 0) {
      const int64_t stride = tensor.stride(d) == adjacent ? packed : packed + 1;
      spec.strides[d] = stride;
      adjacent = tensor.stride(d) * tensor.size(d);
      packed = stride * tensor.size(d);
    }
  }
  return spec;
}

/// A plain tensor of the elements of `tensor`, in which an expanded dimension has size 1.
Tensor unexpanded(const Tensor& tensor) {
  TensorSpec spec = tensor.spec();
  for (int64_t d = 0; d < spec.dim(); ++d) {
    if (tensor.stride(d) == 0) {
      spec.shape[d] = sym_min(spec.shape[d], 1);
    }
  }
  return {std::move(spec), tensor.storage()};
}

}  // namespace

Tensor snapshot_whole(const Tensor& tensor) {
  const Storage& from = tensor.storage();
  return {tensor.spec(), detail::copy_to_host(from, 0, from.bytes())};
}

Tensor snapshot_packed(const Tensor& tensor) {
  Tensor packed = Tensor::allocate(packed_spec(tensor));
  std::fill_n(packed.storage().borrowed_data(), packed.storage().bytes(), std::byte{0});
  const CleanStateScope unseen;
  copy_(unexpanded(packed), unexpanded(detail::readable_on_host(tensor)));
  return packed;
}

}  // namespace strata
