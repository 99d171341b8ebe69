#include "support/elementwise.h"

#include <strata/core/detail/stack.h>
#include <strata/core/detail/stored_elements.h>
#include <strata/kernels/parallel.h>

#include <array>
#include <cstring>

namespace strata::cpu {
namespace {

struct alignas(64) CopyStaging {
  std::array<std::byte, staging_bytes> bytes;
};

/// Room for one element of any dtype.
struct alignas(double) AnyElement {
  std::array<std::byte, sizeof(std::complex<double>)> bytes{};
};

/// `out` is filled from the elements at `source`, which lie as `layout` says, or else are just one.
void copy_tiles(const Tensor& out, std::byte* source, DType dtype, const TensorSpec* layout) {
  Tiling tiling(std::array{&out.spec(), layout});
  const DType out_dtype = out.dtype();
  const bool repeats = tiling.is_repeat(1);
  if (tiling.is_run(0, out_dtype) && (repeats || (dtype == out_dtype && tiling.is_run(1, dtype)))) {
    tiling.lengthen_tiles();
  }
  const std::array origins = {out.borrowed_raw_data(), source};
  parallel_for(tiling.count(), tiling.tiles_in(elementwise_grain), [&](int64_t begin, int64_t end) {
    const detail::Scratch<CopyStaging> staging;
    tiling.for_each(origins.data(), begin, end, [&](std::byte* const* corners, Extent extent) {
      const Tile to = tiling.tile(0, corners[0]);
      if (repeats) {
        AnyElement element;
        convert(element.bytes.data(), out_dtype, corners[1], dtype, 1);
        copy_tile(to, {element.bytes.data(), 0, 0}, extent, element_size(out_dtype));
      } else {
        convert_tile(to, out_dtype, tiling.tile(1, corners[1]), dtype, out_dtype, extent,
                     staging->bytes.data());
      }
    });
  });
}

void copy_apart(const Tensor& out, const Tensor& source) {
  copy_tiles(out, source.borrowed_raw_data(), source.dtype(), &source.spec());
}

/// Whether there is nothing to gain from tiles or threads.
bool is_small_run(const Tensor& tensor) {
  return tensor.is_contiguous() && tensor.numel() < 2 * elementwise_grain;
}

}  // namespace

int64_t spanned_bytes(const TensorSpec& spec) {
  int64_t elements = 1;
  for (size_t d = 0; d != spec.shape.size(); ++d) {
    if (spec.shape[d].word() == 0) {
      return 0;
    }
    elements += (spec.shape[d].word() - 1) * spec.strides[d].word();
  }
  return elements * element_size(spec.dtype);
}

bool has_matching_strides(const TensorSpec& out, const TensorSpec& input) {
  const int64_t missing = out.dim() - input.dim();
  for (int64_t d = 0; d != out.dim(); ++d) {
    const bool is_broadcast = d < missing || input.shape[d - missing].word() == 1;
    if (out.shape[d].word() != 1 &&
        out.strides[d].word() != (is_broadcast ? 0 : input.strides[d - missing].word())) {
      return false;
    }
  }
  return element_size(out.dtype) == element_size(input.dtype);
}

Tensor snapshot(const Tensor& tensor) {
  TensorSpec spec = tensor.spec().like(tensor.dtype());
  spec.is_number = tensor.spec().is_number;
  Tensor copy = Tensor::allocate(spec);
  copy_apart(copy, tensor);
  return copy;
}

void copy_elements(const Tensor& out, const Tensor& source) {
  if (out.numel() == 0) {
    return;
  }
  std::byte* const to = out.borrowed_raw_data();
  const std::byte* const from = source.borrowed_raw_data();
  if (is_small_run(out) && source.is_contiguous() && source.dtype() == out.dtype() &&
      source.numel() == out.numel()) {
    std::memmove(to, from, static_cast<size_t>(out.numel() * element_size(out.dtype())));
  } else if (!ranges_overlap(to, spanned_bytes(out.spec()), from, spanned_bytes(source.spec()))) {
    copy_apart(out, source);
  } else if (to != from || out.dtype() != source.dtype() ||
             !has_matching_strides(out.spec(), source.spec())) {
    copy_apart(out, snapshot(source));
  }
}

void fill_elements(const Tensor& out, const Scalar& value) {
  if (out.numel() == 0) {
    return;
  }
  AnyElement element;
  detail::store_element(element.bytes.data(), out.dtype(), value);
  if (is_small_run(out)) {
    const int64_t size = element_size(out.dtype());
    copy_tile({out.borrowed_raw_data(), 0, size}, {element.bytes.data(), 0, 0}, {1, out.numel()},
              size);
  } else {
    copy_tiles(out, element.bytes.data(), out.dtype(), nullptr);
  }
}

}  // namespace strata::cpu
