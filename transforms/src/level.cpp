#include <strata/transforms/detail/level.h>
#include <strata/transforms/detail/register.h>

#include <atomic>

namespace strata::detail {
namespace {

std::atomic<uint64_t> levels_begun{0};

}  // namespace

std::string Level::State::why_no_data() const {
  return fmt::format(
      "it belongs to a {} transform, and has escaped from it or is being read on the host; return "
      "it from the transformed function, or pass it to the rule or body that uses it",
      key);
}

Level::Level(Key key) : Mode(key), id_(++levels_begun) {}

Tensor Level::value_of(const Tensor& tensor) {
  const State* const state = find_state(tensor);
  return state != nullptr ? state->value : tensor;
}

bool Level::tracks_any(Arguments args) const {
  bool found = false;
  for_each_tensor(args,
                  [&](const Tensor& tensor) { found = found || find_state(tensor) != nullptr; });
  return found;
}

Values Level::values_of(Arguments args) {
  Values values;
  for (const Value& argument : args) {
    if (argument.is_tensor()) {
      const auto& tensor = argument.as<Tensor>();
      const State* const state = find_state(tensor);
      values.push_back(Value::borrow(state != nullptr ? state->value : tensor));
    } else {
      values.push_back(map_tensors(argument, [this](const Tensor& t) { return value_of(t); }));
    }
  }
  return values;
}

Tensor Level::attach(Tensor wrapper, Tensor value, Ref<State> state) const {
  state->level = id_;
  state->key = key();
  state->value = std::move(value);
  wrapper.impl().wrapper = std::move(state);
  return wrapper;
}

Tensor Level::make_wrapper(TensorSpec spec, Tensor value, Ref<State> state,
                           Arguments relatives) const {
  Storage storage;
  for_each_tensor(relatives, [&](const Tensor& relative) {
    if (const State* const other = find_state(relative);
        other != nullptr && other->value.shares_storage(value)) {
      storage = relative.storage();
    }
  });
  if (!storage.defined()) {
    storage = Storage::placeholder(value.storage().sym_bytes(), value.device());
  }
  return attach(Tensor(std::move(spec), std::move(storage), key()), std::move(value),
                std::move(state));
}

void Level::check_not_escaped(const Tensor& outside) const {
  // It may belong to a level outside this one, or to a trace that has cut the two apart.
  if (outside.keys().has(key()) && current_mode(key()) == nullptr &&
      current_mode(Key::proxy) == nullptr) {
    throw_escaped(key());
  }
}

void throw_escaped(Key key) {
  throw DispatchError(
      "an argument has escaped from a {} transform, or is being used where that cannot see it; "
      "return the tensor from the transformed function instead of storing it, or pass it as an "
      "argument",
      key);
}

void register_transforms(Library& lib) {
  for (const Key key : transform_keys) {
    lib.fallback(key, [key](const Op&, Arguments) -> Values { throw_escaped(key); });
  }
}

}  // namespace strata::detail
