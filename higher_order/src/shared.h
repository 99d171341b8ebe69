#pragma once

#include <strata/dispatch/key_scope.h>
#include <strata/higher_order/kernels.h>
#include <strata/modes/trace.h>

#include <span>
#include <string_view>

// What the built-in higher-order operators share beyond the public calls.
namespace strata::detail {

/// `results`, with clones of those that are not dense or share memory with an operand or each
/// other. One of the first `carried` that shares memory stays as it is.
[[nodiscard]] Tensors with_own_memory(Tensors results, std::span<const Tensor> operands,
                                      size_t carried = 0);

/// Captures a function that only runs subgraphs, and so captures no tensor and may write as they
/// do.
[[nodiscard]] Subgraph recapture(const TensorFunction& f, std::span<const Tensor> examples,
                                 const Decompositions& decompositions = {});

/// `capture` for a loop without rows, whose functions never run and so have no effects.
[[nodiscard]] Captured capture_for_shapes(const std::vector<TensorFunction>& functions,
                                          std::span<const Tensor> examples,
                                          const OperandNames& names, const Writable& writable);

struct CaptureForKernel {
  std::optional<Captured> captured;
  /// Keep it until the kernel has run.
  std::shared_ptr<void> first_call;
};

/// `try_capture` for a function that a kernel will call once in any case, and so may append tensors
/// to an outside container. If it `may_resume`, it changes `f` so that the capture counts as that
/// call.
[[nodiscard]] CaptureForKernel try_capture_for_kernel(bool may_resume, TensorFunction& f,
                                                      std::span<const Tensor> examples);

/// `clone`, but one that keeps a history which a function gave its result by turning grad mode on.
[[nodiscard]] Tensor clone_result(const Tensor& result,
                                  MemoryFormat format = MemoryFormat::preserve);

/// `capture_or_run` for a function that is called just once, and so may do whatever plain code
/// does.
[[nodiscard]] Tensors capture_or_call(const TensorFunction& f, std::span<const Tensor> operands,
                                      const std::function<Tensors(const Captured&)>& with_graph,
                                      const std::function<Tensors()>& plainly);

/// `tensor` with its examples at dim 0, repeated `size` times if it has none.
[[nodiscard]] Tensor at_front(const Tensor& tensor, BatchDim dim, SymInt size);

/// The dimensions that `run_batched` would give, found without running anything.
[[nodiscard]] std::vector<BatchDim> batched_dims(const BatchCall& call, const TensorFunction& f,
                                                 const Batched& operands);

/// `body`, functionalized if it writes. Then `vmap` can batch a write into a tensor that it made.
[[nodiscard]] TensorFunction without_writes(const Subgraph& body);

[[nodiscard]] inline Tensors slice_of(std::span<const Tensor> tensors, size_t start,
                                      size_t count = std::dynamic_extent) {
  const std::span<const Tensor> part = tensors.subspan(start, count);
  return {part.begin(), part.end()};
}

/// The only element of `selector`, if it can be had without a call that a mode would see.
[[nodiscard]] std::optional<double> peek(Tensor selector);

/// The device on which an operator with these operands gives its results.
[[nodiscard]] inline Device device_of(std::span<const Tensor> operands) {
  return device_of_call(Values(operands));
}

/// Runs `f`, and has its errors name the operator.
template <class F>
auto as_operator(std::string_view name, const F& f) {
  const BlockingCopies blocking;  // The results of a body are read even if it is not captured.
  try {
    return f();
  } catch (Error& error) {
    error.attribute_to(name);
    throw;
  }
}

/// The parts from which an operator's kernels above the backends are made.
struct KernelRules {
  ExampleRule examples;
  SpecRule specs;
  BackwardRule backward;
  ForwardRule forward;
  BatchedRule batch;
};

void add_kernels(const OpBuilder<Op>& op, const KernelRules& rules, SourceLocation where = {});

void define_associative_scan(Library& lib);
void define_checkpoint(Library& lib);
void define_cond(Library& lib);
void define_custom_call(Library& lib);
void define_custom_root(Library& lib);
void define_map(Library& lib);
void define_on_copies(Library& lib);
void define_scan(Library& lib);
void define_while_loop(Library& lib);

}  // namespace strata::detail
