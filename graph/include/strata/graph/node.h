#pragma once

#include <strata/core/shape_env.h>
#include <strata/dispatch/module_scope.h>
#include <strata/dispatch/op.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

class Node;

namespace detail {
struct GraphBody;
}

/// One result of a node, or one element of a result that is a list. Null stands for an absent
/// tensor.
struct Port {
  Port() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a node stands for its first result.
  Port(Node& source, uint32_t result_index = 0, std::optional<uint32_t> list_item = std::nullopt)
      : node(&source), result(result_index), item(list_item) {}

  /// What it held while it was traced, or null if it is no tensor or that is not known.
  [[nodiscard]] const TensorSpec* spec() const;

  friend bool operator==(const Port&, const Port&) = default;

  Node* node = nullptr;
  uint32_t result = 0;
  std::optional<uint32_t> item;
};

/// What a node is given: a port, a list of ports, or a literal. A literal may hold symbolic
/// numbers, which are worked out on each run, but no tensor.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): an operand list is written as its plain parts.
  Operand(Port port);
  Operand(Node& node);
  Operand(std::vector<Port> ports);
  template <std::convertible_to<Value> T>
  Operand(T&& literal) : contents_(std::in_place_type<Value>, std::forward<T>(literal)) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] const Value* literal() const;
  [[nodiscard]] bool is_list() const;

  /// The port, or those of the list, or none.
  [[nodiscard]] std::span<const Port> ports() const;
  [[nodiscard]] std::span<Port> ports();

 private:
  std::variant<Value, Port, std::vector<Port>> contents_;
};

/// One step of a graph. It is made, changed and erased through its `Graph`.
class Node {
 public:
  enum class Kind : uint8_t {
    /// An argument of the graph.
    input,
    /// A tensor that the graph holds, by reference.
    constant,
    call,
    /// Tests its first operand, a condition on data, and fails with its second.
    assertion,
    /// In the graph of a module: the parameter or buffer at `target()`, as it is on each run.
    attribute,
    /// In the graph of a module: a call of the module at `target()`.
    module_call,
    /// The last node. Its operands are the graph's results.
    output,
  };

  [[nodiscard]] Kind kind() const { return kind_; }

  /// Unique in its graph.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Set for a call.
  [[nodiscard]] const std::optional<Op>& op() const { return op_; }

  /// For an attribute or a module call: a path from the module that owns the graph.
  [[nodiscard]] const std::string& target() const { return target_; }

  /// For a call, one for each argument in the schema.
  [[nodiscard]] std::span<const Operand> operands() const;

  /// The nodes that read its results, once for each port through which they do. Edits may reorder
  /// them.
  [[nodiscard]] std::span<Node* const> users() const;

  /// What it gave while it was traced. Empty for an inserted call that cannot run on fakes.
  [[nodiscard]] std::span<const ResultSpec> results() const;

  /// The data-dependent symbols that get their values from its results.
  [[nodiscard]] std::span<const Scalar> defined_symbols() const;

  /// Defined for a constant.
  [[nodiscard]] const Tensor& constant() const { return constant_; }

  /// The calls of modules within which it was made, as export records them.
  ModuleStack modules;

  /// Whether the call was made with grad mode off, as it then is on each run.
  bool without_grad = false;

  /// For an input: whether the graph is right only if it shares memory with the same other inputs
  /// as its example did. Functionalizing a write to it has that effect.
  bool depends_on_aliasing = false;

  /// For an input: the first input whose example shared its storage, if there is an earlier one.
  std::optional<size_t> aliased_input;

  /// Free for passes and users. It is printed, and has no other effect.
  std::map<std::string, std::string, std::less<>> metadata;

 private:
  friend class Graph;
  friend struct detail::GraphBody;

  /// A user's port that reads this node, and where that user notes its place among `users_`.
  struct Use {
    Port* port;
    uint32_t* place;
  };

  Kind kind_ = Kind::call;
  std::string name_;
  std::optional<Op> op_;
  std::string target_;
  std::vector<Operand> operands_;
  // These let an edit take a time that does not depend on how many users a node has.
  SmallVector<Node*, 2> users_;
  SmallVector<Use, 2> uses_;
  /// One for each of its own ports that is not null.
  SmallVector<uint32_t, 4> places_;
  std::vector<ResultSpec> results_;
  std::vector<Scalar> defined_symbols_;
  Tensor constant_;

  detail::GraphBody* owner_ = nullptr;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
};

/// "split[1]"
[[nodiscard]] std::string to_string(const Port& port);
[[nodiscard]] std::string to_string(const Operand& operand);
/// Its line in the text of its graph.
[[nodiscard]] std::string to_string(const Node& node);

}  // namespace strata

template <>
struct fmt::formatter<strata::Port> : strata::detail::TextFormatter<strata::Port> {};
template <>
struct fmt::formatter<strata::Operand> : strata::detail::TextFormatter<strata::Operand> {};
template <>
struct fmt::formatter<strata::Node> : strata::detail::TextFormatter<strata::Node> {};

#pragma GCC visibility pop
