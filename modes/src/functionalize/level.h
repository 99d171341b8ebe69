#pragma once

#include <strata/dispatch/mode.h>
#include <strata/modes/detail/own_kernels.h>
#include <strata/modes/functionalize.h>

#include <unordered_map>
#include <vector>

#include "functionalize/detachment.h"
#include "functionalize/written_memory.h"

namespace strata {

/// One call of a functionalized function. Each tensor made inside is a wrapper with the geometry
/// that it would have in eager execution, and belongs to the `AliasGroup` of its storage.
class FunctionalizeLevel final : public Mode {
 public:
  /// Without `results_alias_inputs`, a result that views a written outside tensor is a value of its
  /// own.
  explicit FunctionalizeLevel(const FunctionalizeOptions& options,
                              bool results_alias_inputs = true);

  Values handle(const Op& op, Arguments args) override;

  [[nodiscard]] Values run(const detail::BoxedFunction& f, Arguments args);

  [[nodiscard]] FunctionalizeOptions options() const { return {.remove_views = removes_views_}; }

 private:
  struct Wrapped;

  [[nodiscard]] Tensor wrap_input(const Tensor& input);
  /// Call once the level has been left. Applies the writes to outside tensors, and unwraps
  /// `results`.
  [[nodiscard]] Values finish(Arguments results);

  /// Null for a tensor from outside this level.
  [[nodiscard]] Wrapped* find_state(const Tensor& tensor) const;
  [[nodiscard]] Tensor attach_state(Tensor wrapper, detail::Ref<AliasGroup> group,
                                    Tensor value) const;
  [[nodiscard]] Tensor make_wrapper(const TensorSpec& spec, const detail::Ref<AliasGroup>& group,
                                    Tensor value) const;
  [[nodiscard]] Tensor wrap_result(Tensor value) const;
  /// `tensor` if it is a wrapper, otherwise a new one in the group of its storage.
  [[nodiscard]] Tensor adopt(const Tensor& tensor);
  /// The argument that `wrapper` stands for, if any.
  [[nodiscard]] Tensor input_of(const Tensor& wrapper) const;
  /// What the modes beneath should be given for `tensor`.
  [[nodiscard]] Tensor value_of(const Tensor& tensor);
  [[nodiscard]] Values values_of(Arguments args);
  /// Whether the level's own calls are recorded: whenever any call of the function might be.
  [[nodiscard]] bool records() const;

  Values call_pure(const Op& op, Arguments args);
  Values call_view(const Op& op, Arguments args);
  Values call_writing(const Op& op, Arguments args);
  /// What a twin of `op` gives, which for an operator with a functional form is that one's result.
  Values call_without_writing(const Op& op, Arguments args);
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

  uint64_t id_;
  bool removes_views_;
  bool results_alias_inputs_;
  bool had_grad_;
  /// The groups of storages from outside, by storage and in order of adoption.
  std::unordered_map<const void*, detail::Ref<AliasGroup>> outside_;
  std::vector<AliasGroup*> outside_in_order_;
  WrittenMemory written_;
  /// Those of outside tensors.
  std::vector<std::shared_ptr<Detachment>> detached_;
  /// Each argument with its wrapper.
  std::vector<std::pair<Tensor, Tensor>> inputs_;
  /// Where among them each argument stands, and each wrapper.
  std::unordered_map<const void*, size_t> input_places_;
};

}  // namespace strata
