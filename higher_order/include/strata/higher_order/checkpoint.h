#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/flat_call.h>

#pragma GCC visibility push(default)

namespace strata {

class Op;

struct CheckpointOptions {
  /// The policy. It is asked about each primitive call that could be repeated, and says whether to
  /// keep its results instead, if backward needs them. It has no say in a trace or a transform.
  std::function<bool(const Op& op, Arguments args)> keep;
};

namespace detail {

[[nodiscard]] std::vector<Tensor> checkpoint_trees(const TreeFunction& f, const FlatTrees& inputs,
                                                   const CheckpointOptions& options);

}  // namespace detail

/// `f(args...)`, keeping nothing for backward but the tensors that `f` reads from outside. Backward
/// repeats the operator calls that it needs, with the same random numbers.
///
///     for (const Block& block : blocks) x = checkpoint(block, x);
///
/// `f` takes and returns trees. It is called once, for real, and may be any code. In a trace, a
/// body or a transform it is captured as that of `map` is, and is a plain call if it cannot be.
template <class F = detail::WrapOverloadedFunctionInALambda, class... Args>
[[nodiscard]] auto checkpoint(const CheckpointOptions& options, F&& f, const Args&... args) {
  if constexpr (!detail::CallableWith<F, Args...>) {
    detail::refuse_arguments<F, Args...>();
    return detail::refused_result<detail::LikelyResult<F>>();
  } else {
    detail::FlatCallOf<F, Args...> call(args...);
    return call.rebuild(
        detail::checkpoint_trees(call.over_tensors(f), call.flat_inputs(), options));
  }
}

template <class F = detail::WrapOverloadedFunctionInALambda, class... Args>
  requires(!std::is_same_v<std::remove_cvref_t<F>, CheckpointOptions>)
[[nodiscard]] auto checkpoint(F&& f, const Args&... args) {
  return checkpoint(CheckpointOptions{}, f, args...);
}

}  // namespace strata

#pragma GCC visibility pop
