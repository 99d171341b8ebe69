#pragma once

#include <span>
#include <string_view>

#include "input_file.h"
#include "torch/pickled_value.h"

// A pickle is a program for a stack machine, which builds containers and calls whatever it names.
// This machine builds the containers, and leaves calls to a Vocabulary, which runs none of them.
namespace strata::detail::pickle {

/// Each method throws IoError for what is malformed.
class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;
  virtual ~Vocabulary() = default;

  /// What the call would give, if the name is known.
  virtual std::optional<Value> call(std::string_view name, std::span<const Value> arguments) = 0;
  /// An object has been given its state.
  virtual void build(Container& object) = 0;
  /// An object that is stored outside the pickle.
  virtual Value persistent(std::span<const Value> id) = 0;
};

/// Runs a pickle of protocol 2 to 5, which must fill `bytes`. Throws IoError.
[[nodiscard]] Value load(std::string_view bytes, Heap& heap, Vocabulary& vocabulary);

/// The same for one that starts at `offset`, which moves to its end.
[[nodiscard]] Value load(const InputFile& file, int64_t& offset, Heap& heap,
                         Vocabulary& vocabulary);

}  // namespace strata::detail::pickle
