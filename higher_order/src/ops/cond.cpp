#include <fmt/ranges.h>
#include <strata/higher_order/cond.h>
#include <strata/higher_order/switch_case.h>
#include <strata/higher_order/writes.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "branching.h"
#include "rows.h"
#include "shared.h"

// The rules of `cond` and `switch_case`, which differ only in how a tensor selects the branch.
namespace strata::detail {
namespace {

/// A call of either.
struct CondCall {
  explicit CondCall(Arguments args)
      : is_cond(args[1].kind() == Value::Kind::callable),
        operands_at(is_cond ? 3 : 1),
        selector(args[0].as<Tensor>()),
        operands(args[operands_at].as<Tensors>()) {
    for (const Value& branch : is_cond ? args.subspan(1, 2) : args.subspan(2)) {
      if (branch.kind() == Value::Kind::callable) {
        branches.push_back(&Subgraph::of(branch));
      }
    }
  }

  void check_selector() const { is_cond ? check_pred(selector) : check_branch_index(selector); }

  /// The same choice among the functions that `derive` makes of the branches.
  template <class Derive, class... Operands>
  [[nodiscard]] auto choose(const Derive& derive, const Operands&... given) const {
    std::vector<decltype(derive(*branches[0]))> derived;
    derived.reserve(branches.size());
    for (const Subgraph* const branch : branches) {
      derived.push_back(derive(*branch));
    }
    return is_cond ? cond(selector, derived[0], derived[1], given...)
                   : switch_case(selector, derived, given...);
  }

  bool is_cond;
  size_t operands_at;
  const Tensor& selector;
  const Tensors& operands;
  std::vector<const Subgraph*> branches;
};

Tensors examples(Arguments args) { return CondCall(args).operands; }

/// The size of a result that has these `sizes` in the branches.
SymInt any_size_of(ShapeContext& context, std::span<const SymInt> sizes) {
  if (std::ranges::count(sizes, -1, &SymInt::word) > 0) {
    return context.new_size();
  }
  if (std::ranges::all_of(sizes, [&](SymInt size) { return is_known(size == sizes[0]); })) {
    return sizes[0];
  }
  SymRange all = range_of(sizes[0]);
  for (const SymInt size : sizes.subspan(1)) {
    const SymRange own = range_of(size);
    all = {std::min(all.min, own.min), std::max(all.max, own.max)};
  }
  return context.new_size(std::max<int64_t>(all.min, 0), all.max);
}

/// Stands for each size that a branch takes from its data, until `any_size_of` makes the real one.
class AnySize final : public ShapeContext {
 public:
  using ShapeContext::ShapeContext;
  SymInt new_size(int64_t /*min*/, std::optional<int64_t> /*max*/) override { return -1; }
};

std::vector<TensorSpec> specs_for(ShapeContext& context, const CondCall& call,
                                  std::span<const Tensor> operands) {
  AnySize unknown(context.op());
  const auto agree = [](const TensorSpec& a, const TensorSpec& b) {
    return a.dtype == b.dtype && a.dim() == b.dim();
  };
  std::vector<std::vector<TensorSpec>> each;
  each.reserve(call.branches.size());
  for (const Subgraph* const branch : call.branches) {
    each.push_back(branch->result_specs(unknown, operands));
    if (!std::ranges::equal(each[0], each.back(), agree)) {
      throw BodyError("one branch returns ({}), but another returns ({})", fmt::join(each[0], ", "),
                      fmt::join(each.back(), ", "));
    }
  }
  std::vector<TensorSpec> results = each[0];
  Shape sizes(each.size());
  for (size_t i = 0; i < results.size(); ++i) {
    Shape shape(results[i].shape.size());
    for (size_t d = 0; d < shape.size(); ++d) {
      std::ranges::transform(each, sizes.begin(), [&](const auto& own) { return own[i].shape[d]; });
      shape[d] = any_size_of(context, sizes);
    }
    results[i] = {shape, results[i].dtype};
  }
  return results;
}

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  const CondCall call(args);
  call.check_selector();
  return specs_for(context, call, call.operands);
}

Values run(const Op& /*op*/, Arguments args) {
  const CondCall call(args);
  call.check_selector();
  const int64_t index =
      call.is_cond ? int64_t{!call.selector.item<bool>()} : call.selector.item<int64_t>();
  const Subgraph& taken = *call.branches[branch_at(index, call.branches.size())];
  return {tree_map([](const Tensor& result) { return contiguous(result); }, taken(call.operands))};
}

/// `result` cut or padded to `shape`. A gradient has the sizes of the branch that ran, and the
/// joint graphs of the others must still be traced with it.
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
  return joined(Tensors(1), call.choose(joint_of, call.operands, slice_of(grads, 0)));
}

Duals forward(Arguments args, const Duals& all) {
  const CondCall call(args);
  const auto dual_of = [](const Subgraph& branch) {
    return [&](const Duals& operands) { return push_forward(branch, operands); };
  };
  return call.choose(dual_of, all.slice(1, call.operands.size()));
}

Batched batch_operands(const BatchCall& batch_call, const CondCall& call, const Batched& operands) {
  std::vector<BatchDim> dims;
  for (const Subgraph* const branch : call.branches) {
    const std::vector<BatchDim> own = batched_dims(batch_call, *branch, operands);
    dims.resize(own.size());
    std::ranges::transform(dims, own, dims.begin(),
                           [](BatchDim a, BatchDim b) { return a ? a : b; });
  }
  const auto batched = [&](const Subgraph& branch) {
    return [&](const Tensors& all) {
      return run_batched(batch_call, branch, {all, operands.dims}, dims).tensors;
    };
  };
  return {call.choose(batched, operands.tensors), dims};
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

Batched batch_selector(const BatchCall& batch_call, const CondCall& call, const Batched& operands) {
  Tensors like;
  for (size_t i = 0; i < operands.tensors.size(); ++i) {
    like.push_back(example_tensor(example_spec(batch_call, call.operands_at, i),
                                  operands.tensors[i].device()));
  }
  std::vector<TensorSpec> specs;
  try {
    ShapeContext plain(batch_call.op);
    specs = specs_for(plain, call, like);
  } catch (const DataDependentError&) {
    throw BodyError(
        "vmap cannot batch {}, as the sizes of the results depend on the branch or on data",
        call.is_cond ? "pred" : "index");
  }
  for (TensorSpec& spec : specs) {
    spec = {with_batch(batch_call.batch_size, spec.shape), spec.dtype};
  }
  const auto results_of = [&](const Subgraph& branch, const Tensor& takes) {
    return cond(
        any(takes), [&] { return run_borrowing(batch_call, branch, takes, operands); },
        [&] { return zeros_for(specs, device_of_call(batch_call.args)); });
  };
  const Tensor selectors = reshape(batch_first(batch_call, 0), {batch_call.batch_size});
  const Tensor indices = call.is_cond
                             ? logical_not(selectors).to(DType::int64)
                             : clamp(selectors.to(DType::int64), 0, call.branches.size() - 1);
  Tensors results;
  for (size_t i = 0; i < call.branches.size(); ++i) {
    const Tensor takes = eq(indices, i);
    const Tensors own = results_of(*call.branches[i], takes);
    results = i == 0 ? own : tree_map(std::bind_front(choose_rows, takes), own, results);
  }
  return {results, std::vector<BatchDim>(specs.size(), 0)};
}

Batched batch(const BatchCall& batch_call) {
  const CondCall call(batch_call.args);
  const Batched operands = batched_argument(batch_call, call.operands_at);
  return batch_call.dim_of(0) ? batch_selector(batch_call, call, operands)
                              : batch_operands(batch_call, call, operands);
}

}  // namespace

void check_pred(const Tensor& pred) {
  if (!expect(pred.sym_numel() == 1)) {
    throw ShapeError("pred has shape {}, but must have one element; reduce it with all() or any()",
                     pred.sym_sizes());
  }
}

void check_branch_index(const Tensor& index) {
  if (!is_integer(index.dtype())) {
    throw TypeError("index is {}, but must hold an integer; cast it, or use cond() for a bool",
                    index.dtype());
  }
  if (!expect(index.sym_numel() == 1)) {
    throw ShapeError("index has shape {}, but must have one element; use vmap() for one per row",
                     index.sym_sizes());
  }
}

void define_cond(Library& lib) {
  std::string others;
  for (size_t i = 2; i < switch_width; ++i) {
    others += fmt::format(", Callable? case{}=None", i);
  }
  for (const std::string& arguments : std::vector<std::string>{
           "cond(Tensor pred, Callable on_true, Callable on_false, Tensor[] operands",
           "switch_case(Tensor index, Tensor[] operands, Callable case0, Callable case1" +
               others}) {
    add_kernels(lib.define(arguments + ") -> Tensor[]").default_kernel(run),
                {examples, specs, backward, forward, batch});
  }
  for (const std::string_view name : {cond_name, switch_name}) {
    define_writing_form(lib, name, {specs, examples, batch});
  }
}

}  // namespace strata::detail
