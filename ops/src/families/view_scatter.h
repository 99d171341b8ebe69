#pragma once

#include <strata/kernels/copy.h>

#include "families/view.h"

namespace strata {

/// Defines the copy of `self` in which the view given by `part` holds `src`. `view` calls that
/// view's operator, and `scatter` this one. The caller adds the batch rule.
template <class... Args>
OpBuilder<Op> define_scatter(Library& lib, std::string_view schema,
                             TensorSpec (*part)(const TensorSpec&, Args...),
                             Tensor (*view)(const Tensor&, Args...),
                             Tensor (*scatter)(const Tensor&, const Tensor&, Args...),
                             SourceLocation where = {}) {
  const auto rule = [part](const TensorSpec& self, const TensorSpec& src, Args... args) {
    check_scatter_source(src, part(self, args...));
    return self.like(self.dtype);
  };
  const auto kernel = [view](const Tensor& self, const Tensor& src, Args... args, Tensor& out) {
    copy_(view(copy_(out, self), args...), src);
  };
  const auto self_vjp = [scatter](const Tensor& grad, Unused, const TensorSpec& src, Args... args) {
    return scatter(grad, expanded_zeros(grad, src.shape), args...);
  };
  const auto src_vjp = [view](const Tensor& grad, Unused, Unused, Args... args) {
    return view(grad, args...);
  };
  const auto jvp = [scatter](std::span<const Tensor> tangents, const Tensor& self,
                             const Tensor& src, Args... args) {
    return scatter(tangent_or_zeros(tangents[0], self), tangent_or_zeros(tangents[1], src),
                   args...);
  };
  return lib.define(schema, where)
      .shape(rule, where)
      .default_kernel(kernel, where)
      .vjp(per_argument(self_vjp, src_vjp), where)
      .jvp(jvp, where);
}

}  // namespace strata
