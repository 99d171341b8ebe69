#include <strata/higher_order/associative_scan.h>
#include <strata/higher_order/map.h>
#include <strata/higher_order/scan.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/bitwise.h>
#include <strata/kernels/comparison.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/views.h>

#include "leaves.h"
#include "rows.h"
#include "shared.h"

// The body takes an earlier row, a later row and the operands, and returns one row.
//
// Every derivative is that of the very tree of combinations that gave the values. A scan over the
// gradients would be shorter, but it would group the rows otherwise, and so count a tie of
// `maximum` more than once.
namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::associative_scan";

const Op& associative_scan_op() {
  static const Op op = get_op(name);
  return op;
}

struct AssociativeCall {
  explicit AssociativeCall(Arguments args)
      : body(Subgraph::of(args[0])), xs(args[1].as<Tensors>()), operands(args[2].as<Tensors>()) {
    if (body.graph().output().operands().size() != xs.size()) {
      throw BodyError("the function must return the {} tensors of a row", xs.size());
    }
    if (!body.generators().empty()) {
      throw BodyError(
          "the function draws random numbers, so it is not associative; draw them outside and put "
          "them in xs, or use scan()");
    }
  }

  const Subgraph& body;
  const Tensors& xs;
  const Tensors& operands;
};

/// Whether `vmap` can take the body: it reads no number from data, and has no effects.
bool is_batchable(const Subgraph& body) {
  return !body.has_effects() && std::ranges::all_of(body.graph().nodes(), [](const Node* node) {
    return node->defined_symbols().empty() &&
           std::ranges::all_of(subgraphs_of(*node),
                               [](const Subgraph* inner) { return is_batchable(*inner); });
  });
}

/// Combines many pairs of rows at once.
class PairCombiner {
 public:
  PairCombiner(const Subgraph& body, Tensors operands)
      : body_(without_writes(body)),
        operands_(std::move(operands)),
        is_batchable_(is_batchable(body)) {}

  Tensors operator()(const Tensors& earlier, const Tensors& later) const {
    const Tensors pairs = joined(earlier, later);
    Tensors results = is_batchable_ ? at_once(pairs) : one_by_one(pairs);
    check_carry(earlier, results, [](size_t i) { return fmt::format("a part of xs[{}]", i); });
    return results;
  }

 private:
  [[nodiscard]] Tensors at_once(const Tensors& pairs) const {
    const SymInt count = pairs[0].sym_size(0);
    Batched given{joined(pairs, operands_), std::vector<BatchDim>(pairs.size(), 0)};
    given.dims.resize(given.tensors.size());
    Batched results = call_batched(body_, given, count, Randomness::error);
    for (size_t i = 0; i < results.tensors.size(); ++i) {
      results.tensors[i] = at_front(results.tensors[i], results.dims[i], count);
    }
    return std::move(results.tensors);
  }

  [[nodiscard]] Tensors one_by_one(const Tensors& pairs) const {
    return map([&](const Tensors& pair) { return body_(joined(pair, operands_)); }, pairs);
  }

  TensorFunction body_;
  Tensors operands_;
  bool is_batchable_;
};

/// Combining neighbours halves the problem, whose answer is every second row. Each other row is
/// one more combination away.
Tensors prefixes(const PairCombiner& combine, Tensors xs, int64_t length) {
  if (length < 2) {
    return xs;
  }
  const auto rows = [](const Tensors& all, int64_t start, int64_t end, int64_t step) {
    return tree_map([=](const Tensor& x) { return slice(x, 0, start, end, step); }, all);
  };
  const auto put_every_second = [&](const Tensors& found, int64_t start) {
    for (size_t i = 0; i < xs.size(); ++i) {
      xs[i] = slice_scatter(xs[i], found[i], 0, start, length, 2);
    }
  };
  const Tensors odd =
      prefixes(combine, combine(rows(xs, 0, length - 1, 2), rows(xs, 1, length, 2)), length / 2);
  if (length > 2) {
    put_every_second(combine(rows(odd, 0, (length - 1) / 2, 1), rows(xs, 2, length, 2)), 2);
  }
  put_every_second(odd, 1);
  return xs;
}

/// The levels on the way into `prefixes`, or those on the way out, as a loop that suits any length.
/// Counting from 1, a level combines the rows `first * stride`, `(first + 2) * stride` and so on,
/// each with the row that lies `stride` before it. The others repeat the first pair and drop the
/// result, so that the function meets no value that `prefixes` would have spared it.
Tensors sweep(const PairCombiner& combine, const Tensors& xs, bool is_way_out) {
  const int64_t first = is_way_out ? 3 : 2;
  const SymInt length = xs[0].sym_size(0);
  const TensorOptions indices(DType::int64, xs[0].device());
  const Tensor positions = arange(length, indices) + 1;
  const auto level = [&](const Tensors& before, const Tensor& stride) {
    const Tensor start = stride * first;
    const Tensor changes =
        logical_and(ge(positions, start), eq(remainder(positions - start, stride * 2), 0));
    const Tensor later = where(changes, positions, start) - 1;
    const auto rows = [&](const Tensor& index) {
      return tree_map([&](const Tensor& x) { return index_select(x, 0, index); }, before);
    };
    const auto choose = [&](const Tensor& combined, const Tensor& old) {
      Shape shape(static_cast<size_t>(old.dim()), 1);
      shape[0] = length;
      return where(reshape(changes, shape), combined, old);
    };
    return std::pair(tree_map(choose, combine(rows(later - stride), rows(later)), before),
                     std::tuple());
  };
  constexpr int64_t most_levels = 62;
  const Tensor powers =
      bitwise_left_shift(ones({most_levels}, indices), arange(most_levels, indices));
  const Tensor strides = masked_select(powers, le(powers * first, length));
  return scan(level, xs, strides, {.reverse = is_way_out}).first;
}

Tensors examples(Arguments args) {
  const AssociativeCall call(args);
  (void)common_length(call.xs);
  const Tensors row = carry_examples(row_examples(call.xs));
  return joined(joined(row, row), call.operands);
}

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  const AssociativeCall call(args);
  (void)call.body.result_specs(context, examples(args));  // Refuses other operands.
  return carry_specs(call.xs);
}

Values run(const Op& op, Arguments args) {
  ShapeContext context(op);
  (void)specs(context, args);  // With one row, the body never meets them.
  const AssociativeCall call(args);
  const PairCombiner combine(call.body, call.operands);
  return {last_carry(prefixes(combine, call.xs, common_length(call.xs).guard()), call.xs)};
}

Tensors backward(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const AssociativeCall call(args);
  const std::optional<int64_t> length = common_length(call.xs).known();
  const auto unfolded = [&](std::span<const Tensor> all) {
    const Tensors xs = slice_of(all, 0, call.xs.size());
    const PairCombiner combine(call.body, slice_of(all, xs.size()));
    return length ? prefixes(combine, xs, *length)
                  : sweep(combine, sweep(combine, xs, false), true);
  };
  return pull_back(unfolded, tensors_of(args), grads, needs);
}

Duals forward(Arguments args, const Duals& all) {
  const AssociativeCall call(args);
  const Duals operands = all.slice(call.xs.size(), call.operands.size());
  const auto combine = [&](const Duals& earlier, const Duals& later) {
    return push_forward(call.body, joined(joined(earlier, later), operands));
  };
  return associative_scan(combine, all.slice(0, call.xs.size()).filled());
}

Batched batch(const BatchCall& batch_call) {
  const AssociativeCall call(batch_call.args);
  const Batched operands = batched_argument(batch_call, 2);
  Batched xs = batched_rows(batch_call, 1);
  const auto given = [&](const Tensors& earlier, const Tensors& later) {
    return joined(joined({earlier, xs.dims}, Batched{later, xs.dims}), operands);
  };
  // Results come back as arguments, so a tensor needs the batch if any combination gives it one.
  for (bool has_grown = true; has_grown && !std::ranges::all_of(xs.dims, &BatchDim::has_value);) {
    const Tensors row = carry_examples(row_examples(xs.tensors));
    const std::vector<BatchDim> next = batched_dims(batch_call, call.body, given(row, row));
    has_grown = false;
    for (size_t i = 0; i < next.size(); ++i) {
      if (next[i] && !xs.dims[i]) {
        xs.tensors[i] = transpose(at_front(xs.tensors[i], {}, batch_call.batch_size), 0, 1);
        xs.dims[i] = 0;
        has_grown = true;
      }
    }
  }
  const auto combine = [&](const Tensors& earlier, const Tensors& later) {
    return run_batched(batch_call, call.body, given(earlier, later), xs.dims).tensors;
  };
  Batched results{associative_scan(combine, xs.tensors), xs.dims};
  for (BatchDim& dim : results.dims) {
    dim = dim ? BatchDim(1) : std::nullopt;
  }
  return results;
}

/// What cannot run on fakes cannot run under `vmap` either, so this goes row by row.
Tensors run_uncaptured(const TensorFunction& body, const Tensors& xs) {
  const int64_t length = xs[0].size(0);
  if (length == 0) {
    return last_carry(xs, xs);
  }
  std::vector<Tensors> rows(static_cast<size_t>(length));
  rows[0] = rows_at(xs, 0);
  for (int64_t row = 1; row < length; ++row) {
    rows[row] = body(joined(rows[row - 1], rows_at(xs, row)));
  }
  return stack_columns(rows, 0, xs.size());
}

/// `associative_scan` forward along dim 0.
Tensors combine_rows(const TreeFunction& f, const TreeStructure& structure, const Tensors& xs) {
  const OperandNames leaves = leaf_names("xs", structure);
  const OperandNames names = [&](size_t i) { return "a slice of " + leaves(i % xs.size()); };
  const TensorFunction body = [&](std::span<const Tensor> pair) {
    Tensors results = f.run(pair);
    check_carry("xs", structure, f.result());
    check_carry(pair.first(xs.size()), results, names);
    return results;
  };
  const Tensors row = carry_examples(row_examples(xs));
  return capture_or_run(
      {body}, joined(row, row), names, {},
      [&](const Captured& captured) {
        return tensors_of(associative_scan_op().call({captured.bodies[0], xs, captured.outside}));
      },
      [&](std::span<const TensorFunction> plain) { return run_uncaptured(plain[0], xs); });
}

}  // namespace

Tensors associative_scan_trees(const TreeFunction& combine, const FlatTrees& xs,
                               const AssociativeScanOptions& options) {
  return as_operator(name, [&] {
    require_tensors("xs", xs.structure);
    const bool wraps = !xs.leaves.empty() && options.dim < 0 && options.dim >= -xs.leaves[0].dim();
    const int64_t dim = wraps ? options.dim + xs.leaves[0].dim() : options.dim;
    (void)common_length(xs.leaves, dim, leaf_names("xs", xs.structure));

    const auto in_order = [&](const Tensor& x) { return options.reverse ? flip(x, {0}) : x; };
    const auto to_rows = [&](const Tensor& x) {
      return in_order(dim == 0 ? x : movedim(x, dim, 0));
    };
    const auto from_rows = [&](const Tensor& y) {
      return dim == 0 ? in_order(y) : movedim(in_order(y), 0, dim);
    };
    return tree_map(from_rows, combine_rows(combine, xs.structure, tree_map(to_rows, xs.leaves)));
  });
}

void define_associative_scan(Library& lib) {
  add_kernels(
      lib.define("associative_scan(Callable combine, Tensor[] xs, Tensor[] operands) -> Tensor[]")
          .default_kernel(run),
      {examples, specs, backward, forward, batch});
}

}  // namespace strata::detail
