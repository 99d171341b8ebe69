#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/derived.h"
#include "indexing/positions.h"
#include "products/row_folding.h"
#include "support/checks.h"

// Operators that work out positions, and leave the rest to `gather`, `scatter` or `index_select`.
namespace strata {
namespace {

using Scatter = Tensor (*)(const Tensor&, int64_t, const Tensor&, const Tensor&);

/// The positions with which `scatter` reaches the slices that the vector `index` names.
Tensor slice_positions(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = wrap_dim(dim, self.dim());
  require_positions({"index", index.spec()});
  const Tensor positions = at_least_1d(index);
  require_rank({"index", positions.spec()}, 1);
  Shape shape = at_least_1d(self).sym_sizes();
  Shape along(shape.size(), 1);
  shape[dim] = along[dim] = positions.sym_size(0);
  return expand(view(positions, along), shape);
}

Tensor checked_slices(const Tensor& self, const Tensor& positions, const Tensor& source) {
  require_same_dtype({"self", self.spec()}, {"source", source.spec()});
  Tensor slices = at_least_1d(source);
  require_shape({"source", slices.spec()}, positions.sym_sizes());
  return slices;
}

auto index_copy_by(Scatter write) {
  return [write](const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
    const Tensor positions = slice_positions(self, dim, index);
    return write(self, dim, positions, checked_slices(self, positions, source));
  };
}

Tensor index_reduce_composite(const Tensor& self, int64_t dim, const Tensor& index,
                              const Tensor& source, const std::string& reduce, bool include_self) {
  const Tensor positions = slice_positions(self, dim, index);
  return scatter_reduce(self, dim, positions, checked_slices(self, positions, source), reduce,
                        include_self);
}

/// Lets positions count from the end. Those that are out of range stay as they are.
Tensor wrapped(const Tensor& positions, SymInt size) {
  return where((positions < 0) & (positions >= -size), positions + size, positions);
}

/// `value` is a number or a tensor of rank 0.
Values index_fill_composite(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const int64_t dim = wrap_dim(args[1].as<int64_t>(), self.dim());
  Shape along(self.sym_sizes().size(), 1);
  if (self.dim() > 0) {
    along[dim] = self.sym_size(dim);
  }
  const Tensor none = new_zeros(self, along, DType::boolean);
  const Tensor positions = wrapped(slice_positions(none, dim, args[2].as<Tensor>()), numel(along));
  const std::string name =
      fmt::format("aten::masked_fill{}.{}", op.schema().is_mutating() ? "_" : "",
                  args[3].is_tensor() ? "Tensor" : "Scalar");
  return get_op(name).call({self, scatter(none, dim, positions, true), args[3]});
}

Tensor take_composite(const Tensor& self, const Tensor& index) {
  return view(take_along_dim(self, index), index.sym_sizes());
}

Tensor put_composite(const Tensor& self, const Tensor& index, const Tensor& source,
                     bool accumulate) {
  require_positions({"index", index.spec()});
  const Tensor positions = wrapped(flatten(index), self.sym_numel());
  const Tensor flat = accumulate ? index_add(flatten(self), 0, positions, flatten(source))
                                 : index_copy(flatten(self), 0, positions, flatten(source));
  return view(flat, self.sym_sizes());
}

/// The older way to ask `scatter` for a sum or a product.
Values scatter_with_reduce(const Op& /*op*/, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const auto& index = args[2].as<Tensor>();
  const auto& reduce = args[4].as<std::string>();
  if (reduce != "add" && reduce != "multiply") {
    throw ValueError("argument 'reduce' is '{}', but must be 'add' or 'multiply'", reduce);
  }
  const Tensor src = args[3].is_tensor() ? args[3].as<Tensor>()
                                         : new_full(self, index.sym_sizes(), args[3].as<Scalar>());
  return {
      scatter_reduce(self, args[1].as<int64_t>(), index, src, reduce == "add" ? "sum" : "prod")};
}

Tensor take_along_dim_composite(const Tensor& self, const Tensor& indices,
                                std::optional<int64_t> dim) {
  if (indices.dtype() != DType::int64) {
    throw TypeError("argument 'indices' is {}, but must be int64", indices.dtype());
  }
  if (!dim) {
    return gather(flatten(self), 0, wrapped(flatten(indices), self.sym_numel()));
  }
  if (self.dim() != indices.dim() || self.dim() == 0) {
    throw ShapeError(
        "arguments 'self' and 'indices' have shapes {} and {}, but need one rank of at least 1",
        self.sym_sizes(), indices.sym_sizes());
  }
  const int64_t d = wrap_dim(*dim, self.dim());
  const auto resized = [d](Shape shape, SymInt size) {
    shape[d] = size;
    return shape;
  };
  const Shape common = broadcast_shapes(resized(self.sym_sizes(), 1),
                                        resized(indices.sym_sizes(), 1), "self", "indices");
  const SymInt size = self.sym_size(d);
  const Tensor positions =
      expand(remainder(indices, sym_max(size, 1)), resized(common, indices.sym_size(d)));
  constexpr int64_t negligible = 1 << 16;
  if (!is_known(numel(common) * size > self.sym_numel() + positions.sym_numel() + negligible)) {
    return gather(expand(self, resized(common, size)), d, positions);
  }
  const auto as_columns = [d](const Tensor& x) { return unsqueeze(movedim(x, d, -1), -1); };
  const Tensor source = as_columns(self);
  const Tensor wanted = as_columns(positions);
  const RowFolding folding(all_but_last(wanted.sym_sizes(), 2), {&source.sym_sizes(), 1});
  const Tensor found =
      gather(expand(source, joined(folding.rest(), {size, 1})), -2, folding.fold(wanted));
  return contiguous(movedim(squeeze(folding.unfold(found, indices.sym_size(d)), -1), -1, d));
}

/// `repeat_interleave` of counts alone gives each position as often as its count says.
TensorSpec repeated_positions_spec(ShapeContext& context, const TensorSpec& repeats,
                                   std::optional<SymInt> output_size) {
  check_repeats(repeats, output_size);
  return {{output_size ? *output_size : context.new_size()}, repeats.dtype};
}

Tensor repeated_positions(const Tensor& repeats, std::optional<SymInt> output_size) {
  return call<"aten::repeat_interleave.Tensor">(repeats, output_size);
}

BatchResult repeated_positions_batch(const BatchCall& call) {
  const auto output_size = call.args[1].as<std::optional<SymInt>>();
  check_repeats(example_spec(call, 0), output_size);
  if (!output_size) {
    throw ValueError(
        "vmap cannot batch argument 'repeats' without 'output_size', as each example could add up "
        "to another size");
  }
  const Tensor repeats = batch_first(call, 0);
  const SymInt size = repeats.sym_size(1);
  const Tensor all =
      repeated_positions(flatten(to(repeats, DType::int64)), call.batch_size * *output_size);
  // If one example's counts add up to too much, its positions spill into the next, and are refused.
  const Tensor own = view(all, {call.batch_size, *output_size}) -
                     example_starts(call.batch_size, size, all.device());
  return {{to(checked_positions(own, size), repeats.dtype())}};
}

/// The tensor whose slices are repeated, and the dimension that they lie along.
std::pair<Tensor, int64_t> slices_to_repeat(const Tensor& self, std::optional<int64_t> dim) {
  if (dim && self.dim() == 0) {
    throw ShapeError("argument 'dim' is {}, but 'self' has no dimensions", *dim);
  }
  return {dim ? self : flatten(self), dim ? wrap_dim(*dim, self.dim()) : 0};
}

Tensor repeat_evenly(const Tensor& self, SymInt repeats, std::optional<int64_t> dim,
                     std::optional<SymInt> output_size) {
  if (!expect(repeats >= 0)) {
    throw ValueError("argument 'repeats' is {}, but cannot be negative", repeats);
  }
  const auto [slices, d] = slices_to_repeat(self, dim);
  check_repeat_total(slices.sym_size(d) * repeats, output_size);
  Shape shape = slices.sym_sizes();
  shape.insert(shape.begin() + d + 1, repeats);
  return flatten(clone(expand(unsqueeze(slices, d + 1), shape), MemoryFormat::contiguous), d,
                 d + 1);
}

Tensor repeat_by_counts(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim,
                        std::optional<SymInt> output_size) {
  const auto [slices, d] = slices_to_repeat(self, dim);
  const Shape one_each = {slices.sym_size(d)};
  if (!broadcasts_to(repeats.sym_sizes(), one_each)) {
    throw ShapeError(
        "argument 'repeats' has shape {}, but must hold one count, or one for each of {} slices",
        repeats.sym_sizes(), one_each[0]);
  }
  return index_select(slices, d, repeated_positions(expand(repeats, one_each), output_size));
}

}  // namespace

void check_repeats(const TensorSpec& repeats, std::optional<SymInt> output_size) {
  require_positions({"repeats", repeats});
  require_rank({"repeats", repeats}, 1);
  if (output_size && !expect(*output_size >= 0)) {
    throw ValueError("argument 'output_size' is {}, but cannot be negative", *output_size);
  }
}

void check_repeat_total(SymInt total, std::optional<SymInt> output_size) {
  if (output_size && !expect(*output_size == total)) {
    throw ShapeError("argument 'output_size' is {}, but the repeats add up to {}", *output_size,
                     total);
  }
}

void define_index_composite_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor")
      .composite(index_copy_by(scatter));
  lib.define("index_copy_(Tensor(a!) self, int dim, Tensor index, Tensor source) -> Tensor(a!)")
      .composite(index_copy_by(scatter_));
  lib.define("take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor")
      .composite(take_along_dim_composite);
  lib.define("take(Tensor self, Tensor index) -> Tensor").composite(take_composite);
  for (const std::string_view schema :
       {"index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
        "index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor",
        "index_fill_.int_Scalar(Tensor(a!) self, int dim, Tensor index, Scalar value) -> "
        "Tensor(a!)",
        "index_fill_.int_Tensor(Tensor(a!) self, int dim, Tensor index, Tensor value) -> "
        "Tensor(a!)"}) {
    lib.define(schema).composite(index_fill_composite);
  }
  for (const Op& op : std::initializer_list<Op>{
           lib.define("index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, "
                      "*, bool include_self=True) -> Tensor")
               .composite(index_reduce_composite),
           lib.define(
                  "put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor")
               .composite(put_composite),
           lib.define("scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str "
                      "reduce) -> Tensor")
               .composite(scatter_with_reduce),
           lib.define("scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, "
                      "str reduce) -> Tensor")
               .composite(scatter_with_reduce),
       }) {
    define_assigning_form(lib, op);
  }

  lib.define("repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor")
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable)
      .shape(repeated_positions_spec)
      .batch(repeated_positions_batch);
  lib.define(
         "repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? "
         "output_size=None) -> Tensor")
      .composite(repeat_evenly);
  lib.define(
         "repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? "
         "output_size=None) -> Tensor")
      .tag(Tag::data_dependent)
      .composite(repeat_by_counts);
}

Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return call<"aten::index_copy">(self, dim, index, source);
}
Tensor index_copy_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return call<"aten::index_copy_">(self, dim, index, source);
}
Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim) {
  return call<"aten::take_along_dim">(self, indices, dim);
}
Tensor repeat_interleave(const Tensor& self, SymInt repeats, std::optional<int64_t> dim,
                         std::optional<SymInt> output_size) {
  return call<"aten::repeat_interleave.self_int">(self, repeats, dim, output_size);
}
Tensor repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim,
                         std::optional<SymInt> output_size) {
  return call<"aten::repeat_interleave.self_Tensor">(self, repeats, dim, output_size);
}

}  // namespace strata
