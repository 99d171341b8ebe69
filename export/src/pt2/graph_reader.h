#pragma once

#include <strata/graph/detail/precision_note.h>
#include <strata/graph/subgraph.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "format.h"
#include "symbols.h"

namespace strata::pt2 {

/// Builds one graph from the nodes in a file. The caller adds the inputs, and sets the outputs.
///
/// The file computes each size with a node, and a graph holds expressions instead. So a name stands
/// for an `Operand`: a port, or a literal that may be symbolic.
class GraphReader {
 public:
  /// `modules` is the stack for the nodes that have none.
  GraphReader(const Json& graph, ModuleStack modules, Lookup outside = {});

  /// Counts the calls in `graph` and its subgraphs that cannot be read, by operator. Throws if
  /// subgraphs nest too deep.
  static void count_unsupported(const Json& graph, std::map<std::string, int64_t>& counts,
                                size_t depth = 0);

  [[nodiscard]] Graph& graph() { return graph_; }
  [[nodiscard]] Symbols& symbols() { return symbols_; }

  /// The file's description of a tensor or a number.
  [[nodiscard]] const Json& meta_of(const Json& argument) const;

  void define(const std::string& name, Operand value);
  [[nodiscard]] bool is_defined(const std::string& name) const;
  [[nodiscard]] Operand operand(const Json& argument) const;

  /// Has each run test `condition`: as a guard if the inputs decide it, and otherwise where the
  /// graph has got to.
  void require(SymBool condition, const std::string& message);

  /// Defines an input that only orders effects, as an empty tensor. Gives its node.
  Node& add_token(const std::string& name);

  void read_nodes();
  /// Once all are read. Throws if the graph could tell a view from the copy that stands for it.
  void check_copied_views() const;

 private:
  /// For each type of device that is inside an autocast block, its dtype unless that is disabled.
  using Autocasts = std::map<std::string, std::optional<DType>, std::less<>>;

  /// A graph of the file. Several make up one `Graph` where subgraphs are inlined.
  struct Scope {
    const Json* graph;
    ModuleStack modules;
    bool without_grad = false;
    Autocasts autocasts = {};
    std::map<std::string, Operand, std::less<>> values = {};
    bool has_unsigned = false;
  };

  using Read = void (GraphReader::*)(const Json& node);
  class Body;

  // In graph_reader.cpp.

  /// Null for a target that cannot be read.
  [[nodiscard]] static Read reader_for(const std::string& target);
  [[nodiscard]] const Operand& named(const std::string& name) const;
  [[nodiscard]] std::vector<Operand> items_of(const Json& list) const;
  /// In the order of the schema. Null for one that is left out.
  [[nodiscard]] static std::vector<const Json*> arguments_of(const Op& op, const Json& node);
  [[nodiscard]] std::vector<Operand> bind_arguments(const Op& op, const Json& node) const;
  [[nodiscard]] ResultSpec describe(const Json& output, const Op& op, std::vector<Scalar>& defined);
  /// For values that only PyTorch needs. A region may still pass them in or out.
  void define_as_unused(const Array& outputs);
  void read_call(const Json& node);
  void read_bound_call(const Json& node, const Op& op, std::vector<Operand> operands);
  Node& add_call(const Op& op, std::vector<Operand> operands, std::vector<ResultSpec> results,
                 std::vector<Scalar> defined = {});
  [[nodiscard]] Port cast(Port tensor, DType dtype);

  // In associative_scans.cpp and custom_roots.cpp.

  void read_associative_scan(const Json& node);
  /// A `scan` that stands for an associative one.
  void read_running_total(const Json& node);
  /// The operands follow `xs` in `node`. The function is an argument of `holder`.
  void add_associative_scan(const Json& node, size_t xs_position, const Json& holder,
                            size_t body_position, const Array& outputs);
  void read_custom_root(const Json& node);

  // In autocast_blocks.cpp.

  void read_autocast_region(const Json& node);
  /// The block for the device of the node's results. Null if it is in none.
  [[nodiscard]] const Autocasts::value_type* autocast_for(const Json& node) const;
  [[nodiscard]] detail::PrecisionNote note_for(const Json& node) const;
  /// Casts the operands as that block did. It may change the dtypes of the results.
  void autocast(const Json& node, const Op& op, std::vector<Operand>& operands,
                std::vector<ResultSpec>& results);
  [[nodiscard]] Port autocast(Port tensor, DType dtype);

  // In read_numbers.cpp.

  [[nodiscard]] static Read number_reader_for(const std::string& name);
  void read_size(const Json& node);
  void read_arithmetic(const Json& node);
  void read_assertion(const Json& node);
  void read_range(const Json& node);
  void add_assertion(SymBool condition, const std::string& message);
  /// A tensor of rank 0 for a number. A tensor stays as it is.
  [[nodiscard]] Port as_tensor(const Operand& value);
  /// A symbol for the number in `tensor`, which `output` is to stand for.
  void define_item(const Json& output, Port tensor);
  [[nodiscard]] Scalar new_number(const Json& output, const Op& origin);

  // In read_unsigned.cpp.

  /// For a call that may take or give tensors of uint16, uint32 or uint64.
  void read_unsigned_call(const Json& node, const Op& op, std::vector<Operand> operands);
  void read_unsigned_bits(const Json& output, Port source, detail::StoredType from,
                          detail::StoredType to);
  /// Of the tensors in an argument or a result.
  [[nodiscard]] std::vector<detail::StoredType> stored_types(const Json& argument) const;
  /// `tensor` modulo the range of `type`.
  [[nodiscard]] Port wrapped(Port tensor, detail::StoredType type, bool in_place);

  // In read_higher_order.cpp.

  [[nodiscard]] static Read higher_order_reader_for(const std::string& name);
  void read_cond(const Json& node);
  void read_map(const Json& node);
  void read_scan(const Json& node);
  void read_while_loop(const Json& node);
  void read_grad_region(const Json& node);
  void read_inline(const Json& node, size_t position, Scope inner);
  [[nodiscard]] Operand read_body(const Json& node, size_t position,
                                  const std::vector<Operand>& operands);
  [[nodiscard]] std::vector<Operand> carried(const Json& list);
  void add_higher_order(std::string_view name, const Json& node, std::vector<Operand> operands);

  // In read_shared_region.cpp, read_flex_attention.cpp and read_effects.cpp.
  void read_with_effects(const Json& node);

  void read_shared_region(const Json& node);
  void read_flex_attention(const Json& node);

  Symbols symbols_;
  Graph graph_;
  Scope scope_;
  /// Within a graph that several calls share, whose nodes name the modules of only one.
  bool is_shared_ = false;
  /// Each tensor that the file views to or from an unsigned dtype, and the copy of its bits.
  std::vector<std::pair<const Node*, const Node*>> copied_views_;

  // Of the node that is being read.
  ModuleStack modules_;
  bool without_grad_ = false;
  detail::PrecisionNote precision_ = detail::PrecisionNote::none;
};

/// The argument at this position of a node.
[[nodiscard]] const Json& argument_at(const Json& node, size_t position);

[[nodiscard]] bool has_unsigned_tensors(const Json& graph);

/// The target of a node, or that of the call which a `with_effects` node wraps.
[[nodiscard]] const std::string& effective_target(const Json& node);
/// An entry of a node's metadata. Empty if there is none.
[[nodiscard]] const std::string& metadata_of(const Json& node, std::string_view key);

[[nodiscard]] std::vector<Operand> joined(std::vector<Operand> first,
                                          const std::vector<Operand>& second);
[[nodiscard]] std::vector<Port> tensors_among(const std::vector<Operand>& operands);

/// Both throw IoError for an operand of another kind.
[[nodiscard]] Scalar number_in(const Operand& operand);
[[nodiscard]] Port port_in(const Operand& operand);

}  // namespace strata::pt2
