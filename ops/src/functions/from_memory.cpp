#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/from_memory.h>

#include <algorithm>

namespace strata {
namespace {

/// Copies the part of `spec` from dimension `dim` on, and gives the end of what it wrote.
std::byte* pack_elements(const std::byte* from, const TensorSpec& spec, int64_t dim,
                         std::byte* to) {
  const int64_t width = element_size(spec.dtype);
  if (dim == spec.dim()) {
    return std::copy_n(from, width, to);
  }
  const int64_t size = spec.shape[dim].guard();
  const int64_t step = spec.strides[dim].guard() * width;
  if (dim + 1 == spec.dim() && step == width) {
    return std::copy_n(from, size * width, to);
  }
  for (int64_t i = 0; i < size; ++i) {
    to = pack_elements(from + (i * step), spec, dim + 1, to);
  }
  return to;
}

}  // namespace

TensorSpec detail::spec_within(const char* caller, TensorSpec spec, size_t count, bool exactly) {
  const auto is_negative = [](SymInt n) { return n.guard() < 0; };
  if (spec.strides.size() != spec.shape.size() || std::ranges::any_of(spec.shape, is_negative) ||
      std::ranges::any_of(spec.strides, is_negative)) {
    throw ShapeError(
        "{}: the shape is {} and the strides are {}, but there must be a stride for each size, and "
        "none may be negative",
        caller, spec.shape, spec.strides);
  }
  const int64_t needed = spec.extent().guard();
  if (exactly ? std::cmp_not_equal(needed, count) : std::cmp_greater(needed, count)) {
    throw ShapeError("{}: argument 'elements' has {} elements, but {} takes {}", caller, count,
                     spec, needed);
  }
  return spec;
}

Tensor detail::copy_of_memory(const void* data, const TensorSpec& spec,
                              const TensorOptions& options) {
  const Tensor copied = Tensor::allocate({spec.shape, spec.dtype});
  if (copied.numel() > 0) {
    pack_elements(static_cast<const std::byte*>(data), spec, 0, copied.borrowed_raw_data());
  }
  const Tensor fresh = lift_fresh(copied);
  return options.dtype || options.device ? to(fresh, options) : fresh;
}

}  // namespace strata
