#pragma once

#include <strata/dispatch/mode.h>
#include <strata/dispatch/op.h>

#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)

// Turns the forms in which kernels are written into a `Kernel`.
namespace strata::detail {

using KernelPtr = std::shared_ptr<const Kernel>;

KernelPtr make_boxed_kernel(std::function<Values(const Op&, Arguments)> function);

/// `function` is given the innermost mode of the kernel's key, or null.
KernelPtr make_any_mode_kernel(std::function<Values(Mode*, const Op&, Arguments)> function);

/// Calls an `F` that takes the operator and then its arguments.
template <class F, class R, class... Args>
class TypedKernel final : public Kernel {
 public:
  explicit TypedKernel(F function) : function_(std::move(function)) {
    typed_entry = reinterpret_cast<void (*)()>(&enter);
    signature = &signature_tag<R, Args...>;
  }

  Values call(const Op& op, Arguments args, Mode* /*mode*/) const override {
    return collect_results<Values>([&] {
      return with_unboxed<Args...>(args,
                                   [&](const auto&... each) { return enter(*this, op, each...); });
    });
  }

 private:
  static R enter(const Kernel& kernel, const Op& op, const Args&... args) {
    return static_cast<const TypedKernel&>(kernel).function_(op, args...);
  }

  mutable F function_;
};

template <class R, class... Args, class F>
KernelPtr make_typed_kernel(const Schema& schema, F function) {
  check_arguments(schema, cpp_types<Args...>, "the kernel");
  check_results(schema, result_types<R>(), "the kernel");
  return KernelPtr(new TypedKernel<F, R, Args...>(std::move(function)));
}

/// Calls an `F` that takes the mode, the operator and the boxed arguments.
template <class M, class F>
class ModeKernel final : public Kernel {
 public:
  explicit ModeKernel(F function) : function_(std::move(function)) {}

  Values call(const Op& op, Arguments args, Mode* mode) const override {
    return function_(static_cast<M&>(*mode), op, args);
  }

  [[nodiscard]] bool serves(Mode* mode) const override { return dynamic_cast<M*>(mode) != nullptr; }

 private:
  mutable F function_;
};

/// Makes the results that the operator's shape rule describes, on the device that the call is for.
void allocate_results(const Op& op, Arguments args, std::span<Tensor> results);
[[nodiscard]] Tensor allocate_result(const Op& op, Arguments args);

template <class F, class... P, size_t... In, size_t... Out>
KernelPtr make_filling_kernel(const Schema& schema, F fill, TypeList<P...> /*parameters*/,
                              std::index_sequence<In...> /*arguments*/,
                              std::index_sequence<Out...> /*results*/) {
  using All = std::tuple<Plain<P>...>;
  using R = std::conditional_t<sizeof...(Out) == 1, Tensor,
                               std::tuple<std::tuple_element_t<sizeof...(In) + Out, All>...>>;
  check_filled_results(schema, sizeof...(In), sizeof...(Out));
  return make_typed_kernel<R, std::tuple_element_t<In, All>...>(
      schema,
      [fill = std::move(fill)](const Op& op, const std::tuple_element_t<In, All>&... args) mutable {
        if constexpr (sizeof...(Out) == 1) {
          Tensor result = allocate_result(op, borrow_all(args...));
          fill(args..., result);
          return result;
        } else {
          std::array<Tensor, sizeof...(Out)> results;
          allocate_results(op, borrow_all(args...), results);
          fill(args..., results[Out]...);
          return R(std::move(results[Out])...);
        }
      });
}

template <class F, class... P>
KernelPtr adapt_kernel(const Schema& schema, F function, TypeList<P...> parameters) {
  using R = Plain<typename Traits<F>::Result>;
  constexpr size_t outputs = (size_t{std::is_same_v<P, Tensor&>} + ... + 0);
  if constexpr (std::is_same_v<TypeList<P...>, TypeList<const Op&, Arguments>>) {
    return make_boxed_kernel(std::move(function));
  } else if constexpr (outputs > 0) {
    return make_filling_kernel(schema, std::move(function), parameters,
                               std::make_index_sequence<sizeof...(P) - outputs>(),
                               std::make_index_sequence<outputs>());
  } else {
    return make_typed_kernel<R, Plain<P>...>(
        schema, [function = std::move(function)](const Op&, const Plain<P>&... args) mutable -> R {
          return function(args...);
        });
  }
}

template <class F, std::derived_from<Mode> M, class... P>
KernelPtr adapt_kernel(const Schema& schema, F function, TypeList<M&, P...> /*parameters*/) {
  if constexpr (std::is_same_v<TypeList<P...>, TypeList<const Op&, Arguments>>) {
    return KernelPtr(new ModeKernel<M, F>(std::move(function)));
  } else {
    check_arguments(schema, cpp_types<P...>, "the kernel");
    check_results(schema, result_types<Plain<typename Traits<F>::Result>>(), "the kernel");
    auto boxed = [function = std::move(function)](M& mode, const Op&, Arguments args) {
      return collect_results<Values>([&] {
        return with_unboxed<P...>(args,
                                  [&](const auto&... each) { return function(mode, each...); });
      });
    };
    return KernelPtr(new ModeKernel<M, decltype(boxed)>(std::move(boxed)));
  }
}

template <class F>
KernelPtr make_kernel(const Schema& schema, F function) {
  if constexpr (std::is_same_v<F, KernelPtr>) {
    return function;
  } else {
    return adapt_kernel(schema, std::move(function), typename Traits<F>::Parameters());
  }
}

}  // namespace strata::detail

#pragma GCC visibility pop
