
#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/embedding.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/view.h"
#include "indexing/positions.h"
#include "support/bounded.h"
#include "support/checks.h"
#include "support/precision.h"

namespace strata {
namespace {

using BagResults = std::tuple<Tensor, Tensor, Tensor, Tensor>;

void require_size(SymInt size, std::string_view name) {
  if (!expect(size >= 0)) {
    throw ValueError("argument '{}' is {}, but cannot be negative", name, size);
  }
}

/// How often each of `size` positions occurs in the vector `index`.
Tensor occurrences(const Tensor& index, SymInt size) {
  const Tensor one = new_ones(index, {}, DType::int64);
  return scatter_add(expanded_zeros(one, {size}), 0, index, expand_as(one, index));
}

/// A column of how often each element of the vector `index` occurs in it.
Tensor frequencies(const Tensor& index, SymInt size) {
  return unsqueeze(gather(occurrences(index, size), 0, index), 1);
}

/// Whether each position is `padding_idx`, which int32 might have no room for.
Tensor is_padding(const Tensor& index, SymInt padding_idx) {
  return to(index, DType::int64) == padding_idx;
}

/// The values of `x`, through which the gradient flows divided by `divisor`.
Tensor with_gradient_divided(const Tensor& x, const Tensor& divisor) {
  const Tensor wide = widen(x);
  const Tensor value = detach(wide);
  return to(where(isfinite(value), value - (value - wide) / divisor, wide), x.dtype());
}

Tensor embedding_composite(const Tensor& weight, const Tensor& indices, SymInt padding_idx,
                           bool scale_grad_by_freq, bool /*sparse*/) {
  require_rank({"weight", weight.spec()}, 2);
  require_positions({"indices", indices.spec()});
  const Tensor index = flatten(indices);
  Tensor rows = index_select(weight, 0, index);
  if (is_inexact(weight.dtype()) && scale_grad_by_freq) {
    rows = with_gradient_divided(rows, frequencies(index, weight.sym_size(0)));
  }
  if (is_inexact(weight.dtype()) && !is_known(padding_idx < 0)) {
    rows = where(unsqueeze(is_padding(index, padding_idx), 1), detach(rows), rows);
  }
  Shape shape = indices.sym_sizes();
  shape.push_back(weight.sym_size(1));
  return view(rows, shape);
}

Tensor embedding_backward_composite(const Tensor& grad, const Tensor& indices, SymInt num_weights,
                                    SymInt padding_idx, bool scale_grad_by_freq) {
  require_positions({"indices", indices.spec()});
  require_size(num_weights, "num_weights");
  const SymInt count = indices.sym_numel();
  if (grad.dim() == 0 || !expect(grad.sym_numel() == count * grad.sym_size(-1))) {
    throw ShapeError("argument 'grad_output' has shape {}, but needs a row for each of {} indices",
                     grad.sym_sizes(), count);
  }
  const Tensor index = flatten(indices);
  Tensor rows = reshape(grad, {count, grad.sym_size(-1)});
  if (scale_grad_by_freq) {
    require_inexact(grad.dtype(), "grad_output");
    rows = widen(rows) / frequencies(index, num_weights);
  }
  if (!is_known(padding_idx < 0)) {
    rows = masked_fill(rows, unsqueeze(is_padding(index, padding_idx), 1), 0);
  }
  return to(index_add(expanded_zeros(rows, {num_weights, grad.sym_size(-1)}), 0, index, rows),
            grad.dtype());
}

// The primitives beneath `embedding_bag`, which spare it a copy of every row that is looked up.
// Element i of `indices` names a row of `weight`, and element i of `bags` the result's row that it
// goes to. `bag_numbers` gives `bags` from offsets, `bag_sum` each bag's weighted total, and
// `bag_argmax` the first row to hold each column's maximum or NaN, or -1 for an empty bag.

TensorSpec bag_numbers_spec(const TensorSpec& offsets, SymInt count) {
  require_positions({"offsets", offsets});
  require_size(count, "count");
  if (offsets.dim() == 0) {
    throw ShapeError("argument 'offsets' has no dimensions, but needs at least one");
  }
  Shape shape = offsets.shape;
  shape.back() = count;
  return {shape, DType::int64};
}

TensorSpec bag_argmax_spec(const TensorSpec& weight, const TensorSpec& indices,
                           const TensorSpec& bags, SymInt num_bags) {
  require_floating(weight.dtype, "weight");
  require_rank({"weight", weight}, 2);
  require_positions({"indices", indices});
  require_rank({"indices", indices}, 1);
  require_positions({"bags", bags});
  require_shape({"bags", bags}, indices.shape);
  require_size(num_bags, "num_bags");
  return {{num_bags, weight.shape[1]}, DType::int64};
}

TensorSpec bag_sum_spec(const TensorSpec& weight, const TensorSpec& indices, const TensorSpec& bags,
                        SymInt num_bags, const std::optional<TensorSpec>& factors) {
  const TensorSpec bagged = bag_argmax_spec(weight, indices, bags, num_bags);
  if (factors) {
    require_same_dtype({"weight", weight}, {"per_sample_weights", *factors});
    require_shape({"per_sample_weights", *factors}, indices.shape);
  }
  return {bagged.shape, weight.dtype};
}

Tensor bag_sum(const Tensor& weight, const Tensor& indices, const Tensor& bags, SymInt num_bags,
               const Tensor& factors) {
  return call<"strata::bag_sum">(weight, indices, bags, num_bags, factors);
}

/// This is a product with a sparse matrix, whose transpose has `indices` and `bags` swapped.
Tensor bag_sum_weight_vjp(const Tensor& grad, const TensorSpec& weight, const Tensor& indices,
                          const Tensor& bags, SymInt /*num_bags*/, const Tensor& factors) {
  return bag_sum(grad, bags, indices, weight.shape[0], factors);
}

Tensor bag_sum_factors_vjp(const Tensor& grad, const Tensor& weight, const Tensor& indices,
                           const Tensor& bags) {
  return by_row_pieces(
      indices, bags, weight.sym_size(1), [&](const Tensor& rows, const Tensor& own_bags) {
        return sum(widen(index_select(weight, 0, rows)) * index_select(grad, 0, own_bags), 1);
      });
}

/// For `bag_sum` and `bag_argmax`: one call, with the examples' bags and tables laid end to end.
BatchResult bags_batch(const BatchCall& call) {
  const Device device = call.args[0].as<Tensor>().device();
  const SymInt num_rows = example_spec(call, 0).shape[0];
  const auto num_bags = call.args[3].as<SymInt>();
  const auto end_to_end = [&](size_t argument, SymInt size) {
    return flatten(checked_positions(batch_first(call, argument), size) +
                   example_starts(call.batch_size, size, device));
  };
  const bool shares_table = !call.dim_of(0);
  Values args = {shares_table ? call.args[0].as<Tensor>() : flatten(batch_first(call, 0), 0, 1),
                 shares_table ? flatten(batch_first(call, 1)) : end_to_end(1, num_rows),
                 end_to_end(2, num_bags), call.batch_size * num_bags};
  const bool is_sum = call.args.size() > args.size();
  if (is_sum) {
    args.push_back(call.args[4].is_tensor() ? Value(flatten(batch_first(call, 4))) : call.args[4]);
  }
  const Tensor result = view(call.op.call(args)[0].as<Tensor>(),
                             with_batch(call.batch_size, example_result(call).shape));
  if (is_sum || shares_table) {
    return {{result}};
  }
  return {{clamp(result - unsqueeze(example_starts(call.batch_size, num_rows, device), 2), -1)}};
}

void check_bags(const Tensor& weight, const Tensor& indices, const Tensor& offsets, int64_t mode,
                const Tensor& per_sample_weights, bool include_last_offset) {
  require_floating(weight.dtype(), "weight");
  require_rank({"weight", weight.spec()}, 2);
  require_positions({"indices", indices.spec()});
  require_rank({"indices", indices.spec()}, 1);
  require_rank({"offsets", offsets.spec()}, 1);
  if (mode < 0 || mode > static_cast<int64_t>(BagMode::max)) {
    throw ValueError("argument 'mode' is {}, but must be 0 (sum), 1 (mean) or 2 (max)", mode);
  }
  if (per_sample_weights.defined() && mode != static_cast<int64_t>(BagMode::sum)) {
    throw ValueError("argument 'per_sample_weights' is for sums only, but 'mode' is {}", mode);
  }
  if (include_last_offset && !expect(offsets.sym_size(0) > 0)) {
    throw ShapeError("argument 'offsets' is empty, so there is no last offset to include");
  }
}

/// After the bags come each index's bag, each bag's size, and the rows that a maximum came from.
BagResults embedding_bag_composite(const Tensor& weight, const Tensor& indices,
                                   const Tensor& offsets, bool scale_grad_by_freq, int64_t mode,
                                   bool /*sparse*/, const Tensor& per_sample_weights,
                                   bool include_last_offset, int64_t padding_idx) {
  check_bags(weight, indices, offsets, mode, per_sample_weights, include_last_offset);
  const SymInt count = indices.sym_size(0);
  const SymInt num_bags = offsets.sym_size(0) - (include_last_offset ? 1 : 0);
  // One more bag takes the padding and what lies beyond the last offset, and is thrown away.
  const SymInt with_spare = num_bags + 1;
  const auto kept = [&](const Tensor& by_bag) { return narrow(by_bag, 0, 0, num_bags); };
  const Tensor numbers = call<"strata::bag_numbers">(offsets, count);
  const Tensor bags =
      padding_idx < 0 ? numbers : masked_fill(numbers, is_padding(indices, padding_idx), num_bags);
  const Tensor sizes = kept(occurrences(bags, with_spare));
  const auto results = [&](const Tensor& out, const Tensor& max_indices) {
    const DType dtype = promote_types(indices.dtype(), offsets.dtype());
    return BagResults(out, to(numbers, dtype), to(sizes, dtype), to(max_indices, dtype));
  };

  if (static_cast<BagMode>(mode) == BagMode::max) {
    const Tensor rows = kept(call<"strata::bag_argmax">(weight, indices, bags, with_spare));
    const Tensor max_indices = clamp(rows, 0);
    // An empty bag reads row 0, which a table without rows must first be given.
    const Tensor table = guard_or_false(weight.sym_size(0) == 0) ? sum(weight, 0, true) : weight;
    return results(where(rows < 0, 0, gather(table, 0, max_indices)), max_indices);
  }
  // A mean in a half type is rounded once, since its sum need not fit.
  const bool is_mean = static_cast<BagMode>(mode) == BagMode::mean;
  const bool widens = is_mean && is_half_precision(weight.dtype());
  Tensor out;
  // It widens and scales the rows that are looked up, unless the table is smaller.
  if ((scale_grad_by_freq || widens) && !is_known(count > weight.sym_size(0))) {
    const Tensor rows = embedding(weight, indices, -1, scale_grad_by_freq);
    out = kept(bag_sum(widens ? widen(rows) : rows, arange(count, {DType::int64, bags.device()}),
                       bags, with_spare, per_sample_weights));
  } else {
    Tensor table = widens ? widen(weight) : weight;
    if (scale_grad_by_freq) {
      const Tensor uses = occurrences(indices, weight.sym_size(0));
      table = with_gradient_divided(table, unsqueeze(clamp(uses, 1), 1));
    }
    out = kept(bag_sum(table, indices, bags, with_spare, per_sample_weights));
  }
  if (is_mean) {
    out = to(out / unsqueeze(clamp(sizes, 1), 1), weight.dtype());
  }
  return results(out, zeros_like(sizes));
}

/// Here the last argument, `padding_idx`, is optional and may count from the end.
Values padded_embedding_bag(const Op& /*op*/, Arguments args) {
  Values all(args.begin(), args.end() - 1);
  if (const auto row = args.back().as<std::optional<int64_t>>()) {
    const SymInt rows = args[0].as<Tensor>().sym_size(0);
    if (!expect(*row >= -rows) || !expect(*row < rows)) {
      throw IndexError("argument 'padding_idx' is {}, but 'weight' has {} rows", *row, rows);
    }
    all.emplace_back(*row < 0 ? *row + rows.guard() : *row);
  }
  return get_op("aten::_embedding_bag").call(all);
}

Tensor one_hot_composite(const Tensor& self, int64_t num_classes) {
  if (self.dtype() != DType::int64) {
    throw TypeError("argument 'self' is {}, but must be int64", self.dtype());
  }
  if (num_classes <= 0 && num_classes != -1) {
    throw ValueError("argument 'num_classes' is {}, but must be positive or -1", num_classes);
  }
  if (num_classes == -1 && !expect(self.sym_numel() > 0)) {
    throw ValueError("argument 'self' is empty, so 'num_classes' must be given");
  }
  Shape shape = self.sym_sizes();
  shape.push_back(num_classes == -1 ? item(clamp(max(self), 0) + 1).to_sym_int() : num_classes);
  check(shape.back() > 0, "argument 'self' holds a class that is too large to count up to");
  return scatter(expanded_zeros(self, shape), -1, unsqueeze(self, -1), 1);
}

}  // namespace

void define_embedding_ops(Builtins& libs) {
  libs.aten
      .define(
          "embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool "
          "scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool "
          "include_last_offset, int? padding_idx) -> (Tensor, Tensor, Tensor, Tensor)")
      .composite(padded_embedding_bag);
  libs.strata.define("bag_numbers(Tensor offsets, SymInt count) -> Tensor")
      .tag(Tag::non_differentiable)
      .shape(bag_numbers_spec)
      .batch([](const BatchCall& call) {
        return BatchResult{call.op.call({batch_first(call, 0), call.args[1]})};
      });
  libs.strata
      .define(
          "bag_sum(Tensor weight, Tensor indices, Tensor bags, SymInt num_bags, Tensor? "
          "per_sample_weights=None) -> Tensor")
      .shape(bag_sum_spec)
      .vjp(per_argument(bag_sum_weight_vjp, no_gradient, no_gradient, bag_sum_factors_vjp))
      .jvp(from_vjp)
      .batch(bags_batch);
  libs.strata
      .define("bag_argmax(Tensor weight, Tensor indices, Tensor bags, SymInt num_bags) -> Tensor")
      .tag(Tag::non_differentiable)
      .shape(bag_argmax_spec)
      .batch(bags_batch);

  Library& aten = libs.aten;
  aten.define(
          "embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool "
          "scale_grad_by_freq=False, bool sparse=False) -> Tensor")
      .composite(embedding_composite);
  aten.define(
          "embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, SymInt "
          "padding_idx, bool scale_grad_by_freq) -> Tensor")
      .composite(embedding_backward_composite);
  aten.define(
          "_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool "
          "scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? "
          "per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) -> "
          "(Tensor, "
          "Tensor, Tensor, Tensor)")
      .composite(embedding_bag_composite);
  aten.define("one_hot(Tensor self, int num_classes=-1) -> Tensor")
      .tag(Tag::data_dependent)
      .composite(one_hot_composite);
}

Tensor embedding(const Tensor& weight, const Tensor& indices, SymInt padding_idx,
                 bool scale_grad_by_freq) {
  return call<"aten::embedding">(weight, indices, padding_idx, scale_grad_by_freq, false);
}
Tensor embedding_dense_backward(const Tensor& grad_output, const Tensor& indices,
                                SymInt num_weights, SymInt padding_idx, bool scale_grad_by_freq) {
  return call<"aten::embedding_dense_backward">(grad_output, indices, num_weights, padding_idx,
                                                scale_grad_by_freq);
}
Tensor embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                     const EmbeddingBagOptions& options) {
  return std::get<0>(call<"aten::_embedding_bag", BagResults>(
      weight, indices, offsets, options.scale_grad_by_freq, static_cast<int64_t>(options.mode),
      false, options.per_sample_weights, options.include_last_offset, options.padding_idx));
}
Tensor one_hot(const Tensor& self, int64_t num_classes) {
  return call<"aten::one_hot">(self, num_classes);
}

}  // namespace strata
