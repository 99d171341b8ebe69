#pragma once

#include <strata/dispatch/library.h>

#include <optional>
#include <string_view>
#include <vector>

namespace strata {

inline std::vector<Tensor> views_of(const Tensor& self, const std::vector<TensorSpec>& specs) {
  std::vector<Tensor> views;
  views.reserve(specs.size());
  for (const TensorSpec& spec : specs) {
    views.push_back(self.make_view(spec));
  }
  return views;
}

/// Defines a view by its shape rule, which is all there is to one, on any backend.
template <class Specs, class... Args>
OpBuilder<Op> define_view(Library& lib, std::string_view schema,
                          Specs (*rule)(const TensorSpec&, Args...), SourceLocation where = {}) {
  const auto kernel = [rule](const Tensor& self, Args... args) {
    if constexpr (std::is_same_v<Specs, TensorSpec>) {
      return self.make_view_from([&] { return rule(self.spec(), args...); });
    } else {
      return views_of(self, rule(self.spec(), args...));
    }
  };
  return lib.define(schema, where).tag(Tag::view).shape(rule, where).default_kernel(kernel, where);
}

/// Defines the form that gives `self` the geometry of the view, as `transpose_` does. It has the
/// view's overload name unless given another.
void define_in_place_view(Library& lib, const Op& view,
                          std::optional<std::string_view> overload = std::nullopt,
                          SourceLocation where = {});

/// `self` seen through other sizes and strides.
[[nodiscard]] inline TensorSpec restrided(const TensorSpec& self, Shape shape, Shape strides) {
  return {std::move(shape), std::move(strides), self.dtype, self.offset};
}

/// Zeros of `shape` that take no memory, for a gradient to be scattered into.
[[nodiscard]] Tensor expanded_zeros(const Tensor& like, const Shape& shape);

/// `tangent`, or zeros like `primal` if it is undefined. An operator that may cast integers into a
/// floating result needs this, as the tag `linear` would pass those on as they are.
[[nodiscard]] Tensor tangent_or_zeros(const Tensor& tangent, const Tensor& primal);

/// Throws ShapeError unless `src` has the shape of the view that it is scattered into.
void check_scatter_source(const TensorSpec& src, const TensorSpec& view);

/// The vjp of a view that keeps the elements in their order.
[[nodiscard]] Tensor reshape_back(const Tensor& grad, const TensorSpec& self);

}  // namespace strata
