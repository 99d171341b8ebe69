#pragma once

#include <strata/dispatch/callable.h>
#include <strata/dispatch/op.h>

#include <bit>
#include <span>

// What the tape and the transforms share in differentiating a call that writes. Its *outputs* are
// the new value of each written argument, and then its other results. They are what its own rules
// speak of, and what its pure form returns.
namespace strata::autograd {

/// Calls `visit` with the position of each written argument.
template <class Visit>
void for_each_written(const Op& op, const Visit& visit) {
  for (uint64_t bits = op.record().written; bits != 0; bits &= bits - 1) {
    visit(static_cast<size_t>(std::countr_zero(bits)));
  }
}

/// The position of the first output that is no written argument.
[[nodiscard]] inline size_t written_count(const Op& op) {
  return static_cast<size_t>(std::popcount(op.record().written));
}

/// The tensors of the written arguments, with an undefined one for each that is absent.
[[nodiscard]] SmallVector<Tensor, 2> written_slots(const Op& op, Arguments args);

/// Calls `visit` with each written tensor's argument position, the tensor, and its new value.
template <class Visit>
void for_each_new_value(const Op& op, Arguments args, Arguments outputs, const Visit& visit) {
  size_t next = 0;
  for_each_written(op, [&](size_t index) {
    const std::span<const Tensor> values = outputs[next++].tensors();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].defined()) {
        visit(index, args[index].tensors()[i], values[i]);
      }
    }
  });
}

/// The results of `op(args)`, given its outputs.
[[nodiscard]] Values results_from_outputs(const Op& op, Arguments args, Arguments outputs);

/// The outputs of `op(args)`, which `call` computes from the arguments of the pure form. Throws
/// unless they fit the written arguments, or if it draws random numbers that no tag has announced.
[[nodiscard]] Values call_functional_form(const Op& op, Arguments args,
                                          const detail::BoxedFunction& call);

/// Replaces each of `outputs` that shares memory with `args` or with an earlier one by a clone. A
/// composite may pass an argument on, which the writing of another output would then change.
void clone_shared_outputs(Values& outputs, Arguments args);

/// Whether this thread is inside `call_functional_form` for `op`. A composite pure form may call
/// the operator itself on clones, and must not then be called again.
[[nodiscard]] bool is_in_functional_form(const Op& op);

/// Does what the kernel would, given the `outputs` of the pure form, and gives the results. It is
/// for a form that draws, as the kernel would draw other numbers. Throws AutogradError, and writes
/// nothing, if a written tensor overlaps one that is read: only the kernel knows the values then.
[[nodiscard]] Values write_drawn_outputs(const Op& op, Arguments args, Values outputs);

/// Whether `op` has a rule for either derivative, or a pure form to take one from.
[[nodiscard]] bool declares_derivative(const Op& op);

/// Whether two written tensors may have an element in common. Slices that interleave, as the
/// queries and keys of one projection do, have none. Records no guard.
[[nodiscard]] bool writes_overlap(const Op& op, Arguments args);

/// Throws AutogradError if they may: a rule gives each output a value of its own.
void check_writes_apart(const Op& op, Arguments args);

/// Where a tensor of the written argument at this position lies.
struct WrittenPlace {
  size_t argument;
  TensorSpec spec;
};

/// The same for places in one storage.
void check_places_apart(const Op& op, std::span<const WrittenPlace> places);

}  // namespace strata::autograd
