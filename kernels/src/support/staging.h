#pragma once

#include <strata/core/detail/element_parts.h>
#include <strata/kernels/copy.h>

#include <cstdint>
#include <type_traits>

// The loops that accumulate exist for float, double and int64 only. These bring other dtypes there
// and back.
namespace strata::cpu {

/// Calls `f(std::type_identity<T>{})` with the type in which a floating `dtype` accumulates.
template <class F>
void visit_floating_accumulator(DType dtype, const F& f) {
  if (dtype == DType::float64) {
    f(std::type_identity<double>());
  } else if (is_complex(dtype) || is_storage_dtype(dtype)) [[unlikely]] {
    detail::throw_not_real(dtype);
  } else {
    f(std::type_identity<float>());
  }
}

/// The same for any real dtype.
template <class F>
void visit_accumulator(DType dtype, const F& f) {
  if (accumulation_dtype(dtype) != DType::int64) {
    visit_floating_accumulator(dtype, f);
  } else {
    f(std::type_identity<int64_t>());
  }
}

/// `view_as_real`, without a call. Whatever is linear needs no loop for complex numbers.
[[nodiscard]] inline Tensor parts_of(const Tensor& x) {
  return x.make_view(detail::as_real(x.spec()));
}

/// `x` itself if it holds `T`, and otherwise a converted copy.
template <class T>
[[nodiscard]] Tensor staged(const Tensor& x) {
  return x.dtype() == dtype_of<T> ? x : to(x, dtype_of<T>);
}

/// `staged`, and contiguous too.
template <class T>
[[nodiscard]] Tensor staged_contiguous(const Tensor& x) {
  if (x.dtype() == dtype_of<T> && x.is_contiguous()) {
    return x;
  }
  return to_copy(x, dtype_of<T>, std::nullopt, MemoryFormat::contiguous);
}

/// Calls `fill` with a contiguous tensor of `T`, whose elements end up in the contiguous `out`.
template <class T, class Fill>
void fill_staged(const Tensor& out, const Fill& fill) {
  const bool is_direct = out.dtype() == dtype_of<T>;
  const Tensor stage = is_direct ? out : Tensor::allocate({out.sym_sizes(), dtype_of<T>});
  fill(stage);
  if (!is_direct) {
    copy_(out, stage);
  }
}

}  // namespace strata::cpu
