#pragma once

#include <strata/dispatch/mode.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace strata::detail {
class LiveResults;
}  // namespace strata::detail

#pragma GCC visibility push(default)

namespace strata {

/// A kernel did something that its schema rules out, or failed to do something that it promises.
class SchemaViolation : public Error {
 public:
  enum class Kind : uint8_t {
    /// Something changed that the schema does not declare written: elements, bytes of the storage
    /// outside a written view, or metadata.
    undeclared_mutation,
    /// A result shares memory with an argument that the schema does not relate it to.
    undeclared_aliasing,
    /// A result is the very tensor that was passed in, rather than a view of it.
    input_returned,
    /// Two results share memory, and the schema does not relate them.
    outputs_alias,
    /// A result is declared a view of an argument, but has a storage of its own.
    missing_alias,
    /// A result is declared to be a written argument, but is another tensor.
    written_input_not_returned,
    /// A result shares memory with a result of an earlier call, which is still alive.
    shared_between_calls,
    /// A result wraps memory that was freed when the kernel returned.
    dangling_result,
  };

  SchemaViolation(Kind kind, std::string message) : Error(std::move(message)), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

struct SchemaCheckOptions {
  /// Storages up to this size are compared whole. Of a larger one, only the tensor's own elements
  /// and `margin_bytes` before and after them are, so that a row of a large data set stays cheap to
  /// check.
  int64_t whole_storage_bytes = int64_t{1} << 20;
  int64_t margin_bytes = 4096;
};

/// Checks every kernel that runs against its schema, and throws SchemaViolation at the first that
/// mutates or aliases other than it declares. Bytes are compared exactly. Nothing is rolled back.
/// Aliasing goes by address, and includes the live results of earlier calls.
///
///     SchemaCheckMode checker;
///     ModeScope scope(checker);
///
/// The logs name an argument `self` as "input", and keep growing until `reset`.
class SchemaCheckMode final : public Mode {
 public:
  /// A declared write that changed something.
  struct Mutation {
    std::string op;
    std::string argument;
    friend bool operator==(const Mutation&, const Mutation&) = default;
  };

  /// A declared alias that was seen. `output` is "output_0", "output_1", ...
  struct Aliasing {
    std::string op;
    std::string argument;
    std::string output;
    friend bool operator==(const Aliasing&, const Aliasing&) = default;
  };

  explicit SchemaCheckMode(const SchemaCheckOptions& options = {});
  ~SchemaCheckMode() override;

  Values handle(const Op& op, Arguments args) override;

  /// Every call that reached the mode, in order, by name without the overload: "aten::add".
  [[nodiscard]] std::vector<std::string> ops() const;
  [[nodiscard]] std::vector<Mutation> mutated() const;
  [[nodiscard]] std::vector<Aliasing> aliasing() const;
  /// Clears the logs. Results that are still alive stay known.
  void reset();

  /// Prints `ops()` on one line, joined by commas, to `out` or to standard output.
  void display_ops(std::ostream& out) const;
  void display_ops() const;

 private:
  class CallCheck;

  /// Entries hold no text, so that a long run stays small and quick.
  struct Event {
    Op op;
    uint32_t argument;
    uint32_t output;
  };

  SchemaCheckOptions options_;
  std::vector<Op> ops_;
  std::vector<Event> mutations_;
  std::vector<Event> aliases_;
  std::unique_ptr<detail::LiveResults> live_results_;
};

/// "(aten::add_, input)"
[[nodiscard]] std::string to_string(const SchemaCheckMode::Mutation& mutation);
/// "(aten::add_, input, output_0)"
[[nodiscard]] std::string to_string(const SchemaCheckMode::Aliasing& aliasing);

}  // namespace strata

template <>
struct fmt::formatter<strata::SchemaCheckMode::Mutation>
    : strata::detail::TextFormatter<strata::SchemaCheckMode::Mutation> {};
template <>
struct fmt::formatter<strata::SchemaCheckMode::Aliasing>
    : strata::detail::TextFormatter<strata::SchemaCheckMode::Aliasing> {};

#pragma GCC visibility pop
