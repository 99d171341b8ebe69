#pragma once

#include <strata/graph/subgraph.h>
#include <strata/modes/vmap.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

// What a higher-order operator does with the functions that it is given: capturing them, and
// deriving their gradients, tangents and batched forms. <strata/higher_order/kernels.h> makes
// kernels from rules that are written with these.
namespace strata {

using Tensors = std::vector<Tensor>;
using TensorFunction = std::function<Tensors(std::span<const Tensor>)>;

[[nodiscard]] Tensors joined(std::span<const Tensor> first, std::span<const Tensor> second);

/// What errors call the operand at a position. Without it they give the position.
using OperandNames = std::function<std::string(size_t)>;

struct Captured {
  /// A `Subgraph` for each function. All take the functions' arguments, and then `outside`.
  std::vector<CallablePtr> bodies;
  /// The tensors that any of the functions captures. As operands of the operator, they get their
  /// gradients and batch dimensions like the rest.
  Tensors outside;
};

/// What the functions of a call may write to while grad mode is off, besides tensors that they
/// make. An operator that allows any is called with `call_with_bodies`, of
/// <strata/higher_order/writes.h>.
struct Writable {
  [[nodiscard]] static Writable all(Tensors carried = {}) {
    return {.operands = SIZE_MAX, .captured = true, .carried = std::move(carried)};
  }

  /// How many of the first operands.
  size_t operands = 0;
  bool captured = false;
  /// The first carry of a loop, whose last function takes it first and returns the next one first.
  /// If there are writes, that one is not cloned, as it is not in a plain loop.
  Tensors carried = {};
};

/// Calls each function once, on fakes of `examples`, and gives its graph. A result that shares
/// memory with an operand or another result is cloned. Throws BodyError if a function writes to an
/// operand or to a tensor that it captures, unless that is `writable`.
[[nodiscard]] Captured capture(const std::vector<TensorFunction>& functions,
                               std::span<const Tensor> examples, const OperandNames& names = {},
                               const Writable& writable = {});

/// `capture`, but gives nothing if a function cannot run on fakes and no trace needs its graph. The
/// caller then does the operator's work itself, with `call_uncaptured`.
[[nodiscard]] std::optional<Captured> try_capture(const std::vector<TensorFunction>& functions,
                                                  std::span<const Tensor> examples,
                                                  const OperandNames& names = {},
                                                  const Writable& writable = {});

/// `with_graphs(capture(...))`, or else `plainly`, which does the operator's work with the
/// functions that it is handed. Unlike `try_capture`, it lets a function append tensors to an
/// outside container. Give `only` if just one function is called, most likely that one.
[[nodiscard]] Tensors capture_or_run(
    const std::vector<TensorFunction>& functions, std::span<const Tensor> examples,
    const OperandNames& names, const Writable& writable,
    const std::function<Tensors(const Captured&)>& with_graphs,
    const std::function<Tensors(std::span<const TensorFunction>)>& plainly,
    std::optional<size_t> only = std::nullopt);

/// Calls `f` as it is, with the checks and clones of `capture`. A write that is refused is not
/// made.
[[nodiscard]] Tensors call_uncaptured(const TensorFunction& f, std::span<const Tensor> operands,
                                      const OperandNames& names = {},
                                      const Writable& writable = {});

/// A tensor without data, to serve as an example.
[[nodiscard]] Tensor example_tensor(TensorSpec spec, Device device = {});

/// The gradients of the operands of `f`, given those of its results, where undefined stands for
/// zero. It runs the *joint graph*: as much of `f` as they need, and then its backward pass. An
/// operand gets an undefined tensor if it is not among the `needs`, and zeros if `f` ignores it.
[[nodiscard]] Tensors pull_back(const TensorFunction& f, std::span<const Tensor> operands,
                                std::span<const Tensor> grads, std::span<const bool> needs);

/// Tensors with a tangent for each, which is undefined for zero. It is a tree.
struct Duals {
  [[nodiscard]] Duals slice(size_t start, size_t count) const;

  /// With zeros in the place of each floating tensor's missing tangent, as a carry needs.
  [[nodiscard]] Duals filled() const;

  Tensors values;
  Tensors tangents;
  static constexpr std::tuple tree_fields{Field{"values", &Duals::values},
                                          Field{"tangents", &Duals::tangents}};
};

[[nodiscard]] Duals joined(const Duals& first, const Duals& second);

/// The results of `f`, with a tangent for each floating one.
[[nodiscard]] Duals push_forward(const TensorFunction& f, const Duals& operands);

/// Tensors with the dimension in which each holds its examples.
using Batched = detail::Batched;

[[nodiscard]] Batched joined(const Batched& first, const Batched& second);

/// The tensors of one argument, with the examples of those that have any at dim 0.
[[nodiscard]] Batched batched_argument(const BatchCall& call, size_t argument);

/// Runs `f` on the whole batch. A result has its examples at dim 0 if it depends on them, or if
/// `at_least` gives its position a dimension.
[[nodiscard]] Batched run_batched(const BatchCall& call, const TensorFunction& f,
                                  const Batched& operands, std::span<const BatchDim> at_least = {});

/// For a loop whose `step` takes the carry and then `others`, and returns the next carry first: the
/// carry, repeated for each example wherever some step would make it depend on them.
[[nodiscard]] Batched settle_carry(const BatchCall& call, const TensorFunction& step, Batched carry,
                                   const Batched& others);

}  // namespace strata

#pragma GCC visibility pop
