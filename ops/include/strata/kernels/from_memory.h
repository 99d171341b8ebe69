#pragma once

#include <strata/core/tensor.h>

#include <cstddef>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

// Tensors from the program's own memory: `from_blob` shares it, and `tensor` copies it. Strides
// count elements, and may not be negative. The forms that take a span throw ShapeError if the
// tensor would reach beyond it, or if a shape without strides leaves some of it over.
namespace strata {

namespace detail {
/// `spec`, once it is known to fit `count` elements; `exactly` them, if so asked.
[[nodiscard]] TensorSpec spec_within(const char* caller, TensorSpec spec, size_t count,
                                     bool exactly);
[[nodiscard]] Tensor copy_of_memory(const void* data, const TensorSpec& spec,
                                    const TensorOptions& options);
}  // namespace detail

/// An element that may be written.
template <class T>
concept MutableElement = Element<T> && !std::is_const_v<T>;

/// A tensor with these strides over `data`, which must outlive it unless `deleter` owns it.
///
///     from_blob(pixels, {height, width}, {pitch, 1})
template <MutableElement T>
[[nodiscard]] Tensor from_blob(T* data, const Shape& shape, const Shape& strides,
                               Deleter deleter = {}) {
  return from_blob(data, TensorSpec(shape, strides, dtype_of<T>), std::move(deleter));
}

/// So that braces are strides, although `{}` and `{0}` would make a deleter too. Without any, the
/// tensor is row-major.
template <MutableElement T>
[[nodiscard]] Tensor from_blob(T* data, const Shape& shape, std::initializer_list<SymInt> strides) {
  return from_blob(data, shape, strides.size() == 0 ? contiguous_strides(shape) : Shape(strides));
}

// A tensor over `elements`, which must outlive it and its views.

template <MutableElement T, size_t N>
[[nodiscard]] Tensor from_blob(std::span<T, N> elements) {
  return from_blob(elements.data(), Shape{static_cast<int64_t>(elements.size())});
}
template <MutableElement T, size_t N>
[[nodiscard]] Tensor from_blob(std::span<T, N> elements, const Shape& shape) {
  return from_blob(elements.data(),
                   detail::spec_within("from_blob", {shape, dtype_of<T>}, elements.size(), true));
}
template <MutableElement T, size_t N>
[[nodiscard]] Tensor from_blob(std::span<T, N> elements, const Shape& shape, const Shape& strides) {
  return from_blob(elements.data(), detail::spec_within("from_blob", {shape, strides, dtype_of<T>},
                                                        elements.size(), false));
}

// Any tensor can be written, so none may share const memory. These copy it, into a contiguous
// tensor whose dtype is that of `T` unless `options` casts it.
//
//     tensor(std::span(table), {rows, columns})

template <Element T, size_t N>
[[nodiscard]] Tensor tensor(std::span<T, N> elements, const TensorOptions& options = {}) {
  const TensorSpec spec(Shape{static_cast<int64_t>(elements.size())}, dtype_of<T>);
  return detail::copy_of_memory(elements.data(), spec, options);
}
template <Element T, size_t N>
[[nodiscard]] Tensor tensor(std::span<T, N> elements, const Shape& shape,
                            const TensorOptions& options = {}) {
  const TensorSpec spec =
      detail::spec_within("tensor", {shape, dtype_of<T>}, elements.size(), true);
  return detail::copy_of_memory(elements.data(), spec, options);
}
template <Element T, size_t N>
[[nodiscard]] Tensor tensor(std::span<T, N> elements, const Shape& shape, const Shape& strides,
                            const TensorOptions& options = {}) {
  const TensorSpec spec =
      detail::spec_within("tensor", {shape, strides, dtype_of<T>}, elements.size(), false);
  return detail::copy_of_memory(elements.data(), spec, options);
}

}  // namespace strata

#pragma GCC visibility pop
