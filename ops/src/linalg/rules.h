#pragma once

#include <strata/dispatch/library.h>

#include <functional>
#include <span>
#include <string_view>

// What the operators of linear algebra are defined with.
namespace strata::linalg_ops {

/// Defines an operator that `Autocast` leaves at least float32.
OpBuilder<Op> define_wide(Library& lib, std::string_view schema, SourceLocation where = {});

/// Likewise, for a composite that refuses some matrices. Where a graph holds it whole, it must run
/// even if nothing reads its result.
OpBuilder<Op> define_checking(Library& lib, std::string_view schema, SourceLocation where = {});

/// The positions of the arguments and of the results that a derivative reads.
struct Kept {
  Dims arguments = {};
  Dims results = {};
};

/// What a derivative is given. The gradient of a result that went unused is undefined, but not all
/// are. Zeros would not do: the eigenvalues of a matrix have a gradient where its vectors have
/// none.
struct Backward {
  [[nodiscard]] const Tensor& tensor(size_t position) const { return args[position].as<Tensor>(); }
  [[nodiscard]] bool flag(size_t position) const { return args[position].as<bool>(); }

  /// Tensors that were not kept are none.
  Values args;
  Gradients results;
  /// Of the first argument.
  const TensorSpec& input;
  std::span<const Tensor> grads;
  const Needs& needs;
};

using Derivative = Gradients (*)(const Backward&);

/// Gives `op` a vjp rule, and the jvp rule that follows from it.
void add_derivative(const OpBuilder<Op>& op, const Kept& kept, Derivative derivative,
                    SourceLocation where = {});
void add_derivative(const OpBuilder<Op>& op, const std::function<Kept(Arguments)>& kept,
                    Derivative derivative, SourceLocation where = {});

/// The batch rule where all tensors have one batch, to which that of `vmap` is added.
[[nodiscard]] BatchResult batch_stacked(const BatchCall& call);

/// The one for two matrices whose batches broadcast, so that a shared one is factored once.
[[nodiscard]] BatchResult batch_system(const BatchCall& call);

}  // namespace strata::linalg_ops
