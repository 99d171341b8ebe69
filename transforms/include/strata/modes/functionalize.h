#pragma once

#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/call_checks.h>

#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

struct FunctionalizeOptions {
  /// Also replaces each view by a copy, so that the results share no memory with the arguments.
  bool remove_views = false;
};

namespace detail {
Values call_functionalized(const BoxedFunction& f, Arguments args,
                           const FunctionalizeOptions& options);
}

/// A function that computes what `f` does without writing to any tensor: the modes beneath it see
/// pure calls in the place of in-place and `out=` ones. If `f` writes to an argument or to a tensor
/// that it captures, one `copy_` does that when `f` has returned; if `f` throws, none does.
///
///     Graph graph = trace(functionalize(step), x);
///
/// `f` takes and returns trees. Its tensors are wrappers, whose elements can be read only through
/// operators such as `item`, and which are of no use once it has returned.
template <class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto functionalize(F f, FunctionalizeOptions options = {}) {
  return [f = std::move(f), options]<class... Args>(const Args&... args) {
    if constexpr (!detail::CallableWith<const F, Args...>) {
      detail::refuse_arguments<const F, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else if constexpr (!detail::CallableOverValues<const F, Args...>) {
      detail::refuse_leaf<detail::ResultOf<const F, Args...>, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else {
      detail::FlatCallOf<const F, Args...> call(args...);
      return call.rebuild(detail::call_functionalized(
          call.over_values(f), detail::flatten_values(call.inputs()), options));
    }
  };
}

}  // namespace strata

#pragma GCC visibility pop
