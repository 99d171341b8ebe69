#include <strata/autograd/transforms.h>
#include <strata/kernels/random.h>

#include <algorithm>
#include <cmath>

#include "magnitudes.h"
#include "reference.h"

// Forward mode is the transpose of reverse mode: <cotangents, J t> equals <gradients, t>.
// Of complex numbers, the inner product is that of their parts.
namespace strata::opchecking {
namespace {

/// A sum of products, and how far it may be off if one factor of each is only close to the truth.
struct InnerProduct {
  void add(const Trial& trial, const Tensor& exact, const Tensor& close) {
    if (exact.sizes() != close.sizes()) {
      throw Mismatch("shapes {} and {} have no inner product", exact.sizes(), close.sizes());
    }
    // A case that only moves elements allows no error, but tangents and these sums are rounded.
    Tolerance tolerance = tolerance_with_sums(trial, close);
    tolerance.absolute =
        trial.recorded != nullptr ? trial.recorded->tolerance.absolute : tolerance.absolute;
    const auto left = on_host(exact).to_vector<std::complex<double>>();
    const auto right = on_host(close).to_vector<std::complex<double>>();
    for (size_t i = 0; i < left.size(); ++i) {
      value += (left[i].real() * right[i].real()) + (left[i].imag() * right[i].imag());
      slack += std::abs(left[i]) * (tolerance.absolute + (tolerance.relative * std::abs(right[i])));
    }
  }

  double value = 0;
  double slack = 0;
};

/// The tensors that have a gradient in the reference, or else the first floating one.
Tensors primals_among(Arguments args, const RecordedCall& reference) {
  Tensors primals;
  if (reference.gradients) {
    for (const RecordedForArgument& place : reference.gradients->inputs) {
      primals.push_back(tensor_at(args, place));
    }
    return primals;
  }
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (primals.empty() && is_differentiable(tensor)) {
      primals.push_back(tensor);
    }
  });
  return primals;
}

void compare_inner_products(const Trial& trial, const Tensors& tangents,
                            const Values& result_tangents) {
  const RecordedGradients& gradients = trial.reference().gradients.value();
  InnerProduct backward;
  for (size_t i = 0; i < tangents.size(); ++i) {
    backward.add(trial, tangents[i], gradients.inputs[i].tensor.values);
  }
  InnerProduct forward;
  for (size_t i = 0; i < result_tangents.size(); ++i) {
    if (const Tensor& cotangent = gradients.cotangents.at(i); cotangent.defined()) {
      forward.add(trial, cotangent, result_tangents[i].as<Tensor>());
    }
  }
  // An infinity may meet its opposite, or a zero, in one of the two orders of summation only.
  const bool agree = std::isfinite(backward.value) ? std::isfinite(forward.value) &&
                                                         std::abs(forward.value - backward.value) <=
                                                             forward.slack + backward.slack
                                                   : !std::isfinite(forward.value);
  if (!agree) {
    throw Mismatch(
        "the cotangents times the jvp make {}, but the gradients times the tangents make {}",
        forward.value, backward.value);
  }
}

}  // namespace

void check_dual_call(const Trial& trial) {
  Tensors tangents;
  Values result_tangents;
  verify_results(trial, "under jvp", [&](Arguments args) {
    const Generator generator(0);
    const Tensors primals = primals_among(args, trial.reference());
    tangents = tree_map(
        [&](const Tensor& x) { return randn(x.sym_sizes(), x.dtype(), generator).to(x.device()); },
        primals);
    const auto call = [&](const Tensors& duals) {
      return as_tree(trial.op.call(map_tensors(args, [&](const Tensor& given) {
        const auto primal =
            std::ranges::find_if(primals, [&](const Tensor& x) { return x.is_same(given); });
        return primal == primals.end() ? given : duals[primal - primals.begin()];
      })));
    };
    const auto [results, slopes] = jvp(call, primals, tangents);
    result_tangents = slopes.leaves();
    return results.leaves();
  });
  if (trial.reference().gradients) {
    compare_inner_products(trial, tangents, result_tangents);
  }
}

}  // namespace strata::opchecking
