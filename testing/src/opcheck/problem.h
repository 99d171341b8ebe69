#pragma once

#include <strata/autograd/transforms.h>

#include <string>
#include <vector>

#include "trial.h"

// An operator as the derivative checks see it.
namespace strata::opchecking {

/// A function between floating or complex tensors, at one point.
struct Problem {
  /// Copies of the inputs in the same layouts, which a call may write to.
  [[nodiscard]] Tensors fresh_inputs() const;

  TensorFunction f;
  Tensors inputs;
  std::vector<std::string> names;
  /// The coarsest dtype among its inputs and results, or their parts.
  DType precision = DType::float64;
  /// How far a right rule may be from exact differences, as a fraction of the slope.
  double tolerance = 0;
  /// A rounding error that its results may carry however small they are.
  double noise = 0;
  /// Whether it stands for a sample, rather than for one of its many variants.
  bool is_thorough = true;
};

/// The operator as a function of the tensors that vary, to its results that have a gradient.
/// Floating tensors that are narrower than `least` are converted to that. Throws NotApplicable if
/// there is no such result.
[[nodiscard]] Problem problem_of(const Trial& trial, std::optional<DType> least);

/// The function from the inputs and the incoming gradients of `first` to its gradients.
[[nodiscard]] Problem problem_of_gradient(const Problem& first);

/// The gradient of each input, where `weights` are those of the results. It is zero for an input
/// that they do not depend on.
[[nodiscard]] Tensors gradients_at(const Problem& problem, std::span<const Tensor> inputs,
                                   const Tensors& weights, bool create_graph = false);

/// The tangents of the results. Inputs whose tangent is undefined are constants.
[[nodiscard]] Tensors push_tangents(const Problem& problem, const Tensors& tangents);

/// As `random_like`, with random signs. An error that many results share then counts no more in
/// their weighted sum than errors that are independent.
[[nodiscard]] Tensors signed_random_like(const Tensors& models, uint64_t seed);

/// All elements in one real vector on the host, with two for each complex one. The dot product of
/// a gradient and a change is then the change of the loss, as it is for real numbers.
[[nodiscard]] Tensor as_one_vector(const Tensors& tensors, DType dtype);

/// Throws Mismatch unless the gradients of `narrow` are those of `wide`, the same problem in a
/// wider dtype, but for what rounding explains.
void compare_with_wider_gradients(const Problem& narrow, const Problem& wide);

}  // namespace strata::opchecking
