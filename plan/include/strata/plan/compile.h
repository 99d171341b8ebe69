#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/plan/detail/typed_call.h>

#include <memory>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// What `compile` gives. Copies share their plans, and any number of threads may call one at once.
template <class F>
class Compiled {
 public:
  Compiled(std::shared_ptr<F> function, const PlanOptions& options)
      : function_(std::move(function)),
        planner_(std::make_shared<detail::Planner>(
            options, detail::PlannerTraits{.reads_variables = true})) {}

  template <class... Args>
  auto operator()(const Args&... args) const {
    if constexpr (!detail::CallableWith<F&, Args...>) {
      detail::refuse_arguments<F&, Args...>();
    } else if constexpr (!detail::CallableOverValues<F&, Args...>) {
      detail::refuse_leaf<detail::ResultOf<F&, Args...>, Args...>();
    } else if constexpr (std::is_void_v<std::invoke_result_t<F&, std::decay_t<const Args>&...>>) {
      (void)Call<Args...>(*function_, args...).run(*planner_);
    } else {
      return Call<Args...>(*function_, args...).run(*planner_);
    }
  }

  /// Writes the function's results into the tensors of `results`, once all are known. A plan
  /// computes them right there if they lie as the results do. Throws ValueError for another number
  /// of tensors, and ShapeError for a tensor of another shape.
  template <class... Args>
  void into(const typename detail::FlatCallOf<F, Args...>::Result& results,
            const Args&... args) const {
    Values places;
    for_each_leaf(results, [&](const Tensor& place) { places.emplace_back(place); });
    Values computed;
    const auto tree = Call<Args...>(*function_, args...).run(*planner_, places);
    for_each_leaf(tree, [&](const Tensor& result) { computed.emplace_back(result); });
    detail::deliver(computed, places);
  }

 private:
  template <class... Args>
  using Call = detail::TypedCall<F, std::decay_t<const Args>...>;

  template <class G>
  friend PlanReport plan_report(const Compiled<G>& compiled);

  std::shared_ptr<F> function_;
  std::shared_ptr<detail::Planner> planner_;
};

template <class F>
PlanReport plan_report(const Compiled<F>& compiled) {
  return compiled.planner_->report();
}

/// A faster `f`, which is a function over trees or a module. It is traced on its first call, and
/// again when no plan so far suits the arguments. Sizes that have varied become symbolic.
///
///     const auto step = compile([&](const Tensor& x, const Tensor& y) {
///       optimizer.zero_grad();
///       const Tensor loss = cross_entropy(model(x), y);
///       loss.backward();
///       optimizer.step();
///       return loss;
///     });
///
/// Captured tensors and the state of modules are read afresh on each call. **Any other C++ value
/// that `f` captures is fixed when it is traced**, and what `f` does to such values happens only
/// then. Where no plan could do what `f` does, `f` itself is called, and `plan_report` says why.
///
/// A module that has a name is held by reference, as is anything else that cannot be copied.
template <class F>
[[nodiscard]] auto compile(F&& f, const PlanOptions& options = {}) {
  using Plain = std::remove_reference_t<F>;
  constexpr bool is_module = requires { f.is_training(); };
  if constexpr (std::is_lvalue_reference_v<F> &&
                (is_module || !std::is_copy_constructible_v<std::decay_t<F>>)) {
    return Compiled<Plain>(std::shared_ptr<Plain>(std::shared_ptr<void>(), &f), options);
  } else {
    return Compiled<std::decay_t<F>>(std::make_shared<std::decay_t<F>>(std::forward<F>(f)),
                                     options);
  }
}

}  // namespace strata

#pragma GCC visibility pop
