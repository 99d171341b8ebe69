#include <strata/autograd/transforms.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cmath>

#include "trial.h"

// Derivatives against central differences.
namespace strata::opchecking {
namespace {

/// A copy with the same strides and offset, or a dense one of a tensor that repeats elements.
Tensor copy_as(const Tensor& tensor, DType dtype) {
  TensorSpec spec = tensor.spec();
  spec.dtype = dtype;
  if (spec.may_self_overlap()) {
    return to_copy(tensor.shallow_copy(), dtype);
  }
  const int64_t count = tensor.storage().bytes() / element_size(tensor.dtype());
  return to_copy(tensor.make_view({{count}, tensor.dtype()}), dtype).make_view(spec);
}

Tensors copies_of(const Tensors& tensors) {
  return tree_map([](const Tensor& tensor) { return copy_as(tensor, tensor.dtype()); }, tensors);
}

/// A function of floating tensors to floating tensors, at one point.
struct Problem {
  TensorFunction f;
  Tensors inputs;
  std::vector<std::string> names;
  /// Whether all of its tensors are float64. A kernel need not take that.
  bool is_precise = true;

  [[nodiscard]] double step() const { return is_precise ? 1e-6 : 4e-3; }
  [[nodiscard]] Tolerance tolerance() const {
    return is_precise ? Tolerance{1e-4, 1e-6} : Tolerance{2e-2, 5e-3};
  }

  /// The derivative of each result along `directions`, in float64 on the host. Undefined ones stand
  /// for zero.
  [[nodiscard]] Tensors difference(const Tensors& directions) const {
    const auto at = [&](double distance) {
      const Tensors moved = copies_of(inputs);
      for (size_t i = 0; i < moved.size(); ++i) {
        if (directions[i].defined()) {
          moved[i].add_(directions[i], distance);
        }
      }
      return tree_map([](const Tensor& y) { return on_host(detach(y)).to(DType::float64); },
                      f(moved));
    };
    const auto slope = [&](const Tensor& a, const Tensor& b) {
      return where(a == b, 0, (a - b) / (2 * step()));  // An infinity that stays one is a constant.
    };
    return tree_map(slope, at(step()), at(-step()));
  }
};

std::vector<bool> flags_of(const Tensors& tensors, bool (*test)(const Tensor&)) {
  std::vector<bool> flags;
  for (const Tensor& tensor : tensors) {
    flags.push_back(test(tensor));
  }
  return flags;
}

/// The operator as a function of its floating tensors, in `dtype` if one is given.
Problem problem_in(const Trial& trial, std::optional<DType> dtype) {
  const Tensors all = tensors_of(trial.copies());
  const std::vector<bool>& varies = trial.varies;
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
  Problem problem{
      .f = {}, .inputs = chosen(all, varies), .names = chosen(trial.tensor_names(), varies)};
  for (Tensor& input : problem.inputs) {
    input = copy_as(input, dtype.value_or(input.dtype()));
  }
  // The operator may mark a floating result as having no gradient.
  const Tensors results = every_result(
      tree_map([](const Tensor& x) { return x.requires_grad_(); }, copies_of(problem.inputs)));
  const std::vector<bool> has_gradient =
      flags_of(results, [](const Tensor& y) { return y.requires_grad(); });
  problem.f = [=](std::span<const Tensor> inputs) {
    return chosen(every_result(inputs), has_gradient);
  };

  const Tensors compared = chosen(results, has_gradient);
  if (compared.empty()) {
    throw NotApplicable("no result has a gradient");
  }
  for (const Tensor& tensor : joined(problem.inputs, compared)) {
    if (element_size(tensor.dtype()) < 4) {
      throw NotApplicable("half precision is too coarse for finite differences");
    }
    problem.is_precise = problem.is_precise && tensor.dtype() == DType::float64;
  }
  return problem;
}

Problem problem_of(const Trial& trial) {
  if (trial.has_ties) {
    throw NotApplicable("the arguments may tie");
  }
  try {
    return problem_in(trial, DType::float64);
  } catch (const NotApplicable&) {
    throw;
  } catch (const Error&) {
    return problem_in(trial, std::nullopt);
  }
}

/// Zeros for an input that the results do not depend on.
Tensors gradients_of(const Tensors& outputs, const Tensors& inputs, const Tensors& weights,
                     bool create_graph) {
  const std::vector<bool> tracked =
      flags_of(outputs, [](const Tensor& y) { return y.requires_grad(); });
  Tensors found = gradients(chosen(outputs, tracked), inputs, chosen(weights, tracked),
                            {.create_graph = create_graph});
  for (size_t i = 0; i < found.size(); ++i) {
    found[i] = found[i].defined() ? found[i] : zeros_like(inputs[i]);
  }
  return found;
}

Tensors as_leaves(std::span<const Tensor> tensors) {
  const auto leaf = [](const Tensor& x) {
    return x.requires_grad() ? x : x.shallow_copy().requires_grad_();
  };
  return tree_map(leaf, Tensors(tensors.begin(), tensors.end()));
}

Dims index_at(int64_t position, const Dims& shape) {
  Dims index(shape.size());
  for (size_t d = shape.size(); d-- > 0; position /= shape[d]) {
    index[d] = position % shape[d];
  }
  return index;
}

/// One backward pass with random weights, against a difference for each element of each input.
void compare_gradients(const Problem& problem, std::string_view what) {
  const Tensors leaves = as_leaves(problem.inputs);
  const Tensors outputs = problem.f(leaves);
  const Tensors weights = random_like(outputs, 1);
  const Tensors found = gradients_of(outputs, leaves, weights, false);
  for (size_t input = 0; input < leaves.size(); ++input) {
    const std::vector<double> by_rule = on_host(found[input]).to_vector<double>();
    // Of a large tensor some elements are enough, at a step that meets every row and column.
    constexpr int64_t most = 24;
    const int64_t count = std::ssize(by_rule);
    for (int64_t tried = 0; tried < std::min(count, most); ++tried) {
      const int64_t position = count <= most ? tried : (tried * 1'000'003 + count - 1) % count;
      Tensors directions(leaves.size());
      directions[input] = new_zeros(problem.inputs[input], leaves[input].sym_sizes());
      directions[input].view({-1})[position].fill_(1);
      const Tensors slopes = problem.difference(directions);
      double expected = 0;
      for (size_t i = 0; i < slopes.size(); ++i) {
        expected += sum(slopes[i] * on_host(weights[i])).item<double>();
      }
      const double actual = by_rule[static_cast<size_t>(position)];
      const auto [relative, absolute] = problem.tolerance();
      if (std::isfinite(expected) &&
          !std::islessequal(std::abs(actual - expected),
                            absolute + (relative * std::abs(expected)))) {
        throw Mismatch("the {} by '{}' at {} is {}, but finite differences give {}", what,
                       problem.names[input], index_at(position, leaves[input].sizes()), actual,
                       expected);
      }
    }
  }
}

/// Runs `check`, for which a missing rule is a failure only if the operator `needs_rule`.
template <class F>
void if_there_is_a_rule(bool needs_rule, const F& check) {
  try {
    check();
  } catch (const MissingRuleError& error) {
    if (needs_rule) {
      throw;
    }
    throw NotApplicable(error.what());
  }
}

/// The tangents of the results. Inputs whose tangent is undefined are constants.
Tensors push_tangents(const Problem& problem, const Tensors& tangents) {
  const std::vector<bool> is_primal =
      flags_of(tangents, [](const Tensor& t) { return t.defined(); });
  const Tensors inputs = copies_of(problem.inputs);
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

void compare_tangents(const Problem& problem) {
  const Tensors all = random_like(problem.inputs, 3);
  // Each input alone, since a rule must cope with tangents that are missing, and then all of them.
  for (size_t only = 0; only < all.size() + (all.size() > 1 ? 1 : 0); ++only) {
    Tensors tangents = all;
    for (size_t i = 0; i < all.size() && only < all.size(); ++i) {
      tangents[i] = i == only ? all[i] : Tensor();
    }
    const Tensors found = push_tangents(problem, tangents);
    const Tensors expected = problem.difference(tangents);
    for (size_t i = 0; i < found.size(); ++i) {
      const Tensor actual =
          where(isfinite(expected[i]), on_host(found[i]).to(DType::float64), expected[i]);
      if (const auto difference = describe_difference(actual, expected[i], problem.tolerance())) {
        throw Mismatch(
            "with a tangent for {}, that of floating result {} disagrees with finite "
            "differences: {}",
            only < all.size() ? '\'' + problem.names[only] + '\'' : "every argument", i,
            *difference);
      }
    }
  }
}

}  // namespace

void check_gradient(const Trial& trial) {
  const bool is_wanted = std::ranges::any_of(tensors_of(trial.args), &Tensor::requires_grad);
  if_there_is_a_rule(is_wanted || trial.options.needs_rules,
                     [&] { compare_gradients(problem_of(trial), "gradient"); });
}

void check_second_gradient(const Trial& trial) {
  if_there_is_a_rule(trial.options.needs_rules, [&] {
    const Problem first = problem_of(trial);
    const size_t count = first.inputs.size();
    Problem second = first;
    const Tensors results = first.f(first.inputs);
    if (std::ranges::any_of(results, [](const Tensor& y) { return any(isnan(y)).item<bool>(); })) {
      throw NotApplicable("a result is NaN");
    }
    second.inputs = joined(first.inputs, random_like(results, 2));
    second.names.resize(second.inputs.size(), "the incoming gradient");
    second.f = [&](std::span<const Tensor> all) {
      const Tensors leaves = as_leaves(all.first(count));
      return gradients_of(first.f(leaves), leaves, {all.begin() + std::ssize(leaves), all.end()},
                          true);
    };
    compare_gradients(second, "derivative of the gradient");
  });
}

void check_forward_mode(const Trial& trial) {
  // A recording needs no differences, and so may be in half precision or lie on a kink.
  if (trial.recorded == nullptr) {
    if_there_is_a_rule(trial.options.needs_rules, [&] { compare_tangents(problem_of(trial)); });
  }
  if (trial.recorded != nullptr || trial.reference().gradients) {
    check_dual_call(trial);
  }
}

}  // namespace strata::opchecking
