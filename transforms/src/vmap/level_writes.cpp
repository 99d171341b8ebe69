#include <strata/autograd/detail/overwrite_scope.h>
#include <strata/autograd/detail/writing_call.h>
#include <strata/core/detail/may_overlap.h>
#include <strata/core/detail/unexpanded.h>
#include <strata/dispatch/detail/precision_scope.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>
#include <strata/transforms/detail/functional_twin.h>

#include <algorithm>
#include <bit>

#include "vmap/level.h"

// What the level does with a call that writes.
namespace strata {
namespace {

[[noreturn]] void refuse_write(const Parameter& argument) {
  throw ValueError(
      "vmap cannot write batched values into argument '{}', which is not batched; use the operator "
      "that returns a new tensor, make the destination from a batched tensor with zeros_like(), or "
      "wrap the function in functionalize()",
      argument.name);
}

}  // namespace

Values VmapLevel::call_writing(const Op& op, Arguments args) {
  SmallVector<Tensor, 2> written;
  autograd::for_each_written(op, [&](size_t index) {
    for_each_tensor(args.subspan(index, 1),
                    [&](const Tensor& tensor) { written.push_back(value_of(tensor)); });
  });
  const auto memory_of = [&](const Tensor& tensor) -> const void* {
    const Tensor value = value_of(tensor);
    const Tensor* const same = std::ranges::find_if(
        written, [&](const Tensor& each) { return detail::may_overlap(value, each); });
    return (same != written.end() ? *same : value).storage().impl();
  };
  // `randomness` goes by the tag, which the pure form may lack.
  if (const std::optional<Op> functional = op.functional_form();
      functional && (!op.has_tag(Tag::random) || functional->has_tag(Tag::random)) &&
      (op.has_tag(Tag::changes_metadata) ||
       detail::writes_functional_result(op, args, memory_of))) {
    return write_pure_form(op, args, *functional);
  }
  if (op.has_tag(Tag::changes_metadata)) {
    throw ValueError("a batched tensor cannot be resized; make a new tensor instead");
  }
  autograd::for_each_written(op, [&](size_t index) {
    for_each_tensor(args.subspan(index, 1), [&](const Tensor& tensor) {
      if (!dim_of(tensor)) {
        refuse_write(op.schema().arguments[index]);
      }
    });
  });
  // In a loop, each example writes to the storage of which the earlier ones have saved parts.
  const detail::OverwriteScope overwrites(written);
  return call_batched(op, args);
}

Values VmapLevel::write_pure_form(const Op& op, Arguments args, const Op& functional) {
  if (op.has_shape_rule()) {
    ShapeContext context(op);
    (void)op.result_specs(context, args);
  }
  const SmallVector<Tensor, 2> written = autograd::written_slots(op, args);
  if (op.has_tag(Tag::changes_metadata)) {
    const Tensor view = handle(functional, op.functional_arguments(args))[0].as<Tensor>();
    if (!dim_of(written[0]) && dim_of(view)) {
      refuse_write(op.schema().arguments[std::countr_zero(op.record().written)]);
    }
    written[0].rebind(view.spec(), written[0].storage());
    written[0].impl().wrapper = view.impl().wrapper;
    written[0].storage().note_write(op.full_name().c_str());
    return op.schema().results.empty() ? Values() : Values{written[0]};
  }
  // The tape beneath may save the arguments, and so must not be given what is about to be
  // overwritten.
  bool may_save = false;
  for_each_tensor(
      args, [&](const Tensor& tensor) { may_save = may_save || detail::tracks_grad(tensor); });
  may_save = may_save && is_grad_enabled();
  const auto operand = [&](const Tensor& tensor) {
    const auto is_shared = [&](const Tensor& each) { return tensor.shares_storage(each); };
    return may_save && std::ranges::any_of(written, is_shared)
               ? wrap(clone(value_of(tensor)), dim_of(tensor), {})
               : tensor;
  };
  Values outputs = autograd::call_functional_form(op, args, [&](Arguments taken) {
    const detail::PartsOfWriteScope noted;
    return handle(functional, map_tensors(taken, operand));
  });
  if (functional.is_composite()) {
    outputs = call_inside(
        [&](Values own) {
          autograd::clone_shared_outputs(own, args);
          return own;
        },
        outputs);
  }
  autograd::for_each_new_value(op, args, outputs,
                               [&](size_t index, const Tensor& destination, const Tensor& value) {
                                 if (!dim_of(destination) && dim_of(value)) {
                                   refuse_write(op.schema().arguments[index]);
                                 }
                               });
  autograd::for_each_new_value(
      op, args, outputs, [&](size_t /*index*/, const Tensor& destination, const Tensor& value) {
        write(destination, value);
        destination.storage().note_write(op.full_name().c_str());
      });
  return autograd::results_from_outputs(op, args, outputs);
}

void VmapLevel::write(const Tensor& destination, const Tensor& value) {
  Tensor target = batch_first(destination);
  Tensor source = batch_first(value);
  const TensorSpec once = detail::unexpanded(destination.spec());
  for (int64_t d = -once.dim(); d < 0; ++d) {
    if (const SymInt size = once.shape[d + once.dim()]; !is_known(size == target.sym_size(d))) {
      target = narrow(target, d, 0, size);
      source = narrow(source, d, 0, size);
    }
  }
  copy_(target, source);
}

}  // namespace strata
