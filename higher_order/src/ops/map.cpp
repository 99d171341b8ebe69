#include <strata/core/promotion.h>
#include <strata/higher_order/detail/writing_form.h>
#include <strata/higher_order/map.h>
#include <strata/higher_order/writes.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "leaves.h"
#include "rows.h"
#include "shared.h"

// The operator stacks the body's results but for the last `summed`, which it adds up. That is how
// backward gathers the gradient of a shared operand without keeping one for each row.
namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::map";

const Op& map_op() {
  static const Op op = get_op(name);
  return op;
}

void check_options(const MapOptions& options) {
  if (options.batch_size.value_or(1) < 1) {
    throw ValueError(".batch_size is {}, but must be at least 1", options.batch_size.value_or(1));
  }
}

struct MapCall {
  explicit MapCall(Arguments args)
      : body(Subgraph::of(args[0])),
        xs(args[1].as<Tensors>()),
        operands(args[2].as<Tensors>()),
        options{args[3].as<std::optional<int64_t>>()},
        summed(static_cast<size_t>(args[4].as<int64_t>())),
        stacked(body.graph().output().operands().size() - summed) {
    check_options(options);
    if (summed > body.graph().output().operands().size()) {
      throw ValueError("argument 'summed' is {}, but the body has {} results", args[4],
                       body.graph().output().operands().size());
    }
  }

  const Subgraph& body;
  const Tensors& xs;
  const Tensors& operands;
  MapOptions options;
  size_t summed;
  size_t stacked;
};

/// `map` of a function that returns a pair, whose second half is summed.
template <class F, class Xs, class... Args>
auto map_and_sum(const MapOptions& options, const F& f, const Xs& xs, const Args&... args) {
  FlatCallOf<const F, Xs, Args...> call(xs, args...);
  return call.rebuild(map_trees(call.over_tensors(f), call.flat_inputs(), options, true));
}

Tensors examples(Arguments args) {
  const MapCall call(args);
  (void)common_length(call.xs);
  return joined(row_examples(call.xs), call.operands);
}

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  const MapCall call(args);
  std::vector<TensorSpec> results = call.body.result_specs(context, examples(args));
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& shape = results[i].shape;
    results[i] = {i < call.stacked ? with_batch(call.xs[0].sym_size(0), shape) : shape,
                  results[i].dtype};
  }
  return results;
}

/// Running sums, in float32 at least.
class Sums {
 public:
  void add(std::span<const Tensor> terms) {
    for (size_t i = 0; i < terms.size(); ++i) {
      if (i < totals_.size()) {
        add_(totals_[i], terms[i]);
        continue;
      }
      const DType dtype = dtypes_.emplace_back(terms[i].dtype());
      const DType wide = is_floating(dtype) ? promote_types(dtype, DType::float32) : dtype;
      totals_.push_back(to_copy(terms[i], wide, std::nullopt, MemoryFormat::contiguous));
    }
  }

  [[nodiscard]] Tensors all() const {
    Tensors sums(totals_.size());
    std::ranges::transform(totals_, dtypes_, sums.begin(),
                           [](const Tensor& total, DType dtype) { return total.to(dtype); });
    return sums;
  }

 private:
  Tensors totals_;
  std::vector<DType> dtypes_;
};

void run_rows(const MapCall& call, int64_t length, Stacks& stacks, Sums& sums) {
  Tensors operands = joined(call.xs, call.operands);
  for (int64_t row = 0; row < length; ++row) {
    std::ranges::transform(call.xs, operands.begin(),
                           [&](const Tensor& x) { return select(x, 0, row); });
    const Tensors results = call.body(operands);
    stacks.put(row, std::span(results).first(call.stacked));
    sums.add(std::span(results).subspan(call.stacked));
  }
}

void run_chunks(const MapCall& call, int64_t length, int64_t step, Stacks& stacks, Sums& sums) {
  const TensorFunction body = without_writes(call.body);
  Batched chunk{joined(call.xs, call.operands), std::vector<BatchDim>(call.xs.size(), 0)};
  chunk.dims.resize(chunk.tensors.size());
  for (int64_t start = 0, count = 0; start < length; start += count) {
    count = std::min(step, length - start);
    std::ranges::transform(call.xs, chunk.tensors.begin(),
                           [&](const Tensor& x) { return narrow(x, 0, start, count); });
    auto [results, dims] = call_batched(body, chunk, count, Randomness::different);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor rows = at_front(results[i], dims[i], count);
      results[i] = i < call.stacked ? rows : sum(rows, 0, false, rows.dtype());
    }
    stacks.put_many(start, std::span(results).first(call.stacked));
    sums.add(std::span(results).subspan(call.stacked));
  }
}

Values run(const Op& op, Arguments args) {
  const MapCall call(args);
  const int64_t length = common_length(call.xs).guard();
  if (length == 0) {
    NoData context(op);
    return {zeros_for(specs(context, args), device_of_call(args))};
  }
  Stacks stacks(length);
  Sums sums;
  // Rows that are written may overlap each other or an operand, so they go one at a time.
  if (call.options.batch_size && written_operands(std::array{&call.body}).empty()) {
    run_chunks(call, length, *call.options.batch_size, stacks, sums);
  } else {
    run_rows(call, length, stacks, sums);
  }
  return {joined(stacks.all(), sums.all())};
}

Tensors backward(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const MapCall call(args);
  const auto joint = [&](const std::pair<Tensors, Tensors>& row, const Tensors& operands,
                         const Tensors& shared_grads) {
    const Tensors found =
        pull_back(call.body, joined(row.first, operands), joined(row.second, shared_grads), needs);
    return std::pair(slice_of(found, 0, call.xs.size()), slice_of(found, call.xs.size()));
  };
  const auto [of_xs, of_operands] =
      map_and_sum(call.options, joint, std::pair(call.xs, slice_of(grads, 0, call.stacked)),
                  call.operands, slice_of(grads, call.stacked));
  return joined(of_xs, of_operands);
}

Duals forward(Arguments args, const Duals& all) {
  const MapCall call(args);
  const auto body = [&](const Duals& row, const Duals& operands) {
    const Duals results = push_forward(call.body, joined(row, operands));
    return std::pair(results.slice(0, call.stacked), results.slice(call.stacked, call.summed));
  };
  const auto [stacks, sums] = map_and_sum(call.options, body, all.slice(0, call.xs.size()),
                                          all.slice(call.xs.size(), call.operands.size()));
  return joined(stacks, sums);
}

Batched batch(const BatchCall& batch_call) {
  const MapCall call(batch_call.args);
  const Batched xs = batched_rows(batch_call, 1);
  const Batched operands = batched_argument(batch_call, 2);
  std::vector<BatchDim> dims;
  const auto body = [&](const Tensors& row, const Tensors& shared) {
    const Batched results =
        run_batched(batch_call, call.body, joined({row, xs.dims}, Batched{shared, operands.dims}));
    dims = results.dims;
    return std::pair(slice_of(results.tensors, 0, call.stacked),
                     slice_of(results.tensors, call.stacked));
  };
  const auto [stacks, sums] = map_and_sum(call.options, body, xs.tensors, operands.tensors);
  for (BatchDim& dim : std::span(dims).first(call.stacked)) {
    dim = dim ? BatchDim(1) : std::nullopt;
  }
  return {joined(stacks, sums), dims};
}

Tensors run_uncaptured(const TensorFunction& body, std::span<const Tensor> xs,
                       std::span<const Tensor> operands, const std::function<size_t()>& summed) {
  std::vector<Tensors> rows;
  Tensors sums;
  for (int64_t row = 0; row < xs[0].size(0); ++row) {
    Tensors& results = rows.emplace_back(body(joined(rows_at(xs, row), operands)));
    const Tensors terms = slice_of(results, results.size() - summed());
    sums = row == 0 ? terms : tree_map(std::plus(), sums, terms);
    results.resize(results.size() - terms.size());
  }
  return joined(stack_columns(rows, 0, rows[0].size()), sums);
}

}  // namespace

Tensors map_trees(const TreeFunction& f, const FlatTrees& inputs, const MapOptions& options,
                  bool sums) {
  return as_operator(name, [&] {
    check_options(options);
    const TreeStructure& mapped = inputs.structure.children[0];
    require_tensors("xs", mapped);
    const Tensors xs = slice_of(inputs.leaves, 0, mapped.leaf_count());
    const Tensors operands = slice_of(inputs.leaves, xs.size());
    const OperandNames names = argument_names({"xs"}, inputs.structure);
    // Without rows, only a capture can tell the shapes of the results.
    const bool has_no_rows = is_known(common_length(xs, 0, names) == 0);

    ResultCheck check(ResultCheck::Between::iterations);
    const TensorFunction body = check.around(f);
    const auto summed = [&] { return sums ? f.result().children[1].leaf_count() : 0; };
    const Tensors like = joined(row_examples(xs), operands);
    const Mode* const level = current_mode(Key::functionalize);
    const Writable rows{.operands =
                            level != nullptr && level->key() == Key::functionalize ? 0 : xs.size()};
    const auto with_graph = [&](const Captured& captured) {
      return call_with_bodies(map_op(),
                              Values{captured.bodies[0], xs, joined(operands, captured.outside),
                                     options.batch_size, summed()});
    };
    if (has_no_rows) {
      return with_graph(capture_for_shapes({body}, like, names, rows));
    }
    return capture_or_run({body}, like, names, rows, with_graph,
                          [&](std::span<const TensorFunction> f) {
                            return run_uncaptured(f[0], xs, operands, summed);
                          });
  });
}

void define_map(Library& lib) {
  add_kernels(lib.define("map(Callable body, Tensor[] xs, Tensor[] operands, int? batch_size=None, "
                         "int summed=0) -> Tensor[]")
                  .default_kernel(run),
              {examples, specs, backward, forward, batch});
  define_writing_form(lib, name, {specs, examples, batch, false});
}

}  // namespace strata::detail
