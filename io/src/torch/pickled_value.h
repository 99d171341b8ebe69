#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// What a pickle describes. Values point into the pickle's bytes or into a Heap, so a cycle leaks
// nothing, and destroying a deep nest does not recurse.
namespace strata::detail::pickle {

struct None {};

struct ComplexNumber {
  double real;
  double imag;
};

/// Beyond int64, in two's complement with the lowest byte first.
struct LongInteger {
  std::string_view bytes;
};

struct Bytes {
  std::string_view bytes;
};

/// Bytes as protocol 2 spells them: as characters up to 255, in UTF-8.
struct Latin1 {
  std::string_view text;
};

/// A class, a function or a constant, by its module and name.
struct Global {
  std::string_view name;
};

/// An array or a number of NumPy's.
struct NumpyValue {
  const Tensor* tensor;
  bool is_scalar;
};

/// The `index`th tensor or storage that the vocabulary keeps.
struct Object {
  enum class Kind : uint8_t { storage, tensor };

  friend auto operator<=>(const Object&, const Object&) = default;

  Kind kind;
  size_t index;
};

struct Container;

using Value = std::variant<None, bool, int64_t, double, ComplexNumber, LongInteger,
                           std::string_view, Bytes, Latin1, Global, NumpyValue, Object, Container*>;

/// What an object of a class has beside the items that it may hold.
struct Instance {
  std::string_view type;
  /// Whether Strata knows the class, and loses nothing with it.
  bool is_known = false;
  /// Whether `__new__` took the arguments, as it does the fields of a named tuple.
  bool is_from_new = false;
  Value arguments = None();
  /// Usually a dict of attributes.
  Value state = None();
  /// The value that it only wraps, as a tensor with attributes does the tensor.
  std::optional<Value> wrapped = std::nullopt;
};

/// A tuple, a list or a set; a dict, whose keys and values alternate; or an object.
struct Container {
  bool is_dict = false;
  /// Whether a tensor, a storage or an array lies anywhere below. Set by `Heap::find_tensors`.
  bool holds_tensors = false;
  std::vector<Value> items = {};
  Instance* instance = nullptr;
};

class Heap {
 public:
  /// Time and memory are bounded by the size of the input.
  explicit Heap(int64_t input_bytes);

  Container* make(bool is_dict, std::vector<Value> items = {});
  Container* make(const Instance& instance);
  /// That of a plain container is made on first use.
  Instance& instance_of(Container& container);
  std::string_view keep(std::string text);
  const Tensor* keep(Tensor array);

  // These count work, and throw IoError beyond the limit.
  void charge(size_t steps);
  void charge_array(size_t bytes);

  [[nodiscard]] int64_t max_steps() const { return max_steps_; }

  /// For when all pickles have been loaded.
  void find_tensors();

 private:
  std::deque<Container> containers_;
  std::deque<Instance> instances_;
  std::deque<std::string> texts_;
  std::deque<Tensor> arrays_;
  int64_t max_steps_;
  int64_t steps_ = 0;
  int64_t array_bytes_left_;
};

/// Calls `visit` with each value that the container refers to.
template <class Visit>
void for_each_member(const Container& container, const Visit& visit) {
  for (const Value& item : container.items) {
    visit(item);
  }
  if (const Instance* const instance = container.instance) {
    visit(instance->arguments);
    visit(instance->state);
    visit(instance->wrapped.value_or(None()));
  }
}

/// Null for any other value.
[[nodiscard]] inline Container* container_in(const Value& value) {
  return std::holds_alternative<Container*>(value) ? std::get<Container*>(value) : nullptr;
}

/// Whether it is a tensor, a storage or an array, or has one anywhere below.
[[nodiscard]] bool holds_tensors(const Value& value);

/// Throws IoError: the pickle has something else in the place of `wanted`.
[[noreturn]] void throw_misplaced(std::string_view wanted);

/// Throws IoError unless there are from `least` to `most` values for making `what`.
void require_count(std::span<const Value> values, size_t least, size_t most, std::string_view what);

template <class T>
[[nodiscard]] T as(const Value& value, std::string_view wanted) {
  if (!std::holds_alternative<T>(value)) {
    throw_misplaced(wanted);
  }
  return std::get<T>(value);
}

/// The items of a tuple or a list.
[[nodiscard]] std::span<const Value> as_sequence(const Value& value, std::string_view wanted);

/// A size, a stride or an offset, and a tuple of them.
[[nodiscard]] int64_t as_natural(const Value& value);
[[nodiscard]] Shape as_naturals(const Value& value);

}  // namespace strata::detail::pickle
