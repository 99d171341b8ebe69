#include "problem.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/transforms.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "magnitudes.h"

namespace strata::opchecking {
namespace {

/// A copy with the same strides and offset, or a dense one of a tensor that repeats elements.
Tensor copy_as(const Tensor& tensor, DType dtype) {
  TensorSpec spec = tensor.spec();
  spec.dtype = dtype;
  if (spec.may_self_overlap()) {
    return to_copy(tensor.shallow_copy(), dtype);
  }
  return to_copy(storage_of(tensor), dtype).make_view(spec);
}

std::vector<bool> which_require_grad(const Tensors& tensors) {
  std::vector<bool> flags;
  std::ranges::transform(tensors, std::back_inserter(flags), &Tensor::requires_grad);
  return flags;
}

Tensors as_leaves(std::span<const Tensor> tensors) {
  const auto leaf = [](const Tensor& x) {
    return x.requires_grad() ? x : x.shallow_copy().requires_grad_();
  };
  return tree_map(leaf, Tensors(tensors.begin(), tensors.end()));
}

}  // namespace

Tensors Problem::fresh_inputs() const {
  return tree_map([](const Tensor& tensor) { return copy_as(tensor, tensor.dtype()); }, inputs);
}

Problem problem_of(const Trial& trial, std::optional<DType> least) {
  Tensors all = tensors_of(trial.copies());
  const std::vector<bool>& varies = trial.varies;
  for (size_t i = 0; i < all.size(); ++i) {
    const bool widens = least && is_differentiable(all[i]) && is_narrower(all[i].dtype(), *least);
    if (widens || varies[i]) {
      all[i] = copy_as(all[i], widens ? with_precision(all[i].dtype(), *least) : all[i].dtype());
    }
  }
  const std::vector<bool> written = trial.written();
  const auto every_result = [=, &trial](std::span<const Tensor> inputs) {
    Tensors tensors = all;
    auto next = inputs.begin();
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = varies[i] ? *next++ : tensors[i];
      tensors[i] = written[i] ? clone(tensors[i]) : tensors[i];
    }
    return tensors_of(trial.run(with_tensors(trial.args, tensors)).values);
  };
  Problem problem{.f = {},
                  .inputs = chosen(all, varies),
                  .names = chosen(trial.tensor_names(), varies),
                  .is_thorough = trial.is_exhaustive && trial.variant.empty()};
  // The operator may mark a floating result as having no gradient.
  const Tensors results = every_result(as_leaves(problem.fresh_inputs()));
  const std::vector<bool> has_gradient = which_require_grad(results);
  problem.f = [=](std::span<const Tensor> inputs) {
    return chosen(every_result(inputs), has_gradient);
  };

  const Tensors compared = chosen(results, has_gradient);
  if (compared.empty()) {
    throw NotApplicable("no result has a gradient");
  }
  for (const Tensor& tensor : joined(problem.inputs, compared)) {
    problem.precision =
        std::ranges::max(problem.precision, to_real(tensor.dtype()), {}, epsilon_of);
  }
  // An argument that was worked out from others, as a saved mean is, keeps the sample's rounding.
  problem.tolerance = problem.precision == DType::float64 ? 1e-4 : 4e-3;
  for (const Tensor& tensor : tensors_of(trial.args)) {
    problem.tolerance =
        std::max(problem.tolerance, is_differentiable(tensor) ? epsilon_of(tensor.dtype()) : 0);
  }
  return problem;
}

Problem problem_of_gradient(const Problem& first) {
  const Tensors results = first.f(first.fresh_inputs());
  if (std::ranges::any_of(results, [](const Tensor& y) { return any(isnan(y)).item<bool>(); })) {
    throw NotApplicable("a result is NaN");
  }
  Problem second = first;
  second.inputs = joined(first.inputs, signed_random_like(results, 2));
  // A gradient may be what is left when terms as large as the results cancel, as a softmax's is.
  const Tensor sizes = abs(as_one_vector(results, DType::float64));
  second.noise = sizes.numel() > 0
                     ? epsilon_of(first.precision) * std::min(max(sizes).item<double>(), 1.0)
                     : 0;
  second.names.resize(second.inputs.size(), "the incoming gradient");
  second.f = [first](std::span<const Tensor> all) {
    const std::span<const Tensor> weights = all.subspan(first.inputs.size());
    // Differences need only the values.
    const bool is_differentiated = std::ranges::any_of(all, &Tensor::requires_grad);
    return gradients_at(first, all.first(first.inputs.size()), {weights.begin(), weights.end()},
                        is_differentiated);
  };
  return second;
}

Tensors gradients_at(const Problem& problem, std::span<const Tensor> inputs, const Tensors& weights,
                     bool create_graph) {
  const Tensors leaves = as_leaves(inputs);
  const Tensors results = problem.f(leaves);
  const std::vector<bool> tracked = which_require_grad(results);
  Tensors found = gradients(chosen(results, tracked), leaves, chosen(weights, tracked),
                            {.create_graph = create_graph});
  for (size_t i = 0; i < found.size(); ++i) {
    found[i] = found[i].defined() ? found[i] : zeros_like(leaves[i]);
  }
  return found;
}

Tensors push_tangents(const Problem& problem, const Tensors& tangents) {
  std::vector<bool> is_primal;
  std::ranges::transform(tangents, std::back_inserter(is_primal), &Tensor::defined);
  const Tensors inputs = problem.fresh_inputs();
  const auto of_primals = [&](const Tensors& primals) {
    Tensors all = inputs;
    auto next = primals.begin();
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = is_primal[i] ? *next++ : all[i];
    }
    return problem.f(all);
  };
  return jvp(of_primals, chosen(inputs, is_primal), tree_leaves(tangents)).second;
}

Tensors signed_random_like(const Tensors& models, uint64_t seed) {
  const auto spread = [](const Tensor& x) {
    const Tensor host = parts_of(on_host(x));
    return from_parts(where(host < 1, (2 * host) - 2.5, (2 * host) - 1.5), x.dtype())
        .to(x.device());
  };
  return tree_map(spread, random_like(models, seed));
}

Tensor as_one_vector(const Tensors& tensors, DType dtype) {
  const auto flattened = [&](const Tensor& x) {
    const Tensor parts = parts_of(on_host(x).shallow_copy());
    return reshape(parts, {parts.numel()}).to(dtype);
  };
  return tensors.size() == 1 ? flattened(tensors[0]) : cat(tree_map(flattened, tensors), 0);
}

}  // namespace strata::opchecking
