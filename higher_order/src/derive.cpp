#include <strata/autograd/detail/slots.h>
#include <strata/autograd/transforms.h>
#include <strata/graph/passes.h>
#include <strata/higher_order/body.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>
#include <strata/transforms/detail/derivative_level.h>

#include <algorithm>

#include "shared.h"
#include "writing_call.h"

// The gradients, tangents and batched forms of a body.
namespace strata {
namespace {

/// The gradients of those operands that are needed, and no others.
Tensors run_joint(const TensorFunction& f, const Tensors& operands, const Tensors& grads,
                  std::span<const bool> needs) {
  Tensors wanted = operands;
  for (size_t i = 0; i < wanted.size(); ++i) {
    wanted[i] = needs[i] ? wanted[i] : Tensor();
  }
  const auto of_wanted = [&](std::span<const Tensor> leaves) {
    Tensors all = tree_unflatten(wanted, leaves);
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = needs[i] ? all[i] : operands[i];
    }
    return f(all);
  };
  return detail::vjp_flat(of_wanted, tree_leaves(wanted)).pullback(grads);
}

}  // namespace

Tensors joined(std::span<const Tensor> first, std::span<const Tensor> second) {
  Tensors all;
  all.reserve(first.size() + second.size());
  all.insert(all.end(), first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  return all;
}

Tensors pull_back(const TensorFunction& f, std::span<const Tensor> operands,
                  std::span<const Tensor> grads, std::span<const bool> needs) {
  if (needs.size() != operands.size()) {
    throw ValueError("pull_back: there are {} needs for {} operands", needs.size(),
                     operands.size());
  }
  const std::pair inputs(detail::slice_of(operands, 0), detail::slice_of(grads, 0));
  TensorFunction joint = [&](std::span<const Tensor> leaves) {
    const auto [some_operands, some_grads] = tree_unflatten(inputs, leaves);
    return run_joint(f, some_operands, some_grads, needs);
  };
  const Tensors leaves = tree_leaves(inputs);
  Tensors wanted;
  const auto [captured, first_call] = detail::try_capture_for_kernel(true, joint, leaves);
  if (captured) {
    const Value body = captured->bodies[0];
    Graph graph = Subgraph::of(body).graph();
    eliminate_dead_code(graph);
    wanted = Subgraph::of(body)(joined(leaves, captured->outside));
  } else {
    wanted = joint(leaves);
  }
  Tensors all(operands.size());
  auto next = wanted.begin();
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] = needs[i] ? *next++ : Tensor();
  }
  return all;
}

Duals Duals::slice(size_t start, size_t count) const {
  if (start > values.size() || count > values.size() - start) {
    throw IndexError("there are no {} duals from position {} among {}", count, start,
                     values.size());
  }
  return {detail::slice_of(values, start, count), detail::slice_of(tangents, start, count)};
}

Duals Duals::filled() const {
  Duals all = *this;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!tangents[i].defined() && autograd::has_gradient_dtype(values[i].dtype())) {
      all.tangents[i] = zeros(values[i].sym_sizes(), {values[i].dtype(), values[i].device()});
    }
  }
  return all;
}

Duals joined(const Duals& first, const Duals& second) {
  return {joined(first.values, second.values), joined(first.tangents, second.tangents)};
}

Duals push_forward(const TensorFunction& f, const Duals& operands) {
  auto [values, tangents] = detail::jvp_flat(f, operands.values, operands.tangents);
  for (Tensor& tangent : tangents) {
    tangent = autograd::has_gradient_dtype(tangent.dtype()) ? tangent : Tensor();
  }
  return {std::move(values), std::move(tangents)};
}

Tensor detail::at_front(const Tensor& tensor, BatchDim dim, SymInt size) {
  if (dim) {
    return *dim == 0 ? tensor : movedim(tensor, *dim, 0);
  }
  return expand(tensor, with_batch(size, tensor.sym_sizes()));
}

Batched joined(const Batched& first, const Batched& second) {
  Batched all{joined(first.tensors, second.tensors), first.dims};
  all.dims.insert(all.dims.end(), second.dims.begin(), second.dims.end());
  return all;
}

Batched batched_argument(const BatchCall& call, size_t argument) {
  Batched all;
  for (const Tensor& tensor : call.args[argument].tensors()) {
    const BatchDim dim = call.dim_of(argument, all.tensors.size());
    all.tensors.push_back(dim ? detail::at_front(tensor, dim, call.batch_size) : tensor);
    all.dims.push_back(dim ? BatchDim(0) : std::nullopt);
  }
  return all;
}

TensorFunction detail::without_writes(const Subgraph& body) {
  if (!body.writes()) {
    return body;
  }
  return [body](std::span<const Tensor> operands) { return call_without_writes(body, operands); };
}

Batched run_batched(const BatchCall& call, const TensorFunction& f, const Batched& operands,
                    std::span<const BatchDim> at_least) {
  // Functionalizing the writes to operands would take those for apart, which they may not be.
  const auto* const body = call.op.schema().is_mutating() ? nullptr : f.target<Subgraph>();
  Batched results = detail::call_batched(body != nullptr ? detail::without_writes(*body) : f,
                                         operands, call.batch_size, call.randomness);
  for (size_t i = 0; i < results.tensors.size(); ++i) {
    if (results.dims[i] || (i < at_least.size() && at_least[i])) {
      results.tensors[i] = detail::at_front(results.tensors[i], results.dims[i], call.batch_size);
      results.dims[i] = 0;
    }
  }
  return results;
}

std::vector<BatchDim> detail::batched_dims(const BatchCall& call, const TensorFunction& f,
                                           const Batched& operands) {
  std::vector<BatchDim> dims;
  const auto probe = [&](std::span<const Tensor> fakes) {
    dims = run_batched(call, f, {slice_of(fakes, 0), operands.dims}).dims;
    return Tensors();
  };
  if (call.op.schema().is_mutating()) {
    (void)recapture(probe, operands.tensors);
  } else {
    (void)capture({probe}, operands.tensors);
  }
  return dims;
}

Batched settle_carry(const BatchCall& call, const TensorFunction& step, Batched carry,
                     const Batched& others) {
  for (bool has_grown = true;
       has_grown && !std::ranges::all_of(carry.dims, &BatchDim::has_value);) {
    const std::vector<BatchDim> next = detail::batched_dims(call, step, joined(carry, others));
    has_grown = false;
    for (size_t i = 0; i < carry.dims.size(); ++i) {
      if (next.at(i) && !carry.dims[i]) {
        if (call.op.schema().is_mutating() &&
            std::ranges::count(detail::WritingCall(call.args).positions, static_cast<int64_t>(i)) >
                0) {
          detail::refuse_shared_write(carry.tensors[i]);
        }
        carry.tensors[i] = detail::at_front(carry.tensors[i], std::nullopt, call.batch_size);
        carry.dims[i] = 0;
        has_grown = true;
      }
    }
  }
  return carry;
}

}  // namespace strata
