#include <strata/graph/passes.h>
#include <strata/higher_order/scan.h>
#include <strata/higher_order/writes.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "draws.h"
#include "leaves.h"
#include "rows.h"
#include "shared.h"

// The body takes the carry, a row of `xs` and the operands, and returns the carry and then the ys.
namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::scan";

const Op& scan_op() {
  static const Op op = get_op(name);
  return op;
}

struct ScanCall {
  explicit ScanCall(Arguments args)
      : body(Subgraph::of(args[0])),
        init(args[1].as<Tensors>()),
        xs(args[2].as<Tensors>()),
        operands(args[3].as<Tensors>()),
        reverse(args[4].as<bool>()) {
    if (body.graph().output().operands().size() < init.size()) {
      throw BodyError("the body has fewer results than the {} tensors of the carry", init.size());
    }
  }

  const Subgraph& body;
  const Tensors& init;
  const Tensors& xs;
  const Tensors& operands;
  bool reverse;
};

int64_t row_of_step(int64_t step, int64_t length, bool reverse) {
  return reverse ? length - 1 - step : step;
}

Tensors examples(Arguments args) {
  const ScanCall call(args);
  (void)common_length(call.xs);
  return joined(joined(carry_examples(call.init), row_examples(call.xs)), call.operands);
}

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  const ScanCall call(args);
  std::vector<TensorSpec> results =
      call.body.result_specs(context, examples(args), call.init.size());
  for (TensorSpec& y : results) {
    y = {with_batch(call.xs[0].sym_size(0), y.shape), y.dtype};
  }
  const std::vector<TensorSpec> carry = carry_specs(call.init);
  results.insert(results.begin(), carry.begin(), carry.end());
  return results;
}

Values run(const Op& op, Arguments args) {
  const ScanCall call(args);
  const int64_t length = common_length(call.xs).guard();
  const size_t carried = call.init.size();
  if (length == 0) {
    NoData context(op);
    const std::vector<TensorSpec> results = specs(context, args);
    return {joined(last_carry(call.init, call.init),
                   zeros_for(std::span(results).subspan(carried), device_of_call(args)))};
  }
  Stacks ys(length);
  Tensors operands = joined(joined(call.init, call.xs), call.operands);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t row = row_of_step(step, length, call.reverse);
    std::ranges::transform(call.xs, operands.begin() + std::ssize(call.init),
                           [&](const Tensor& x) { return select(x, 0, row); });
    const Tensors results = call.body(operands);
    std::ranges::copy(std::span(results).first(carried), operands.begin());
    ys.put(row, std::span(results).subspan(carried));
  }
  return {joined(last_carry(std::span(operands).first(carried), call.init), ys.all())};
}

/// What each step was given: its carry, and its draws if it makes any.
std::pair<Tensors, Tensor> history_of(const ScanCall& call) {
  Graph graph = call.body.graph().clone();
  const std::span<const Operand> carry = graph.output().operands().first(call.init.size());
  graph.set_outputs({carry.begin(), carry.end()});
  eliminate_dead_code(graph);
  const Subgraph advance = call.body.with_graph(graph);

  const auto step = [&](const Tensors& before, const Tensors& row) {
    Drawn next = keep_draws(!advance.generators().empty(), advance,
                            joined(joined(before, row), call.operands));
    return std::pair(std::move(next.results), std::pair(before, next.draws));
  };
  return scan(step, call.init, call.xs, {.reverse = call.reverse}).second;
}

/// `like`, with zeros in the place of each tensor that is `wanted` and nothing in the others.
Tensors zeros_where(std::span<const Tensor> like, std::span<const bool> wanted) {
  Tensors found(like.size());
  for (size_t i = 0; i < like.size(); ++i) {
    found[i] =
        wanted[i] ? zeros(like[i].sym_sizes(), {like[i].dtype(), like[i].device()}) : Tensor();
  }
  return found;
}

/// A scan the other way, which carries the gradient of the carry and sums those of the operands.
Tensors backward(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const ScanCall call(args);
  const size_t carried = call.init.size();
  const size_t first_operand = carried + call.xs.size();
  Needs step_needs(needs);
  std::fill_n(step_needs.begin(), carried, true);  // The carry passes gradients on, wanted or not.

  using Carry = std::pair<Tensors, Tensors>;
  using Row = std::tuple<std::pair<Tensors, Tensor>, Tensors, Tensors>;
  const auto step = [&](const Carry& carry, const Row& row) {
    const Tensors found = replay_draws(std::get<0>(row).second, [&] {
      const auto& [history, x, y_grads] = row;
      return pull_back(call.body, joined(joined(history.first, x), call.operands),
                       joined(carry.first, y_grads), step_needs);
    });
    return std::pair(Carry(slice_of(found, 0, carried),
                           tree_map(std::plus(), carry.second, slice_of(found, first_operand))),
                     slice_of(found, carried, call.xs.size()));
  };
  Carry last(slice_of(grads, 0, carried), zeros_where(call.operands, needs.subspan(first_operand)));
  for (size_t i = 0; i < carried; ++i) {
    Tensor& grad = last.first[i];
    grad = grad.defined()
               ? grad
               : zeros(call.init[i].sym_sizes(), {call.init[i].dtype(), call.init[i].device()});
  }
  const auto [first, of_xs] =
      scan(step, last, Row(history_of(call), call.xs, slice_of(grads, carried)),
           {.reverse = !call.reverse});
  return joined(joined(first.first, of_xs), first.second);
}

Duals forward(Arguments args, const Duals& all) {
  const ScanCall call(args);
  const size_t carried = call.init.size();
  const Duals operands = all.slice(carried + call.xs.size(), call.operands.size());
  const auto step = [&](const Duals& carry, const Duals& row) {
    const Duals results = push_forward(call.body, joined(joined(carry, row), operands));
    return std::pair(results.slice(0, carried),
                     results.slice(carried, results.values.size() - carried));
  };
  const auto [last, ys] = scan(step, all.slice(0, carried).filled(),
                               all.slice(carried, call.xs.size()), {.reverse = call.reverse});
  return joined(last, ys);
}

Batched batch(const BatchCall& batch_call) {
  const ScanCall call(batch_call.args);
  const Batched xs = batched_rows(batch_call, 2);
  const Batched operands = batched_argument(batch_call, 3);
  const Batched init = settle_carry(batch_call, call.body, batched_argument(batch_call, 1),
                                    joined({row_examples(xs.tensors), xs.dims}, operands));
  std::vector<BatchDim> dims;
  const auto step = [&](const Tensors& carry, const Tensors& row) {
    const Batched given = joined(joined({carry, init.dims}, Batched{row, xs.dims}), operands);
    const Batched results = run_batched(batch_call, call.body, given, init.dims);
    dims = results.dims;
    return std::pair(slice_of(results.tensors, 0, carry.size()),
                     slice_of(results.tensors, carry.size()));
  };
  const auto [last, ys] = scan(step, init.tensors, xs.tensors, {.reverse = call.reverse});
  for (BatchDim& dim : std::span(dims).subspan(last.size())) {
    dim = dim ? BatchDim(1) : std::nullopt;
  }
  return {joined(last, ys), dims};
}

Tensors run_uncaptured(const TensorFunction& body, const Tensors& init, std::span<const Tensor> xs,
                       bool reverse) {
  Tensors carry = init;
  const int64_t length = xs[0].size(0);
  std::vector<Tensors> ys(static_cast<size_t>(length));
  for (int64_t step = 0; step < length; ++step) {
    const int64_t row = row_of_step(step, length, reverse);
    const Tensors results = body(joined(carry, rows_at(xs, row)));
    carry = slice_of(results, 0, carry.size());
    ys[row] = slice_of(results, carry.size());
  }
  return joined(last_plain_carry(carry, init), stack_columns(ys, 0, ys[0].size()));
}

/// `scan` along dim 0.
Tensors scan_rows(const TreeFunction& f, const TreeStructure& carry, const Tensors& init,
                  const Tensors& xs, bool reverse, const OperandNames& names) {
  ResultCheck check(ResultCheck::Between::iterations);
  const TensorFunction checked = check.around(f);
  const TensorFunction body = [&](std::span<const Tensor> operands) {
    Tensors results = checked(operands);
    check_carry("init", carry, f.result().children[0]);
    check_carry(operands.first(init.size()), results, names);
    return results;
  };
  const Tensors like = joined(carry_examples(init), row_examples(xs));
  const auto with_graph = [&](const Captured& captured) {
    return call_with_bodies(scan_op(),
                            Values{captured.bodies[0], init, xs, captured.outside, reverse});
  };
  if (is_known(xs[0].sym_size(0) == 0)) {
    return with_graph(capture_for_shapes({body}, like, names, Writable::all(init)));
  }
  return capture_or_run({body}, like, names, Writable::all(init), with_graph,
                        [&](std::span<const TensorFunction> plain) {
                          return run_uncaptured(plain[0], init, xs, reverse);
                        });
}

/// The operator takes its length from `xs`, as PyTorch's does. So it gets rows that nothing reads.
Tensors scan_steps(const TreeFunction& f, const TreeStructure& carry, const Tensors& init,
                   const ScanOptions& options, const OperandNames& names) {
  if (!options.length) {
    throw ValueError("xs holds no tensor, so there is nothing to loop over; give it a .length");
  }
  if (!expect(*options.length >= 0)) {
    throw ValueError(".length is {}, but must be at least 0", *options.length);
  }
  if (options.dim < 0) {
    throw ValueError(".dim is {}, but without xs it must count from the front", options.dim);
  }
  const TreeFunction step{
      [&](std::span<const Tensor> operands) { return f.run(operands.first(init.size())); },
      f.result};
  const Tensor rows = zeros({*options.length}, {DType::boolean, device_of(init)});
  return scan_rows(step, carry, init, {rows}, options.reverse, names);
}

}  // namespace

Tensors scan_trees(const TreeFunction& f, const FlatTrees& inputs, const ScanOptions& options) {
  return as_operator(name, [&] {
    const TreeStructure& carry = inputs.structure.children[0];
    const TreeStructure& sliced = inputs.structure.children[1];
    require_tensors("init", carry);
    require_tensors("xs", sliced);
    const Tensors init =
        scalars_on(device_of(inputs.leaves), slice_of(inputs.leaves, 0, carry.leaf_count()));
    if (init.empty()) {
      throw ValueError("init holds no tensor; for a loop that carries nothing, use map()");
    }
    Tensors xs = slice_of(inputs.leaves, init.size());
    const bool wraps = !xs.empty() && options.dim < 0 && options.dim >= -xs[0].dim();
    const int64_t dim = wraps ? options.dim + xs[0].dim() : options.dim;
    if (!xs.empty()) {
      const SymInt length = common_length(xs, dim, leaf_names("xs", sliced));
      if (options.length && !expect(*options.length == length)) {
        throw ShapeError(".length is {}, but xs has {} slices along dim {}; leave .length out",
                         *options.length, length, dim);
      }
    }

    for (Tensor& x : xs) {
      x = dim == 0 ? x : movedim(x, dim, 0);
    }
    const OperandNames names = argument_names({"init", "xs"}, inputs.structure);
    Tensors results = xs.empty() ? scan_steps(f, carry, init, options, names)
                                 : scan_rows(f, carry, init, xs, options.reverse, names);
    for (Tensor& y : std::span(results).subspan(init.size())) {
      y = dim == 0 || dim >= y.dim() ? y : movedim(y, 0, dim);
    }
    return results;
  });
}

void define_scan(Library& lib) {
  add_kernels(lib.define("scan(Callable body, Tensor[] init, Tensor[] xs, Tensor[] operands, "
                         "bool reverse=False) -> Tensor[]")
                  .default_kernel(run),
              {examples, specs, backward, forward, batch});
  define_writing_form(lib, name, {specs, examples, batch});
}

}  // namespace strata::detail
