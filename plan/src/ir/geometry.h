#pragma once

#include <strata/core/shape_env.h>
#include <strata/core/tensor.h>

#include <algorithm>
#include <optional>
#include <vector>

// Sizes and strides that may be symbolic. Nothing here records a guard: the examples choose among
// ways that are all right, and only what is known for all sizes is relied on.
namespace strata::planning {

[[nodiscard]] inline int64_t hint(SymInt number) {
  return number.is_symbolic() ? example_of(number).value_or(2).to<int64_t>() : number.word();
}
[[nodiscard]] int64_t hinted_count(const Shape& shape);

[[nodiscard]] inline bool same(SymInt a, SymInt b) {
  return a.word() == b.word() || ((a.is_symbolic() || b.is_symbolic()) && is_known(a == b));
}
[[nodiscard]] bool same(const Shape& a, const Shape& b);

[[nodiscard]] bool is_static(const TensorSpec& spec);
[[nodiscard]] bool is_empty(const TensorSpec& spec);
[[nodiscard]] bool depends_on_data(const Scalar& number);
[[nodiscard]] bool depends_on_data(const TensorSpec& spec);

/// Whether the two have one shape, and the same stride wherever that matters.
[[nodiscard]] bool lie_alike(const TensorSpec& a, const TensorSpec& b);
/// The same, with their offsets and dtypes too.
[[nodiscard]] bool coincide(const TensorSpec& a, const TensorSpec& b);

/// The dimensions along which it steps, innermost first.
[[nodiscard]] Dims stepping_dims(const TensorSpec& spec);
template <class Test>
void drop_dims(Dims& dims, const Test& is_dropped) {
  dims.erase(std::ranges::remove_if(dims, is_dropped).begin(), dims.end());
}

[[nodiscard]] bool is_packed(const TensorSpec& spec);
[[nodiscard]] bool is_row_major(const TensorSpec& spec);
/// Whether `view` has each element of a buffer with the spec `whole` once.
[[nodiscard]] bool covers(const TensorSpec& view, const TensorSpec& whole);

/// A dense spec of `shape` whose dimensions lie in the order of those of `model`.
[[nodiscard]] TensorSpec ordered_like(const Shape& shape, DType dtype, const TensorSpec& model);
[[nodiscard]] TensorSpec channels_last(const Shape& shape, DType dtype);

/// With a stride of 0 along each dimension that it gains or that has size 1.
[[nodiscard]] TensorSpec expanded(const TensorSpec& spec, const Shape& shape);
[[nodiscard]] TensorSpec transposed(TensorSpec spec, size_t a, size_t b);

/// For [batch, channels, sizes...]: how far apart its positions are, if each has adjacent channels
/// and they are evenly spaced.
[[nodiscard]] std::optional<SymInt> row_stride(const TensorSpec& spec);

/// How a tensor of `shape` lies within `whole`, which has `before` more positions before it.
struct Framing {
  Framing(const TensorSpec& whole, const Shape& shape, const Shape& before);

  TensorSpec inside;
  /// All the rest. None is empty.
  std::vector<TensorSpec> margins;
};

/// Where the elements of `view` would be if those of the dense `from`, among which they lie, were
/// moved to `to`, which has the shape of `from`. Nothing if no strides could say that.
[[nodiscard]] std::optional<TensorSpec> restride(const TensorSpec& view, const TensorSpec& from,
                                                 const TensorSpec& to);

/// A tensor without data, for a shape rule.
[[nodiscard]] Tensor stand_in(TensorSpec spec);
/// The same with the examples for its symbols, so that the rule records no guard.
[[nodiscard]] Tensor hinted_stand_in(const TensorSpec& spec);

}  // namespace strata::planning
