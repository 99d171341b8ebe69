#include "functionalize/level.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/region.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include "functionalize/state.h"

namespace strata {
namespace {

/// The position of the argument that a view operator's results are views of.
size_t viewed_argument(const Schema& schema) {
  const auto is_viewed = [&](const Parameter& argument) {
    return std::ranges::any_of(
        schema.results, [&](const Parameter& result) { return may_alias(result, argument); });
  };
  const auto found = std::ranges::find_if(schema.arguments, is_viewed);
  return found == schema.arguments.end() ? 0
                                         : static_cast<size_t>(found - schema.arguments.begin());
}

}  // namespace

FunctionalizeLevel::FunctionalizeLevel(const FunctionalizeOptions& options,
                                       bool results_alias_inputs)
    : Level(Key::functionalize),
      removes_views_(options.remove_views),
      results_alias_inputs_(results_alias_inputs) {}

FunctionalizeLevel::AliasState* FunctionalizeLevel::state_of(const Tensor& tensor) const {
  return find_state<AliasState>(tensor);
}

bool FunctionalizeLevel::records() const { return had_grad() || is_grad_enabled(); }

Tensor FunctionalizeLevel::join_group(Tensor wrapper, detail::Ref<AliasGroup> group,
                                      Tensor value) const {
  auto state = detail::make_ref<AliasState>();
  state->generation = group->generation();
  state->group = std::move(group);
  AliasState& attached = *state;
  wrapper = attach(std::move(wrapper), std::move(value), std::move(state));
  attached.join_readers();
  return wrapper;
}

Tensor FunctionalizeLevel::wrap_in_group(const TensorSpec& spec,
                                         const detail::Ref<AliasGroup>& group, Tensor value) const {
  return join_group(Tensor(spec, group->placeholder(), Key::functionalize), group,
                    std::move(value));
}

Tensor FunctionalizeLevel::wrap_result(Tensor value) const {
  auto group = detail::make_ref<AliasGroup>(value, false, removes_views_);
  // The value's geometry has been checked already, against a storage of the same size.
  Tensor wrapper(detail::make_ref<detail::TensorImpl>(
      value.impl(), group->placeholder(), KeySet{Key::functionalize, value.device().key()}));
  return join_group(std::move(wrapper), std::move(group), std::move(value));
}

Tensor FunctionalizeLevel::adopt(const Tensor& tensor) {
  if (state_of(tensor) != nullptr) {
    return tensor;
  }
  check_not_escaped(tensor);
  detail::Ref<AliasGroup>& group = outside_[tensor.storage().impl()];
  if (group) {
    group->adopt(tensor);
  } else {
    group = detail::make_ref<AliasGroup>(tensor, true, removes_views_);
    outside_in_order_.push_back(group.get());
  }
  Tensor wrapper = wrap_in_group(tensor.spec(), group, group->is_unwritten() ? tensor : Tensor());
  AliasState& state = *state_of(wrapper);
  state.base = std::make_shared<const ViewBase>(ViewBase{tensor.spec(), tensor});
  if (!detail::tracks_grad(tensor) && group->has_source_requiring_grad()) {
    // It shares its storage with such a tensor, so it must have been detached from it.
    auto known = std::ranges::find_if(detached_views_,
                                      [&](const auto& each) { return each->is_rooted_in(tensor); });
    if (known == detached_views_.end()) {
      known = detached_views_.insert(
          known, std::make_shared<DetachedView>(group, tensor.spec(), *state.base, removes_views_));
    }
    state.detached = *known;
  }
  state.leaf = detail::tracks_grad(tensor) && tensor.is_leaf() ? tensor : Tensor();
  return wrapper;
}

Tensor FunctionalizeLevel::wrap_input(const Tensor& input) {
  if (const auto known = input_places_.find(&input.impl()); known != input_places_.end()) {
    return inputs_[known->second].second;
  }
  Tensor wrapper = adopt(input);
  input_places_.emplace(&input.impl(), inputs_.size());
  input_places_.emplace(&wrapper.impl(), inputs_.size());
  inputs_.emplace_back(input, wrapper);
  return wrapper;
}

Tensor FunctionalizeLevel::input_of(const Tensor& wrapper) const {
  const auto known = input_places_.find(&wrapper.impl());
  return known != input_places_.end() ? inputs_[known->second].first : Tensor();
}

Tensor FunctionalizeLevel::value_of(const Tensor& tensor) {
  AliasState* const state = state_of(tensor);
  if (state == nullptr) {
    check_not_escaped(tensor);
    written_.check(tensor);
    const auto group = outside_.find(tensor.storage().impl());
    return group == outside_.end() || group->second->is_unwritten() ? tensor
                                                                    : value_of(adopt(tensor));
  }
  if (state->base && state->base->origin.defined()) {
    written_.check(state->base->origin);
  }
  if (state->is_stale()) {
    const GradScope grad_mode(records());
    const ViewBase& base = state->base_for(tensor);
    state->set_value(state->detached ? state->detached->read(tensor.spec(), base)
                                     : state->group->read(tensor.spec(), base));
  }
  return state->value;
}

Values FunctionalizeLevel::values_of(Arguments args) {
  return map_tensors(args, [this](const Tensor& tensor) { return value_of(tensor); });
}

Values FunctionalizeLevel::handle(const Op& op, Arguments args) {
  if (op.record().written != 0) {
    return op.has_tag(Tag::changes_metadata) ? call_changing_metadata(op, args)
                                             : call_writing(op, args);
  }
  const bool is_view = op.has_tag(Tag::hides_view) ||
                       (op.schema().returns_views() && !op.has_tag(Tag::adopts_constant));
  return is_view ? call_view(op, args) : call_pure(op, args);
}

Values FunctionalizeLevel::call_pure(const Op& op, Arguments args) {
  Values values = values_of(args);
  if (op.has_tag(Tag::addresses_storage)) {
    values[0] = at_true_offset(values[0].as<Tensor>(), args[0].as<Tensor>().spec());
  }
  if (removes_views_ && op.has_tag(Tag::adopts_constant)) {
    return {wrap_result(clone(values[0].as<Tensor>()))};
  }
  Values results = op.call(values);
  for (Value& result : results) {
    result = result.is_tensor()
                 ? wrap_result(std::move(result).take_tensor())
                 : map_tensors(result, [this](const Tensor& item) { return wrap_result(item); });
  }
  return results;
}

Tensor FunctionalizeLevel::make_view(const Op& op, const Tensor& parent, const TensorSpec& spec,
                                     const Tensor& value) const {
  AliasState& parent_state = *state_of(parent);
  const ViewBase& base = parent_state.base_for(parent);
  const bool is_raw = op.has_tag(Tag::addresses_storage);
  Tensor view = wrap_in_group(spec, parent_state.group, value);
  AliasState& state = *state_of(view);
  state.base =
      is_raw ? std::make_shared<const ViewBase>(ViewBase{spec, base.origin}) : parent_state.base;
  const bool detaches = op.has_tag(Tag::non_differentiable) || (had_grad() && !is_grad_enabled()) ||
                        (is_raw && parent_state.detached && !parent_state.detached->holds(spec));
  state.detached =
      detaches ? std::make_shared<DetachedView>(state.group, spec, *state.base, removes_views_)
               : parent_state.detached;
  return view;
}

Value FunctionalizeLevel::make_views(const Op& op, const Tensor& parent,
                                     const ResultSpec& result) const {
  if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
    std::vector<Tensor> items(list->size());
    std::ranges::transform(*list, items.begin(),
                           [&](const TensorSpec& spec) { return make_view(op, parent, spec, {}); });
    return items;
  }
  const auto* const spec = std::get_if<TensorSpec>(&result);
  return spec != nullptr ? make_view(op, parent, *spec, {}) : std::get<Value>(result);
}

Values FunctionalizeLevel::call_view(const Op& op, Arguments args) {
  const size_t position = viewed_argument(op.schema());
  const Tensor parent = adopt(args[position].as<Tensor>());
  if (removes_views_ ||
      (op.has_tag(Tag::addresses_storage) && !state_of(parent)->group->is_unwritten())) {
    ShapeContext context(op);
    Values views;
    for (const ResultSpec& result : op.result_specs(context, args)) {
      views.push_back(make_views(op, parent, result));
    }
    return views;
  }

  const Values values = values_of(args);
  const auto& source = values[position].as<Tensor>();
  return map_tensors(op.call(values), [&](const Tensor& result) {
    if (!op.has_tag(Tag::view) && !result.shares_storage(source) &&
        source.has_data() == result.has_data()) {
      return wrap_result(result);
    }
    TensorSpec spec = result.spec();
    if (spec.dtype == source.dtype()) {
      spec.offset += parent.sym_storage_offset() - source.sym_storage_offset();
    } else {
      ShapeContext context(op);
      spec.offset = std::get<TensorSpec>(op.result_specs(context, args)[0]).offset;
    }
    return make_view(op, parent, spec, result);
  });
}

Tensor FunctionalizeLevel::unwrap_result(const Tensor& result) {
  AliasState* const state = state_of(result);
  if (state == nullptr) {
    return results_alias_inputs_ ? result : value_of(result);
  }
  if (!results_alias_inputs_) {
    return value_of(result);
  }
  if (Tensor input = input_of(result); input.defined()) {
    return input;
  }
  const Tensor& origin = state->base_for(result).origin;
  if (!origin.defined() || removes_views_ || state->group->is_unwritten() ||
      (state->detached && state->detached->has_history())) {
    Tensor value = value_of(result);
    if (!value.is_same(origin)) {
      return value;
    }
    return removes_views_ ? clone(value)
                          : alias(value);  // A view of the whole, not the tensor itself.
  }
  // A view of an outside tensor stays one, as in eager execution.
  return detail::Region(origin.spec(), result.spec())
      .read(state->detached ? detach(origin) : origin);
}

Values FunctionalizeLevel::run(const detail::BoxedFunction& f, Arguments args) {
  // Those that require grad first, so that the level can tell which others were detached from them.
  for_each_tensor(args, [&](const Tensor& input) {
    if (detail::tracks_grad(input)) {
      (void)wrap_input(input);
    }
  });
  const Values wrapped = map_tensors(args, [&](const Tensor& input) { return wrap_input(input); });
  return finish(call_inside(f, wrapped));
}

Values FunctionalizeLevel::finish(Arguments results) {
  // Views first, while reading may still look at the outside tensors. Those of written ones follow
  // them.
  Values unwrapped =
      map_tensors(results, [this](const Tensor& result) { return unwrap_result(result); });
  for (AliasGroup* const group : outside_in_order_) {
    group->write_back();
  }
  for (const auto& detached : detached_views_) {
    detached->write_back();
  }
  for (const auto& [input, wrapper] : inputs_) {
    if (const TensorSpec& spec = wrapper.spec(); !identical(spec, input.spec())) {
      as_strided_(input, spec.shape, spec.strides, spec.offset);
    }
  }
  return unwrapped;
}

}  // namespace strata
