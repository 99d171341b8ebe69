#include <strata/autograd/autograd.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "magnitudes.h"
#include "slopes.h"

// Chooses the dtype in which derivatives are held to differences, and says what a refusal means.
namespace strata::opchecking {
namespace {

bool has_floats_narrower_than(const Trial& trial, DType dtype) {
  return std::ranges::any_of(tensors_of(trial.args), [&](const Tensor& x) {
    return is_differentiable(x) && is_narrower(x.dtype(), dtype);
  });
}

/// Whether most results are roughly the same. They are not if a kernel reads any dtype as its own,
/// or draws other numbers in another.
bool is_same_function(const Problem& own, const Problem& wide) {
  const Tensor found = as_one_vector(own.f(own.fresh_inputs()), DType::float64);
  const Tensor wanted = as_one_vector(wide.f(wide.fresh_inputs()), DType::float64);
  if (found.numel() != wanted.numel()) {
    return false;
  }
  const Tensor is_near = abs(found - wanted) <= (abs(found) + typical_magnitude(found, 0)) / 4;
  const Tensor is_far = logical_and(isfinite(found), logical_not(is_near));
  return 10 * sum(is_far).item<int64_t>() <= found.numel();
}

/// Runs `check` on the problem in the widest dtype that the kernels, forward and backward, accept.
/// Gives that problem, if it is wider than `own`.
template <class F>
std::optional<Problem> check_in_widest(const Trial& trial, const Problem& own, const F& check) {
  for (const DType dtype : {DType::float64, DType::float32}) {
    try {
      if (!has_floats_narrower_than(trial, dtype)) {
        break;
      }
      Problem wide = problem_of(trial, dtype);
      if (element_size(wide.precision) >= 4 && is_same_function(own, wide)) {
        check(wide);
        return wide;
      }
    } catch (const Mismatch&) {
      throw;
    } catch (const MissingRuleError&) {
      throw;
    } catch (const std::exception&) {
      continue;  // If it is not about the dtype, it comes again in the sample's own.
    }
  }
  if (element_size(own.precision) < 4) {
    throw NotApplicable("half precision is too coarse for finite differences");
  }
  check(own);
  return std::nullopt;
}

/// The gradient of a sum arrives expanded, and that of a transpose transposed. A backward kernel
/// that overlooks this is far off, so only gross errors count.
void check_incoming_layouts(const Problem& problem) {
  const Tensors weights = random_like(problem.f(problem.fresh_inputs()), 5);
  const auto expanded = [](const Tensor& x) {
    return x.numel() > 0 ? expand_as(clone(x.view({-1})[0]), x) : x;
  };
  const auto transposed = [](const Tensor& x) {
    return x.dim() > 1 ? transpose(transpose(x, 0, -1).contiguous(), 0, -1) : x;
  };
  const auto gradient_for = [&](const Tensors& incoming) {
    return as_one_vector(gradients_at(problem, problem.fresh_inputs(), incoming), DType::float64);
  };
  for (const auto& [name, incoming] :
       {std::pair("expanded from one element, as that of a sum is", tree_map(expanded, weights)),
        std::pair("transposed in memory", tree_map(transposed, weights))}) {
    const Tensor expected =
        gradient_for(tree_map([](const Tensor& x) { return x.contiguous(); }, incoming));
    Tensor actual;
    try {
      actual = gradient_for(incoming);
    } catch (const Error&) {
      throw;
    } catch (const std::exception&) {
      continue;
    }
    const double scale =
        std::max(typical_magnitude(expected, 1), typical_magnitude(gradient_for(weights), 1));
    if (const auto difference =
            describe_difference(actual, expected, Tolerance{0.05, 0.05 * scale})) {
      throw Mismatch(
          "with an incoming gradient that is {}, the rule does not give what it does for a "
          "contiguous one: {}",
          name, *difference);
    }
  }
}

/// Runs `check` on the sample's own problem. A missing rule is a failure only if it `needs_rule`.
template <class F>
void if_differentiable(const Trial& trial, bool needs_rule, const F& check) {
  if (trial.has_ties || trial.is_degenerate) {
    throw NotApplicable("the arguments may tie");
  }
  try {
    check(problem_of(trial, std::nullopt));
  } catch (const MissingRuleError& error) {
    if (needs_rule) {
      throw;
    }
    throw NotApplicable(error.what());
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    // A backward kernel may refuse a variant with an exception of its own, as a forward one may.
    if (trial.variant.empty()) {
      throw;
    }
    throw NotApplicable(error.what());
  }
}

}  // namespace

void check_gradient(const Trial& trial) {
  const bool is_wanted = std::ranges::any_of(tensors_of(trial.args), &Tensor::requires_grad);
  if_differentiable(trial, is_wanted || trial.options.needs_rules, [&](const Problem& own) {
    const std::optional<Problem> wide = check_in_widest(
        trial, own, [](const Problem& problem) { compare_gradients(problem, "gradient"); });
    // Random numbers may be others in another dtype.
    if (wide && generators_of(trial.op, trial.args).empty()) {
      compare_with_wider_gradients(own, *wide);
    }
    if (trial.origin == Origin::sample) {
      check_incoming_layouts(own);
    }
  });
}

void check_second_gradient(const Trial& trial) {
  if_differentiable(trial, trial.options.needs_rules, [&](const Problem& own) {
    check_in_widest(trial, own, [](const Problem& problem) {
      compare_gradients(problem_of_gradient(problem), "derivative of the gradient");
    });
  });
}

void check_forward_mode(const Trial& trial) {
  // A recording needs no differences, and so may be in half precision or lie on a kink.
  if (trial.recorded == nullptr) {
    if_differentiable(trial, trial.options.needs_rules,
                      [&](const Problem& own) { check_in_widest(trial, own, compare_tangents); });
  }
  if (trial.recorded != nullptr || trial.reference().gradients) {
    check_dual_call(trial);
  }
}

}  // namespace strata::opchecking
