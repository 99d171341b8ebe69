#pragma once

#include <strata/higher_order/kernels.h>

#include <string_view>

#pragma GCC visibility push(default)

// Higher-order operators whose functions write. Modes go by schemas, so such a call is one of the
// operator's *writing form*, an overload that ends in the tensors that are written:
//
//     repeat.writing(Callable body, int count, Tensor[] carried, Tensor[] rest,
//                    Tensor(a!)[] written, int[] positions) -> Tensor[]
//
// The tensors of an operator's `Tensor[]` arguments must stand for the inputs of its bodies, in
// order. `positions` says which of those are written.
namespace strata {

/// What the writing form shares with its operator. The rules are given the form's arguments.
struct WritingRules {
  SpecRule specs;
  ExampleRule examples = tensors_of;
  /// For a call whose `Tensor` arguments, such as a predicate, are not batched. It must run each
  /// body just when a plain call would. The default is `batch_by_example`.
  BatchedRule batch = {};
  /// Whether a call can be functionalized, or else is a BodyError.
  bool functionalizes = true;
};

/// Defines the writing form of the operator called `full_name`, with its kernel for each key. On a
/// backend it runs the operator's own.
void define_writing_form(Library& lib, std::string_view full_name, const WritingRules& rules,
                         SourceLocation where = {});

/// Calls `op`, or its writing form if a body among `args` writes to an operand.
[[nodiscard]] Tensors call_with_bodies(const Op& op, Arguments args);

/// Batches a call of a writing form by making it for one example after another. Throws BodyError
/// if it writes to a tensor that the examples share.
[[nodiscard]] Batched batch_by_example(const BatchCall& call);

}  // namespace strata

#pragma GCC visibility pop
