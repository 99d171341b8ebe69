#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/flat_call.h>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {

[[nodiscard]] std::vector<Tensor> checkpoint_trees(const TreeFunction& f, const FlatTrees& inputs);

}  // namespace detail

/// `f(args...)`, keeping nothing for backward but the arguments and the tensors that `f` captures.
/// Backward runs it again, with the same random numbers and casts.
///
///     for (const Block& block : blocks) x = checkpoint(block, x);
///
/// `f` takes and returns trees, and is captured as that of `map` is. If it needs real data, it runs
/// as a plain call, which saves no memory.
template <class F = detail::WrapOverloadedFunctionInALambda, class... Args>
[[nodiscard]] auto checkpoint(F&& f, const Args&... args) {
  if constexpr (!detail::CallableWith<F, Args...>) {
    detail::refuse_arguments<F, Args...>();
    return detail::refused_result<detail::LikelyResult<F>>();
  } else {
    detail::FlatCallOf<F, Args...> call(args...);
    return call.rebuild(detail::checkpoint_trees(call.over_tensors(f), call.flat_inputs()));
  }
}

}  // namespace strata

#pragma GCC visibility pop
