#include <strata/autograd/detail/level.h>

#include <atomic>
#include <unordered_map>

#include "slots.h"

namespace strata::detail {
namespace {

std::atomic<uint64_t> levels_begun{0};

}  // namespace

std::string Level::Wrapped::why_no_data() const {
  return fmt::format(
      "it belongs to a {} transform, and has escaped from it or is being read on the host; return "
      "it from "
      "the transformed function, or pass it to the rule or body that uses it",
      key);
}

Level::Level(Key key) : Mode(key), id_(++levels_begun) {}

bool Level::tracks_any(Arguments args) const {
  bool found = false;
  for_each_tensor(args,
                  [&](const Tensor& tensor) { found = found || find_state(tensor) != nullptr; });
  return found;
}

Values Level::values_of(Arguments args) const {
  Values values;
  for (const Value& argument : args) {
    if (argument.is_tensor()) {
      const auto& tensor = argument.as<Tensor>();
      const Wrapped* const state = find_state(tensor);
      values.push_back(Value::borrow(state != nullptr ? state->value : tensor));
    } else {
      values.push_back(map_tensors(argument, [this](const Tensor& t) { return value_of(t); }));
    }
  }
  return values;
}

Tensor Level::make_wrapper(TensorSpec spec, Tensor value, Ref<Wrapped> state,
                           Arguments relatives) const {
  Storage storage;
  for_each_tensor(relatives, [&](const Tensor& relative) {
    if (const Wrapped* const other = find_state(relative);
        other != nullptr && other->value.shares_storage(value)) {
      storage = relative.storage();
    }
  });
  if (!storage.defined()) {
    storage = Storage::placeholder(value.storage().sym_bytes(), value.device());
  }
  Tensor wrapper(std::move(spec), std::move(storage), key());
  state->level = id_;
  state->key = key();
  state->value = std::move(value);
  wrapper.impl().wrapper = std::move(state);
  return wrapper;
}

Values DerivativeLevel::handle(const Op& op, Arguments args) {
  const bool is_recorded = is_grad_enabled();
  const GradScope beneath = grad_mode_beneath();
  if (!tracks_any(args)) {
    return op.call(args);
  }
  const Values values = values_of(args);
  Values results = op.call(values);
  if (!is_recorded || op.record().written != 0 || op.has_tag(Tag::non_differentiable) ||
      std::ranges::none_of(results, [](const Value& result) {
        return std::ranges::any_of(result.tensors(), autograd::has_gradient);
      })) {
    return results;
  }
  return differentiate(op, args, values, results);
}

std::vector<Tensor> DerivativeLevel::wrap_inputs(
    std::span<const Tensor> primals, const std::function<Tensor(size_t, Arguments)>& wrap) const {
  std::unordered_map<const void*, Value> earlier;
  std::vector<Tensor> inputs;
  inputs.reserve(primals.size());
  for (const Tensor& primal : primals) {
    Value& relative = earlier[primal.defined() ? primal.storage().impl() : nullptr];
    inputs.push_back(wrap(inputs.size(), {&relative, 1}));
    if (find_state(inputs.back()) != nullptr) {
      relative = inputs.back();
    }
  }
  return inputs;
}

std::vector<Tensor> DerivativeLevel::run(const FlatFunction& f, std::span<const Tensor> inputs) {
  const ModeScope scope(*this);
  const GradScope recorded(true);
  return call_without_writes(f, inputs);
}

}  // namespace strata::detail
