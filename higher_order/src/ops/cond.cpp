#include <fmt/ranges.h>
#include <strata/higher_order/cond.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "leaves.h"
#include "rows.h"
#include "shared.h"

namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::cond";

const Op& cond_op() {
  static const Op op = get_op(name);
  return op;
}

struct CondCall {
  explicit CondCall(Arguments args)
      : pred(args[0].as<Tensor>()),
        on_true(Subgraph::of(args[1])),
        on_false(Subgraph::of(args[2])),
        operands(args[3].as<Tensors>()) {}

  const Tensor& pred;
  const Subgraph& on_true;
  const Subgraph& on_false;
  const Tensors& operands;
};

void check_pred(const Tensor& pred) {
  if (!expect(pred.sym_numel() == 1)) {
    throw ShapeError("pred has shape {}, but must have one element; reduce it with all() or any()",
                     pred.sym_sizes());
  }
}

Tensors examples(Arguments args) { return CondCall(args).operands; }

/// The size of a result that is `a` in one branch and `b` in the other.
SymInt either_size(ShapeContext& context, SymInt a, SymInt b) {
  if (is_known(a == b)) {
    return a;
  }
  const SymRange first = range_of(a);
  const SymRange second = range_of(b);
  return context.new_size(std::max<int64_t>(std::min(first.min, second.min), 0),
                          std::max(first.max, second.max));
}

/// Stands for each size that a branch takes from its data, until `either_size` makes the real one.
class AnySize final : public ShapeContext {
 public:
  using ShapeContext::ShapeContext;
  SymInt new_size(int64_t /*min*/, std::optional<int64_t> /*max*/) override { return -1; }
};

std::vector<TensorSpec> specs_for(ShapeContext& context, const CondCall& call,
                                  std::span<const Tensor> operands) {
  AnySize unknown(context.op());
  std::vector<TensorSpec> results = call.on_true.result_specs(unknown, operands);
  const std::vector<TensorSpec> others = call.on_false.result_specs(unknown, operands);
  const auto agree = [](const TensorSpec& a, const TensorSpec& b) {
    return a.dtype == b.dtype && a.dim() == b.dim();
  };
  if (!std::ranges::equal(results, others, agree)) {
    throw BodyError("one branch returns ({}), but the other returns ({})", fmt::join(results, ", "),
                    fmt::join(others, ", "));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Shape shape(results[i].shape.size());
    std::ranges::transform(
        results[i].shape, others[i].shape, shape.begin(), [&](SymInt a, SymInt b) {
          return a.word() == -1 || b.word() == -1 ? context.new_size() : either_size(context, a, b);
        });
    results[i] = {shape, results[i].dtype};
  }
  return results;
}

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  const CondCall call(args);
  check_pred(call.pred);
  return specs_for(context, call, call.operands);
}

Values run(const Op& /*op*/, Arguments args) {
  const CondCall call(args);
  check_pred(call.pred);
  const Subgraph& taken = call.pred.item<bool>() ? call.on_true : call.on_false;
  return {tree_map([](const Tensor& result) { return contiguous(result); }, taken(call.operands))};
}

/// `result` cut or padded to `shape`. A gradient has the sizes of the branch that ran, and the
/// joint graph of the other must still be traced with it.
Tensor resized(Tensor result, const Shape& shape) {
  for (int64_t d = 0; d < result.dim(); ++d) {
    if (!is_known(result.sym_size(d) == shape[d])) {
      Shape padding = result.sym_sizes();
      padding[d] = shape[d];
      result = narrow(cat({result, new_zeros(result, padding)}, d), d, 0, shape[d]);
    }
  }
  return result;
}

Tensors backward(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const CondCall call(args);
  const auto joint_of = [&](const Subgraph& branch) {
    return [&](const Tensors& operands, const Tensors& result_grads) {
      const auto in_shape = [&](std::span<const Tensor> tracked) {
        Tensors results = branch(tracked);
        for (size_t i = 0; i < results.size(); ++i) {
          if (result_grads[i].defined()) {
            results[i] = resized(results[i], result_grads[i].sym_sizes());
          }
        }
        return results;
      };
      return pull_back(in_shape, operands, result_grads, needs.subspan(1));
    };
  };
  return joined(Tensors(1), cond(call.pred, joint_of(call.on_true), joint_of(call.on_false),
                                 call.operands, slice_of(grads, 0)));
}

Duals forward(Arguments args, const Duals& all) {
  const CondCall call(args);
  const auto dual_of = [](const Subgraph& branch) {
    return [&](const Duals& operands) { return push_forward(branch, operands); };
  };
  return cond(call.pred, dual_of(call.on_true), dual_of(call.on_false),
              all.slice(1, call.operands.size()));
}

Batched batch_operands(const BatchCall& batch_call, const CondCall& call, const Batched& operands) {
  std::vector<BatchDim> dims = batched_dims(batch_call, call.on_true, operands);
  std::ranges::transform(dims, batched_dims(batch_call, call.on_false, operands), dims.begin(),
                         [](BatchDim a, BatchDim b) { return a ? a : b; });
  const auto batched = [&](const Subgraph& branch) {
    return [&](const Tensors& all) {
      return run_batched(batch_call, branch, {all, operands.dims}, dims).tensors;
    };
  };
  return {cond(call.pred, batched(call.on_true), batched(call.on_false), operands.tensors), dims};
}

/// `where`, with a condition for each index of dim 0, which may lie on another device.
Tensor choose_rows(const Tensor& takes, const Tensor& a, const Tensor& b) {
  Shape shape(static_cast<size_t>(a.dim()), 1);
  shape[0] = takes.sym_size(0);
  return where(reshape(to(takes, a.device()), shape), a, b);
}

/// Runs `branch` on the whole batch. Each example that does not take it borrows the operands of one
/// that does, so the branch meets no value that it was meant to be spared: it neither throws, nor
/// loops for ever, nor puts NaN into a gradient.
Tensors run_borrowing(const BatchCall& call, const Subgraph& branch, const Tensor& takes,
                      Batched operands) {
  const Tensor lender = argmax(cat({takes, new_ones(takes, {1})}).to(DType::uint8));
  const Tensor sources = where(takes, arange(takes.sym_size(0), takes.device()), lender);
  for (size_t i = 0; i < operands.tensors.size(); ++i) {
    if (Tensor& own = operands.tensors[i];
        operands.dims[i] && !branch.graph().inputs()[i]->users().empty()) {
      own = choose_rows(takes, own, index_select(detach(own), 0, to(sources, own.device())));
    }
  }
  const std::vector<BatchDim> all(branch.graph().output().operands().size(), 0);
  return run_batched(call, branch, operands, all).tensors;
}

Batched batch_pred(const BatchCall& batch_call, const CondCall& call, const Batched& operands) {
  Tensors like;
  for (size_t i = 0; i < operands.tensors.size(); ++i) {
    like.push_back(example_tensor(example_spec(batch_call, 3, i), operands.tensors[i].device()));
  }
  std::vector<TensorSpec> specs;
  try {
    ShapeContext plain(batch_call.op);
    specs = specs_for(plain, call, like);
  } catch (const DataDependentError&) {
    throw BodyError(
        "vmap cannot batch pred, as the sizes of the results depend on the branch or on data");
  }
  for (TensorSpec& spec : specs) {
    spec = {with_batch(batch_call.batch_size, spec.shape), spec.dtype};
  }
  const auto results_of = [&](const Subgraph& branch, const Tensor& takes) {
    return cond(
        any(takes), [&] { return run_borrowing(batch_call, branch, takes, operands); },
        [&] { return zeros_for(specs, device_of_call(batch_call.args)); });
  };
  const Tensor pred =
      reshape(batch_first(batch_call, 0), {batch_call.batch_size}).to(DType::boolean);
  const Tensors if_true = results_of(call.on_true, pred);
  const Tensors if_false = results_of(call.on_false, logical_not(pred));
  return {tree_map(std::bind_front(choose_rows, pred), if_true, if_false),
          std::vector<BatchDim>(specs.size(), 0)};
}

Batched batch(const BatchCall& batch_call) {
  const CondCall call(batch_call.args);
  const Batched operands = batched_argument(batch_call, 3);
  return batch_call.dim_of(0) ? batch_pred(batch_call, call, operands)
                              : batch_operands(batch_call, call, operands);
}

}  // namespace

Tensors cond_trees(const Predicate& pred, const TreeFunction& on_true, const TreeFunction& on_false,
                   const FlatTrees& inputs) {
  return as_operator(name, [&] {
    ResultCheck check(ResultCheck::Between::branches);
    const std::vector<TensorFunction> branches = {check.around(on_true), check.around(on_false)};
    const OperandNames names = leaf_names("operands", inputs.structure);
    const auto run_as_it_is = [&](bool truth) {
      return call_uncaptured(branches[truth ? 0 : 1], inputs.leaves, names);
    };
    const auto* const truth = std::get_if<SymBool>(&pred.value);
    if (truth != nullptr && (is_known(*truth) || is_known(!*truth))) {
      return run_as_it_is(is_known(*truth));
    }
    const Tensor flag = truth != nullptr
                            ? scalar_tensor(*truth, {DType::boolean, device_of(inputs.leaves)})
                            : std::get<Tensor>(pred.value);
    check_pred(flag);
    const std::optional<Captured> captured = try_capture(branches, inputs.leaves, names);
    if (!captured) {
      return run_as_it_is(truth != nullptr ? static_cast<bool>(*truth) : flag.item<bool>());
    }
    return tensors_of(cond_op().call({flag, captured->bodies[0], captured->bodies[1],
                                      joined(inputs.leaves, captured->outside)}));
  });
}

void define_cond(Library& lib) {
  add_kernels(lib.define("cond(Tensor pred, Callable on_true, Callable on_false, Tensor[] "
                         "operands) -> Tensor[]")
                  .default_kernel(run),
              {examples, specs, backward, forward, batch});
}

}  // namespace strata::detail

namespace strata {

Predicate::Predicate(SymBool truth) : value(truth) {}
Predicate::Predicate(Tensor truth) : value(std::move(truth)) {}

}  // namespace strata
