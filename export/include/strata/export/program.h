#pragma once

#include <strata/core/tensor_map.h>
#include <strata/dispatch/value_tree.h>
#include <strata/export/training_mode.h>
#include <strata/graph/call_operands.h>
#include <strata/graph/graph.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A module cannot be exported as asked, or a program is malformed or cannot be unflattened.
class ExportError : public Error {
 public:
  using Error::Error;
};

/// What one input of a program's graph is.
struct InputSpec {
  enum class Kind : uint8_t { parameter, buffer, constant, user };

  friend bool operator==(const InputSpec&, const InputSpec&) = default;

  Kind kind = Kind::user;
  /// That of the graph's input, whose result tells a tensor from a symbolic integer or a constant.
  std::string name;
  /// Its key in the program's state or constants. A user's input has none.
  std::string path = {};
  /// Unset for a buffer that lives with the constants.
  bool is_persistent = true;
};

/// What one output of a program's graph is.
struct OutputSpec {
  enum class Kind : uint8_t {
    // The final value of the target.
    parameter_mutation,
    buffer_mutation,
    input_mutation,

    user,
    /// A user's output that a joint program differentiates.
    loss,

    // The gradient of the loss with respect to the target.
    parameter_gradient,
    input_gradient,
  };

  friend bool operator==(const OutputSpec&, const OutputSpec&) = default;

  [[nodiscard]] bool is_mutation() const { return kind < Kind::user; }
  [[nodiscard]] bool is_gradient() const { return kind > Kind::loss; }

  Kind kind = Kind::user;
  /// The path of a parameter or buffer, or the name of a user's input.
  std::string target = {};
};

/// One entry for each input and each output of the graph. Inputs stand in the order of their kinds.
/// Outputs are the mutations, then the user's, then the gradients.
struct GraphSignature {
  /// The position of the input that `output` targets. Throws ExportError if there is none.
  [[nodiscard]] size_t target_of(const OutputSpec& output) const;

  std::vector<InputSpec> inputs;
  std::vector<OutputSpec> outputs;
};

/// What one call of a module took and gave.
struct CallSignature {
  /// Structures, whose leaves are None. That of the inputs is as `call_inputs` gives it.
  ValueTree inputs;
  ValueTree outputs;
  /// For each leaf, a literal or a port of the program's graph, which follows its edits. The root
  /// has none here: its leaves are the user's inputs and outputs of the graph.
  CallOperands arguments = {};
  CallOperands results = {};
  /// The buffers to which the call assigned new tensors, by their paths from the root, and those.
  std::vector<std::string> assigned_paths = {};
  CallOperands assigned = {};

  /// Replaces each port by `f(port)`.
  void map_ports(const std::function<Port(const Port&)>& f) {
    arguments = arguments.map(f);
    results = results.map(f);
    assigned = assigned.map(f);
  }
};

struct ModuleEntry {
  std::string path;
  std::string type = {};
  /// One for each call, for the root and for a module whose signature is preserved.
  std::vector<CallSignature> calls = {};
  /// An earlier path of the very same module.
  std::optional<std::string> same_as = std::nullopt;
  TrainingMode mode = {};
};

/// A module as one flat graph, with all that it takes to run it and to get the module tree back.
/// `export_program` makes one. It owns its tensors, so it can be moved and cloned but not copied.
struct ExportedProgram {
  ExportedProgram() = default;
  ExportedProgram(const ExportedProgram&) = delete;
  ExportedProgram& operator=(const ExportedProgram&) = delete;
  ExportedProgram(ExportedProgram&&) = default;
  ExportedProgram& operator=(ExportedProgram&&) = default;
  ~ExportedProgram() = default;

  /// With a graph and tensors of its own.
  [[nodiscard]] ExportedProgram clone() const;

  /// Runs the graph as the module would run: mutations reach this program's state and the caller's
  /// tensors, and gradients reach its parameters. A joint program gives a pair: the outputs, and a
  /// map of the gradients by target.
  ///
  /// Throws GuardError, before any call is made, for inputs of another structure, dtype or rank, a
  /// size outside its range or a different constant.
  template <class... Args>
  ValueTree operator()(const Args&... args) const {
    return call(call_inputs(args...));
  }
  ValueTree call(const ValueTree& inputs) const;  // NOLINT(modernize-use-nodiscard)

  /// Switches the module at `path` and those beneath it, by editing the graph. Batch normalization
  /// then updates its statistics in place. Throws nn::ModuleError, and changes nothing, if the
  /// graph lacks what one of them does in that mode.
  void train(bool is_training = true, std::string_view path = "");
  void train(std::string_view path) { train(true, path); }
  /// A literal would otherwise convert to `bool`.
  void train(const char* path) { train(true, path); }
  void eval(std::string_view path = "") { train(false, path); }
  [[nodiscard]] bool is_training(std::string_view path = "") const;

  /// States the `dropout_p` for training mode of each attention that lost it, as one does that
  /// PyTorch exports in evaluation mode.
  void set_attention_dropout(double p);

  /// Converts the floating parameters and buffers, as `AnyModule::to` does. The program then takes
  /// and gives `dtype` in the place of its old one. Its graph stays as it is, so to save it,
  /// unflatten it and export that.
  void to(DType dtype);

  /// Moves its state and constants, as `AnyModule::to` does, and edits the graph and its bodies so
  /// that each factory makes its result on `device`. The program then takes tensors that are there.
  void to(Device device);

  /// The values that each dynamic size may take, by name.
  [[nodiscard]] std::map<std::string, SymRange> ranges() const;

  [[nodiscard]] bool is_joint() const;

  /// The tensor for an input that is no user's. Throws ExportError if there is none.
  [[nodiscard]] const Tensor& tensor_for(const InputSpec& input) const;

  /// Throws ExportError or GraphError unless all of its parts agree.
  void verify() const;

  Graph graph;
  GraphSignature signature;
  /// The module call graph: the root, then every other module, called or not, parents first.
  std::vector<ModuleEntry> modules;
  /// Parameters and persistent buffers. The paths of a tied one hold the same tensor.
  TensorMap state;
  /// The other buffers, and tensors that belong to no slot.
  TensorMap constants;
  /// What `to` was last given.
  std::optional<DType> converted_to;
};

/// The graph, then its signature and ranges.
[[nodiscard]] std::string to_string(const ExportedProgram& program);

/// "parameter", "buffer_mutation"
[[nodiscard]] std::string_view to_string(InputSpec::Kind kind);
[[nodiscard]] std::string_view to_string(OutputSpec::Kind kind);

}  // namespace strata

template <>
struct fmt::formatter<strata::ExportedProgram>
    : strata::detail::TextFormatter<strata::ExportedProgram> {};
template <>
struct fmt::formatter<strata::InputSpec::Kind>
    : strata::detail::TextFormatter<strata::InputSpec::Kind> {};
template <>
struct fmt::formatter<strata::OutputSpec::Kind>
    : strata::detail::TextFormatter<strata::OutputSpec::Kind> {};

#pragma GCC visibility pop
