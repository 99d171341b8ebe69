#pragma once

#include <strata/export/program.h>
#include <strata/graph/detail/ports.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/graph/subgraph.h>

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "format.h"
#include "spelling.h"
#include "value_table.h"

namespace strata::pt2 {

/// What the graphs of one file have in common.
struct FileParts {
  ValueTable values;
  Json ranges = Object();
  /// The tensors that graphs hold by reference, which must become inputs of the program.
  std::vector<std::pair<Json, Tensor>> constants;
  /// The calls whose signatures are preserved, by names such as "block@1".
  std::map<std::string, const CallSignature*> preserved;
};

/// What the `positions` that a scan writes become once its body selects its own rows: those of
/// `xs`, which start at `first`, are then found among the `operands`.
[[nodiscard]] Dims with_rows_as_operands(Dims positions, int64_t first, const Array& xs,
                                         const Array& operands);

/// Writes the nodes of one graph. An *argument* here is the file's way to name a value.
///
/// A graph holds expressions, and the file needs a node for each step of one. Those are written
/// where the number is first needed, from the size of a tensor that is in reach there.
class GraphWriter {
 public:
  /// `modules` is the stack for the nodes that have none. The nodes are added to `json_graph`.
  GraphWriter(Graph graph, FileParts& file, JsonGraph& json_graph, ModuleStack modules);

  /// Gives the argument for an input that is a tensor or a symbolic integer.
  [[nodiscard]] Json add_input(Node& input, std::string_view stem, bool requires_grad = false);

  /// The guards, and then the nodes.
  void write_nodes();

  /// `call` names the preserved call whose signature holds the operand, if any.
  [[nodiscard]] Json argument(const Operand& operand, const std::string& call);

 private:
  /// Where a number can be read: `(tensor.target(dim) - shift) / scale`.
  struct Source {
    Json tensor;
    const char* target;
    std::optional<int64_t> dim;
    SymInt whole;
    int64_t scale = 1;
    int64_t shift = 0;
  };

  /// What PyTorch lets the nodes of one preserved call, or of none, use.
  struct Reach {
    std::map<int64_t, Source> sources;
    /// By their texts.
    std::map<std::string, Json> numbers;
  };

  // In graph_writer.cpp.

  [[nodiscard]] Json argument(const Operand& operand);
  [[nodiscard]] Json argument(const Port& port);
  [[nodiscard]] Array arguments(const Operand& list);
  [[nodiscard]] Json typed_argument(const Node& node, size_t index);
  void write(Node& node);
  void write_call(Node& node, const Op& op);
  [[nodiscard]] Json new_tensor(std::string_view stem, const TensorSpec& spec);
  /// The argument for a result of the graph's node.
  [[nodiscard]] Json new_result(const Port& port);
  void define(const Port& port, Json tensor);
  Json& add_node(std::string_view target, Array inputs, Array outputs);
  /// A call that the graph does not hold. `args` go by the names in the operator's schema.
  [[nodiscard]] Json add_call(std::string_view op_name, const Object& args,
                              const TensorSpec& result);

  // In write_numbers.cpp.

  [[nodiscard]] Json number(const Scalar& value);
  [[nodiscard]] Json number(const detail::SymTree& tree);
  [[nodiscard]] Json number_list(std::span<const Scalar> numbers);
  /// The format has no list for numbers of several kinds, nor for rows of symbolic ones. PyTorch
  /// writes them as it does tensors, by their names, so each constant gets a node here.
  [[nodiscard]] Array named_numbers(std::span<const Scalar> numbers);
  [[nodiscard]] Json read_source(const Source& source, const Scalar& value);
  [[nodiscard]] Json add_step(std::string_view target, const Array& operands, Scalar::Kind kind,
                              Json meta);
  [[nodiscard]] Json number_as_tensor(const Scalar& value, DType dtype);
  void note_number(const Scalar& value, const Json& argument);
  void note_sources(const Port& port);
  Json& add_assertion(const Scalar& condition, const std::string& message);
  /// Leaves and enters preserved calls.
  void move_to(const ModuleStack& modules);
  void cross(const std::vector<Operand>& operands, const std::string& from, const std::string& to);

  // In associative_scans.cpp and custom_roots.cpp.

  void write_associative_scan(Node& node);
  /// The body of a `scan` that folds `combine` over rows of `count` tensors.
  [[nodiscard]] Json write_running_total(const Json& combine, size_t count);
  [[nodiscard]] Array write_clones(std::span<const Json> tensors);
  void write_custom_root(Node& node);

  // In rewrites.cpp.

  /// Writes an operator that PyTorch lacks in its terms, if there is a way.
  [[nodiscard]] bool rewrite(Node& node, const Op& op);
  void write_standardize(Node& node);
  void write_cond(Node& node);
  void write_map(Node& node);
  void write_scan(Node& node);
  void write_while_loop(Node& node);
  void write_checkpoint(Node& node);
  void write_custom_call(Node& node);
  void write_on_copies(Node& node);
  /// Writes the calls of `body` in the place of `node`, whose first `count` results it gives.
  void write_inlined(Node& node, const Subgraph& body, std::span<const Port> operands,
                     uint32_t count);
  void pass_numbers(const Subgraph& body, GraphWriter& inner);
  /// The subgraphs of `node` as arguments. The values that they need are added to `operands`.
  [[nodiscard]] Array write_bodies(const Node& node, Array& operands,
                                   const std::function<void(JsonGraph&)>& amend = {});
  Json& add_higher_order(std::string_view name, const Array& args, Array outputs);
  [[nodiscard]] Array new_results(Node& node);

  // In written_memory.cpp.

  /// Which of the `xs` of a scan lie in memory that it writes. Throws if it runs in reverse and
  /// reaches that memory through another operand too.
  [[nodiscard]] Dims rows_in_written_memory(const Node& scan, const Dims& written,
                                            bool is_reverse) const;
  /// Has a scan's `body`, whose rows start at `first`, select those at `rows` from `xs` itself. It
  /// then takes the number of the step as a last row.
  void select_own_rows(JsonGraph& body, size_t first, const Array& xs, const Dims& rows);
  /// Clones each of the first `count` results of a loop that its body may pass through.
  void separate_carry(Node& loop, size_t count);

  // In conjugates.cpp.
  /// For a conjugation that PyTorch would put off.
  void write_conjugate(Node& node);
  void write_reinterpret(Node& node);

  // In write_switch.cpp.

  void write_switch(Node& node);
  /// `bodies` are two or more, for the indices from `first`. The index is the last of `operands`.
  void write_cases(std::span<const Json> bodies, int64_t first, const Array& operands,
                   const Array& results);

  Graph graph_;
  FileParts& file_;
  JsonGraph& json_graph_;
  Spelling spelling_;
  detail::PortMap<Json> ports_;
  ModuleStack default_modules_;

  // Of the node that is being written.
  ModuleStack modules_;
  bool without_grad_ = false;
  detail::PrecisionNote precision_ = detail::PrecisionNote::none;

  /// The preserved calls that are under way, after "" for none.
  std::vector<std::string> calls_ = {""};
  std::map<std::string, Reach> reaches_;
  bool is_subgraph_ = false;
  /// Set for a body that is inlined where grad mode is off.
  bool is_all_without_grad_ = false;
  /// Cleared for a body at any depth of a call that is made with grad mode off.
  bool may_have_grad_ = true;
};

}  // namespace strata::pt2
