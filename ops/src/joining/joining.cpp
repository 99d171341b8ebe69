#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "builtin.h"
#include "families/view.h"

namespace strata {
namespace {

/// ATen lets a tensor of shape [0] join tensors of any shape. Among vectors it is nothing special,
/// so only elsewhere is a symbolic size worth a guard.
auto placeholder_test(const std::vector<TensorSpec>& parts) {
  const bool all_vectors =
      std::ranges::all_of(parts, [](const TensorSpec& part) { return part.dim() == 1; });
  return [all_vectors](const TensorSpec& part) {
    return part.dim() == 1 &&
           (all_vectors ? is_known(part.shape[0] == 0) : guard_or_false(part.shape[0] == 0));
  };
}

/// A running total of n symbols would build n sums of up to n terms.
SymInt sum_by_halves(std::span<const SymInt> lengths) {
  const size_t half = lengths.size() / 2;
  if (half == 0) {
    return lengths[0];
  }
  const SymInt front = sum_by_halves(lengths.first(half));
  return front + sum_by_halves(lengths.subspan(half));
}

void require_parts(size_t count) {
  if (count == 0) {
    throw ValueError("argument 'tensors' is empty, but needs at least one tensor");
  }
}

TensorSpec cat_spec(const std::vector<TensorSpec>& parts, int64_t dim) {
  require_parts(parts.size());
  DType dtype = parts[0].dtype;
  for (const TensorSpec& part : parts) {
    dtype = promote_types(dtype, part.dtype);
    if (part.dim() == 0) {
      throw ShapeError("element {} of argument 'tensors' has rank 0; use stack()",
                       &part - parts.data());
    }
  }
  const auto is_placeholder = placeholder_test(parts);
  const auto first = std::ranges::find_if_not(parts, is_placeholder);
  if (first == parts.end()) {
    return {{0}, dtype};
  }
  const int64_t d = wrap_dim(dim, first->dim());
  Shape shape = first->shape;
  Shape lengths;
  for (const TensorSpec& part : parts) {
    if (is_placeholder(part)) {
      continue;
    }
    shape[d] = d < part.dim() ? part.shape[d] : 0;
    if (!expect_equal(part.shape, shape)) {
      throw ShapeError(
          "element {} of argument 'tensors' has shape {}, but element {} has shape {}; they may "
          "differ only in dim {}",
          &part - parts.data(), part.shape, first - parts.begin(), first->shape, d);
    }
    lengths.push_back(shape[d]);
  }
  shape[d] = sum_by_halves(lengths);
  return {shape, dtype};
}

void cat_kernel(const std::vector<Tensor>& parts, int64_t dim, Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  SymInt start = 0;
  for (const Tensor& part : parts) {
    if (part.numel() > 0) {
      copy_(out.make_view({part.sym_sizes(), out.sym_strides(), out.dtype(), start}), part);
      start += part.sym_size(dim) * out.sym_stride(dim);
    }
  }
}

std::vector<Tensor> cat_vjp(const Tensor& grad, const std::vector<TensorSpec>& parts, int64_t dim) {
  const auto is_placeholder = placeholder_test(parts);
  if (std::ranges::all_of(parts, is_placeholder)) {
    return {parts.size(), grad};
  }
  Shape lengths;
  for (const TensorSpec& part : parts) {
    lengths.push_back(is_placeholder(part) ? 0 : part.shape[wrap_dim(dim, part.dim())]);
  }
  std::vector<Tensor> grads = split_with_sizes(grad, lengths, dim);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (is_placeholder(parts[i])) {
      grads[i] = reshape(grads[i], {0});
    }
  }
  return grads;
}

Tensor cat_jvp(std::span<const Tensor> tangents, const std::vector<Tensor>& parts, int64_t dim) {
  std::vector<Tensor> filled(parts.size());
  std::ranges::transform(tangents, parts, filled.begin(), tangent_or_zeros);
  return cat(filled, dim);
}

BatchResult cat_batch(const BatchCall& call) {
  const TensorSpec& result = example_result(call);
  const int64_t dim =
      1 + (result.dim() == 1 ? 0 : wrap_dim(call.args[1].as<int64_t>(), result.dim()));
  // A placeholder no longer looks like one with a batch, so it gets a shape that fits.
  Shape nothing = with_batch(call.batch_size, result.shape);
  nothing[dim] = 0;
  std::vector<Tensor> parts(call.args[0].tensors().size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor part = batch_first(call, 0, i);
    parts[i] = part.dim() == std::ssize(nothing) ? part : reshape(part, nothing);
  }
  return {{cat(parts, dim)}};
}

Tensor stack_composite(const std::vector<Tensor>& tensors, int64_t dim) {
  require_parts(tensors.size());
  std::vector<Tensor> parts;
  parts.reserve(tensors.size());
  for (const Tensor& each : tensors) {
    if (!expect_equal(each.sym_sizes(), tensors[0].sym_sizes())) {
      throw ShapeError("element {} of argument 'tensors' has shape {}, but element 0 has shape {}",
                       parts.size(), each.sym_sizes(), tensors[0].sym_sizes());
    }
    parts.push_back(unsqueeze(each, wrap_dim(dim, each.dim() + 1)));
  }
  return cat(parts, dim);
}

}  // namespace

void define_joining_ops(Builtins& libs) {
  libs.aten.define("cat(Tensor[] tensors, int dim=0) -> Tensor")
      .shape(cat_spec)
      .default_kernel(cat_kernel)
      .vjp(cat_vjp)
      .jvp(cat_jvp)
      .batch(cat_batch);
  libs.aten.define("stack(Tensor[] tensors, int dim=0) -> Tensor").composite(stack_composite);
}

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  return call<"aten::cat">(tensors, dim);
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  return call<"aten::stack">(tensors, dim);
}

}  // namespace strata
