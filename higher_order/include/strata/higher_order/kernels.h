#pragma once

#include <strata/dispatch/library.h>
#include <strata/higher_order/body.h>

#include <functional>
#include <span>
#include <vector>

#pragma GCC visibility push(default)

// Kernels for a *higher-order operator*: one that writes to nothing, takes `Subgraph`s as its
// `Callable` arguments, and returns one `Tensor[]`. Each function here makes the kernel for a key,
// from the part that only the operator can supply:
//
//     lib.define("repeat(Callable body, int count, Tensor[] carried, Tensor[] rest) -> Tensor[]")
//         .default_kernel(run)
//         .kernel(Key::fake, fake_kernel(specs))
//         .kernel(Key::proxy, proxy_kernel())
//         .kernel(Key::autograd, reverse_kernel(backward))
//
// A rule usually calls the operator again, with a function that it derives from the body.
namespace strata {

using BodyKernel = detail::KernelPtr;

/// The tensors among `args`, in order.
[[nodiscard]] Tensors tensors_of(Arguments args);

/// `args` with `tensors` in the place of its own.
[[nodiscard]] Values with_tensors(Arguments args, std::span<const Tensor> tensors);

/// Gives tensors like those that the bodies of a call are run on.
using ExampleRule = std::function<Tensors(Arguments args)>;

/// For the Fake key. `Subgraph::result_specs` describes a body's results.
using SpecRule = std::function<std::vector<TensorSpec>(ShapeContext& context, Arguments args)>;
[[nodiscard]] BodyKernel fake_kernel(SpecRule rule, ExampleRule examples = tensors_of);

/// For the User and SchemaCheck keys: the mode sees the call, and then the calls of the bodies.
[[nodiscard]] BodyKernel mode_kernel();

/// For the Proxy key: records one node, whose subgraphs are decomposed as the rest of the trace is.
[[nodiscard]] BodyKernel proxy_kernel(ExampleRule examples = tensors_of);

/// For the Functionalize key: rewrites the bodies as the rest of the function is.
[[nodiscard]] BodyKernel functionalize_kernel(ExampleRule examples = tensors_of);

/// For the Autocast key, if the operator may be handed a body that was captured earlier: casts the
/// `Tensor[]` arguments to the dtypes of its inputs. A graph fits its subgraphs to `Autocast`
/// itself.
[[nodiscard]] BodyKernel autocast_kernel();

/// Gives a gradient for each of `tensors_of(args)`, which may be undefined where `needs` is false.
/// `grads` has one for each result, undefined if it went unused.
using BackwardRule = std::function<Tensors(Arguments args, std::span<const Tensor> grads,
                                           std::span<const bool> needs)>;

/// For the Autograd and Grad keys: records one node that saves the arguments. If the bodies draw
/// random numbers, `rule` draws the same ones, provided that it runs them in the same order.
[[nodiscard]] BodyKernel reverse_kernel(BackwardRule rule);

/// For the Jvp key. `operands` is `tensors_of(args)` with their tangents.
using ForwardRule = std::function<Duals(Arguments args, const Duals& operands)>;
[[nodiscard]] BodyKernel jvp_kernel(ForwardRule rule);

/// For the Vmap key. `rule` runs if an operand is batched or a body is random.
using BatchedRule = std::function<Batched(const BatchCall& call)>;
[[nodiscard]] BodyKernel vmap_kernel(BatchedRule rule);

}  // namespace strata

#pragma GCC visibility pop
