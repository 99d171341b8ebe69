#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/detail/writing_call.h>
#include <strata/dispatch/detail/precision_scope.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>
#include <strata/transforms/detail/functional_twin.h>

#include "functionalize/state.h"

// What the level does with a call that writes to elements or changes a tensor's geometry.
namespace strata {
namespace {

bool any_requires_grad(Arguments args) {
  bool found = false;
  for_each_tensor(args,
                  [&](const Tensor& tensor) { found = found || detail::tracks_grad(tensor); });
  return found;
}

}  // namespace

Values FunctionalizeLevel::call_writing(const Op& op, Arguments args) {
  const Schema& schema = op.schema();
  const auto viewed_by = [&](const Parameter& result) {
    return std::ranges::find_if(schema.arguments, [&](const Parameter& argument) {
      return !result.is_written() && may_alias(result, argument);
    });
  };
  const bool gives_views = std::ranges::any_of(schema.results, [&](const Parameter& result) {
    return viewed_by(result) != schema.arguments.end();
  });
  ResultSpecs specs;
  // The rule also knows what only the written form forbids, such as growing.
  if (gives_views || (op.has_shape_rule() && !op.has_tag(Tag::data_dependent))) {
    ShapeContext context(op);
    specs = op.result_specs(context, args);
  }
  const bool may_save = is_grad_enabled() && any_requires_grad(args);
  std::vector<Tensor> written;
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args.subspan(i, schema.arguments[i].is_written() ? 1 : 0),
                    [&](const Tensor& tensor) {
                      const Tensor& wrapper = written.emplace_back(adopt(tensor));
                      AliasState& state = *state_of(wrapper);
                      const ViewBase& base = state.base_for(wrapper);
                      if (base.origin.defined()) {
                        written_.add(base.origin);
                      }
                      const GradScope grad_mode(records());
                      state.group->prepare_write(base, may_save);
                    });
  }

  const Values returned = call_without_writing(op, args);

  Values results;
  size_t next = 0;
  for (size_t i = 0; i < schema.results.size(); ++i) {
    if (schema.results[i].is_written()) {
      results.push_back(args[schema.aliased_argument(i).value()]);
      continue;
    }
    const Value& value = returned[next++];
    const auto viewed = viewed_by(schema.results[i]);
    results.push_back(viewed == schema.arguments.end()
                          ? map_tensors(value, [&](const Tensor& t) { return wrap_result(t); })
                          : make_views(op,
                                       adopt(args[viewed - schema.arguments.begin()].as<Tensor>()),
                                       specs[i]));
  }
  auto destination = written.begin();
  for_each_tensor(Arguments(returned).subspan(next), [&](const Tensor& elements) {
    write(*destination, elements);
    destination++->storage().note_write(op.full_name().c_str());
  });
  return results;
}

const void* FunctionalizeLevel::memory_of(const Tensor& tensor) const {
  const auto outside = outside_.find(tensor.storage().impl());
  return (outside != outside_.end() ? outside->second->placeholder() : tensor.storage()).impl();
}

Values FunctionalizeLevel::call_without_writing(const Op& op, Arguments args) {
  const auto memory_of = [this](const Tensor& tensor) { return this->memory_of(tensor); };
  const auto call_twin = [&] { return detail::call_twin(op, args, values_of(args), memory_of); };
  const std::optional<Op> pure = op.functional_form();
  if (!pure || (pure->is_composite() && autograd::is_in_functional_form(op))) {
    return call_twin();
  }
  if (detail::writes_functional_result(op, args, memory_of)) {
    return call_pure_form(op, *pure, args);
  }
  const auto must_run_once = [](const Op& form) {
    return form.has_tag(Tag::random) || form.has_tag(Tag::effectful);
  };
  if (must_run_once(op) || must_run_once(*pure) || autograd::writes_overlap(op, args)) {
    return call_twin();
  }
  // As on the tape, the elements are the kernel's and the gradient is the functional form's.
  static const Op with_elements = get_op("strata::with_elements");
  Values outputs = [&] {
    const NoGradScope no_grad;
    return call_twin();
  }();
  const Values histories = call_pure_form(op, *pure, args);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::span<const Tensor> tracked = histories[i].tensors();
    if (tracked.size() != outputs[i].tensors().size()) {
      throw DispatchError("its kernel gave {}, but its pure form gave {}", outputs[i],
                          histories[i]);
    }
    auto next = tracked.begin();
    outputs[i] = map_tensors(outputs[i], [&](const Tensor& elements) {
      next = std::find_if(next, tracked.end(), std::mem_fn(&Tensor::defined));
      const Tensor history = next != tracked.end() ? *next++ : Tensor();
      return history.defined() && autograd::has_gradient_dtype(elements.dtype())
                 ? with_elements.call({copy(elements, history), elements})[0].as<Tensor>()
                 : elements;
    });
  }
  return outputs;
}

Values FunctionalizeLevel::call_pure_form(const Op& op, const Op& pure, Arguments args) {
  const detail::PartsOfWriteScope noted;
  Values outputs = autograd::call_functional_form(op, args, [&](Arguments taken) {
    if (!pure.is_composite()) {
      return pure.call(values_of(taken));
    }
    // Its parts may write to tensors of their own, which the levels beneath must not see.
    Values values = values_of(call_inside([&](Arguments own) { return pure.call(own); }, taken));
    autograd::clone_shared_outputs(values, values_of(args));
    return values;
  });
  std::ranges::rotate(outputs, outputs.begin() + autograd::written_count(op));
  return outputs;
}

void FunctionalizeLevel::write(const Tensor& wrapper, const Tensor& elements) {
  AliasState& state = *state_of(wrapper);
  const bool recorded = is_grad_enabled();
  const GradScope grad_mode(records());
  if (state.detached) {
    state.detached->write(wrapper.spec(), state.base_for(wrapper), elements, recorded);
  } else {
    state.group->write(wrapper.spec(), state.base_for(wrapper), elements, recorded);
  }
}

Values FunctionalizeLevel::call_changing_metadata(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  AliasState* const state = state_of(self);
  if (state == nullptr) {
    // The caller's own handle must change at once. Its elements are found by geometry, so stay
    // right.
    return op.call(args);
  }
  ShapeContext context(op);
  const TensorSpec spec = std::get<TensorSpec>(op.result_specs(context, args)[0]);
  const ViewBase base = state->base_for(self);
  const std::optional<Op> view = op.functional_form();
  const bool is_raw = !view || op.has_tag(Tag::addresses_storage);
  const GradScope grad_mode(records());
  if (records() && base.origin.defined() && input_of(self).defined()) {
    // `finish` will raise the argument's version, so the tape must not save it from here on.
    state->group->prepare_write(base, true);
  }
  const Tensor value =
      is_raw || removes_views_ ? Tensor() : view->call(values_of(args))[0].as<Tensor>();

  if (!view) {  // It may take more memory, as `resize_` does.
    const Tensor trial(spec, Storage::placeholder(INT64_MAX));
    if (base.origin.defined()) {
      resize_(as_strided(detach(base.origin), {0}, {1}, 0), {spec.extent()});
    } else {
      state->group->prepare_write(base, false);  // From here on the group can outgrow its source.
    }
    self.storage().grow(spec.extent() * element_size(spec.dtype));
  }
  self.rebind(spec, self.storage());
  state->set_value(value);
  if (view && view->has_tag(Tag::non_differentiable)) {
    state->leaf = Tensor();
    state->detached = std::make_shared<DetachedView>(state->group, spec, base, removes_views_);
  }
  if (is_raw) {
    state->base = std::make_shared<const ViewBase>(ViewBase{spec, base.origin});
  }
  return {self};
}

}  // namespace strata
