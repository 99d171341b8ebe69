#include "functionalize/level.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include <atomic>

#include "functionalize/wrapped.h"

namespace strata {
namespace {

std::atomic<uint64_t> levels_begun{0};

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

/// A wrapper that is not this level's belongs to a level outside it, if there is one, or is
/// the business of the trace that cut the two apart.
void check_not_escaped(const Tensor& outside) {
  if (outside.keys().has(Key::functionalize) && current_mode(Key::functionalize) == nullptr &&
      current_mode(Key::proxy) == nullptr) {
    detail::throw_escaped(Key::functionalize);
  }
}

}  // namespace

FunctionalizeLevel::FunctionalizeLevel(const FunctionalizeOptions& options,
                                       bool results_alias_inputs)
    : Mode(Key::functionalize),
      id_(++levels_begun),
      removes_views_(options.remove_views),
      results_alias_inputs_(results_alias_inputs),
      had_grad_(is_grad_enabled()) {}

FunctionalizeLevel::Wrapped* FunctionalizeLevel::find_state(const Tensor& tensor) const {
  auto* const state = tensor.keys().has(Key::functionalize)
                          ? static_cast<Wrapped*>(tensor.impl().wrapper.get())
                          : nullptr;
  return state != nullptr && state->level == id_ ? state : nullptr;
}

bool FunctionalizeLevel::records() const { return had_grad_ || is_grad_enabled(); }

Tensor FunctionalizeLevel::attach_state(Tensor wrapper, detail::Ref<AliasGroup> group,
                                        Tensor value) const {
  auto state = detail::make_ref<Wrapped>();
  state->level = id_;
  state->group = std::move(group);
  state->set_value(std::move(value));
  wrapper.impl().wrapper = std::move(state);
  return wrapper;
}

Tensor FunctionalizeLevel::make_wrapper(const TensorSpec& spec,
                                        const detail::Ref<AliasGroup>& group, Tensor value) const {
  return attach_state(Tensor(spec, group->placeholder(), Key::functionalize), group,
                      std::move(value));
}

Tensor FunctionalizeLevel::wrap_result(Tensor value) const {
  auto group = detail::make_ref<AliasGroup>(value, false, removes_views_);
  // The value's geometry has been checked already, against a storage of the same size.
  Tensor wrapper(detail::make_ref<detail::TensorImpl>(
      value.impl(), group->placeholder(), KeySet{Key::functionalize, value.device().key()}));
  return attach_state(std::move(wrapper), std::move(group), std::move(value));
}

Tensor FunctionalizeLevel::adopt(const Tensor& tensor) {
  if (find_state(tensor) != nullptr) {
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
  Tensor wrapper = make_wrapper(tensor.spec(), group, group->is_pristine() ? tensor : Tensor());
  Wrapped& state = *find_state(wrapper);
  state.anchor = std::make_shared<const Anchor>(Anchor{tensor.spec(), tensor});
  if (!tensor.requires_grad() && group->has_source_requiring_grad()) {
    // It shares its storage with such a tensor, so it must have been detached from it.
    auto known = std::ranges::find_if(detached_,
                                      [&](const auto& each) { return each->is_rooted_in(tensor); });
    if (known == detached_.end()) {
      known = detached_.insert(
          known, std::make_shared<Detachment>(group, tensor.spec(), *state.anchor, removes_views_));
    }
    state.detachment = *known;
  }
  state.leaf = tensor.requires_grad() && tensor.is_leaf() ? tensor : Tensor();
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
  Wrapped* const state = find_state(tensor);
  if (state == nullptr) {
    check_not_escaped(tensor);
    written_.check(tensor);
    const auto group = outside_.find(tensor.storage().impl());
    return group == outside_.end() || group->second->is_pristine() ? tensor
                                                                   : value_of(adopt(tensor));
  }
  if (state->anchor && state->anchor->origin.defined()) {
    written_.check(state->anchor->origin);
  }
  if (state->is_stale()) {
    const GradScope grad_mode(records());
    const Anchor& anchor = state->anchor_for(tensor);
    state->set_value(state->detachment ? state->detachment->read(tensor.spec(), anchor)
                                       : state->group->read(tensor.spec(), anchor));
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
  Wrapped& parent_state = *find_state(parent);
  const Anchor& anchor = parent_state.anchor_for(parent);
  const bool is_raw = op.has_tag(Tag::addresses_storage);
  Tensor view = make_wrapper(spec, parent_state.group, value);
  Wrapped& state = *find_state(view);
  state.anchor =
      is_raw ? std::make_shared<const Anchor>(Anchor{spec, anchor.origin}) : parent_state.anchor;
  const bool detaches =
      op.has_tag(Tag::non_differentiable) || (had_grad_ && !is_grad_enabled()) ||
      (is_raw && parent_state.detachment && !parent_state.detachment->holds(spec));
  state.detachment =
      detaches ? std::make_shared<Detachment>(state.group, spec, *state.anchor, removes_views_)
               : parent_state.detachment;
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
      (op.has_tag(Tag::addresses_storage) && !find_state(parent)->group->is_pristine())) {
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
    spec.offset += parent.sym_storage_offset() - source.sym_storage_offset();
    return make_view(op, parent, spec, result);
  });
}

Tensor FunctionalizeLevel::unwrap_result(const Tensor& result) {
  Wrapped* const state = find_state(result);
  if (state == nullptr) {
    return results_alias_inputs_ ? result : value_of(result);
  }
  if (!results_alias_inputs_) {
    return value_of(result);
  }
  if (Tensor input = input_of(result); input.defined()) {
    return input;
  }
  const Tensor& origin = state->anchor_for(result).origin;
  if (!origin.defined() || removes_views_ || state->group->is_pristine() ||
      (state->detachment && state->detachment->has_history())) {
    Tensor value = value_of(result);
    if (!value.is_same(origin)) {
      return value;
    }
    return removes_views_ ? clone(value)
                          : alias(value);  // A view of the whole, not the tensor itself.
  }
  // A view of an outside tensor stays one, as in eager execution.
  const TensorSpec& spec = result.spec();
  return as_strided(state->detachment ? detach(origin) : origin, spec.shape, spec.strides,
                    spec.offset);
}

Values FunctionalizeLevel::run(const detail::BoxedFunction& f, Arguments args) {
  // Those that require grad first, so that the level can tell which others were detached from them.
  for_each_tensor(args, [&](const Tensor& input) {
    if (input.requires_grad()) {
      (void)wrap_input(input);
    }
  });
  const Values wrapped = map_tensors(args, [&](const Tensor& input) { return wrap_input(input); });
  const Values results = [&] {
    const ModeScope scope(*this);
    return f(wrapped);
  }();
  return finish(results);
}

Values FunctionalizeLevel::finish(Arguments results) {
  // Views first, while reading may still look at the outside tensors. Those of written ones follow
  // them.
  Values unwrapped =
      map_tensors(results, [this](const Tensor& result) { return unwrap_result(result); });
  for (AliasGroup* const group : outside_in_order_) {
    group->write_back();
  }
  for (const auto& detachment : detached_) {
    detachment->write_back();
  }
  for (const auto& [input, wrapper] : inputs_) {
    if (const TensorSpec& spec = wrapper.spec(); !identical(spec, input.spec())) {
      as_strided_(input, spec.shape, spec.strides, spec.offset);
    }
  }
  return unwrapped;
}

}  // namespace strata
