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

SlidingWindow::SlidingWindow(int64_t rank, const Shape& kernel_size, const Shape& strides,
                             const Shape& paddings, const Shape& dilations)
    : kernel(per_dimension("kernel_size", kernel_size, rank, 1)),
      stride(per_dimension("stride", strides, rank, 1)),
      padding(per_dimension("padding", paddings, rank, 0)),
      dilation(per_dimension("dilation", dilations, rank, 1)) {
  (void)numel(kernel);  // Kernels count on it not to overflow.
}

Shape SlidingWindow::count_windows(std::string_view name, const Shape& shape,
                                   bool ceil_mode) const {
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

Shape SlidingWindow::covered_sizes(const Shape& counts) const {
  Shape sizes = spatial_sizes(counts, rank());
  for (int64_t d = 0; d < rank(); ++d) {
    sizes[d] = ((sizes[d] - 1) * stride[d]) + reach(d) - (2 * padding[d]);
  }
  return sizes;
}

SlidingWindow convolution_window(const TensorSpec& weight, const Shape& stride,
                                 const Shape& padding, const Shape& dilation) {
  if (weight.dim() < 3 || weight.dim() > 5) {
    throw ShapeError("argument 'weight' has shape {}, but must have 3, 4 or 5 dimensions",
                     weight.shape);
  }
  const int64_t rank = weight.dim() - 2;
  require_images({"weight", weight}, rank);
  return {rank, spatial_sizes(weight.shape, rank), stride, padding, dilation};
}

SlidingWindow pooling_window(int64_t rank, const Dims& kernel_size, const Dims& stride,
                             const Dims& padding, const Dims& dilation) {
  SlidingWindow window(rank, kernel_size, stride.empty() ? kernel_size : stride, padding, dilation);
  for (int64_t d = 0; d < rank; ++d) {
    if (window.padding[d] > window.kernel[d] / 2) {
      throw ValueError("argument 'padding' is {}, but must be at most half of 'kernel_size', {}",
                       padding, kernel_size);
    }
  }
  return window;
}

MemoryFormat suggest_memory_format(const TensorSpec& x, int64_t rank) {
  if (rank < 2 || x.dim() != rank + 2 || !is_known(x.strides[1] == 1) ||
      !guard_or_false((x.shape[1] > 1) & (numel({x.shape.begin() + 2, x.shape.end()}) > 1))) {
    return MemoryFormat::contiguous;
  }
  return rank == 2 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d;
}

MemoryFormat suggest_memory_format(const TensorSpec& a, const TensorSpec& b) {
  const MemoryFormat first = suggest_memory_format(a, a.dim() - 2);
  return first == MemoryFormat::contiguous ? suggest_memory_format(b, b.dim() - 2) : first;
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
