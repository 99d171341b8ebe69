#include "families/window.h"

#include <strata/dispatch/op.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/views.h>

namespace strata {

Shape per_dimension(std::string_view name, const Shape& values, int64_t rank, int64_t least) {
  if (values.size() != 1 && std::ssize(values) != rank) {
    throw ValueError(
        "argument '{}' is {}, but must have one value, or one for each spatial dimension, of which "
        "there are {}",
        name, values, rank);
  }
  for (const SymInt value : values) {
    if (!expect(value >= least)) {
      throw ValueError("argument '{}' is {}, but its values must be at least {}", name, values,
                       least);
    }
  }
  return values.size() == 1 ? Shape(static_cast<size_t>(rank), values[0]) : values;
}

Shape spatial_sizes(const Shape& shape, int64_t rank) { return {shape.end() - rank, shape.end()}; }

Shape with_spatial_sizes(Shape shape, const Shape& sizes) {
  std::ranges::copy(sizes, shape.end() - sizes.size());
  return shape;
}

void require_images(NamedSpec x, int64_t rank) {
  if (x.spec.dim() != rank + 1 && x.spec.dim() != rank + 2) {
    throw ShapeError("argument '{}' has shape {}, but must have {} dimensions, or {} with a batch",
                     x.name, x.spec.shape, rank + 1, rank + 2);
  }
  for (const SymInt size : spatial_sizes(x.spec.shape, rank)) {
    if (!expect(size > 0)) {
      throw ShapeError("argument '{}' has shape {}, but no spatial size may be 0", x.name,
                       x.spec.shape);
    }
  }
}

void require_channels(NamedSpec x, int64_t rank) {
  require_images(x, rank);
  if (!expect(x.spec.shape[x.spec.dim() - rank - 1] > 0)) {
    throw ShapeError("argument '{}' has shape {}, so it has no channel; only a batch may be empty",
                     x.name, x.spec.shape);
  }
}

Sliding::Sliding(int64_t rank, const Shape& kernel_size, const Shape& strides,
                 const Shape& paddings, const Shape& dilations)
    : kernel(per_dimension("kernel_size", kernel_size, rank, 1)),
      stride(per_dimension("stride", strides, rank, 1)),
      padding(per_dimension("padding", paddings, rank, 0)),
      dilation(per_dimension("dilation", dilations, rank, 1)) {
  (void)numel(kernel);  // Kernels count on it not to overflow.
}

Shape Sliding::count_windows(std::string_view name, const Shape& shape, bool ceil_mode) const {
  Shape counts = spatial_sizes(shape, rank());
  for (int64_t d = 0; d < rank(); ++d) {
    const SymInt size = counts[d];
    const SymInt padded = size + (2 * padding[d]);
    const SymInt room = padded - reach(d) + (ceil_mode ? stride[d] - 1 : 0);
    if (!expect(room >= 0)) {
      throw ShapeError(
          "argument '{}' has shape {}, which is too small: a window spans {} elements, but the "
          "size {} is only {} with its padding",
          name, shape, reach(d), size, padded);
    }
    counts[d] = ((ceil_mode ? sym_min(room, size + padding[d] - 1) : room) / stride[d]) + 1;
  }
  return counts;
}

Shape Sliding::covered_sizes(const Shape& counts) const {
  Shape sizes = spatial_sizes(counts, rank());
  for (int64_t d = 0; d < rank(); ++d) {
    sizes[d] = ((sizes[d] - 1) * stride[d]) + reach(d) - (2 * padding[d]);
  }
  return sizes;
}

cpu::Windows Sliding::windows(const Shape& image, const Shape& counts) const {
  cpu::Windows axes;
  for (int64_t back = 1; back <= rank(); ++back) {
    const auto at = [back](const Shape& values) { return (values.end() - back)->guard(); };
    *(axes.end() - back) = {at(image),  at(counts),  at(kernel),
                            at(stride), at(padding), at(dilation)};
  }
  return axes;
}

Tensor split_examples(const BatchCall& call, const Tensor& x, int64_t dim, SymInt rest) {
  Shape shape = x.sym_sizes();
  shape[dim] = rest;
  shape.insert(shape.begin() + dim, call.batch_size);
  return view(x, shape);
}

BatchRule batch_as_samples(int64_t full_rank) {
  return [full_rank](const BatchCall& call) -> BatchResult {
    const TensorSpec example = example_spec(call, 0);
    const bool merges = example.dim() == full_rank;
    Values args(call.args.begin(), call.args.end());
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].is_tensor()) {
        args[i] = merges ? flatten(batch_first(call, i), 0, 1) : batch_first(call, i);
      }
    }
    return {map_tensors(call.op.call(args), [&](const Tensor& x) {
      return merges ? split_examples(call, x, 0, example.shape[0]) : x;
    })};
  };
}

}  // namespace strata
