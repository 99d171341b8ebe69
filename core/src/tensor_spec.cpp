#include <strata/core/detail/read_watch.h>
#include <strata/core/detail/row_major.h>
#include <strata/core/tensor_spec.h>

#include <algorithm>
#include <numeric>

namespace strata {
namespace {

bool is_empty(const TensorSpec& spec) {
  return std::ranges::any_of(spec.shape, [](SymInt size) { return is_known(size == 0); });
}

/// Whether the dimension's stride is `wanted`, or is never stepped along.
bool has_stride(const TensorSpec& spec, int64_t dim, SymInt wanted) {
  return guard_or_false((spec.strides[dim] == wanted) | (spec.shape[dim] == 1));
}

bool has_strides(const TensorSpec& spec, const Shape& wanted) {
  for (int64_t dim = 0; dim < spec.dim(); ++dim) {
    if (!has_stride(spec, dim, wanted[dim])) {
      return false;
    }
  }
  return true;
}

}  // namespace

SymInt TensorSpec::extent() const {
  if (is_empty(*this)) {
    return 0;
  }
  SymInt last = offset;
  for (int64_t d = 0; d < dim(); ++d) {
    last += (shape[d] - 1) * strides[d];
  }
  // Symbolic sizes may yet turn out to be 0.
  return (last + 1) * sym_min(numel(), 1);
}

bool TensorSpec::is_contiguous(MemoryFormat format) const {
  detail::ReadWatch::note_layout(*this);
  if (format == MemoryFormat::contiguous && detail::row_major_count(*this) != 0) {
    return true;
  }
  if ((format == MemoryFormat::channels_last && dim() != 4) ||
      (format == MemoryFormat::channels_last_3d && dim() != 5)) {
    return false;
  }
  if (is_empty(*this)) {
    return true;
  }
  const Shape wanted = contiguous_strides(shape, format);
  return identical(strides, wanted) || has_strides(*this, wanted);
}

bool TensorSpec::is_dense() const {
  return detail::row_major_count(*this) != 0 || is_empty(*this) ||
         has_strides(*this, dense_strides(shape, dim_order()));
}

bool TensorSpec::may_self_overlap() const {
  if (detail::row_major_count(*this) != 0 || is_empty(*this)) {
    return false;
  }
  // No overlap if each dimension, from the innermost outward, steps past all that lie inside it.
  const Dims order = dim_order();
  SymInt reach = 0;
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t d = order[position];
    if (!guard_or_false((strides[d] > reach) | (shape[d] <= 1))) {
      return true;
    }
    reach += (shape[d] - 1) * strides[d];
  }
  return false;
}

Dims TensorSpec::dim_order() const {
  Dims order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  Dims telling;
  for (const int64_t d : order) {
    if (!is_known(shape[d] == 1) && !is_known(strides[d] == 0)) {
      telling.push_back(d);
    }
  }
  // An insertion sort: it is stable, and safe where symbolic strides compare only in part.
  for (size_t i = 1; i < telling.size(); ++i) {
    for (size_t j = i; j > 0; --j) {
      int64_t& outer = order[telling[j - 1]];
      int64_t& inner = order[telling[j]];
      if (!guard_or_false(strides[outer] < strides[inner])) {
        break;
      }
      std::swap(outer, inner);
    }
  }
  return order;
}

TensorSpec TensorSpec::like(DType type, MemoryFormat format) const {
  const bool keeps_order = format == MemoryFormat::preserve;
  if (keeps_order && detail::row_major_count(*this) != 0) {
    return {shape, strides, type};
  }
  return {shape,
          keeps_order ? dense_strides(shape, dim_order()) : contiguous_strides(shape, format),
          type};
}

bool identical(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, {}, &SymInt::word, &SymInt::word);
}

bool identical(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype && a.offset.word() == b.offset.word() && a.is_number == b.is_number &&
         identical(a.shape, b.shape) && identical(a.strides, b.strides);
}

std::string to_string(const TensorSpec& spec) {
  std::string text = fmt::format("{}{}", spec.dtype, spec.shape);
  if (!identical(spec.strides, contiguous_strides(spec.shape))) {
    text += fmt::format(" strides {}", spec.strides);
  }
  if (spec.offset.word() != 0) {
    text += fmt::format(" offset {}", spec.offset);
  }
  return text;
}

}  // namespace strata
