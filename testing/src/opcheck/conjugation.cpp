#include "conjugation.h"

#include <strata/kernels/complex.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include <algorithm>

namespace strata::opchecking {
namespace {

constexpr std::complex<double> imaginary_unit(0, 1);

constexpr std::string_view not_holomorphic =
    "\nThe function is not holomorphic, but the rule treats it as if it were. It needs a term for "
    "the derivative by the conjugate, and may not have Tag::holomorphic";

bool holds_complex(const Tensor& tensor) { return is_complex(tensor.dtype()); }

/// Whether `f(i * x)` is about `i * f(x)`.
bool is_complex_linear(const std::function<Tensors(const Tensors&)>& f, const Tensors& x) {
  const auto turn = [](const Tensor& each) { return each * Scalar(imaginary_unit); };
  const Tensor actual = as_one_vector(
      tree_map([](const Tensor& y) { return y.to(DType::complex128); }, f(tree_map(turn, x))),
      DType::float64);
  const Tensor expected = as_one_vector(tree_map(turn, f(x)), DType::float64);
  return (sum(abs(actual - expected)) <= 0.02 * sum(abs(expected))).item<bool>();
}

/// By differences, and only for one complex input.
bool is_holomorphic_in(const Problem& problem, size_t input) {
  const double step = problem.precision == DType::float64 ? 1e-6 : 3e-3;
  const auto change = [&](const Tensors& direction) {
    const auto results_at = [&](double distance) {
      const Tensors moved = problem.fresh_inputs();
      moved[input].add_(direction[0], distance);
      return problem.f(moved);
    };
    return tree_map([](const Tensor& a, const Tensor& b) { return a - b; }, results_at(step),
                    results_at(-step));
  };
  return is_complex_linear(change, signed_random_like({problem.inputs[input]}, 8));
}

bool passes_probe(const std::function<void(const Tensor&)>& probe, const Tensor& gradient) {
  try {
    probe(gradient);
    return true;
  } catch (const Mismatch&) {
    return false;
  }
}

}  // namespace

std::string diagnose_complex_gradient(const Problem& problem, size_t input, const Tensors& weights,
                                      const std::function<void(const Tensor&)>& probe) {
  const bool is_complex_input = holds_complex(problem.inputs[input]);
  if (!is_complex_input && std::ranges::none_of(weights, holds_complex)) {
    return {};
  }
  const auto rule = [&](const Tensors& incoming) {
    return Tensors{gradients_at(problem, problem.fresh_inputs(), incoming)[input]};
  };
  try {
    if (is_complex_input && std::ranges::all_of(weights, holds_complex) &&
        is_complex_linear(rule, weights) && !is_holomorphic_in(problem, input)) {
      return std::string(not_holomorphic);
    }
    const Tensor for_conjugates =
        rule(tree_map([](const Tensor& w) { return conj(w); }, weights))[0];
    if (passes_probe(probe, conj(for_conjugates))) {
      return "\nThe rule forgets a conjugation: the incoming gradient is to be multiplied by "
             "conj() "
             "of the derivative. For a holomorphic operator, Tag::holomorphic does that";
    }
    if (passes_probe(probe, for_conjugates) || passes_probe(probe, conj(rule(weights)[0]))) {
      return "\nThe rule has a conjugation too many or too few, of its result or of the incoming "
             "gradient";
    }
  } catch (const std::exception&) {
    return {};  // The fault stands without a diagnosis.
  }
  return "\nThe gradient of a complex number is dL/dre + i dL/dim";
}

std::string diagnose_complex_tangent(const Problem& problem, size_t input, const Tensor& tangent) {
  if (!holds_complex(tangent)) {
    return {};
  }
  const auto rule = [&](const Tensors& one) {
    Tensors tangents(problem.inputs.size());
    tangents[input] = one[0];
    return push_tangents(problem, tangents);
  };
  try {
    const bool is_holomorphic = is_holomorphic_in(problem, input);
    if (is_complex_linear(rule, {tangent})) {
      return is_holomorphic ? "\nUnlike a gradient, a tangent is multiplied by the derivative "
                              "itself, with no conjugation"
                            : std::string(not_holomorphic);
    }
    return is_holomorphic ? "\nThe function is holomorphic, so the rule may neither conjugate the "
                            "tangent nor drop a part of it"
                          : "";
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace strata::opchecking
