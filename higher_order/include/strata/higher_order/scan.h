#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/flat_call.h>

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

struct ScanOptions {
  /// Along which `xs` is sliced. A negative one counts from the end of its first tensor. The `ys`
  /// are stacked there too, or at dim 0 if their rank is too low.
  int64_t dim = 0;
  /// Visits the slices from last to first. Each `y` stays at the position of its slice.
  bool reverse = false;
  /// The number of steps. It is needed if `xs` holds no tensor, and must otherwise agree with it.
  std::optional<SymInt> length = std::nullopt;
};

namespace detail {

[[nodiscard]] std::vector<Tensor> scan_trees(const TreeFunction& f, const FlatTrees& inputs,
                                             const ScanOptions& options);

template <class F, class Carry, class Xs>
concept ScanBody = PairLike<ResultOf<F, Carry, Xs>>;

template <class F, class Carry, class Xs>
constexpr void refuse_scan_body() {
  constexpr bool is_callable = CallableWith<F, Carry, Xs>;
  static_assert(is_callable,
                "the body of scan is called as f(carry, slice): give it two parameters, with the "
                "types of `init` and `xs`");
  static_assert(!is_callable,
                "the body of scan must return a pair: write std::pair(next_carry, y), or "
                "std::pair(next_carry, std::tuple()) if it has no y");
}

/// Whoever forgot the pair may have forgotten it in the result too.
template <class Carry>
struct RefusedScan : std::pair<Carry, Tensor> {
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for either.
  operator Carry() const { return this->first; }
};

}  // namespace detail

/// Carries a state along `xs`. `f(carry, slice)` returns a pair of the next carry and a `y`, and
/// the result is a pair of the last carry and the stacked `ys`. All are trees of tensors.
///
///     auto [last, states] = scan([&](const Tensor& h, const Tensor& x) {
///       Tensor next = tanh(matmul(h, w) + x);
///       return std::pair(next, next);
///     }, h0, xs);
///
/// `f` is captured as that of `map` is. Throws BodyError if it changes the structure of the carry,
/// or a shape, dtype or device in it. Backward recomputes the carries, and keeps nothing else.
template <class F, class Carry, class Xs>
[[nodiscard]] auto scan(F&& f, const Carry& init, const Xs& xs, const ScanOptions& options = {}) {
  if constexpr (!detail::ScanBody<F, Carry, Xs>) {
    detail::refuse_scan_body<F, Carry, Xs>();
    return detail::refused_result<detail::RefusedScan<Carry>>();
  } else {
    detail::refuse_hidden_tensors<detail::hides_tensors<Xs>()>();
    detail::FlatCallOf<F, Carry, Xs> call(init, xs);
    detail::FlatTrees inputs = call.flat_inputs();
    if constexpr (std::is_same_v<Xs, std::nullopt_t>) {
      inputs.structure.children[1] = {};
    }
    return call.rebuild(detail::scan_trees(call.over_tensors(f), inputs, options));
  }
}

/// Takes `options.length` steps, with no `xs`. `f(carry)` returns the same pair.
///
///     auto [last, powers] = scan([](const Tensor& p) { return std::pair(2 * p, p); }, one,
///                                {.length = 8});
template <class F, class Carry>
[[nodiscard]] auto scan(F&& f, const Carry& init, const ScanOptions& options) {
  if constexpr (!detail::CallableWith<F, Carry>) {
    detail::refuse_arguments<F, Carry>();
    return detail::refused_result<detail::RefusedScan<Carry>>();
  } else {
    const auto step = [&f](std::decay_t<Carry>& carry, std::tuple<>) { return f(carry); };
    return scan(step, init, std::tuple(), options);
  }
}

}  // namespace strata

#pragma GCC visibility pop
