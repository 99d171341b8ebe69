#pragma once

#include <strata/dispatch/detail/kernel_adapter.h>
#include <strata/dispatch/detail/mistakes.h>
#include <strata/dispatch/detail/vjp_adapter.h>
#include <strata/dispatch/jvp_rule.h>
#include <strata/dispatch/mode.h>
#include <strata/dispatch/shape_rule.h>

#include <concepts>
#include <span>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

// The forms in which kernels and rules may be written. Each `...Form` finds the first mistake in a
// function `F` with the result `R` and the given parameters.
namespace strata::detail {

template <class Form, class F>
consteval Mistake form_mistake() {
  if constexpr (HasSignature<F>) {
    return Form::template check<F, Plain<typename Traits<F>::Result>>(
        typename Traits<F>::Parameters());
  } else {
    return Mistake::no_signature;
  }
}

template <class F, class... P>
consteval Mistake mutable_mistake() {
  return mistake_unless(std::is_invocable_v<const F&, P...>, Mistake::is_mutable);
}

struct KernelForm {
  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<P...> /*parameters*/) {
    using enum Mistake;
    if constexpr ((is_any_of<Plain<P>, Op, Arguments> || ...)) {
      return mistake_unless(std::is_same_v<TypeList<P...>, TypeList<const Op&, Arguments>> &&
                                std::is_convertible_v<R, Values>,
                            boxed_kernel);
    } else if constexpr ((std::is_same_v<P, Tensor&> || ...)) {
      bool has_filled = false;
      bool fills_last = true;
      for (const bool is_filled : {std::is_same_v<P, Tensor&>...}) {
        fills_last = fills_last && (is_filled || !has_filled);
        has_filled = has_filled || is_filled;
      }
      return first_mistake(
          {mistake_unless(std::is_void_v<R>, fills_and_returns),
           mistake_unless(fills_last, filled_result_first),
           parameter_mistake<std::conditional_t<std::is_same_v<P, Tensor&>, Tensor, P>...>()});
    } else {
      return first_mistake(
          {parameter_mistake<P...>(), result_mistake<Value>(each_result<R>, spec_result)});
    }
  }

  /// A mode's kernel fills nothing.
  template <class F, class R, std::derived_from<Mode> M, class... P>
  static consteval Mistake check(TypeList<M&, P...> /*parameters*/) {
    if constexpr ((is_any_of<Plain<P>, Op, Arguments> || ...)) {
      return check<F, R>(TypeList<P...>());
    } else {
      return first_mistake({parameter_mistake<P...>(), check<F, R>(TypeList<P...>()),
                            mutable_mistake<F, M&, P...>()});
    }
  }
};

struct ShapeForm {
  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<P...> /*parameters*/) {
    return first_mistake({check_typed<R, P...>(), mutable_mistake<F, P...>()});
  }

  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<ShapeContext&, P...> /*parameters*/) {
    if constexpr (std::is_same_v<TypeList<P...>, TypeList<Arguments>>) {
      return mistake_unless(std::is_same_v<R, TensorSpec> || std::is_convertible_v<R, ResultSpecs>,
                            Mistake::boxed_shape_rule);
    } else {
      return first_mistake({check_typed<R, P...>(), mutable_mistake<F, ShapeContext&, P...>()});
    }
  }

  template <class R, class... P>
  static consteval Mistake check_typed() {
    using enum Mistake;
    const Mistake result = result_mistake<ResultSpec>(each_result<R>, shape_result);
    return first_mistake(
        {mistake_unless(!(std::is_same_v<Plain<P>, Arguments> || ...), boxed_shape_rule),
         parameter_mistake<P...>(),
         result == other_type || result == list_type ? shape_result : result});
  }
};

struct FlopForm {
  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<P...> /*parameters*/) {
    return first_mistake({parameter_mistake<P...>(),
                          mistake_unless(std::is_convertible_v<R, SymInt>, Mistake::flop_result),
                          mutable_mistake<F, P...>()});
  }
};

/// Whether `as_gradient_parameter` can make one.
template <class P, class Iterator = std::span<const Tensor>::iterator>
inline constexpr bool takes_gradients =
    std::is_convertible_v<const Plain<P>&, P> &&
    (std::is_same_v<Plain<P>, Tensor> || std::is_constructible_v<Plain<P>, Iterator, Iterator>);

/// Whether `append_gradients` can read one.
template <class R>
consteval bool holds_gradients() {
  if constexpr (std::is_convertible_v<R, Tensor>) {
    return true;
  } else if constexpr (TupleLike<R>) {
    return []<size_t... I>(std::index_sequence<I...>) {
      return (holds_gradients<Plain<std::tuple_element_t<I, R>>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<R>>());
  } else {
    return requires(R list) {
      { *list.begin() } -> std::convertible_to<Tensor&>;
    };
  }
}

/// The short form of a vjp rule, and each function of `per_argument`.
struct ShortVjpForm {
  template <class F, class R>
  static consteval Mistake check(TypeList<> /*parameters*/) {
    return Mistake::gradient_parameter;
  }

  template <class F, class R, class Grad, class... P>
  static consteval Mistake check(TypeList<Grad, P...> /*parameters*/) {
    return first_mistake(
        {mistake_unless(takes_gradients<Grad>, Mistake::gradient_parameter),
         parameter_mistake<std::conditional_t<is_result<Plain<P>>, Tensor, P>...>(),
         mistake_unless(holds_gradients<R>(), Mistake::gradient_result),
         mutable_mistake<F, Grad, P...>()});
  }
};

/// What the full form returns.
struct PullbackForm {
  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<P...> /*parameters*/) {
    return Mistake::pullback;
  }

  template <class F, class R, class Grad, class... MaybeNeeds>
    requires((std::is_convertible_v<const Needs&, MaybeNeeds> && ...) && takes_gradients<Grad>)
  static consteval Mistake check(TypeList<Grad, MaybeNeeds...> /*parameters*/) {
    return first_mistake({mistake_unless(holds_gradients<R>(), Mistake::gradient_result),
                          mutable_mistake<F, Grad, MaybeNeeds...>()});
  }
};

struct VjpForm {
  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<P...> parameters) {
    return ShortVjpForm::check<F, R>(parameters);
  }

  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<VjpContext&, P...> /*parameters*/) {
    constexpr bool is_boxed = std::is_same_v<TypeList<P...>, TypeList<Arguments>>;
    return first_mistake({is_boxed ? Mistake::none : parameter_mistake<P...>(),
                          HasSignature<R> ? form_mistake<PullbackForm, R>() : Mistake::pullback,
                          mutable_mistake<F, VjpContext&, P...>()});
  }
};

struct JvpForm {
  template <class F, class R>
  static consteval Mistake check(TypeList<> /*parameters*/) {
    return Mistake::tangent_parameter;
  }

  template <class F, class R, class Tangent, class... P>
  static consteval Mistake check(TypeList<Tangent, P...> /*parameters*/) {
    return first_mistake({mistake_unless(takes_gradients<Tangent>, Mistake::tangent_parameter),
                          parameter_mistake<P...>(),
                          mistake_unless(holds_gradients<R>(), Mistake::tangent_result),
                          mutable_mistake<F, Tangent, P...>()});
  }
};

/// The first mistake in an `F` that is given as a `Form`. Some of those are no functions.
template <class Form, class F>
inline constexpr Mistake mistake_in = form_mistake<Form, F>();
template <>
inline constexpr Mistake mistake_in<KernelForm, KernelPtr> = Mistake::none;
template <>
inline constexpr Mistake mistake_in<JvpForm, FromVjp> = Mistake::none;
template <>
inline constexpr Mistake mistake_in<JvpForm, JvpRule> = Mistake::none;
template <class... F>
inline constexpr Mistake mistake_in<VjpForm, PerArgument<F...>> =
    first_mistake({form_mistake<ShortVjpForm, F>()...});

}  // namespace strata::detail

#pragma GCC visibility pop
