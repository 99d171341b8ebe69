#include <strata/core/detail/overlap_sweep.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace strata::detail {
namespace {

/// The bytes that a tensor spans. Real memory is one `space`, since two storages may wrap the same
/// foreign memory, and each storage without data is its own.
struct ByteSpan {
  uintptr_t space = 0;
  uintptr_t begin = 0;
  uintptr_t end = UINTPTR_MAX;
  size_t position = 0;
};

ByteSpan byte_span_of(const Tensor& tensor, size_t position) {
  const StorageImpl* const storage = tensor.storage().impl();
  if (!tensor.has_data()) {
    return {.space = reinterpret_cast<uintptr_t>(storage), .position = position};
  }
  const auto address = [&](SymInt element) {
    return reinterpret_cast<uintptr_t>(storage->data) +
           static_cast<uintptr_t>(element.guard() * element_size(tensor.dtype()));
  };
  return {.begin = address(tensor.sym_storage_offset()),
          .end = address(tensor.spec().extent()),
          .position = position};
}

}  // namespace

SmallVector<bool, 8> may_overlap_others(std::span<const OwnedTensor> tensors) {
  SmallVector<ByteSpan, 8> spans;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const Tensor* const tensor = tensors[i].tensor; tensor != nullptr && tensor->defined()) {
      spans.push_back(byte_span_of(*tensor, i));
    }
  }
  std::ranges::sort(spans, {},
                    [](const ByteSpan& span) { return std::pair(span.space, span.begin); });

  SmallVector<bool, 8> found(tensors.size(), false);
  for (size_t first = 0, next = 1; first < spans.size(); first = next++) {
    // A run of spans, each of which begins before the earlier ones end.
    bool is_shared = false;
    for (uintptr_t end = spans[first].end;
         next < spans.size() && spans[next].space == spans[first].space && spans[next].begin < end;
         ++next) {
      end = std::max(end, spans[next].end);
      is_shared =
          is_shared || tensors[spans[next].position].owner != tensors[spans[first].position].owner;
    }
    for (size_t i = first; i < next; ++i) {
      found[spans[i].position] = is_shared;
    }
  }
  return found;
}

}  // namespace strata::detail
