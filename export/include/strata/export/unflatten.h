#pragma once

#include <strata/export/program.h>
#include <strata/nn/any_module.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {
struct GraphModuleBody;
}

/// A module that runs a graph: a node of the tree that `unflatten` makes. Its graph reads its
/// parameters and finds its children anew on each call, so they can be changed and replaced.
/// It starts in the mode that it was exported in, and `train`, `to` and `Autocast` work as on any
/// module, as far as its graph allows.
///
/// The root takes and gives what the exported module did, and so does a child whose signature was
/// preserved. Another child takes the tensors that it reads from outside, and gives those that are
/// read outside it: one bare, or several as a tuple.
class GraphModule final : public nn::AnyModule {
 public:
  explicit GraphModule(std::unique_ptr<detail::GraphModuleBody> body);
  GraphModule(GraphModule&& other) noexcept;
  ~GraphModule() override;

  /// One for each way in which it was called, and none if it made no calls of operators. They are
  /// for reading.
  [[nodiscard]] std::vector<Graph> graphs() const;

  /// `child(path)`, for one that has not been replaced. Throws ModuleError otherwise.
  [[nodiscard]] GraphModule& submodule(std::string_view path) const;

  /// That of the module that was exported.
  [[nodiscard]] std::string type_name() const override;

  /// For the layers of Strata itself.
  [[nodiscard]] detail::GraphModuleBody& body() const { return *body_; }
  /// Records the mode that its graphs are in.
  void assume_mode(bool is_training);

 protected:
  ValueTree forward_trees(const ValueTree& inputs) override;
  [[nodiscard]] bool looks_children_up() const override { return true; }
  void check_replaceable(std::string_view path) const override;
  void check_hookable() const override;
  void check_mode(bool is_training, bool with_parent) const override;
  void set_mode(bool is_training) override;
  void check_conversion(DType dtype) const override;
  void note_conversion(DType dtype) override;
  void note_move(Device device) override;

 private:
  std::unique_ptr<detail::GraphModuleBody> body_;
};

struct UnflattenOptions {
  /// Whether the root checks dtypes, sizes, ranges and constants before it runs. It always checks
  /// the structure of its inputs.
  bool checks_inputs = true;
};

/// The module tree of `program`, with the original paths, which computes and changes its state as
/// the exported module did. It gets copies of the program's tensors, or a temporary's own.
/// Throws ExportError for a joint program.
///
/// If the calls of one module differ, those unlike its first go to siblings called "name@1",
/// "name@2", ..., which use its state and children. If its signature was preserved it has no such
/// siblings, and direct calls of it run its graphs in turn.
[[nodiscard]] GraphModule unflatten(const ExportedProgram& program, UnflattenOptions options = {});
[[nodiscard]] GraphModule unflatten(ExportedProgram&& program, UnflattenOptions options = {});

}  // namespace strata

#pragma GCC visibility pop
