#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

// A pickle is a program for a stack machine, which builds containers and calls whatever it names.
// This machine builds the containers, and leaves names and calls to a Vocabulary.
namespace strata::detail::pickle {

/// None, a device, an integer beyond 64 bits: whatever no reader of tensors looks into.
struct Ignored {};

/// Something that the vocabulary keeps: the `index`th of its kind.
struct Object {
  enum class Kind : uint8_t { function, dtype, storage_class, storage, tensor };

  Kind kind;
  size_t index;
};

struct ComplexNumber {
  double real;
  double imag;
};

struct Container;

/// Strings and bytes point into the pickle's bytes and containers into a Heap, so a cycle leaks
/// nothing, and destroying a deep nest does not recurse.
using Value = std::variant<Ignored, bool, int64_t, double, ComplexNumber, std::string_view,
                           Container*, Object>;

/// A tuple, a list or a set; or a dict, whose keys and values alternate.
struct Container {
  bool is_dict = false;
  std::vector<Value> items;
};

class Heap {
 public:
  /// `max_steps` bounds time and memory.
  explicit Heap(int64_t max_steps) : max_steps_(max_steps) {}

  Container* make(bool is_dict, std::vector<Value> items = {});

  /// Counts work against `max_steps`, and throws IoError beyond it.
  void charge(size_t steps);

 private:
  std::deque<Container> containers_;
  int64_t max_steps_;
  int64_t steps_ = 0;
};

/// Each method throws IoError for what it does not know.
class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;
  virtual ~Vocabulary() = default;

  virtual Value global(std::string_view module, std::string_view name) = 0;
  virtual Value call(const Value& callee, std::span<const Value> arguments) = 0;
  /// An object that is stored outside the pickle.
  virtual Value persistent(std::span<const Value> id) = 0;
};

/// Runs a pickle of protocol 2 to 5. Throws IoError.
[[nodiscard]] Value load(std::string_view bytes, Heap& heap, Vocabulary& vocabulary);

/// Throws IoError: the pickle has something else in the place of `wanted`.
[[noreturn]] void throw_misplaced(std::string_view wanted);

template <class T>
[[nodiscard]] T as(const Value& value, std::string_view wanted) {
  if (!std::holds_alternative<T>(value)) {
    throw_misplaced(wanted);
  }
  return std::get<T>(value);
}

/// The items of a tuple or a list.
[[nodiscard]] std::span<const Value> as_sequence(const Value& value, std::string_view wanted);

}  // namespace strata::detail::pickle
