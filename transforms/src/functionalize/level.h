#pragma once

#include <strata/modes/functionalize.h>
#include <strata/transforms/detail/level.h>

#include <unordered_map>
#include <vector>

#include "functionalize/detached_view.h"
#include "functionalize/written_memory.h"

namespace strata {

/// One call of a functionalized function. Each tensor made inside is a wrapper with the geometry
/// that it would have in eager execution, and belongs to the `AliasGroup` of its storage.
class FunctionalizeLevel final : public detail::Level {
 public:
  /// Without `results_alias_inputs`, a result that views a written outside tensor is a value of its
  /// own.
  explicit FunctionalizeLevel(const FunctionalizeOptions& options,
                              bool results_alias_inputs = true);

  Values handle(const Op& op, Arguments args) override;

  /// Reads it afresh if its storage has been written since.
  [[nodiscard]] Tensor value_of(const Tensor& tensor) override;

  [[nodiscard]] Values run(const detail::BoxedFunction& f, Arguments args);

  [[nodiscard]] FunctionalizeOptions options() const { return {.remove_views = removes_views_}; }

  /// Equal for two tensors in one storage, whether they are wrappers or from outside.
  [[nodiscard]] const void* memory_of(const Tensor& tensor) const;

 protected:
  [[nodiscard]] Values values_of(Arguments args) override;

 private:
  struct AliasState;

  [[nodiscard]] Tensor wrap_input(const Tensor& input);
  /// Call once the level has been left. Applies the writes to outside tensors, and unwraps
  /// `results`.
  [[nodiscard]] Values finish(Arguments results);

  /// Null for a tensor from outside this level.
  [[nodiscard]] AliasState* state_of(const Tensor& tensor) const;
  [[nodiscard]] Tensor join_group(Tensor wrapper, detail::Ref<AliasGroup> group,
                                  Tensor value) const;
  [[nodiscard]] Tensor wrap_in_group(const TensorSpec& spec, const detail::Ref<AliasGroup>& group,
                                     Tensor value) const;
  [[nodiscard]] Tensor wrap_result(Tensor value) const;
  /// `tensor` if it is a wrapper, otherwise a new one in the group of its storage.
  [[nodiscard]] Tensor adopt(const Tensor& tensor);
  /// The argument that `wrapper` stands for, if any.
  [[nodiscard]] Tensor input_of(const Tensor& wrapper) const;
  /// Whether the level's own calls are recorded: whenever any call of the function might be.
  [[nodiscard]] bool records() const;

  Values call_pure(const Op& op, Arguments args);
  Values call_view(const Op& op, Arguments args);
  Values call_writing(const Op& op, Arguments args);
  /// What a twin of `op` gives, which an operator with a functional form takes from that.
  Values call_without_writing(const Op& op, Arguments args);
  /// The results of that form, in the order of a twin's.
  Values call_pure_form(const Op& op, const Op& pure, Arguments args);
  /// A view of `parent` whose elements are read when they are first needed, unless `value` has
  /// them.
  [[nodiscard]] Tensor make_view(const Op& op, const Tensor& parent, const TensorSpec& spec,
                                 const Tensor& value) const;
  /// The views of `parent` that `result` describes.
  [[nodiscard]] Value make_views(const Op& op, const Tensor& parent,
                                 const ResultSpec& result) const;
  Values call_changing_metadata(const Op& op, Arguments args);
  void write(const Tensor& wrapper, const Tensor& elements);
  [[nodiscard]] Tensor unwrap_result(const Tensor& result);

  bool removes_views_;
  bool results_alias_inputs_;
  /// The groups of storages from outside, by storage and in order of adoption.
  std::unordered_map<const void*, detail::Ref<AliasGroup>> outside_;
  std::vector<AliasGroup*> outside_in_order_;
  WrittenMemory written_;
  /// Those of outside tensors.
  std::vector<std::shared_ptr<DetachedView>> detached_views_;
  /// Each argument with its wrapper.
  std::vector<std::pair<Tensor, Tensor>> inputs_;
  /// Where among them each argument stands, and each wrapper.
  std::unordered_map<const void*, size_t> input_places_;
};

}  // namespace strata
