#include <strata/autograd/autograd.h>
#include <strata/dispatch/module_scope.h>
#include <strata/higher_order/custom_root.h>
#include <strata/higher_order/detail/pointwise_flow.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/modes/detail/capture.h>

#include "leaves.h"
#include "rows.h"
#include "shared.h"
#include "tangent_solve.h"

// The solver runs before the operator, which copies the `root` that it found and gives that its
// derivatives. Each body takes a point `x`, a vector `y` and the operands. `f` ignores `y`, and the
// other two solve for it with the Jacobian at `x` and with its transpose. Without them the default
// does. Their answers are checked unless they are `exact`.
namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::custom_root";

const Op& root_op() {
  static const Op op = get_op(name);
  return op;
}

void refuse_random(const Subgraph& body, std::string_view function) {
  if (!body.generators().empty()) {
    throw BodyError(
        "{} draws random numbers, so the root is not that of one function; draw them outside",
        function);
  }
}

struct RootCall {
  explicit RootCall(Arguments args)
      : f(Subgraph::of(args[0])),
        root(args[1].as<Tensors>()),
        operands(args[2].as<Tensors>()),
        solvers{Subgraph::find(args[3]), Subgraph::find(args[4])},
        is_exact(args[5].as<bool>() || solvers[0] == nullptr || solvers[1] == nullptr) {
    for (const Subgraph* const body : {&f, solvers[0], solvers[1]}) {
      if (body != nullptr && (body->graph().output().operands().size() != root.size() ||
                              body->graph().inputs().size() !=
                                  (2 * root.size()) + operands.size() + body->numbers().size())) {
        throw BodyError(
            "each function must take the {} tensors of the root twice and then the "
            "operands, and return as many as the root has",
            root.size());
      }
    }
    refuse_random(f, "f");
  }

  /// `f` as a function of `x` alone.
  [[nodiscard]] TensorFunction residual(Tensors shared) const {
    return [this, shared = std::move(shared)](std::span<const Tensor> x) {
      return f(joined(joined(x, x), shared));
    };
  }

  [[nodiscard]] bool has_diagonal_jacobian() const {
    for (size_t i = 0; i < root.size(); ++i) {
      std::vector<bool> only_its_own(root.size());
      only_its_own[i] = true;
      if (pointwise_reach(f, std::span(f.graph().inputs()).subspan(i, 1)) != only_its_own) {
        return false;
      }
    }
    return true;
  }

  /// It takes what the bodies take.
  [[nodiscard]] TensorFunction solver(bool is_transposed) const {
    if (const Subgraph* const given = solvers.at(is_transposed ? 1 : 0)) {
      return *given;
    }
    return [this, is_transposed](std::span<const Tensor> all) {
      const TensorFunction of_x = residual(slice_of(all, 2 * root.size()));
      const Tensors x = slice_of(all, 0, root.size());
      const Tensors y = slice_of(all, root.size(), root.size());
      return has_diagonal_jacobian() ? solve_diagonal(of_x, x, y, is_transposed)
                                     : solve_dense(of_x, x, y, is_transposed);
    };
  }

  const Subgraph& f;
  const Tensors& root;
  const Tensors& operands;
  std::array<const Subgraph*, 2> solvers;
  bool is_exact;
};

Tensors point_and_vector(std::span<const Tensor> root) {
  const Tensors like = carry_examples(root);
  return joined(like, like);
}

/// `captured` holds `f`, and perhaps both solvers.
Tensors call_root_op(const Captured& captured, const Tensors& root, bool is_exact) {
  const auto body = [&](size_t i) {
    return i < captured.bodies.size() ? Value(captured.bodies[i]) : Value();
  };
  return tensors_of(root_op().call({body(0), root, captured.outside, body(1), body(2), is_exact}));
}

Tensors detached(const Tensors& tensors) {
  return tree_map([](const Tensor& tensor) { return detach(tensor); }, tensors);
}

/// The `v` with `J v = y`, for the Jacobian `J` at `x` or its transpose. That is again a root, so
/// higher derivatives do not go through the iterations of a solver either.
Tensors solve_linear(const RootCall& call, const Tensors& x, const Tensors& y, bool is_transposed) {
  const auto product = [&](std::span<const Tensor> v) {
    return jacobian_product(call.residual(call.operands), x, is_transposed)(v);
  };
  const auto solver = [&](bool transposes) -> TensorFunction {
    return [&, transposes](std::span<const Tensor> ending_in_y) {
      return call.solver(transposes)(joined(joined(x, ending_in_y.last(x.size())), call.operands));
    };
  };
  const TensorFunction solve = solver(is_transposed);
  const TensorFunction solve_transposed = solver(!is_transposed);
  Tensors v;
  {
    const NoGradScope no_grad;
    v = detached(call.is_exact ? solve(y) : solve_checked(product, solve, solve_transposed, y));
  }
  if (!is_grad_enabled()) {
    return v;
  }
  const auto miss = [&](std::span<const Tensor> all) {
    return tree_map(std::minus(), product(all.first(x.size())), y);
  };
  return call_root_op(capture({miss, solve, solve_transposed}, point_and_vector(v)), v,
                      call.is_exact);
}

Tensors examples(Arguments args) {
  const RootCall call(args);
  return joined(point_and_vector(call.root), call.operands);
}

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  (void)Subgraph::of(args[0]).result_specs(context, examples(args));  // Refuses other operands.
  return carry_specs(RootCall(args).root);
}

Values run(const Op& op, Arguments args) {
  ShapeContext context(op);
  (void)specs(context, args);
  const RootCall call(args);
  return {last_carry(call.root, call.root)};
}

Tensors backward(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const RootCall call(args);
  const size_t count = call.root.size();
  const Tensors x = tensors_of(root_op().call(args));  // For the next derivative, it moves too.
  Tensors negated(count);
  for (size_t i = 0; i < count; ++i) {
    negated[i] = grads[i].defined() ? -grads[i] : zeros_like(x[i]);
  }
  const auto of_operands = [&](std::span<const Tensor> all) {
    return call.residual(slice_of(all, 0))(x);
  };
  return joined(Tensors(count),
                pull_back(of_operands, call.operands, solve_linear(call, x, negated, true),
                          needs.subspan(count)));
}

Duals forward(Arguments args, const Duals& all) {
  const RootCall call(args);
  const Tensors x = tensors_of(root_op().call(args));
  const auto of_operands = [&](std::span<const Tensor> shared) {
    return call.residual(slice_of(shared, 0))(x);
  };
  const Tensors change =
      push_forward(of_operands, all.slice(x.size(), call.operands.size())).tangents;
  return {x, solve_linear(call, x, tree_map(std::negate(), change), false)};
}

/// The default solver is batched too, so that each example keeps a small system of its own.
Batched batch(const BatchCall& batch_call) {
  const RootCall call(batch_call.args);
  Batched root = batched_argument(batch_call, 1);
  for (size_t i = 0; i < root.tensors.size(); ++i) {
    root.tensors[i] = at_front(root.tensors[i], root.dims[i], batch_call.batch_size);
    root.dims[i] = 0;
  }
  if (!is_grad_enabled()) {
    return {last_carry(root.tensors, root.tensors), root.dims};
  }
  const Batched operands = batched_argument(batch_call, 2);
  const auto batched = [&](TensorFunction body) -> TensorFunction {
    return [&, body = std::move(body)](std::span<const Tensor> both) {
      const Batched given{slice_of(both, 0), std::vector<BatchDim>(both.size(), 0)};
      return run_batched(batch_call, body, joined(given, operands), root.dims).tensors;
    };
  };
  const Captured captured =
      capture({batched(call.f), batched(call.solver(false)), batched(call.solver(true))},
              point_and_vector(root.tensors));
  return {call_root_op(captured, root.tensors, call.is_exact), root.dims};
}

/// The tensors of what `function` returned, which must be like the guess. If `casts`, any floating
/// dtype will do, as under `Autocast`.
Tensors like_guess(std::string_view function, FlatTrees result, const FlatTrees& guess,
                   bool casts) {
  if (result.structure != guess.structure) {
    throw BodyError("{} returns {}, but must have the structure of initial_guess, {}", function,
                    result.structure, guess.structure);
  }
  for (size_t i = 0; i < guess.leaves.size(); ++i) {
    const Tensor& like = guess.leaves[i];
    Tensor& leaf = result.leaves[i];
    leaf = casts && is_inexact(leaf.dtype()) ? leaf.to(like.dtype()) : leaf;
    if (leaf.dtype() != like.dtype() || leaf.device() != like.device() ||
        !expect_equal(leaf.sym_sizes(), like.sym_sizes())) {
      throw BodyError("initial_guess{} is {}, but {} returns {} in its place; they must be alike",
                      guess.structure.paths()[i], Value(like), function, Value(leaf));
    }
  }
  return std::move(result.leaves);
}

/// Captures one of the user's functions, which takes `x` and `y`.
Captured capture_for_derivatives(std::string_view function, const TensorFunction& body,
                                 const FlatTrees& guess) {
  const auto refusal = [&](const Error& error) {
    return AutogradError(
        "{} reads data on the host, but derivatives need its graph; write it with cond() and "
        "while_loop(), or make the call in a NoGradScope ({})",
        function, error.what());
  };
  try {
    Captured captured = capture({body}, point_and_vector(guess.leaves), [&](size_t i) {
      return "its argument" + guess.structure.paths()[i % guess.leaves.size()];
    });
    refuse_random(Subgraph::of(captured.bodies[0]), function);
    return captured;
  } catch (const DataAccessError& error) {
    throw refusal(error);
  } catch (const DataDependentError& error) {
    throw refusal(error);
  }
}

/// The body, with the tensors that it captures filled in.
TensorFunction closed(Captured captured) {
  return [captured = std::move(captured)](std::span<const Tensor> both) {
    const ExcludeKeys applied_already(keys_above_composite);
    const ModuleStack none;
    const ModuleScope as_each_node_says(none);
    return Subgraph::of(captured.bodies[0])(joined(both, captured.outside));
  };
}

Captured capture_problem(const RootProblem& problem, const FlatTrees& guess) {
  const size_t count = guess.leaves.size();
  const auto checked_f = [&](std::span<const Tensor> both) {
    return like_guess("f", problem.f(both.first(count)), guess, true);
  };
  Captured captured_f = capture_for_derivatives("f", checked_f, guess);
  if (!problem.tangent_solve) {
    return captured_f;
  }
  const TensorFunction f = closed(std::move(captured_f));
  const auto of_x = [&](std::span<const Tensor> x) { return f(joined(x, x)); };
  const auto solver = [&](bool is_transposed) {
    const auto body = [&](std::span<const Tensor> both) {
      const TensorFunction g = jacobian_product(of_x, slice_of(both, 0, count), is_transposed);
      return like_guess("tangent_solve", problem.tangent_solve(g, both.last(count)), guess, true);
    };
    return closed(capture_for_derivatives("tangent_solve", body, guess));
  };
  const TensorFunction solve_transposed = solver(true);
  TensorFunction solve;
  try {
    solve = solver(false);
  } catch (const AutogradError&) {  // An operator of `f` has no jvp rule, and backward needs none.
    solve = [&](std::span<const Tensor> both) {
      return solve_dense(of_x, slice_of(both, 0, count), slice_of(both, count), false);
    };
  }
  const ExcludeKeys applied_already(keys_above_composite);
  return capture({f, solve, solve_transposed}, point_and_vector(guess.leaves));
}

void check_guess(const FlatTrees& guess) {
  require_tensors("initial_guess", guess.structure);
  if (guess.leaves.empty()) {
    throw ValueError("initial_guess holds no tensor, so there is nothing to solve for");
  }
  for (size_t i = 0; i < guess.leaves.size(); ++i) {
    if (!is_inexact(guess.leaves[i].dtype())) {
      throw TypeError("initial_guess{} is {}, but must be floating; convert it with to()",
                      guess.structure.paths()[i], Value(guess.leaves[i]));
    }
  }
}

}  // namespace

Tensors custom_root_trees(const RootProblem& problem, const FlatTrees& guess) {
  return as_operator(name, [&] {
    check_guess(guess);
    const std::optional<Captured> captured =
        is_grad_enabled() ? std::optional(capture_problem(problem, guess)) : std::nullopt;
    Tensors root;
    {
      const NoGradScope no_grad;
      const Tensors start = last_carry(guess.leaves, guess.leaves);  // The solver may write to it.
      root = detached(like_guess("solve", problem.solve(start), guess, false));
    }
    return captured ? call_root_op(*captured, root, false) : last_carry(root, root);
  });
}

void define_custom_root(Library& lib) {
  add_kernels(lib.define("custom_root(Callable f, Tensor[] root, Tensor[] operands, "
                         "Callable? solve=None, Callable? solve_transposed=None, "
                         "bool exact=False) -> Tensor[]")
                  .default_kernel(run),
              {examples, specs, backward, forward, batch});
}

}  // namespace strata::detail
