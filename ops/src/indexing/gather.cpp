#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <string>

#include "builtin.h"
#include "families/in_place.h"
#include "families/part_rules.h"
#include "families/pointwise.h"
#include "families/view.h"
#include "indexing/positions.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"
#include "support/precision.h"

// As in ATen, an index without elements may have any shape and dtype, and does nothing.
namespace strata {
namespace {

Shape with_a_dim(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

/// Throws unless `index` has the rank of `x` and is no larger, but perhaps along `free_dim`.
void require_within(const TensorSpec& index, NamedSpec x, std::optional<int64_t> free_dim) {
  const Shape inner = with_a_dim(index.shape);
  const Shape outer = with_a_dim(x.spec.shape);
  bool fits = inner.size() == outer.size();
  for (int64_t d = 0; fits && d < std::ssize(inner); ++d) {
    fits = d == free_dim || expect(inner[d] <= outer[d]);
  }
  if (!fits && !guard_or_false(index.numel() == 0)) {
    throw ShapeError(
        "argument 'index' has shape {}, but must have the rank of '{}', of shape {}, and be no "
        "larger{}",
        index.shape, x.name, x.spec.shape,
        free_dim ? fmt::format(" outside dim {}", *free_dim) : "");
  }
}

TensorSpec scatter_spec(const TensorSpec& self, int64_t dim, const TensorSpec& index,
                        const TensorSpec& src) {
  (void)gather_spec(self, dim, index);
  require_same_dtype({"self", self}, {"src", src});
  require_within(index, {"src", src}, std::nullopt);
  return {self.shape, self.dtype};
}

TensorSpec scatter_reduce_spec(const TensorSpec& self, int64_t dim, const TensorSpec& index,
                               const TensorSpec& src, const std::string& reduce) {
  const ScatterReduce how = parse_scatter_reduce(reduce);
  require_arithmetic(self.dtype);
  if (how.combine == Combine::max || how.combine == Combine::min) {
    require_real(self.dtype, "self");
  }
  if (how.is_mean && self.dtype == DType::boolean) {
    throw TypeError("argument 'self' is bool, which has no mean");
  }
  return scatter_spec(self, dim, index, src);
}

/// The gradient of all of `src`, from that of its `covered_part`.
Tensor with_uncovered(const Tensor& grad, const Shape& src) {
  if (identical(grad.sym_sizes(), src)) {
    return grad;
  }
  if (guard_or_false(grad.sym_numel() == 0)) {
    return expanded_zeros(grad, src);
  }
  Tensor whole = at_least_1d(grad);
  for (int64_t d = 0; d < std::ssize(src); ++d) {
    if (Shape shape = whole.sym_sizes(); !is_known(shape[d] == src[d])) {
      shape[d] = src[d];
      whole = slice_scatter(expanded_zeros(grad, shape), whole, d, 0, whole.sym_size(d));
    }
  }
  return src.empty() ? squeeze(whole, 0) : whole;
}

Tensor scattered_src_vjp(const Tensor& grad, Unused /*self*/, int64_t dim, const Tensor& index,
                         const TensorSpec& src) {
  return with_uncovered(gather(grad, dim, index), src.shape);
}

struct GatheredElements {
  [[nodiscard]] Tensor read(const Tensor& whole) const { return gather(whole, dim, index); }
  [[nodiscard]] Tensor add(const Tensor& whole, const Tensor& part) const {
    return scatter_add(whole, dim, index, part);
  }
  void put_(const Tensor& whole, const Tensor& part, bool accumulate) const {
    if (accumulate) {
      scatter_add_(whole, dim, index, part);
    } else {
      scatter_(whole, dim, index, part);
    }
  }

  int64_t dim;
  Tensor index;
};

class ScatterPullback final : public detail::OverwritePullback {
 public:
  ScatterPullback(int64_t dim, Saved index, Shape src)
      : dim_(dim), index_(std::move(index)), src_(std::move(src)) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    const Tensor index = index_.get();
    return {needs[0] ? scatter(grads[0], dim_, index, 0) : Tensor(),
            {},
            of_src(grads[0], index, needs)};
  }

  [[nodiscard]] Gradients run_in_place(const Tensor& grad, const Needs& needs) const override {
    const Tensor index = index_.get();
    const Tensor src = of_src(grad, index, needs);
    return {scatter_(grad, dim_, index, 0), {}, src};
  }

 private:
  [[nodiscard]] Tensor of_src(const Tensor& grad, const Tensor& index, const Needs& needs) const {
    return needs[2] ? with_uncovered(gather(grad, dim_, index), src_) : Tensor();
  }

  int64_t dim_;
  Saved index_;
  Shape src_;
};

/// Something for each element of `self`, and for each of the covered part of `src`.
struct Sides {
  Tensor self;
  Tensor src;
};

/// The elements that meet in one place form a group.
struct Groups {
  [[nodiscard]] Tensor total(const Sides& terms) const {
    return scatter_add(to(terms.self, terms.src.dtype()), dim, index, terms.src);
  }
  /// Hands each element what `by_group` holds for its group.
  [[nodiscard]] Sides spread(const Tensor& by_group) const {
    return {by_group, gather(by_group, dim, index)};
  }

  int64_t dim;
  const Tensor& index;
};

template <class F, class... Each>
Sides on_both(const F& f, const Each&... sides) {
  return {f(sides.self...), f(sides.src...)};
}

/// `grad` times the product of the others in each element's group. The zeros are set apart, as they
/// cannot be divided out. A lone other zero stays a factor, for the sake of second derivatives.
Sides product_gradients(const Groups& groups, const Tensor& grad, const Sides& x) {
  const Sides nonzero = on_both([](const Tensor& v) { return where(v == 0, 1, v); }, x);
  const Sides zero = on_both([](const Tensor& v) { return where(v == 0, v, 0); }, x);
  const Sides is_zero = on_both([](const Tensor& v) { return to(v == 0, DType::int64); }, x);
  const auto of_others = [&](const Sides& terms) {
    return on_both(std::minus(), groups.spread(groups.total(terms)), terms);
  };
  const Tensor product =
      scatter_reduce(nonzero.self, groups.dim, groups.index, nonzero.src, "prod");
  return on_both(
      [](const Tensor& all, const Tensor& own, const Tensor& zeros, const Tensor& lone) {
        return all / own * where(zeros == 1, lone, to(zeros == 0, lone.dtype()));
      },
      groups.spread(grad * product), nonzero, of_others(is_zero), of_others(zero));
}

/// `grad`, shared among the elements that are `chosen`.
Sides shared_gradients(const Groups& groups, const Tensor& grad, const Sides& chosen) {
  const Tensor count = groups.total({chosen.self, to(chosen.src, DType::int64)});
  return on_both([](const Tensor& is, const Tensor& share) { return where(is, share, 0); }, chosen,
                 groups.spread(grad / count));
}

std::tuple<Tensor, Tensor, Tensor> scatter_reduce_vjp(const Tensor& narrow_grad,
                                                      const Result& result, const Tensor& self,
                                                      int64_t dim, const Tensor& index,
                                                      const Tensor& src, const std::string& name,
                                                      bool include_self) {
  if (guard_or_false(index.sym_numel() == 0)) {
    return {narrow_grad, {}, expanded_zeros(narrow_grad, src.sym_sizes())};
  }
  const ScatterReduce reduce = parse_scatter_reduce(name);
  const Groups groups{dim, index};
  const bool is_sum = reduce.combine == Combine::add && !reduce.is_mean;
  // The others divide by a count or a product, which a half type may have no room for.
  const Tensor grad = is_sum ? narrow_grad : widen(narrow_grad);
  const auto excluding = [&](const Tensor& x, const Scalar& filler) {
    return include_self ? x : scatter(x, dim, index, filler);
  };
  Sides grads;
  if (reduce.combine == Combine::add) {
    grads = groups.spread(
        reduce.is_mean ? grad / mean_counts(self.sym_sizes(), dim, index, include_self) : grad);
  } else if (reduce.combine == Combine::multiply) {
    // The product of all may be out of range where that of the others is not.
    grads = product_gradients(groups, grad,
                              {excluding(to_double(self), 1), to_double(covered_part(src, index))});
  } else {
    const Sides chosen =
        on_both([](const Tensor& x, const Tensor& extreme) { return (x == extreme) | isnan(x); },
                Sides{self, covered_part(src, index)}, groups.spread(result));
    grads = shared_gradients(groups, grad, {excluding(chosen.self, false), chosen.src});
  }
  return {excluding(grads.self, 0), {}, with_uncovered(grads.src, src.sym_sizes())};
}

/// `batch_along`, but any of the tensors may have rank 0 while the others have rank 1.
BatchResult along_index_batch(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].is_tensor()) {
      const Tensor batch = batch_first(call, i);
      args[i] = batch.dim() == 1 ? unsqueeze(batch, 1) : batch;
    }
  }
  args[1] = wrap_dim(args[1].as<int64_t>(), example_spec(call, 0).dim()) + 1;
  const Tensor result = call.op.call(args)[0].as<Tensor>();
  return {{example_result(call).dim() == 0 ? squeeze(result, 1) : result}};
}

/// Examples that share `self` pick from it in one call. It then gets one gradient, rather than one
/// for each example.
BatchResult gather_batch(const BatchCall& call) {
  const auto& self = call.args[0].as<Tensor>();
  if (call.dim_of(0) || self.dim() == 0 || example_result(call).dim() != self.dim()) {
    return along_index_batch(call);
  }
  const int64_t dim = wrap_dim(call.args[1].as<int64_t>(), self.dim());
  const Tensor index = movedim(batch_first(call, 2), 0, dim);
  return {{view(gather(self, dim, flatten(index, dim, dim + 1)), index.sym_sizes())}, {dim}};
}

/// Defines an operator that writes to a copy of `self`, and its in-place form.
template <class Rule>
OpBuilder<Op> define_index_scatter(Library& lib, std::string_view schema, Rule rule,
                                   SourceLocation where = {}) {
  auto functional = lib.define(schema, where).shape(rule, where).batch(along_index_batch, where);
  define_written_form(lib, in_place_schema(functional.schema()), functional, where);
  return functional;
}

Tensor repeated_value(const Tensor& self, const Tensor& index, const Scalar& value) {
  require_room(value, self.dtype(), "value");
  return expand_as(new_full(self, {}, value), index);
}

}  // namespace

TensorSpec gather_spec(const TensorSpec& self, int64_t dim, const TensorSpec& index) {
  const int64_t d = wrap_dim(dim, self.dim());
  if (!holds_positions(index) && !guard_or_false(index.numel() == 0)) {
    require_positions({"index", index});
  }
  require_within(index, {"self", self}, d);
  return {index.shape, self.dtype};
}

ScatterReduce parse_scatter_reduce(std::string_view name) {
  static constexpr std::array<ScatterReduce, 7> known = {{{"sum", Combine::add},
                                                          {"mean", Combine::add, true},
                                                          {"prod", Combine::multiply},
                                                          {"amax", Combine::max},
                                                          {"max", Combine::max},
                                                          {"amin", Combine::min},
                                                          {"min", Combine::min}}};
  const auto* const found = std::ranges::find(known, name, &ScatterReduce::name);
  if (found == known.end()) {
    throw ValueError("argument 'reduce' is '{}', but must be sum, prod, mean, amax or amin", name);
  }
  return *found;
}

Tensor covered_part(const Tensor& src, const Tensor& index) {
  Tensor part = at_least_1d(src);
  const Shape shape = with_a_dim(index.sym_sizes());
  for (int64_t d = 0; d < part.dim(); ++d) {
    part = is_known(part.sym_size(d) == shape[d]) ? part : narrow(part, d, 0, shape[d]);
  }
  return index.dim() == 0 ? squeeze(part, 0) : part;
}

Tensor mean_counts(const Shape& shape, int64_t dim, const Tensor& index, bool include_self) {
  const Tensor one = ones({}, {DType::int64, index.device()});
  const Tensor named = scatter_add(expanded_zeros(one, shape), dim, index, expand_as(one, index));
  return include_self ? named + 1 : clamp(named, 1);
}

void define_gather_ops(Builtins& libs) {
  Library& lib = libs.aten;

  lib.define("gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor")
      .shape(gather_spec)
      .vjp(gather_vjp<GatheredElements, int64_t, Tensor>)
      .tag(Tag::linear)
      .batch(gather_batch);

  define_index_scatter(lib, "scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
                       scatter_spec)
      .vjp([](VjpContext& context, Unused, int64_t dim, const Tensor& index,
              const TensorSpec& src) {
        return MadePullback{std::make_unique<ScatterPullback>(dim, context.save(index), src.shape)};
      })
      .tag(Tag::linear);
  lib.define("scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor")
      .composite([](const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
        return scatter(self, dim, index, repeated_value(self, index, value));
      });
  lib.define("scatter_.value(Tensor(a!) self, int dim, Tensor index, Scalar value) -> Tensor(a!)")
      .composite([](const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
        return scatter_(self, dim, index, repeated_value(self, index, value));
      });

  define_index_scatter(
      lib, "scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
      [](const TensorSpec& self, int64_t dim, const TensorSpec& index, const TensorSpec& src) {
        require_arithmetic(self.dtype);
        return scatter_spec(self, dim, index, src);
      })
      .vjp(per_argument([](const Tensor& grad) { return grad; }, no_gradient, scattered_src_vjp))
      .tag(Tag::linear);

  define_index_scatter(
      lib,
      "scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, "
      "*, bool include_self=True) -> Tensor",
      scatter_reduce_spec)
      .tag(Tag::holomorphic)
      .vjp(scatter_reduce_vjp)
      .jvp(from_vjp);
}

Tensor gather(const Tensor& self, int64_t dim, const Tensor& index) {
  return call<"aten::gather">(self, dim, index, false);
}
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return call<"aten::scatter.src">(self, dim, index, src);
}
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return call<"aten::scatter.value">(self, dim, index, value);
}
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return call<"aten::scatter_.src">(self, dim, index, src);
}
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return call<"aten::scatter_.value">(self, dim, index, value);
}
Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return call<"aten::scatter_add">(self, dim, index, src);
}
Tensor scatter_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return call<"aten::scatter_add_">(self, dim, index, src);
}
Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self) {
  return call<"aten::scatter_reduce.two">(self, dim, index, src, std::string(reduce), include_self);
}
Tensor scatter_reduce_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                       std::string_view reduce, bool include_self) {
  return call<"aten::scatter_reduce_.two">(self, dim, index, src, std::string(reduce),
                                           include_self);
}

}  // namespace strata
