#pragma once

#include <strata/dispatch/batch_rule.h>

#include <concepts>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Batch rules that many operators can share, and parts to build others from.
//
//     lib.define("cube(Tensor x) -> Tensor").batch(batch_pointwise);
//     lib.define("cumsum(Tensor x, int dim) -> Tensor").batch(batch_along("dim"));
namespace strata {

/// For an operator whose tensors broadcast together and promote as those of `add` do.
[[nodiscard]] BatchResult batch_pointwise(const BatchCall& call);

/// For one whose result has the shape of its first argument, to which any other tensor broadcasts,
/// as with `clone`, `copy` and `zeros_like`. It may take a memory format.
[[nodiscard]] BatchResult batch_like(const BatchCall& call);

/// For one that works along the dimensions which the arguments of these names give, as `int` or
/// `int[]`, and treats all others alike. They are dimensions of its first tensor. Every tensor is
/// passed with the batch first; if the first has rank 0, they are passed as vectors of one element.
[[nodiscard]] BatchRule batch_along(std::vector<std::string> names);

template <std::convertible_to<std::string>... Names>
[[nodiscard]] BatchRule batch_along(Names... names) {
  return batch_along(std::vector<std::string>{names...});
}

/// A view of a tensor argument with its batch at dim 0, expanded if it has none. `item` picks from
/// a list. An absent argument gives an undefined tensor.
[[nodiscard]] Tensor batch_first(const BatchCall& call, size_t argument, size_t item = 0);

/// A tensor argument that broadcasts against a batch of examples of rank `rank`: itself if it has
/// no batch, and otherwise a view with the batch first and sizes of 1 after it.
[[nodiscard]] Tensor batch_aligned(const BatchCall& call, int64_t rank, size_t argument,
                                   size_t item = 0);

/// One example of a tensor argument.
[[nodiscard]] TensorSpec example_spec(const BatchCall& call, size_t argument, size_t item = 0);

/// The first result of one example. Throws DispatchError if the shape rule gave no tensor.
[[nodiscard]] const TensorSpec& example_result(const BatchCall& call);

/// `rest` with `batch` before it: the sizes of a batch, or its strides.
[[nodiscard]] Shape with_batch(SymInt batch, Shape rest);

}  // namespace strata

#pragma GCC visibility pop
