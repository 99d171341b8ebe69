#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/flat_call.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace strata {

struct MapOptions {
  /// Runs this many rows at a time under `vmap`, which is faster and needs the temporaries of that
  /// many. Each row still draws its own random numbers.
  std::optional<int64_t> batch_size = std::nullopt;
};

namespace detail {

/// With `sums`, the function returns a pair, whose second half is summed over the rows.
[[nodiscard]] std::vector<Tensor> map_trees(const TreeFunction& f, const FlatTrees& inputs,
                                            const MapOptions& options, bool sums = false);

}  // namespace detail

/// Calls `f(row, args...)` for each row of `xs` in turn, and stacks the results. `xs` is a tree of
/// tensors that are all sliced along dim 0, and `f` returns a tree of tensors.
///
///     Tensor rows = map([&](const Tensor& row) { return tanh(matmul(row, weight)); }, xs);
///
/// `f` itself is called once, on fakes, and its graph runs for each row. It may write only to
/// tensors that it makes. If it needs real data and nothing is tracing, it runs in a plain loop.
/// Backward recomputes each row, so no row's temporaries are kept.
template <class F, class Xs, class... Args>
[[nodiscard]] auto map(const MapOptions& options, F&& f, const Xs& xs, const Args&... args) {
  if constexpr (!detail::CallableWith<F, Xs, Args...>) {
    detail::refuse_arguments<F, Xs, Args...>();
    return detail::refused_result<detail::LikelyResult<F>>();
  } else {
    detail::refuse_hidden_tensors<detail::hides_tensors<Xs>()>();
    detail::FlatCallOf<F, Xs, Args...> call(xs, args...);
    return call.rebuild(detail::map_trees(call.over_tensors(f), call.flat_inputs(), options));
  }
}

template <class F, class Xs, class... Args>
  requires(!std::is_same_v<std::remove_cvref_t<F>, MapOptions>)
[[nodiscard]] auto map(F&& f, const Xs& xs, const Args&... args) {
  return map(MapOptions{}, f, xs, args...);
}

}  // namespace strata

#pragma GCC visibility pop
