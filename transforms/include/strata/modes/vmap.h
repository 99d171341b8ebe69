#pragma once

#include <strata/dispatch/batch_rule.h>
#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/call_checks.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// In `in_dims` or `out_dims`: not mapped over.
inline constexpr std::nullopt_t none = std::nullopt;

/// Batch dimensions for a tree: one for all of its tensors, or a list with an entry for each child.
/// The children of a map come in the order of their keys.
class DimTree {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it is written as `0`, `none` or `{0, {none, 1}}`.
  DimTree(std::integral auto dim) : dim_(dim) {}
  DimTree(BatchDim dim) : dim_(dim) {}
  DimTree(std::nullopt_t /*none*/) {}
  DimTree(std::initializer_list<DimTree> children) : children_(children) {}
  DimTree(std::vector<DimTree> children) : children_(std::move(children)) {}
  // NOLINTEND(google-explicit-constructor)

  /// One entry for each tensor in a tree of this structure. Throws ValueError, naming `option`, if
  /// the two do not fit.
  [[nodiscard]] std::vector<BatchDim> for_leaves(const TreeStructure& tree,
                                                 std::string_view option) const;

 private:
  BatchDim dim_;
  std::optional<std::vector<DimTree>> children_;
};

struct VmapOptions {
  /// For the tuple of the arguments. A negative dimension counts from the end.
  DimTree in_dims = 0;
  /// For the result. `none` is only for a tensor that is the same for all examples.
  DimTree out_dims = 0;
  Randomness randomness = Randomness::error;
  /// Runs this many examples at a time, which bounds the memory of the temporaries.
  std::optional<int64_t> chunk_size = std::nullopt;
};

namespace detail {

/// Tensors, each with its batch dimension.
struct Batched {
  std::vector<Tensor> tensors;
  std::vector<BatchDim> dims;
};

/// Runs `f` under one level. A result that does not depend on the example comes back without a
/// dimension.
[[nodiscard]] Batched call_batched(const FlatFunction& f, const Batched& inputs, SymInt batch_size,
                                   Randomness randomness);

/// A `leaf` of `inputs` may hide tensors, so it cannot be mapped over. `outputs` gives the
/// structure of what `f` last returned.
[[nodiscard]] std::vector<Tensor> vmap_flat(const FlatFunction& f, std::vector<Tensor> leaves,
                                            const TreeStructure& inputs,
                                            const std::function<TreeStructure()>& outputs,
                                            const VmapOptions& options);

}  // namespace detail

/// How many calls this thread has batched with a loop, for want of a rule.
[[nodiscard]] int64_t looped_call_count();

/// A function that gives what calling `f` on each slice of its arguments and stacking the results
/// would, but calls `f` once and each operator once. It takes and returns trees.
///
///     auto per_sample = vmap(grad(loss), {.in_dims = {none, 0, 0}})(params, images, labels);
///
/// Inside `f` a batched tensor has one example's shape, and its elements cannot be read. It cannot
/// be written into a tensor that is not batched, unless `f` is functionalized. An operator without
/// a batch rule runs in a loop, which is logged once as a warning.
template <class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto vmap(F f, VmapOptions options = {}) {
  return [f = std::move(f), options = std::move(options)]<class... Args>(const Args&... args) {
    if constexpr (!detail::CallableWith<const F, Args...>) {
      detail::refuse_arguments<const F, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else if constexpr (std::is_floating_point_v<detail::ResultOf<const F, Args...>>) {
      detail::refuse_number_result<detail::ResultOf<const F, Args...>>();
      return detail::refused_result<Tensor>();
    } else {
      detail::FlatCallOf<const F, Args...> call(args...);
      const detail::TreeFunction flat = call.over_tensors(f);
      TreeStructure inputs = tree_structure(call.inputs());
      detail::mark_hidden_tensors(call.inputs(), inputs);
      return call.rebuild(detail::vmap_flat(flat.run, call.leaves(), inputs, flat.result, options));
    }
  };
}

}  // namespace strata

#pragma GCC visibility pop
