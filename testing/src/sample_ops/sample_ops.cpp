#include <strata/core/promotion.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/testing/sample_ops.h>

#include "kernels.h"

// The schemas and rules of the sample operators.
namespace strata::sample {
namespace {

using Grads = std::span<const Tensor>;
using Specs = std::vector<TensorSpec>;
using Tensors = std::vector<Tensor>;

void require_one_device(const Tensor& first, std::span<const Tensor> others) {
  for (const Tensor& other : others) {
    if (other.device() != first.device()) {
      throw ValueError("its tensors are on {} and on {}, but must be on one device", first.device(),
                       other.device());
    }
  }
}

/// `dim` as an index into a shape, which rank 0 does not have.
int64_t existing_dim(const Tensor& x, int64_t dim) {
  if (x.dim() == 0) {
    throw ShapeError("a tensor of rank 0 has no dim {}", dim);
  }
  return wrap_dim(dim, x.dim());
}

void define_cube(Library& lib) {
  lib.define("cube(Tensor x) -> (Tensor, Tensor)")
      .kernel(Key::cpu, cube_cpu)
      .shape([](const TensorSpec& x) { return std::tuple(same_as_input(x), same_as_input(x)); })
      .vjp([](Grads grads, const ResultAt<1>& slope, const Tensor& x) {
        return sample::mul(grads[0], slope) + 6 * sample::mul(grads[1], x);
      })
      .jvp(from_vjp)
      .batch([](const BatchCall& call) {
        return BatchResult{call.op.call(call.args), {call.dim_of(0)}};
      });
}

void define_products(Library& lib) {
  lib.define("mul(Tensor x, Tensor y) -> Tensor")
      .kernel(Key::cpu, mul_cpu)
      .shape([](const Tensor& x, const Tensor& y) {
        require_one_device(x, {&y, 1});
        return TensorSpec(broadcast_shapes(x.sym_sizes(), y.sym_sizes(), "x", "y"),
                          promoted_dtype(x.spec(), y.spec()));
      })
      .vjp(per_argument(
          [](const Tensor& grad, Unused, const Tensor& y) { return sample::mul(grad, y); },
          [](const Tensor& grad, const Tensor& x) { return sample::mul(grad, x); }))
      .tag(Tag::pointwise)
      .batch(batch_pointwise);

  lib.define("mul_scalar(Tensor x, *, float scalar) -> Tensor")
      .kernel(Key::cpu, mul_scalar_cpu)
      .shape([](const TensorSpec& x, double scalar) {
        return TensorSpec(x.shape, promoted_dtype(x, Scalar(scalar)));
      })
      .vjp([](const Tensor& grad, Unused, double scalar) { return mul_scalar(grad, scalar); })
      .tag(Tag::linear)
      .batch(batch_pointwise);
}

TensorSpec take_shape(const Tensor& x, const Tensor& ind, const Tensor& ind_inv, int64_t dim) {
  require_one_device(x, Tensors{ind, ind_inv});
  if (ind.dtype() != DType::int64 || ind_inv.dtype() != DType::int64) {
    throw TypeError("arguments 'ind' and 'ind_inv' are {} and {}, but must be int64", ind.dtype(),
                    ind_inv.dtype());
  }
  bool fits = ind.dim() == x.dim();
  for (int64_t d = 0, along = wrap_dim(dim, x.dim()); fits && d < x.dim(); ++d) {
    fits = d == along || expect(ind.sym_size(d) <= x.sym_size(d));
  }
  if (!fits) {
    throw ShapeError("argument 'ind' has shape {}, which does not fit 'x', {}, outside dim {}",
                     ind.sym_sizes(), x.sym_sizes(), dim);
  }
  return {ind.sym_sizes(), x.dtype()};
}

/// Adds each element of the gradient to the place that it was taken from.
Tensor take_vjp(const Tensor& grad, const TensorSpec& x, const Tensor& ind, Unused /*ind_inv*/,
                int64_t dim) {
  return scatter_add(new_zeros(grad, x.shape), dim, ind, grad);
}

void define_sort_and_take(Library& lib) {
  lib.define("sort(Tensor x, int dim) -> (Tensor, Tensor, Tensor)")
      .kernel(Key::cpu, sort_cpu)
      .shape([](const TensorSpec& x, int64_t dim) {
        (void)wrap_dim(dim, x.dim());
        const TensorSpec indices(x.shape, DType::int64);
        return std::tuple(same_as_input(x), indices, indices);
      })
      .vjp([](Grads grads, const ResultAt<1>& ind, const ResultAt<2>& ind_inv, Unused,
              int64_t dim) { return take(grads[0], ind_inv, ind, dim); })
      .jvp(from_vjp)
      .batch(batch_along("dim"));

  lib.define("take(Tensor x, Tensor ind, Tensor ind_inv, int dim) -> Tensor")
      .kernel(Key::cpu, take_cpu)
      .shape(take_shape)
      .vjp(per_argument(take_vjp))
      .tag(Tag::linear)
      .batch(batch_along("dim"));
}

void check_boxes(const Tensor& boxes, const Tensor& scores) {
  require_one_device(boxes, {&scores, 1});
  if (scores.dim() != 1 || !expect_equal(boxes.sym_sizes(), {scores.sym_size(0), 4})) {
    throw ShapeError(
        "arguments 'boxes' and 'scores' have shapes {} and {}, but must be [N, 4] and [N]",
        boxes.sym_sizes(), scores.sym_sizes());
  }
}

void define_selections(Library& lib) {
  lib.define("nonzero(Tensor x) -> Tensor")
      .kernel(Key::cpu, nonzero_cpu)
      .shape([](ShapeContext& context, const TensorSpec& x) {
        return TensorSpec({context.new_size(0, x.numel().known()), x.dim()}, DType::int64);
      })
      .tag(Tag::data_dependent);

  lib.define("nms(Tensor boxes, Tensor scores, Scalar iou_threshold) -> Tensor")
      .kernel(Key::cpu,
              [](const Tensor& boxes, const Tensor& scores, const Scalar& iou_threshold) {
                check_boxes(boxes, scores);
                return nms_cpu(boxes, scores, iou_threshold.to<double>());
              })
      .shape([](ShapeContext& context, const Tensor& boxes, const Tensor& scores) {
        check_boxes(boxes, scores);
        return TensorSpec({context.new_size(0, scores.sym_size(0).known())}, DType::int64);
      })
      .tag(Tag::data_dependent);
}

void define_view_copy(Library& lib) {
  lib.define("view_copy(Tensor x, int[] shape) -> Tensor")
      .kernel(Key::cpu, view_copy_cpu)
      .shape([](const TensorSpec& x, const Dims& shape) {
        // A contiguous tensor has every view, whichever layout `x` has.
        const Op view = get_op("aten::view");
        const Tensor dense(same_as_input(x), Storage::placeholder(INT64_MAX));
        ShapeContext context(view);
        return same_as_input(
            std::get<TensorSpec>(view.result_specs(context, Values{dense, shape})[0]));
      })
      .vjp([](const Tensor& grad, const TensorSpec& x) { return view_copy(grad, guard(x.shape)); })
      .tag(Tag::linear)
      .batch([](const BatchCall& call) {
        const Shape shape = with_batch(call.batch_size, example_result(call).shape);
        return BatchResult{{view_copy(batch_first(call, 0), guard(shape))}};
      });
}

TensorSpec cat_shape(const Tensors& xs, int64_t dim) {
  if (xs.empty()) {
    throw ValueError("argument 'xs' is empty");
  }
  require_one_device(xs[0], xs);
  const int64_t d = existing_dim(xs[0], dim);
  Shape shape = xs[0].sym_sizes();
  shape[d] = 0;
  for (const Tensor& x : xs) {
    if (x.dtype() != xs[0].dtype()) {
      throw TypeError("argument 'xs' holds {} and {}, but must have one dtype", xs[0].dtype(),
                      x.dtype());
    }
    Shape others = shape;
    others[d] = x.dim() == xs[0].dim() ? x.sym_size(d) : 0;
    if (!expect_equal(x.sym_sizes(), others)) {
      throw ShapeError("argument 'xs' holds shapes {} and {}, which may differ only at dim {}",
                       xs[0].sym_sizes(), x.sym_sizes(), dim);
    }
    shape[d] += x.sym_size(d);
  }
  return {shape, xs[0].dtype()};
}

Tensors cat_vjp(const Tensor& grad, const Specs& xs, int64_t dim) {
  Dims cuts;
  for (const TensorSpec& x : xs) {
    cuts.push_back((cuts.empty() ? 0 : cuts.back()) + x.shape[wrap_dim(dim, x.dim())].guard());
  }
  cuts.pop_back();
  return split_copy(grad, cuts, dim);
}

Specs split_shape(const Tensor& x, const Dims& splits, int64_t dim) {
  const int64_t d = existing_dim(x, dim);
  Specs pieces;
  for (size_t i = 0; i <= splits.size(); ++i) {
    Shape shape = x.sym_sizes();
    shape[d] = (i < splits.size() ? splits[i] : shape[d]) - (i > 0 ? splits[i - 1] : 0);
    if (!expect(shape[d] >= 0)) {
      throw ValueError("argument 'splits' is {}, but must rise from 0 to at most {}", splits,
                       x.sym_size(d));
    }
    pieces.emplace_back(shape, x.dtype());
  }
  return pieces;
}

Tensors split_kernel(const Tensor& x, const Dims& splits, int64_t dim) {
  Tensors pieces;
  for (const TensorSpec& spec : split_shape(x, splits, dim)) {
    pieces.push_back(Tensor::allocate(spec));
  }
  split_cpu(x, dim, pieces);
  return pieces;
}

Tensor split_vjp(Grads grads, Unused /*x*/, Unused /*splits*/, int64_t dim) {
  return sample::cat({grads.begin(), grads.end()}, dim);
}

void define_cat_and_splits(Library& lib) {
  lib.define("cat(Tensor[] xs, int dim) -> Tensor")
      .kernel(Key::cpu, cat_cpu)
      .shape(cat_shape)
      .vjp(cat_vjp)
      .tag(Tag::linear)
      .batch(batch_along("dim"));

  lib.define("split_copy(Tensor x, int[] splits, int dim) -> Tensor[]")
      .kernel(Key::cpu, split_kernel)
      .shape(split_shape)
      .vjp(split_vjp)
      .tag(Tag::linear)
      .batch(batch_along("dim"));

  lib.define("split_copy_with_int(Tensor x, int[] splits, int dim) -> (Tensor[], int)")
      .kernel(Key::cpu,
              [](const Tensor& x, const Dims& splits, int64_t dim) {
                return std::tuple(split_kernel(x, splits, dim), std::ssize(splits));
              })
      .shape([](const Tensor& x, const Dims& splits, int64_t dim) {
        return std::tuple(split_shape(x, splits, dim), std::ssize(splits));
      })
      .vjp(split_vjp)
      .tag(Tag::linear)
      .batch(batch_along("dim"));
}

template <class Result, class... Args>
Result call(std::string_view name, const Args&... args) {
  define_ops();
  return get_op(name).typed<Result(const Args&...)>()(args...);
}

}  // namespace

void define_ops() {
  [[maybe_unused]] static const bool are_defined = [] {
    Library lib("sample");
    for (const auto define : {define_cube, define_products, define_sort_and_take, define_selections,
                              define_view_copy, define_cat_and_splits}) {
      define(lib);
    }
    std::move(lib).release();
    return true;
  }();
}

std::tuple<Tensor, Tensor> cube(const Tensor& x) {
  return call<std::tuple<Tensor, Tensor>>("sample::cube", x);
}

Tensor mul(const Tensor& x, const Tensor& y) { return call<Tensor>("sample::mul", x, y); }

Tensor mul_scalar(const Tensor& x, double scalar) {
  return call<Tensor>("sample::mul_scalar", x, scalar);
}

std::tuple<Tensor, Tensor, Tensor> sort(const Tensor& x, int64_t dim) {
  return call<std::tuple<Tensor, Tensor, Tensor>>("sample::sort", x, dim);
}

Tensor take(const Tensor& x, const Tensor& ind, const Tensor& ind_inv, int64_t dim) {
  return call<Tensor>("sample::take", x, ind, ind_inv, dim);
}

Tensor nonzero(const Tensor& x) { return call<Tensor>("sample::nonzero", x); }

Tensor nms(const Tensor& boxes, const Tensor& scores, const Scalar& iou_threshold) {
  return call<Tensor>("sample::nms", boxes, scores, iou_threshold);
}

Tensor view_copy(const Tensor& x, const Dims& shape) {
  return call<Tensor>("sample::view_copy", x, shape);
}

Tensor cat(const Tensors& xs, int64_t dim) { return call<Tensor>("sample::cat", xs, dim); }

Tensors split_copy(const Tensor& x, const Dims& splits, int64_t dim) {
  return call<Tensors>("sample::split_copy", x, splits, dim);
}

std::tuple<Tensors, int64_t> split_copy_with_int(const Tensor& x, const Dims& splits, int64_t dim) {
  return call<std::tuple<Tensors, int64_t>>("sample::split_copy_with_int", x, splits, dim);
}

}  // namespace strata::sample
