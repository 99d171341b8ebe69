#include "torch/standard_values.h"

#include <algorithm>

namespace strata::detail::pickle {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// Python 3 fills it afterwards, and Python 2 passed a list of pairs.
Value ordered_dict(std::span<const Value> arguments, Heap& heap) {
  require_count(arguments, 0, 1, "an OrderedDict");
  Container* const dict = heap.make(/*is_dict=*/true);
  for (const Value& pairs : arguments) {
    for (const Value& item : as_sequence(pairs, "a list of pairs")) {
      const std::span<const Value> pair = as_sequence(item, "a pair");
      require_count(pair, 2, 2, "a pair");
      heap.charge(pair.size());
      dict->items.insert(dict->items.end(), pair.begin(), pair.end());
    }
  }
  return dict;
}

// ([items[, limit]]), and more items may follow.
Value deque_of(std::span<const Value> arguments, Heap& heap) {
  require_count(arguments, 0, 2, "a deque");
  const auto items = arguments.empty() ? arguments : as_sequence(arguments[0], "a list");
  heap.charge(items.size());
  return heap.make(/*is_dict=*/false, {items.begin(), items.end()});
}

// Bytes or a string and its encoding, or nothing for no bytes.
Value bytes_from(std::span<const Value> arguments) {
  require_count(arguments, 0, 2, "bytes");
  if (arguments.size() < 2) {
    return arguments.empty() ? Bytes() : arguments[0];
  }
  if (!is_one_of(as<std::string_view>(arguments[1], "an encoding"), {"latin1", "latin-1"})) {
    throw_misplaced("the encoding latin1");
  }
  return Latin1{as<std::string_view>(arguments[0], "a string")};
}

}  // namespace

std::optional<Value> call_standard(std::string_view name, std::span<const Value> arguments,
                                   Heap& heap) {
  if (name == "collections.OrderedDict") {
    return ordered_dict(arguments, heap);
  }
  if (name == "collections.defaultdict") {
    require_count(arguments, 0, 1, "a defaultdict");
    Container* const dict = heap.make(/*is_dict=*/true);
    // Its factory might be bound to a tensor.
    heap.instance_of(*dict) = {
        .type = name, .is_known = true, .arguments = arguments.empty() ? None() : arguments[0]};
    return dict;
  }
  if (name == "collections.deque") {
    return deque_of(arguments, heap);
  }
  // Each is as good as the container that it is made from.
  if (is_one_of(name, {"collections.Counter", "set", "frozenset", "torch.Size"})) {
    require_count(arguments, 1, 1, "a container");
    return as<Container*>(arguments[0], "a container");
  }
  if (name.starts_with("torch.return_types.")) {
    require_count(arguments, 1, 2, "a named tuple");
    return as<Container*>(arguments[0], "a tuple");
  }
  if (is_one_of(name, {"bytes", "bytearray", "_codecs.encode"})) {
    return bytes_from(arguments);
  }
  if (name == "complex") {
    require_count(arguments, 2, 2, "a complex number");
    return ComplexNumber{as<double>(arguments[0], "a real part"),
                         as<double>(arguments[1], "an imaginary part")};
  }
  return std::nullopt;
}

void build_standard(Container& object) {
  Instance& instance = *object.instance;
  const Container* const attributes = container_in(instance.state);
  // Protocol 2 has the names of Python 2.
  if (is_one_of(instance.type,
                {"collections.ChainMap", "collections.UserDict", "collections.UserList",
                 "UserDict.IterableUserDict", "UserDict.UserDict", "UserList.UserList"}) &&
      attributes != nullptr && attributes->is_dict && attributes->items.size() == 2) {
    instance = {.type = instance.type, .is_known = true, .wrapped = attributes->items[1]};
  }
}

}  // namespace strata::detail::pickle
